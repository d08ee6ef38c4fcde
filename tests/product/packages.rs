//! One pin makes a whole package: an executable that is built first, folders, templates and commands.

use crate::harness::*;
use serde_json::json;
use std::path::{Path, PathBuf};

const HELPER: &str = "[[build.executable]]\nname = \"helper\"\npackage = \"tiny\"\npath = \"resources/helper\"
sha256_variable = \"HELPER_SHA256\"\n";

fn pin_with(world: &World, pin: &Path, settings: &str, tables: &str) {
    world.edit(pin, "[build]\n", &format!("[build]\n{settings}\n"));
    world.write(pin, world.read(pin) + tables);
    world.ok("pin --sdk-rev v1");
}

fn with_helper(world: &World, manifest: &str) -> PathBuf {
    let files = [("src/main.rs", "fn main() { print!(env!(\"HELPER_SHA256\")); }"), ("src/bin/helper.rs", MAIN)];
    write_upstream(world, &format!("default-run = \"tiny\"\n{manifest}"), &files);
    pin_upstream(world)
}

fn installed_helper(world: &World) -> String {
    sha256(std::fs::read(world.path("store/current/resources/helper")).unwrap())
}

#[test]
fn the_digest_that_is_compiled_in_is_that_of_the_finished_helper() {
    let world = World::new();
    let pin = with_helper(&world, "");
    pin_with(&world, &pin, r#"after_each = [["sh", "-c", "echo signed >> \"$0\"", "{executable}"]]"#, HELPER);
    world.ok("--sdk-rev v1");
    assert_eq!(world.stdout("exec"), installed_helper(&world));
    assert_eq!(world.sh("cd store/current; tail -qc7 bin/tiny resources/helper"), "signed\nsigned\n");
    world.ok("verify --rebuild");

    pin_with(&world, &pin, r#"after = [["sh", "-c", "echo >> resources/helper"]]"#, "");
    assert_has(&world.fails("--sdk-rev v1", 1, "build-failed"), "changed resources/helper after its SHA-256");
}

#[test]
fn a_new_helper_outdates_outside_packages_only_if_one_names_its_variable() {
    for (shell, is_reused) in [("echo word", true), ("echo $HELPER_SHA256", false)] {
        let world = World::new();
        let _mirror = crate::reuse::with_outside_script(&world, shell);
        let pin = with_helper(&world, "[dependencies]\nwords = \"1\"\n");
        pin_with(&world, &pin, "", HELPER);
        world.ok("--sdk-rev v1");
        world.patch_edit("helper.patch", "src/bin/helper.rs", "hello", "patched");
        world.ok("pin --sdk-rev v1 --patch helper.patch");
        let compiled = world.ok("--sdk-rev v1")["compiled"].take();
        assert_eq!(world.stdout("exec"), installed_helper(&world));
        assert_eq!(compiled == json!(["helper", "tiny"]), is_reused && crate::fidelity::is_traced(&world));
    }
}

/// Only the second run of cargo compiles `words`, since the helper does not depend on it.
#[test]
fn an_outside_package_that_copies_its_variables_keeps_no_earlier_digest() {
    let world = World::new();
    let _mirror = crate::reuse::with_outside_script(&world, "env | grep ^HELP | cut -d= -f2");
    let helper = package("helper", "1.0.0");
    let files =
        [("src/main.rs", crate::reuse::PRINTS_WORD), ("helper/Cargo.toml", &helper), ("helper/src/main.rs", MAIN)];
    write_upstream(&world, "[dependencies]\nwords = \"1\"\n[workspace]\nmembers = [\"helper\"]\n", &files);
    world.sh("cd upstream; cargo generate-lockfile -q");
    world.release("v1", &[]);
    let pin = path_of(&world.ok("pin --sdk-rev v1 --source upstream --bin tiny"), "pin");
    pin_with(&world, &pin, "", &HELPER.replace("tiny", "helper"));
    world.ok("--sdk-rev v1");
    world.patch_edit("helper.patch", "helper/src/main.rs", "hello", "patched");
    world.ok("pin --sdk-rev v1 --patch helper.patch");
    world.ok("--sdk-rev v1");
    assert_eq!(world.stdout("exec").trim(), installed_helper(&world));
}

#[test]
fn an_archive_is_a_folder_for_the_build_and_for_the_artifact() {
    let world = World::new();
    world.write("kit-1/native/seven.c", "int seven(void) { return 7; }");
    world.write("kit-1/share/manifest.toml", "theirs");
    world.write("kit-1/share/replaced", "old");
    world.script("kit-1/share/deep/tool", "echo tool");
    world.write("replaced", "new");
    world.sh("cd kit-1/native; cc -c seven.c; ar rc real.a seven.o; ln -s real.a libseven.a; cd ../..
         ln -s deep/tool kit-1/share/alias; tar -czf kit.tar.gz kit-1");
    let main = "#[link(name = \"seven\", kind = \"static\")] extern \"C\" { fn seven() -> i32; }
        fn main() { print!(\"{} {}\", unsafe { seven() }, include_str!(env!(\"WORD\"))); }";
    write_upstream(&world, "", &[("src/main.rs", main)]);
    let settings = "rustflags = [\"-L{file:KIT}/native\"]\nenv = { WORD = \"{file:KIT}/share/replaced\" }";
    let files = "[[build.file]]\nsource = \"replaced\"\npath = \"resources/replaced\"
        [[build.file]]\nsource = \"kit.tar.gz\"\nunpack = true\nvariable = \"KIT\"
        [[build.file]]\nsource = \"kit.tar.gz\"\nunpack = true\nmember = \"share\"\npath = \"resources\"\n";
    let pin = pin_upstream(&world);
    pin_with(&world, &pin, settings, files);
    world.ok("--sdk-rev v1");
    assert_eq!(world.stdout("exec"), "7 old");
    assert_eq!(world.sh("cd store/current/resources; ./alias; cat replaced manifest.toml"), "tool\nnewtheirs");

    world.edit(&pin, "\"share\"", "\"../..\"");
    assert_has(&world.fails("--sdk-rev v1", 3, "file-missing"), "no folder ../..");
    world.edit(&pin, "-L{file:KIT}", "-L{file:KTI}");
    assert_has(&world.fails("--sdk-rev v1", 2, "pin-invalid"), "{file:KTI} names no `variable`");
}

#[test]
fn a_template_has_the_version_and_the_target_however_the_pin_was_saved() {
    let world = World::new();
    let pin = world.pinned_sdk();
    let template =
        "[[build.template]]\npath = \"about.json\"\ntext = '''\n{\"is\": [\"{version}\", \"{target}\"]}\n'''\n";
    pin_with(&world, &pin, "", template);
    let installed = world.ok("--sdk-rev v1");
    let target = text(&installed, "target");
    assert_eq!(world.read("store/current/about.json"), format!("{{\"is\": [\"1.0.0\", \"{target}\"]}}\n"));
    world.write(&pin, world.read(&pin).replace('\n', "\r\n"));
    world.ok("verify --sdk-rev v1");
    world.edit(&pin, "version = \"1.0.0\"", "version = \"1.0.1\"");
    world.fails("verify --sdk-rev v1", 3, "inputs-mismatch");
}

#[test]
fn a_link_that_a_command_leaves_leads_no_later_file_out_of_the_artifact() {
    let world = World::new();
    let pin = with_helper(&world, "");
    world.write("elsewhere/kept", "");
    let plants = format!("after_each = [[\"ln\", \"-s\", {:?}, \"bin\"]]", world.path("elsewhere"));
    pin_with(&world, &pin, &plants, HELPER);
    world.fails("--sdk-rev v1", 3, "path-unsafe");
    assert_eq!(world.sh("ls elsewhere"), "kept\n");
}
