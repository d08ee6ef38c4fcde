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

#[test]
fn gc_in_another_container_spares_an_executor_that_it_cannot_see() {
    let world = World::new();
    let old = world.adopt_c("1", WAITS);
    let mut executor = Peer::start(&mut world.command("exec"));
    executor.hear();
    world.adopt("2");
    let collect = || world.sh("unshare --pid --fork --mount-proc gateway-install gc --keep 0");
    assert_has(&collect(), "in use by another process");
    drop(executor);
    collect();
    assert!(!path_of(&old, "path").exists());
}

#[test]
fn without_proc_a_native_executable_takes_the_portable_path() {
    let world = World::new();
    let adopted = world.adopt_c(
        "1",
        "#include <stdio.h>\n#include <sys/auxv.h>\nint main(void) { puts((char *)getauxval(AT_EXECFN)); }",
    );
    assert!(world.stdout("exec").starts_with("/proc/self/fd/"));
    assert_eq!(
        world.sh("unshare --mount sh -ec 'mount -t tmpfs none /proc; gateway-install exec'").trim(),
        adopted["executable"]
    );
}
