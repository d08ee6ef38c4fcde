//! Published crates with demanding build scripts and macros, built from nothing and with reuse.

use crate::harness::*;

const DEPENDENCIES: &str = r#"
[dependencies]
cxx = "1"
itoa = "=1.0.10"
libsqlite3-sys = { version = "*", features = ["bundled"] }
proc-macro-crate = "3"
ring = "0.17"
rust-embed = { version = "8", features = ["debug-embed"] }
toml-cfg = "0.2"
tuned = { git = "TUNED" }

[build-dependencies]
cxx-build = "1"
"#;

const MAIN: &str = r#"
#[cxx::bridge] mod ffi { extern "Rust" { fn seven() -> i32; } }
fn seven() -> i32 { 7 }
#[derive(rust_embed::Embed)] #[folder = "assets"] struct Assets;
fn main() {
    let digest = ring::digest::digest(&ring::digest::SHA256, &Assets::get("word").unwrap().data);
    let sqlite = unsafe { libsqlite3_sys::sqlite3_libversion_number() };
    println!("{} {digest:?} {sqlite} {}", tuned::CONFIG.size, itoa::Buffer::new().format(seven()));
}
"#;

#[test]
fn they_give_plain_cargos_program_and_reuse_changes_no_byte() {
    let world = World::online();
    let manifest = package("tuned", "1.0.0") + "[dependencies]\ntoml-cfg = \"0.2\"\n";
    let settings = "#[toml_cfg::toml_config] pub struct Config { #[default(1)] size: usize }";
    let tuned = git_package(&world, "tuned", &[("Cargo.toml", &manifest), ("src/lib.rs", settings)]);
    let files = [
        ("src/main.rs", MAIN),
        ("build.rs", "fn main() { cxx_build::bridge(\"src/main.rs\").compile(\"bridge\"); }"),
        ("assets/word", "old\n"),
        ("cfg.toml", "[tuned]\nsize = 2\n"),
    ];
    write_upstream(&world, &DEPENDENCIES.replace("TUNED", &tuned), &files);
    let pin = pin_upstream(&world);
    world.edit(&pin, "[build]", "[build]\nprofile = \"dev\"");
    let everything = world.ok("--sdk-rev v1")["compiled"].as_array().unwrap().len();
    assert_eq!(world.stdout("exec"), world.sh("cd upstream; cargo run -q --locked --target-dir target; rm -r target"));

    world.patch(
        "settings.patch",
        "sed -i s/2/3/ cfg.toml; echo new >> assets/word; sed -i s/=1.0.10/=1.0.11/ Cargo.toml; cargo update -q itoa",
    );
    world.ok("pin --sdk-rev v1 --patch settings.patch");
    let output = world.json("--sdk-rev v1").output().unwrap();
    println!("{}", String::from_utf8_lossy(&output.stderr));
    let compiled = serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["compiled"].take();
    println!("{compiled} of {everything}");
    let was_compiled = |name: &str| compiled.as_array().unwrap().contains(&name.into());
    assert_eq!(["tuned", "itoa", "cxx", "ring", "libsqlite3_sys"].map(was_compiled), [true, true, false, false, false]);
    assert!(world.stdout("exec").starts_with("3 "));
    world.ok("verify --rebuild");
}
