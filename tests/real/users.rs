//! Other users and other containers.

use crate::harness::*;

const AS_NOBODY: &str =
    "setpriv --reuid 65534 --regid 65534 --clear-groups env HOME=\"$PWD/nobody\" TMPDIR=\"$PWD/nobody\" ./tool";
const WAITS: &str = "#include <unistd.h>\nint main(void) { char c; for (int fd = 3; fd < 1024; fd++) close(fd); write(1, \"1\\n\", 2); read(0, &c, 1); return 0; }";

fn world_with_nobody() -> World {
    let world = World::new();
    std::fs::copy(BINARY, world.path("tool")).unwrap();
    world.sh("install -d -o 65534 nobody");
    world
}

#[test]
fn a_read_only_store_of_roots_serves_another_user() {
    let world = world_with_nobody();
    world.adopt_c("1", WAITS);
    world.sh("rm -rf store; umask 077; gateway-install adopt native --bin sdk --sdk-rev 1");
    let script = format!(
        "mount --bind store store; mount -o remount,ro,bind store; {AS_NOBODY} status >/dev/null; {AS_NOBODY} exec </dev/null"
    );
    assert_eq!(stdout(world.program("unshare").args(["--mount", "sh", "-ec", &script])), "1\n");
    assert_eq!(world.sh("stat -c '%a %u' nobody/.local/share/gateway-install/home"), "700 65534\n");

    world.sh("chown 65534 store/current/sdk");
    assert_has(&world.fails("verify", 3, "unsafe-permissions"), "found owner 65534");
}

#[test]
fn a_user_who_is_not_root_can_install_restore_and_collect() {
    let world = world_with_nobody();
    world.adopt("1");
    world.ok("keygen release");
    world.ok("export --sign release.key --out sdk.tar.zst");
    let tool = format!("{AS_NOBODY} --store nobody/store");
    world.sh(&format!(
        "umask 002; {tool} adopt dist --bin bin/sdk --sdk-rev 1
         chmod 0 nobody/store/current/bin/helper; {tool} verify || [ $? = 3 ]; rm nobody/store/current/bin/sdk
         {tool} --sdk-rev 1 --from sdk.tar.zst --key release.pub; {tool} exec --key release.pub
         {tool} adopt dist --bin bin/sdk --sdk-rev 2; {tool} gc --keep 0"
    ));
    assert_eq!(world.sh("ls nobody/store/artifacts | wc -l; ls -A nobody/store/staging"), "1\n");
}

/// `old` must stay for as long as `executor` runs it, and no longer.
fn check_spared_by_another_container(world: &World, old: &serde_json::Value, mut executor: Peer) {
    executor.hear();
    world.adopt("2");
    let collect = || world.sh("unshare --pid --fork --mount-proc gateway-install gc --keep 0");
    assert_has(&collect(), "in use by another process");
    drop(executor);
    collect();
    assert!(!path_of(old, "path").exists());
}

#[test]
fn gc_in_another_container_spares_an_executor_that_it_cannot_see() {
    let world = World::new();
    let old = world.adopt_c("1", WAITS);
    check_spared_by_another_container(&world, &old, Peer::start(&mut world.command("exec")));
}

#[test]
fn without_proc_a_native_executable_takes_the_portable_path() {
    let world = World::new();
    let adopted = world.adopt_c(
        "1",
        "#include <stdio.h>\n#include <sys/auxv.h>\nint main(void) { puts((char *)getauxval(AT_EXECFN)); }",
    );
    assert!(world.stdout("exec").starts_with("/dev/fd/"));
    assert_eq!(
        world.sh("unshare --mount sh -ec 'mount -t tmpfs none /proc; gateway-install exec'").trim(),
        adopted["executable"]
    );
}

#[test]
fn gc_in_another_container_spares_a_script_too() {
    let world = World::new();
    let old = world.adopt("1");
    let executor = Peer::start(world.command("exec -- sh -c").arg("echo 1; read line"));
    check_spared_by_another_container(&world, &old, executor);
}

#[test]
fn gc_works_on_a_store_in_an_image_layer() {
    let world = World::new();
    world.adopt("1");
    let script = "mkdir lower upper work merged; mv store lower
        mount -t overlay layers -o lowerdir=lower,upperdir=upper,workdir=work merged; export GATEWAY_STORE=merged/store
        gateway-install adopt dist --bin bin/helper --sdk-rev 2 >&2; gateway-install gc --keep 0 >&2
        ls merged/store/artifacts | wc -l; gateway-install exec";
    assert_eq!(stdout(world.program("unshare").args(["--mount", "sh", "-ec", script])), "1\nhelper\n");
}

#[test]
fn asking_for_what_is_installed_works_on_a_read_only_mount() {
    let world = World::new();
    world.ok("--sdk-rev sample");
    world.ok("keygen release");
    world.ok("export --sign release.key --out sdk.tar.zst");
    let from_bundle = "--sdk-rev sample --from sdk.tar.zst --key release.pub";
    world.ok(from_bundle);
    for command in ["--sdk-rev sample", from_bundle, "use sample", "status", "verify", "gc --dry-run"] {
        let script = format!("mount --bind store store; mount -o remount,ro,bind store; gateway-install {command}");
        stdout(world.program("unshare").args(["--mount", "sh", "-ec", &script]));
    }
}

#[test]
fn a_service_user_without_a_home_is_told_to_name_one() {
    let world = world_with_nobody();
    world.adopt("1");
    for variable in ["HOME=/nonexistent", "UNUSED=1"] {
        let exec =
            format!("setpriv --reuid 54321 --regid 54321 --clear-groups env -i {variable} ./tool --store store exec");
        assert_has(&world.sh(&format!("{exec} 2>&1 || true")), "--home");
        assert_eq!(world.sh(&format!("install -d -o 54321 state; {exec} --home state/home")), "1\n");
        let under_systemd = exec.replace("./tool", "STATE_DIRECTORY=\"$PWD/state\" ./tool");
        assert_eq!(
            world.sh(&format!("{under_systemd} -- printenv CODEX_HOME")).trim(),
            world.path("state/home").to_str().unwrap()
        );
    }
}

#[test]
fn few_threads_give_a_result_or_the_cause() {
    let world = world_with_nobody();
    world.write("dist/data", vec![7; 20 << 20]);
    world.adopt("1");
    world.ok("keygen release");
    world.sh("mkdir www");
    world.ok("export --sign release.key --out www/sdk.tar.zst");
    world.sh("chmod 644 release.key; chown 54322 nobody");
    let server = server::Server::files(&world);
    let from = |place: &str| format!("--sdk-rev 1 --key release.pub --from {place}/sdk.tar.zst");
    let commands = [
        "adopt dist --bin bin/sdk --sdk-rev 1",
        "verify",
        "exec",
        "status",
        "export --sign release.key --out nobody/out",
        &from("www"),
        &from(&server.url),
        "gc --keep 0",
    ];
    for limit in 1..6 {
        world.sh("rm -rf nobody/store");
        for command in commands {
            let script = format!(
                "exec prlimit --nproc={limit} setpriv --reuid 54322 --regid 54322 --clear-groups ./tool --store nobody/store {command}"
            );
            let output = world.program("sh").args(["-c", &script]).output().unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            let is_explained = ["temporarily unavailable", "its threads"].iter().any(|cause| said.contains(cause))
                && !said.contains("panicked");
            assert!(output.status.success() || is_explained, "{command} with {limit}: {said}");
        }
    }
}
