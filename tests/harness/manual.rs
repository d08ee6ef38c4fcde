//! The manual's pages, read as scripts. `docs/architecture.md` says how a page is written for this.

use super::{CHECKOUT, MAIN, World, lock_of, package, stdout};
use std::{fs, path::Path, process::Command};

/// The pages that need Node, a cross compiler or cosign. The real-input tests run these.
pub const NEED_REAL_INPUTS: [&str; 4] =
    ["docs/guides/host.md", "docs/guides/large-sdk.md", "docs/guides/release.md", "docs/guides/switch-models.md"];

pub struct Page {
    /// Its path in the checkout.
    pub name: String,
    pub text: String,
}

pub struct Block<'a> {
    pub language: &'a str,
    pub text: &'a str,
}

impl Block<'_> {
    /// The file that a comment on its first line names.
    pub fn file(&self) -> Option<&str> {
        let first = self.text.lines().next()?;
        let name = first.strip_prefix("# ").or_else(|| first.strip_prefix("// "))?;
        (!name.contains(' ')).then_some(name)
    }
}

impl Page {
    pub fn read(name: &str) -> Self {
        Self { name: name.into(), text: fs::read_to_string(Path::new(CHECKOUT).join(name)).unwrap() }
    }

    pub fn all() -> Vec<Self> {
        let mut names = vec!["README.md".to_owned(), "CHANGELOG.md".to_owned()];
        for folder in ["docs", "docs/guides"] {
            for entry in fs::read_dir(Path::new(CHECKOUT).join(folder)).unwrap() {
                names.push(format!("{folder}/{}", entry.unwrap().file_name().display()));
            }
        }
        names.iter().filter(|name| name.ends_with(".md")).map(|name| Self::read(name)).collect()
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let fenced = self.text.split("```").skip(1).step_by(2);
        fenced.map(|block| block.split_once('\n').unwrap()).map(|(language, text)| Block { language, text })
    }

    pub fn blocks_in(&self, language: &str) -> impl Iterator<Item = Block<'_>> {
        self.blocks().filter(move |block| block.language == language)
    }

    /// Runs the page in `shell`, which takes its script as the next argument, and compares what it prints.
    pub fn run(&self, shell: &mut Command) {
        let printed = without_digests(&stdout(shell.arg(self.script())));
        let mut printed_lines = printed.lines();
        for block in self.blocks_in("output") {
            for shown in without_digests(block.text).lines() {
                let pattern = shown.replace("x86_64-unknown-linux-gnu", "...");
                let is_printed = printed_lines.any(|line| fits(&pattern, line));
                assert!(is_printed, "{} shows {shown:?}, which is not in:\n{printed}", self.name);
            }
        }
    }

    fn script(&self) -> String {
        let mut script = String::from("exec 2>&1\n");
        for block in self.blocks() {
            match (block.language, block.file()) {
                ("sh", _) => script += block.text,
                ("toml" | "js", Some(file)) => script += &format!("cat >> {file} <<'END'\n\n{}END\n", block.text),
                _ => {}
            }
        }
        // These tests are the README's `cargo test`, and run the binary that `cargo run` would build.
        script.replace("cargo run --", "gateway-install").replace("cargo test", "")
    }
}

/// A digest depends on the compiler, so each becomes one sign.
fn without_digests(text: &str) -> String {
    let mask = |piece: &str| {
        let rest = piece.trim_start_matches(|letter: char| letter.is_ascii_hexdigit());
        if piece.len() - rest.len() >= 16 { format!("#{rest}") } else { piece.to_owned() }
    };
    text.split_inclusive(|letter: char| !letter.is_ascii_hexdigit()).map(mask).collect()
}

/// `...` in `pattern` stands for anything.
fn fits(pattern: &str, line: &str) -> bool {
    let Some((start, later)) = pattern.split_once("...") else { return pattern == line };
    let Some(rest) = line.strip_prefix(start) else { return false };
    (0..=rest.len()).any(|skipped| rest.get(skipped..).is_some_and(|end| fits(later, end)))
}

pub fn shell(world: &World) -> Command {
    let mut shell = world.program("sh");
    shell.arg("-ec").env("SDK_REPO", "upstream").env("EDITOR", "editor");
    shell
}

/// The SDK of the guides. Its third release changes the line that `fix.patch` changes.
pub fn world_with_sdk() -> World {
    let world = World::new();
    world.release(
        "v1.2.0",
        &[("Cargo.toml", &package("sdk", "1.2.0")), ("Cargo.lock", &lock_of("sdk")), ("src/main.rs", MAIN)],
    );
    world.patch_edit("fix.patch", "src/main.rs", "hello", "fixed");
    world.release("v1.3.0", &[("Cargo.toml", &package("sdk", "1.3.0"))]);
    world.release("v1.4.0", &[("src/main.rs", &MAIN.replace("hello", "changed"))]);
    world
}
