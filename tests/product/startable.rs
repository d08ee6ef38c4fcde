//! Nothing becomes current that can't start here.

#![cfg(target_os = "linux")]

use crate::harness::*;

/// `dist/bin/sdk` needs `version` of a library, which lies in the world's `system` folder.
fn link_against(world: &World, version: &str) {
    world.write("library.c", "int number(void) { return 0; }");
    world.write("program.c", "int number(void); int main(void) { return number(); }");
    world.write("versions", format!("{version} {{ global: number; }};"));
    world.sh("mkdir -p system dist/bin; cc -shared -fPIC -Wl,--version-script=versions -o system/libours.so library.c
        cc -o dist/bin/sdk program.c -Lsystem -lours -Wl,-rpath,\"$PWD/system\"");
}

#[test]
fn a_missing_library_or_symbol_version_is_refused_by_name_on_every_way_in() {
    let world = World::new();
    link_against(&world, "OURS_2");
    world.ok("adopt dist --bin bin/sdk --sdk-rev new");
    world.ok("keygen release");
    world.ok("export --sign release.key --out sdk.tar.zst");
    world.sh("mv dist newer");
    link_against(&world, "OURS_1");
    let working = world.ok("adopt dist --bin bin/sdk --sdk-rev old");

    let ways = [
        "adopt newer --bin bin/sdk --sdk-rev 3",
        "--sdk-rev new --from sdk.tar.zst --key release.pub",
        "use new",
        "rollback",
    ];
    for args in ways {
        assert_has(&world.fails(args, 3, "cannot-start"), "bin/sdk needs version OURS_2 of libours.so");
    }
    assert_eq!(world.ok("verify")["path"], working["path"]);
    world.sh("gateway-install exec; mkdir newer/lib; mv system/libours.so newer/lib");
    assert_has(&world.fails(ways[1], 3, "cannot-start"), "the library libours.so");
    succeeds(world.json("adopt dist --bin bin/sdk --sdk-rev 4").env("LD_LIBRARY_PATH", world.path("newer/lib")));
}

#[test]
fn a_missing_loader_or_interpreter_is_refused_and_an_optional_tool_only_named() {
    let world = World::new();
    world.adopt_c("1", "int main(void) {}");
    world.sh("mkdir native/extras; cc -o native/extras/tool program.c -Wl,--dynamic-linker=/no/such/loader");
    assert_has(
        &world.sh("gateway-install adopt native --bin sdk --sdk-rev 2 2>&1"),
        "Warning: extras/tool needs the loader /no/such/loader",
    );
    world.sh("mv native/extras/tool native/tool");
    assert_has(
        &world.fails("adopt native --bin sdk --sdk-rev 3", 3, "cannot-start"),
        "tool needs the loader /no/such/loader",
    );
    world.write("native/tool", "#!/bin/sh\r\n");
    assert_has(&world.fails("adopt native --bin sdk --sdk-rev 3", 3, "cannot-start"), r#""/bin/sh\r""#);
}

#[test]
fn a_companion_for_another_platform_is_refused_in_a_build() {
    let world = World::new();
    let pin = world.pinned_sdk();
    world.adopt_c("1", "int main(void) {}");
    let mut foreign = std::fs::read(world.path("native/sdk")).unwrap();
    // The processor, in the ELF header: IBM's S/390.
    foreign[18] = 22;
    world.write("helper", foreign);
    world.edit(
        &pin,
        "# How hosts",
        "[[build.file]]\nsource = \"helper\"\npath = \"resources/helper\"\nexecutable = true\n# How hosts",
    );
    world.ok("pin --sdk-rev v1");
    assert_has(&world.fails("--sdk-rev v1", 3, "wrong-platform"), "resources/helper");
    assert_eq!(world.ok("verify")["sdk_rev"], "1");
}

#[test]
fn an_executable_that_is_cut_short_is_refused() {
    let world = World::new();
    world.adopt_c("1", "int main(void) { return 0; }");
    world.sh("cp native/sdk whole; head -c 3000 whole > native/sdk");
    assert_has(&world.fails("adopt native --bin sdk --sdk-rev 2", 3, "cannot-start"), "cut short");
}

#[test]
fn what_only_looks_unable_to_start_is_taken() {
    let world = World::new();
    link_against(&world, "OURS_1");
    world.sh("cc -o dist/bin/sdk program.c -Lsystem -lours -Wl,-rpath,'$ORIGIN/../$LIB'");
    world.write("dist/countries.csv", "MZ,Mozambique\n".repeat(10));
    set_mode(world.path("dist/countries.csv"), 0o755);
    world.ok("adopt dist --bin bin/sdk --sdk-rev 1");
}
