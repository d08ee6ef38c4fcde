//! The sandbox for an ordinary user, and with real crates.

use crate::harness::{prying::*, *};

const CONFINING: [Machine; 2] = [Machine::AsItIs, Machine::WithoutNamespaces];

#[test]
fn an_ordinary_user_is_confined_with_and_without_namespaces_and_gets_roots_bytes() {
    let toolchain = World::new();
    // Root's home, where rustup keeps it, is closed to others.
    toolchain.sh("root=$(rustc --print sysroot); cp -al \"$root/bin\" \"$root/lib\" . 2>/dev/null || cp -a \"$root/bin\" \"$root/lib\" .");
    let mut checksums = Vec::new();
    for machine in CONFINING {
        let mut world = World::new();
        world.machine = machine;
        let prying = Prying::pin(&world);
        let mut roots = world.ok("--store roots --sdk-rev v1");
        world.sh("cp --remove-destination \"$(readlink tools/gateway-install)\" tools/gateway-install; chown -R 54321:54321 .");
        let path = format!("$PWD/tools:{}/bin:/usr/bin:/bin", toolchain.root.display());
        let user = format!("setpriv --reuid 54321 --regid 54321 --clear-groups env PATH=\"{path}\" gateway-install");
        assert_eq!(prying.install(&world, &user), "looked", "{machine:?}");
        assert!(!prying.was_contacted());
        assert_eq!(roots["manifest_sha256"], sha256(world.read("store/current/manifest.toml")));
        checksums.push(roots["sha256"].take());
    }
    assert_eq!(checksums[0], checksums[1]);
}

#[test]
fn c_code_is_found_through_pkg_config_or_compiled_and_a_test_serves_itself() {
    let mut world = World::online();
    let main = r#"fn main() { println!("{:?} {}", unsafe { std::ffi::CStr::from_ptr(libz_sys::zlibVersion()) }, unsafe { lz4_sys::LZ4_versionNumber() }); }
        #[test] fn serves() { use std::io::{Read, Write};
            let server = std::net::TcpListener::bind("localhost:0").unwrap();
            std::net::TcpStream::connect(server.local_addr().unwrap()).unwrap().write_all(b"own").unwrap();
            let mut heard = String::new();
            server.accept().unwrap().0.read_to_string(&mut heard).unwrap();
            assert_eq!(heard, "own"); }"#;
    let manifest = "[dependencies]\nlibz-sys = { version = \"1\", default-features = false }\nlz4-sys = \"1\"\n";
    write_upstream(&world, manifest, &[("src/main.rs", main)]);
    let pin = pin_upstream(&world);
    world.edit(&pin, "[build]", "[build]\nprofile = \"dev\"\nenv = { CC = \"gcc\" }");
    world.write(&pin, world.read(&pin) + "[[check]]\ncargo_test = []\npasses = 1\n");
    let [one, other] = CONFINING.map(|machine| {
        world.machine = machine;
        world.ok(&format!("--store {machine:?} --sdk-rev v1"))
    });
    assert_eq!(one["manifest_sha256"], other["manifest_sha256"]);
    assert_has(&world.stdout("--store AsItIs exec"), world.sh("pkg-config --modversion zlib").trim());
}

#[test]
#[ignore = "it takes minutes"]
fn just_builds_and_its_next_release_reuses_its_dependencies() {
    let mut world = World::online();
    let mut compiled = Vec::new();
    for (release, machine) in ["1.58.0", "1.59.0"].into_iter().zip(CONFINING.into_iter().rev()) {
        world.machine = machine;
        let pin = path_of(&world.ok(&format!("pin --sdk-rev {release} --source crate:just")), "pin");
        world.edit(&pin, "[build]", "[build]\nprofile = \"dev\"");
        compiled.push(world.ok(&format!("--sdk-rev {release}"))["compiled"].as_array().unwrap().len());
        assert_eq!(world.stdout("exec -- --version"), format!("just {release}\n"));
    }
    assert!(compiled[1] < compiled[0], "{compiled:?}");
    world.machine = Machine::WithoutNamespaces;
    world.ok("verify --rebuild");
}

/// Under each mechanism, what a build script gets from `shell`.
fn seen_by_builds(set_up: impl Fn(&World), folder_on_path: &str, shell: &str) -> [String; 2] {
    CONFINING.map(|machine| {
        let mut world = World::new();
        world.machine = machine;
        set_up(&world);
        let files =
            [("build.rs", &*script_that_runs("run.sh")), ("run.sh", shell), ("src/main.rs", PRINTS_WHAT_WAS_SEEN)];
        write_upstream(&world, "", &files);
        pin_upstream(&world);
        world.sh(&format!("PATH=\"$PWD/{folder_on_path}:$PATH\" gateway-install -q --sdk-rev v1"));
        world.stdout("exec")
    })
}

#[test]
fn a_python_environment_on_path_has_its_packages() {
    let set_up = |world: &World| {
        world.sh(
            "/usr/bin/python3 -m venv --without-pip env; cd env/lib/python3*; echo 'WORD = 7' > site-packages/own.py",
        );
    };
    assert_eq!(seen_by_builds(set_up, "env/bin", "python3 -c 'import own; print(own.WORD)'"), ["7\n"; 2]);
}

#[test]
fn a_tool_reads_the_settings_that_it_links_to_in_etc_unless_they_may_be_secret() {
    let etc = tempfile::Builder::new().prefix("gateway-test-").tempdir_in("/etc").unwrap();
    set_mode(etc.path(), 0o755);
    let settings = [
        ("plain", "# no token here\nplain", 0o644),
        ("closed", "closed", 0o640),
        ("login", "_authToken = 1", 0o644),
        ("proxy", "proxy = http://user:word@proxy.invalid", 0o644),
    ];
    for (name, text, mode) in settings {
        std::fs::write(etc.path().join(name), text).unwrap();
        set_mode(etc.path().join(name), mode);
    }
    let set_up = |world: &World| {
        world.script("kit/bin/tool", "cd \"${0%/*}/../share/tool/conf\"; cat plain closed login proxy");
        world.sh(&format!("mkdir -p kit/share/tool; ln -s {} kit/share/tool/conf", etc.path().display()));
    };
    assert_eq!(seen_by_builds(set_up, "kit/bin", "tool"), [settings[0].1; 2]);
}
