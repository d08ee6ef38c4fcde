//! One scratch world for each test: a store, a project, a user's home and an upstream repository.

#![allow(dead_code, reason = "each suite uses a part of it")]

pub mod bucket;
mod chat;
pub mod fleet;
pub mod host;
pub mod machine;
pub mod manual;
pub mod oracle;
pub mod outside;
pub mod prying;
mod scenes;
pub mod server;
pub mod serving;

pub use machine::Machine;
pub use scenes::*;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;
use sha2::Digest;
use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Output, Stdio},
    time::{Duration, Instant},
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_gateway-install");
pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
pub const COMPACTION: &str = "selected-model-compaction";
pub const ROLES: &str = "role-context-limits";

pub struct World {
    pub root: PathBuf,
    pub cargo_home: PathBuf,
    pub machine: Machine,
    /// Every command gets them.
    pub variables: Vec<(String, String)>,
}

pub fn callers(variable: &str, default: &str) -> PathBuf {
    env::var_os(variable).map_or_else(|| env::home_dir().unwrap().join(default), PathBuf::from)
}

impl World {
    pub fn new() -> Self {
        // Every path has a space and an accent in it.
        let root = tempfile::Builder::new().prefix("gateway tést ").tempdir().unwrap().keep().canonicalize().unwrap();
        set_mode(&root, 0o755);
        fs::create_dir(root.join("user")).unwrap();
        // The build directory changes while tests run, so it must not be among the tools on PATH.
        fs::create_dir(root.join("tools")).unwrap();
        std::os::unix::fs::symlink(BINARY, root.join("tools/gateway-install")).unwrap();
        Self { cargo_home: root.join("user/.cargo"), machine: Machine::of_this_run(), variables: Vec::new(), root }
    }

    /// With the caller's registry settings and downloads.
    pub fn online() -> Self {
        let mut world = Self::new();
        world.cargo_home = callers("CARGO_HOME", ".cargo");
        world
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn script(&self, path: &str, body: &str) {
        self.write(path, format!("#!/bin/sh\n{body}\n"));
        set_mode(self.path(path), 0o755);
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn edit(&self, path: impl AsRef<Path>, old: &str, new: &str) {
        let text = self.read(&path);
        assert!(text.contains(old), "{old:?} is not in {text}");
        self.write(path, text.replacen(old, new, 1));
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        self.program_on(self.machine, program)
    }

    fn program_on(&self, machine: Machine, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        let path =
            env::join_paths([self.path("tools")].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())));
        command
            .current_dir(&self.root)
            .env("PATH", path.unwrap())
            .env("HOME", self.path("user"))
            .env("GATEWAY_STORE", self.path("store"));
        command
            .env("CARGO_HOME", &self.cargo_home)
            .env("RUSTUP_HOME", callers("RUSTUP_HOME", ".rustup"))
            .env("RUSTUP_AUTO_INSTALL", "0");
        command.env("NO_PROXY", "127.0.0.1,localhost").env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_EDITOR", "true");
        command
            .env_remove("SUDO_USER")
            .env_remove("XDG_DATA_HOME")
            .env_remove("XDG_CONFIG_HOME")
            .env_remove("CARGO_TARGET_DIR")
            .env("TMPDIR", self.path("user"));
        for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.envs(self.variables.clone());
        machine.apply_to(&mut command);
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
            // With a fixed date, a commit has the same id in every run.
            command.env(format!("GIT_{role}_DATE"), "2020-01-01T00:00:00Z");
        }
        command
    }

    /// `args` is cut at spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(args.split_whitespace());
        command
    }

    pub fn json(&self, args: &str) -> Command {
        self.command(&format!("--json {args}"))
    }

    #[track_caller]
    pub fn ok(&self, args: &str) -> Value {
        succeeds(&mut self.json(args))
    }

    /// The error's message and hint.
    #[track_caller]
    pub fn fails(&self, args: &str, status: i32, code: &str) -> String {
        fails(&mut self.json(args), status, code)
    }

    #[track_caller]
    pub fn stdout(&self, args: &str) -> String {
        stdout(&mut self.command(args))
    }

    /// What a command that succeeds says to its user.
    #[track_caller]
    pub fn stderr(&self, args: &str) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{args}: {}", show(&output));
        String::from_utf8(output.stderr).unwrap()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        stdout(self.program("sh").args(["-ec", script]))
    }

    /// Commits `files` to the repository `upstream`, and tags the commit.
    pub fn release(&self, tag: &str, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(path, text)| self.write(format!("upstream/{path}"), text));
        self.sh(&format!("cd upstream; git init -q; git config gc.auto 0; git add -A; git commit -q --allow-empty -m {tag}; git tag {tag}; git rev-parse HEAD")).trim().into()
    }

    /// Release `v1` of a program that prints `hello`, with its version raised over a stale lock.
    pub fn tiny_sdk(&self) -> String {
        self.release(
            "v1",
            &[
                ("Cargo.toml", &package("tiny", "1.0.0")),
                ("Cargo.lock", &lock_of("tiny")),
                ("src/main.rs", MAIN),
                ("LICENSE", "Theirs.\n"),
            ],
        )
    }

    /// Writes what `script` changes in upstream as a patch, and leaves upstream as it was.
    pub fn patch(&self, name: &str, script: &str) {
        self.sh(&format!(
            "cd upstream; {script}\ngit add -A; git diff --cached --binary > ../{name}; git reset -q --hard"
        ));
    }

    pub fn patch_edit(&self, name: &str, file: &str, old: &str, new: &str) {
        self.edit(format!("upstream/{file}"), old, new);
        self.patch(name, ":");
    }

    /// The tiny SDK with a patch, pinned. Gives the pin's path.
    pub fn pinned_sdk(&self) -> PathBuf {
        self.tiny_sdk();
        self.patch_edit("greeting.patch", "src/main.rs", "hello", "patched");
        path_of(&self.ok("pin --sdk-rev v1 --source upstream --patch greeting.patch"), "pin")
    }

    /// Adopts a script that prints `revision`, with a companion and a notice.
    pub fn adopt(&self, revision: &str) -> Value {
        self.script("dist/bin/sdk", &format!("[ $# = 0 ] || exec \"$@\"\necho {revision}"));
        self.script("dist/bin/helper", "echo helper");
        self.write("dist/LICENSE", "Theirs.\n");
        self.ok(&format!("adopt dist --bin bin/sdk --sdk-rev {revision}"))
    }

    pub fn adopt_c(&self, revision: &str, source: &str) -> Value {
        self.write("program.c", source);
        self.sh("mkdir -p native; cc -o native/sdk program.c");
        self.ok(&format!("adopt native --bin sdk --sdk-rev {revision}"))
    }

    /// Builds and installs the sample with one more patch, which adds `mark` to its executable.
    pub fn install_sample_variant(&self, mark: &str) -> Value {
        self.sh(&format!(
            "gateway-install -q checkout --sdk-rev sample {mark}; cd {mark}; echo '#[used] static {}: [u8; {}] = *b\"{mark}\";' >> sdk/server/src/main.rs; git commit -qam {mark}",
            mark.to_uppercase(),
            mark.len()
        ));
        self.ok(&format!("pin --sdk-rev sample --from-checkout {mark}"));
        self.ok("--sdk-rev sample")
    }

    pub fn debris(&self) -> Vec<String> {
        fs::read_dir(self.path("store/staging"))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path().display().to_string())
            .collect()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(&self.root).status();
        _ = fs::remove_dir_all(&self.root);
    }
}

pub const MAIN: &str = "// 1\n// 2\n// 3\n// 4\nfn main() {\n    println!(\"hello\");\n}\n// 5\n// 6\n// 7\n";

pub fn package(name: &str, version: &str) -> String {
    format!("[package]\nname = \"{name}\"\nversion = \"{version}\"\nedition = \"2021\"\nlicense = \"MIT/Apache-2.0\"\n")
}

pub fn lock_of(name: &str) -> String {
    format!("version = 4\n\n[[package]]\nname = \"{name}\"\nversion = \"0.0.0\"\n")
}

fn show(output: &Output) -> String {
    format!(
        "{}\nstdout: {}\nstderr: {}",
        output.status,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    )
}

#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{:?}: {}", command.get_args(), show(&output));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn succeeds(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command)).unwrap()
}

#[track_caller]
pub fn failure(command: &mut Command, status: i32, code: &str) -> Value {
    let output = command.output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    assert!(
        output.status.code() == Some(status) && report["error"]["code"] == code,
        "expected {status} {code} of {:?}: {}",
        command.get_args(),
        show(&output)
    );
    report
}

#[track_caller]
pub fn fails(command: &mut Command, status: i32, code: &str) -> String {
    let error = &failure(command, status, code)["error"];
    format!("{}\nhint: {}", text(error, "message"), text(error, "hint"))
}

#[track_caller]
pub fn text<'a>(report: &'a Value, key: &str) -> &'a str {
    report[key].as_str().unwrap_or_else(|| panic!("no {key} in {report}"))
}

#[track_caller]
pub fn path_of(report: &Value, key: &str) -> PathBuf {
    text(report, key).into()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

pub fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(sha2::Sha256::digest(bytes))
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A zombie has ended too.
pub fn is_running(pid: &str) -> bool {
    match fs::read_to_string(format!("/proc/{}/stat", pid.trim())) {
        Ok(stat) => !stat.contains(") Z "),
        Err(_) => {
            rustix::process::test_kill_process(rustix::process::Pid::from_raw(pid.trim().parse().unwrap()).unwrap())
                .is_ok()
        }
    }
}

/// A child that answers each line with lines of JSON.
pub struct Peer {
    pub child: Child,
    replies: BufReader<ChildStdout>,
}

impl Peer {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { replies: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn hear(&mut self) -> Value {
        if self.replies.buffer().is_empty() {
            let mut watched = [PollFd::new(self.replies.get_ref(), PollFlags::IN)];
            let patience = Timespec { tv_sec: 60, tv_nsec: 0 };
            assert_ne!(rustix::io::retry_on_intr(|| poll(&mut watched, Some(&patience))), Ok(0), "the peer is silent");
        }
        serde_json::from_str(&(&mut self.replies).lines().next().expect("the peer ended").unwrap()).unwrap()
    }

    pub fn say(&mut self, line: &str) -> Value {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
        self.hear()
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut message =
            self.say(&serde_json::json!({ "id": method, "method": method, "params": params }).to_string());
        while message["id"] != method {
            message = self.hear();
        }
        message.get("result").unwrap_or_else(|| panic!("{message}")).clone()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        _ = self.child.wait();
    }
}
