//! Set-ups that more than one suite needs.

use super::{MAIN, Peer, World, text, wait_until};
use std::{fs::File, path::PathBuf, process::Command};

/// Drives an example host through an upgrade.
pub fn check_example_host(world: &World, host: &mut Command) {
    let mut host = Peer::start(host);
    assert_eq!(host.say("open")["absent"], true);
    let old = world.ok("--sdk-rev sample");
    let first = host.say("open");
    let new = world.install_sample_variant("upgrade");
    world.ok("gc --keep 0");
    assert_ne!(host.say("open")["generation"], first["generation"]);
    for (chat, build) in [old, new].iter().enumerate() {
        assert_eq!(
            host.say(&format!("ask {chat}"))["stdout"],
            format!("[sample-tool-host 1.0.0]\n{}\n", text(build, "sha256"))
        );
    }
}

/// A workspace of the real SDK's shape, as release `v1` of upstream: a subfolder, a link, a stale lock.
pub fn generate_workspace(world: &World, members: usize, files: usize) {
    let names: Vec<String> = (0..members).map(|member| format!("member-{member:04}")).collect();
    let mut lock = "version = 4\n".to_owned();
    for (index, name) in names.iter().enumerate() {
        let mut manifest = format!("[package]\nname = \"{name}\"\nversion.workspace = true\nedition = \"2021\"\n");
        lock += &format!("\n[[package]]\nname = \"{name}\"\nversion = \"0.0.0\"\n");
        if let Some(next) = names.get(index + 1) {
            manifest += &format!("[dependencies]\n{next} = {{ path = \"../{next}\" }}\n");
            lock += &format!("dependencies = [\n \"{next}\",\n]\n");
        }
        world.write(format!("upstream/sdk/{name}/Cargo.toml"), manifest);
        world.write(format!("upstream/sdk/{name}/src/{}.rs", if index == 0 { "main" } else { "lib" }), MAIN);
    }
    for file in 0..files - 2 * members - 3 {
        let body: String = (0..250)
            .map(|line| format!("pub fn item_{file}_{line}() -> usize {{ {} }}\n", file * 7919 + line * line))
            .collect();
        world.write(format!("upstream/sdk/{}/src/part_{file}.rs", names[file % members]), body);
    }
    std::os::unix::fs::symlink("sdk/Cargo.toml", world.path("upstream/link")).unwrap();
    let root = "[workspace]\nmembers = [\"member-*\"]\nresolver = \"2\"\n[workspace.package]\nversion = \"1.0.0\"\n";
    world.release("v1", &[("sdk/Cargo.toml", root), ("sdk/Cargo.lock", &lock)]);
}

/// Makes the variables, the umask and the folders above the store as unhelpful as they can be.
pub fn hostile(world: &World, variant: usize, args: &str) -> Command {
    let store = ["first/store", "second/a much/longer=path/to the/store"][variant];
    let above = world.path(store.split('/').next().unwrap());
    world.write(above.join(".cargo/config.toml"), format!("[build]\nrustflags = [\"-Copt-level={variant}\"]\n[profile.release]\ndebug = true\n[env]\nLEAK = \"{variant}\"\n"));
    world.write(above.join("Cargo.toml"), "[workspace]\n");
    world.write(above.join("rust-toolchain.toml"), "[toolchain]\nchannel = \"1.0.0\"\n");
    let mut command = world.program("sh");
    command.args([
        "-c",
        &format!("umask {}; exec gateway-install --json --jobs {} {args}", ["077", "002"][variant], variant + 1),
    ]);
    command.env("GATEWAY_STORE", world.path(store)).env("HOME", &above).env("LEAK", variant.to_string());
    let variables: [&[(&str, &str)]; 2] = [
        &[
            ("RUSTFLAGS", "-Cdebuginfo=2"),
            ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "s"),
            ("LC_ALL", "tr_TR.UTF-8"),
            ("TZ", "Asia/Tokyo"),
            ("CFLAGS", "-O0"),
        ],
        &[
            ("CARGO_BUILD_RUSTFLAGS", "-Cpanic=abort"),
            ("CARGO_BUILD_TARGET", "wasm32-wasip1"),
            ("RUSTC_WRAPPER", "false"),
            ("CARGO_INCREMENTAL", "1"),
            ("SOURCE_DATE_EPOCH", "1"),
        ],
    ];
    command.envs(variables[variant].iter().copied());
    command
}

/// Rust for a build script that says that it has started, and waits to be let go. It leaves half of its work meanwhile.
pub const PAUSE: &str = r#"
    let out = std::path::PathBuf::from(std::env::var("OUT_DIR").unwrap());
    if !out.join("word").exists() {
        std::fs::write(out.join("word"), "half").unwrap();
        let alive = std::fs::File::create(out.join("starting")).unwrap();
        alive.lock().unwrap();
        std::fs::rename(out.join("starting"), out.join("started")).unwrap();
        while !out.join("go").exists() { std::thread::sleep(std::time::Duration::from_millis(10)); }
        std::fs::write(out.join("word"), "whole").unwrap();
    }"#;

/// A build script that runs [`PAUSE`].
pub struct Paused {
    out: PathBuf,
    alive: File,
}

impl Paused {
    /// `sdk` must be a name that no other test builds.
    pub fn wait_for(world: &World, sdk: &str) -> Self {
        let mut found = None;
        wait_until("the build script runs", || {
            let places = [world.path("store/staging"), format!("/var/tmp/gateway-build-{sdk}").into()];
            let mut files =
                places.iter().flat_map(walkdir::WalkDir::new).flatten().filter(|entry| entry.file_name() == "started");
            found = files.find_map(|entry| {
                let paused = Self { out: entry.path().parent()?.to_owned(), alive: File::open(entry.path()).ok()? };
                paused.is_running().then_some(paused)
            });
            found.is_some()
        });
        found.unwrap()
    }

    pub fn is_running(&self) -> bool {
        self.alive.try_lock_shared().is_err()
    }

    pub fn let_go(self) {
        std::fs::write(self.out.join("go"), "").unwrap();
    }
}

/// Pins and installs what `upstream` holds, as release `v1`, after locking it.
pub fn install_upstream(world: &World) -> serde_json::Value {
    pin_upstream(world);
    world.ok("--sdk-rev v1")
}

/// Gives the pin's path.
pub fn pin_upstream(world: &World) -> PathBuf {
    world.sh("cd upstream; cargo generate-lockfile -q");
    world.release("v1", &[]);
    super::path_of(&world.ok("pin --sdk-rev v1 --source upstream"), "pin")
}

/// A package `tiny` in `upstream`, with more for its manifest, and more files.
pub fn write_upstream(world: &World, manifest: &str, files: &[(&str, &str)]) {
    world.write("upstream/Cargo.toml", super::package("tiny", "1.0.0") + manifest);
    world.write("upstream/src/main.rs", MAIN);
    for (path, text) in files {
        world.write(format!("upstream/{path}"), text);
    }
}

/// A build script that runs a shell script of its package, and keeps what that prints.
pub fn script_that_runs(name: &str) -> String {
    format!(
        "fn main() {{ let said = std::process::Command::new(\"sh\").arg({name:?}).output().unwrap().stdout;
            std::fs::write(std::env::var(\"OUT_DIR\").unwrap() + \"/seen\", said).unwrap(); }}"
    )
}

pub const PRINTS_WHAT_WAS_SEEN: &str =
    r#"fn main() { print!("{}", include_str!(concat!(env!("OUT_DIR"), "/seen"))); }"#;

/// Commits a package to a repository of its name, and gives that repository's URL.
pub fn git_package(world: &World, name: &str, files: &[(&str, &str)]) -> String {
    world.write(format!("{name}/Cargo.toml"), super::package(name, "1.0.0"));
    for (path, text) in files {
        world.write(format!("{name}/{path}"), text);
    }
    world.sh(&format!("cd {name}; git init -q; git add -A; git commit -qm change"));
    reqwest::Url::from_file_path(world.path(name)).unwrap().into()
}

/// Every entry below `folder`, with what any change to it would alter.
pub fn snapshot(folder: &std::path::Path) -> Vec<(PathBuf, u64, i64, i64)> {
    use std::os::unix::fs::MetadataExt;
    let describe = |entry: walkdir::DirEntry| {
        let found = entry.path().symlink_metadata().unwrap();
        (entry.into_path(), found.ino(), found.ctime(), found.ctime_nsec())
    };
    walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap).map(describe).collect()
}

/// Builds one of the crate's examples.
pub fn example(name: &str) -> PathBuf {
    let mut build = Command::new(env!("CARGO"));
    // Build scripts watch the variables that cargo sets for a test, and would run again.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        build.env_remove(name);
    }
    build.args(["build", "--offline", "--example", name, "--message-format=json"]).current_dir(super::CHECKOUT);
    let messages = super::stdout(&mut build);
    let artifacts = messages.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    artifacts.filter_map(|message| Some(message["executable"].as_str()?.into())).next_back().unwrap()
}

/// Writes `foreign/sdk`, which has the header of an executable for Apple silicon.
pub fn write_foreign(world: &World, mark: &str) {
    let header = [0xfeed_facf_u32, 0x0100_000c, 0, 2, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
    world.write("foreign/sdk", [&header, mark.as_bytes()].concat());
    super::set_mode(world.path("foreign/sdk"), 0o755);
}
