//! `exec`, and the gateway home.

use crate::harness::*;
use serde_json::Value;
use std::{
    fs,
    os::unix::{fs::MetadataExt, process::ExitStatusExt},
};

#[test]
fn exec_reports_and_then_becomes_the_executor() {
    let world = World::new();
    world.adopt("1");
    world.write("config.json", "{\"b\": 1, \"a\": [true]}");
    world.write("same.json", "\u{feff}{\"a\":[true],\r\n\"b\":1.0}");
    world.script("show", "echo $$ $GATEWAY_GENERATION $GATEWAY_SDK_SHA256 \"[${GATEWAY_CAPABILITIES-unset}$GATEWAY_TOKEN]\"; (: >&3) 2>/dev/null && echo open; exit 7");
    let mut shell = world.program("sh");
    shell
        .args(["-c", "echo $$; exec gateway-install exec --config config.json --report-fd 3 -- ./show 3>report"])
        .env("GATEWAY_TOKEN", "hunter2");
    let output = shell.output().unwrap();
    let report: Value = serde_json::from_str(&world.read("report")).unwrap();
    assert_eq!(report, world.ok("verify --config same.json -- ./show"));
    let said = String::from_utf8(output.stdout).unwrap();
    let pid = said.lines().next().unwrap();
    assert_eq!(said, format!("{pid}\n{pid} {} {} []\n", text(&report, "generation"), text(&report, "sha256")));
    assert_eq!(output.status.code(), Some(7));
    assert_ne!(report["generation"], world.ok("verify -- ./show")["generation"]);
    assert_eq!(world.command("exec -- sh -c").arg("kill -TERM $$").status().unwrap().signal(), Some(15));

    world.sh("gateway-install exec --report-fd 3 --require x 3>report 2>/dev/null || [ $? = 126 ]");
    assert_has(&world.read("report"), "\"code\":\"capability-missing\"");
    world.fails("exec --report-fd 99", 125, "usage");
}

#[test]
#[cfg(target_os = "linux")]
fn the_executor_sees_its_real_path() {
    let world = World::new();
    let source = "#include <stdio.h>\n#include <stdlib.h>\nint main(int n, char **words) { printf(\"%s\\n%s\\n\", words[0], realpath(\"/proc/self/exe\", 0)); }";
    let adopted = world.adopt_c("1", source);
    assert_eq!(world.stdout("exec"), format!("{0}\n{0}\n", text(&adopted, "executable")));
}

#[test]
fn the_manifests_launch_settings_apply() {
    let world = World::new();
    world.adopt("1");
    world.ok(
        "adopt dist --bin bin/sdk --sdk-rev 1 --home-variable SDK_HOME --env MODE=gateway -- printenv MODE SDK_HOME",
    );
    assert_eq!(world.stdout("exec"), format!("gateway\n{}\n", world.path("store/home").display()));
    assert_eq!(world.stdout("exec -- echo mine"), "mine\n");
}

#[test]
fn the_home_is_private_lasting_and_never_the_native_one() {
    let world = World::new();
    world.adopt("1");
    let home = stdout(world.command("exec -- printenv CODEX_HOME").env("CODEX_HOME", world.path("user/.codex")));
    assert_eq!(fs::metadata(home.trim()).unwrap().mode() & 0o777, 0o700);
    world.write("store/home/chat", "kept");
    world.adopt("2");
    world.ok("gc --keep 0");
    assert_eq!((world.stdout("exec -- printenv CODEX_HOME"), world.read("store/home/chat")), (home, "kept".into()));
    assert_eq!(world.stdout("exec -- printenv PATH"), world.sh("printenv PATH"));

    world.sh("ln -s user/.codex dangling; mkdir -m 750 shared");
    for home in [
        "user/.codex",
        "user/.codex/inner",
        "dangling",
        "nowhere/../dangling",
        "shared",
        "store/cache/home",
        "store/current/home",
    ] {
        world.fails(&format!("exec --home {home}"), 126, "home-unsafe");
    }
    assert!(!world.path("user/.codex").exists());
    world.sh("mkdir -m 700 elsewhere; ln -s ../elsewhere user/.codex");
    world.fails("exec --home elsewhere", 126, "home-unsafe");
    assert_eq!(world.stdout("exec --home new/home"), "2\n");
}
