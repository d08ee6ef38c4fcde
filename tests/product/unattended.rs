//! Random sequences of real commands, judged by the oracle that also judges the planner.

#![cfg(target_os = "linux")]

use crate::harness::{fleet::init_repository, oracle::*, *};
use std::fs;

/// Kills its process just before the change that `KILL_AT` counts to.
const KILLER: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
static int changes;
static void count(void) { if (changes++ == atoi(getenv("KILL_AT"))) raise(SIGKILL); }
int rename(const char *from, const char *to) { count(); return ((int (*)())dlsym(RTLD_NEXT, "rename"))(from, to); }
int flock(int file, int how) { if (how == 6) count(); return ((int (*)())dlsym(RTLD_NEXT, "flock"))(file, how); }
"#;

struct Commands {
    world: World,
    builds: usize,
    releases: usize,
    rotations: usize,
}

impl Commands {
    fn new() -> Self {
        let world = World::new();
        init_repository(&world);
        world.write("killer.c", KILLER);
        world.sh("cc -shared -fPIC -o killer.so killer.c -ldl; cp release.key 0.key");
        Self { world, builds: 0, releases: 0, rotations: 0 }
    }

    fn succeeds(&self, args: &str) -> bool {
        self.world.command(args).output().unwrap().status.success()
    }

    fn change(&self, args: &str) -> bool {
        self.succeeds(&format!("repo {args} --sign {}.key --fast", self.rotations))
    }

    fn export(&self, folder: &str, revision: &str) {
        let adopted = self.world.ok(&format!("--store ci adopt {folder} --bin sdk --sdk-rev {revision}"));
        let digest = text(&adopted, "manifest_sha256");
        let key = self.rotations;
        self.world.ok(&format!(
            "--store ci export --manifest-sha256 {digest} --sign {key}.key --out {folder}.tar.zst --fast"
        ));
    }

    fn publish(&mut self, build: Build, nature: Nature, pointing: &str) -> bool {
        let start = if nature == Nature::Crashes { "kill -s SEGV $$" } else { "" };
        self.world.script("made/sdk", &format!("{start}\necho {build} # {nature:?}"));
        self.export("made", &format!("b{build}"));
        self.releases += 1;
        if build == self.builds {
            self.builds += 1;
            return self.change(&format!("publish www made.tar.zst {pointing}"));
        }
        write_foreign(&self.world, &self.releases.to_string());
        self.export("foreign", &format!("b{build}"));
        self.change(&format!("publish www made.tar.zst foreign.tar.zst {pointing}"))
    }

    fn update(&self, mode: Mode, link: Link, kill: Option<usize>) -> bool {
        let options = match mode {
            Mode::Plain => String::new(),
            Mode::Channel(channel) => format!("--channel {}", CHANNELS[channel]),
            Mode::Release(release) => format!("--release {release}"),
            Mode::NoUse => "--no-use".into(),
            Mode::Check => "--check".into(),
        };
        let (cut, mend) = match link {
            Link::Up => (":", ":"),
            Link::OnlyMetadata => (
                "mv www/targets all; mkdir www/targets; cp all/*.json www/targets",
                "rm -r www/targets; mv all www/targets",
            ),
            Link::Down => ("mv www all", "mv all www"),
        };
        let mut update = self.world.command(&format!("update --repo www --key root.pub {options}"));
        update.args(["--health", "! grep -q Unhealthy \"$GATEWAY_EXECUTABLE\""]);
        if let Some(changes) = kill {
            // A step makes about two changes. The loader would cut the whole path at its spaces.
            update.env("LD_PRELOAD", "./killer.so").env("KILL_AT", (2 * changes + self.releases % 2).to_string());
        }
        self.world.sh(cut);
        let status = update.output().unwrap().status;
        self.world.sh(mend);
        status.success()
    }

    /// Each installed build, with its executable.
    fn installed(&self) -> Vec<(Build, std::path::PathBuf)> {
        let folders = fs::read_dir(self.world.path("store/artifacts")).into_iter().flatten();
        let executables = folders.map(|folder| folder.unwrap().path().join("sdk"));
        executables.map(|path| (build_of(&path), path)).collect()
    }
}

fn build_of(executable: &std::path::Path) -> Build {
    fs::read_to_string(executable).unwrap().split("echo ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap()
}

impl Fleet for Commands {
    fn perform(&mut self, action: Action) -> bool {
        let pointing = |channel: usize, rollout| format!("--channel {} --rollout {rollout}", CHANNELS[channel]);
        match action {
            Action::Publish { build, nature, channel, rollout } => {
                self.publish(build, nature, &pointing(channel, rollout))
            }
            Action::Promote { release, channel, rollout } => {
                self.change(&format!("promote www {release} {}", pointing(channel, rollout)))
            }
            Action::Revoke(release) => self.change(&format!("revoke www {release}")),
            Action::Rotate => {
                self.rotations += 1;
                self.succeeds(&format!("keygen {}", self.rotations)) && self.change("rotate www --root-key root.key")
            }
            Action::Update { mode, link, kill } => self.update(mode, link, kill),
            Action::Use(build) => self.succeeds(&format!("use b{build}")),
            Action::Rollback => self.succeeds("rollback"),
            Action::Gc { keep } => self.succeeds(&format!("gc --keep {keep}")),
            Action::Damage(build) => {
                for (_, path) in self.installed().iter().filter(|(installed, _)| *installed == build) {
                    set_mode(path, 0o755);
                    self.world.write(path, self.world.read(path) + "# damage\n");
                }
                true
            }
        }
    }

    fn look(&mut self) -> Sight {
        let current = self.world.path("store/current/sdk");
        let launched = self.world.command("exec").output().unwrap().stdout;
        let mut whole = self.installed();
        whole.retain(|(_, path)| !self.world.read(path).contains("damage"));
        let is_barred = |build: &Build| {
            let verified = self.world.command(&format!("verify --sdk-rev b{build}")).output().unwrap();
            verified.stderr.starts_with(b"error[revoked]")
        };
        let history = fs::read_to_string(self.world.path("store/history")).unwrap_or_default();
        let is_in_history =
            |path: &std::path::Path| history.contains(path.iter().nth_back(1).unwrap().to_str().unwrap());
        let has_run = whole.iter().filter(|(_, path)| is_in_history(path)).map(|(build, _)| *build);
        let current = current.exists().then(|| build_of(&current));
        let whole = whole.iter().map(|(build, _)| *build);
        Sight {
            current,
            has_run: has_run.chain(current.filter(|build| whole.clone().any(|whole| whole == *build))).collect(),
            launches: String::from_utf8(launched).unwrap().trim().parse().ok(),
            barred: whole.clone().filter(is_barred).collect(),
            whole: whole.collect(),
        }
    }
}

#[test]
fn the_commands_keep_to_the_order_of_precedence() {
    let sequences = std::env::var("GATEWAY_TEST_SEQUENCES").map_or(8, |count| count.parse().unwrap());
    for seed in 0..sequences {
        play(&mut Commands::new(), seed, 30);
    }
}
