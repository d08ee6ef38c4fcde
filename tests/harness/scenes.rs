//! Set-ups that more than one suite needs.

use super::{MAIN, Peer, World, text};
use std::process::Command;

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
