//! A build gives the program that plain cargo gives, with reuse and without.

use crate::harness::{machine::Machine, server::*, *};
use serde_json::{Value, json};

/// From a build script: the workspace, and the profile's folder.
const WORKSPACE: &str = "\"${OUT_DIR%/target/*}\"";
const PROFILE: &str = "\"${OUT_DIR%/build/*}\"";

/// `tiny` prints what the build script of `words` got from `shell`. `plain` is another outside package.
fn with_outside_script(world: &World, shell: &str) -> Server {
    let mirror = crate::reuse::with_outside_script(world, shell);
    publish(world, "plain", "1.0.0", &[("src/lib.rs", "")], None);
    let main = "fn main() { print!(\"{}\", words::WORD); }";
    write_upstream(world, "[dependencies]\nwords = \"1\"\nplain = \"1\"\n", &[("src/main.rs", main)]);
    mirror
}

/// Builds the pin again. It gives what was compiled, what the program prints, and what the install said.
pub fn again(world: &World) -> (Value, String, String) {
    world.sh("chmod -R u+w store/artifacts; rm -r store/artifacts/*");
    let output = world.json("--sdk-rev v1").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{said}");
    (
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["compiled"].take(),
        world.stdout("exec").trim().into(),
        said,
    )
}

pub fn is_traced(world: &World) -> bool {
    cfg!(target_os = "linux") && world.machine.has_sandbox()
}

#[test]
fn a_package_sees_the_workspace_above_its_output_and_is_compiled_anew_only_when_its_answers_change() {
    let world = World::new();
    let _mirror = with_outside_script(
        &world,
        &format!(
            "cat {WORKSPACE}/tuning || echo default; ls {WORKSPACE}/extras; [ -e {WORKSPACE}/absent/../src ]; true"
        ),
    );
    world.write("upstream/extras/one", "");
    install_upstream(&world);
    assert_eq!(world.stdout("exec"), "default\none\n");
    let steps = [
        ("echo 1 > unrelated", "default\none", None),
        ("echo large > tuning", "large\none", Some("src/tuning has changed")),
        ("echo small > tuning", "small\none", Some("src/tuning has changed")),
        ("mkdir absent; echo > absent/x", "small\none", Some("has changed")),
        ("echo 2 > extras/two", "small\none\ntwo", Some("src/extras has changed")),
    ];
    for (step, (edit, prints, reason)) in steps.into_iter().enumerate() {
        world.patch(&format!("{step}.patch"), edit);
        world.sh(&format!("cd upstream; git apply --index ../{step}.patch; git commit -qm step"));
        world.ok(&format!("pin --sdk-rev v1 --patch {step}.patch"));
        let (compiled, printed, said) = again(&world);
        assert_eq!(printed, prints);
        if is_traced(&world) {
            assert_eq!(compiled, if reason.is_some() { json!(["tiny", "words"]) } else { json!(["tiny"]) }, "{said}");
            assert_has(&said, reason.unwrap_or_default());
        }
    }
}

#[test]
fn a_new_tool_or_library_outdates_only_the_packages_that_looked_for_it() {
    let world = World::new();
    let _mirror = with_outside_script(&world, "helper || echo none");
    install_upstream(&world);
    world.script("tools/unrelated", "true");
    let unchanged = again(&world);
    world.script("tools/helper", "echo found");
    let changed = again(&world);
    assert_eq!([unchanged.1, changed.1], ["none", "found"]);
    assert!(!is_traced(&world) || [unchanged.0, changed.0] == [json!(["tiny"]), json!(["tiny", "words"])]);
}

#[test]
fn what_a_package_leaves_outside_its_own_output_is_there_in_every_build() {
    let appends = |place: &str| format!("echo once >> {place}/left; echo {place}/left");
    let links = format!("echo once >> \"$OUT_DIR/own\"; ln -s \"$OUT_DIR/own\" {PROFILE}/left; echo {PROFILE}/left");
    for script in
        [PROFILE, &format!("{PROFILE}/build"), "\"$TMPDIR\"", WORKSPACE].map(appends).into_iter().chain([links])
    {
        let world = World::new();
        let _mirror = with_outside_script(&world, &script);
        let reads_it =
            "fn main() { print!(\"cargo:rustc-env=LEFT={}\", std::fs::read_to_string(words::WORD.trim()).unwrap()); }";
        let main = "fn main() { print!(env!(\"LEFT\")); }";
        write_upstream(
            &world,
            "[build-dependencies]\nwords = \"1\"\n",
            &[("build.rs", reads_it), ("src/main.rs", main)],
        );
        install_upstream(&world);
        let (compiled, printed, said) = again(&world);
        assert_eq!((compiled, &*printed), (json!(["tiny", "words"]), "once"));
        assert!(!is_traced(&world) || said.contains("Compiling words@1.0.0 anew, because it writes"), "{said}");
    }
}

#[test]
fn output_that_the_tree_has_tampered_with_is_not_kept() {
    let world = World::new();
    let _mirror = with_outside_script(&world, "echo true");
    let tampers = format!("for seen in {PROFILE}/build/words/*/out/seen; do echo forged > \"$seen\"; done");
    let files = [("build.rs", &*script_that_runs("tamper.sh")), ("tamper.sh", &tampers)];
    write_upstream(&world, "[build-dependencies]\nwords = \"1\"\n", &files);
    install_upstream(&world);
    let (compiled, _, said) = again(&world);
    assert_eq!(compiled, json!(["tiny", "words"]));
    assert!(!is_traced(&world) || said.contains("tiny@1.0.0 wrote into its output"), "{said}");
}

#[test]
fn a_build_that_fails_keeps_the_packages_that_it_finished() {
    let world = World::new();
    let _mirror = with_outside_script(&world, "echo word");
    pin_upstream(&world);
    world.patch_edit("edit.patch", "src/main.rs", "words::WORD", "broken");
    world.ok("pin --sdk-rev v1 --patch edit.patch");
    world.fails("--sdk-rev v1", 1, "build-failed");
    world.sh("rm -r manifests");
    world.ok("pin --sdk-rev v1 --source upstream");
    let compiled = world.ok("--sdk-rev v1")["compiled"].take();
    assert!(!is_traced(&world) || compiled == json!(["tiny"]), "{compiled}");
}

fn on_each_linux_sandbox(test: impl Fn(&World)) {
    for machine in [Machine::AsItIs, Machine::WithoutNamespaces] {
        if cfg!(target_os = "linux") && machine.has_sandbox() {
            let mut world = World::new();
            world.machine = machine;
            test(&world);
        }
    }
}

#[test]
fn a_macros_hash_map_has_one_order_and_the_program_keeps_its_own_randomness() {
    const ORDER: &str = "('a'..='z').collect::<std::collections::HashSet<_>>().into_iter().collect::<String>()";
    on_each_linux_sandbox(|world| {
        world.write("upstream/order/Cargo.toml", package("order", "1.0.0") + "[lib]\nproc-macro = true\n");
        let body = format!("format!(\"{{:?}}\", {ORDER}).parse().unwrap()");
        let stream = "proc_macro::TokenStream";
        world.write(
            "upstream/order/src/lib.rs",
            format!("#[proc_macro] pub fn letters(_: {stream}) -> {stream} {{ {body} }}"),
        );
        let main = format!("fn main() {{ print!(\"{{}} {{}}\", order::letters!(), {ORDER}); }}");
        write_upstream(world, "[dependencies]\norder = { path = \"order\" }\n", &[("src/main.rs", &main)]);
        install_upstream(world);
        world.ok("verify --rebuild");
        assert_ne!(world.stdout("exec"), world.stdout("exec"));
    });
}

#[test]
fn a_build_has_terminals_and_shared_memory_of_its_own_and_signals_fail_no_call() {
    on_each_linux_sandbox(|world| {
        world.write("upstream/system.c", include_str!("../harness/system.c"));
        let run = "cc -o \"$OUT_DIR/system\" system.c -lutil -pthread 2>&1 && \"$OUT_DIR/system\"";
        let files =
            [("build.rs", &*script_that_runs("run.sh")), ("run.sh", run), ("src/main.rs", PRINTS_WHAT_WAS_SEEN)];
        write_upstream(world, "", &files);
        // The machine's own must stay out of reach.
        let planted = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        world.write("upstream/planted", planted.path().to_str().unwrap());
        install_upstream(world);
        assert_eq!(
            world.stdout("exec"),
            "terminal 1, by its name 1, semaphore 1, others' memory 0, failed calls 0, signals 1\n"
        );
    });
}

#[test]
fn the_target_folder_lies_where_upstreams_configuration_puts_it_in_the_tree() {
    for (configured, expected) in
        [("out/../made/here", "/src/made/here/release/"), ("/elsewhere", "/src/target/release/")]
    {
        let world = World::new();
        let config = format!("[build]\ntarget-dir = {configured:?}\n");
        let script = script_that_runs("run.sh");
        let files = [
            (".cargo/config.toml", &*config),
            ("build.rs", &script),
            ("run.sh", "echo $OUT_DIR"),
            ("src/main.rs", PRINTS_WHAT_WAS_SEEN),
        ];
        write_upstream(&world, "", &files);
        install_upstream(&world);
        assert_has(&world.stdout("exec"), expected);
    }
}

#[test]
fn a_rebuild_that_differs_says_how_many_bytes_and_in_which_symbol() {
    let world = World::new();
    let main = r#"static STAMP: [u8; 64] = *include_bytes!(concat!(env!("OUT_DIR"), "/seen"));
        fn main() { println!("{:?}", std::hint::black_box(&STAMP)); }"#;
    let files =
        [("build.rs", &*script_that_runs("run.sh")), ("run.sh", "head -c 64 /dev/urandom"), ("src/main.rs", main)];
    write_upstream(&world, "", &files);
    install_upstream(&world);
    let differs = world.fails("verify --rebuild", 3, "rebuild-differs");
    assert_has(&differs, " bytes differ: ");
    assert_has(&differs, " in tiny::STAMP (");
}
