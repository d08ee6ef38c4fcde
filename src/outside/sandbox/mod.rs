//! Runs upstream's code where it reaches only what it is given.
//!
//! Each command runs below a *warden*: this program, started under another name. The warden seals
//! itself off, starts the command, and ends all that is left when the command or its caller ends.

#[cfg(target_os = "linux")]
mod broker;
#[cfg(target_os = "linux")]
mod filter;
#[cfg(target_os = "linux")]
mod landlock;
mod linked_settings;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
#[cfg(target_os = "linux")]
mod thread;
#[cfg(target_os = "linux")]
pub(crate) mod tracer;
pub(crate) mod trial;
mod view;
pub(crate) mod warden;
pub(crate) mod watch;

pub(crate) use view::Private;

use super::{process, redact};
use crate::{Code, Error, Result};
use serde::{Deserialize, Serialize};
use std::{
    env,
    ffi::OsString,
    io::{self, BufReader, Write},
    net::Shutdown,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::LazyLock,
    thread::JoinHandle,
};
use view::View;
use watch::{Answer, Report, Watch};

/// The remedy for whatever the sandbox denies.
pub(crate) const REMEDY: &str = "Upstream's code has no network, and reads only its tree, the toolchain and the system. \
    Give it a download as a [[build.file]] in the pin, or grant `network` or a path to `read` under [build.sandbox].";

const PROXY_VARIABLES: [&str; 8] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"];
const CERTIFICATE_VARIABLES: [&str; 2] = ["SSL_CERT_FILE", "SSL_CERT_DIR"];

/// What a pin allows beyond the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Grants {
    pub(crate) network: bool,
    /// Absolute paths, or paths that start with `~/`.
    pub(crate) read: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Mechanism {
    #[cfg(target_os = "linux")]
    Namespaces,
    #[cfg(target_os = "linux")]
    Landlock,
    #[cfg(not(target_os = "linux"))]
    Seatbelt,
}

/// In the order of preference.
#[cfg(target_os = "linux")]
const MECHANISMS: [Mechanism; 2] = [Mechanism::Namespaces, Mechanism::Landlock];
#[cfg(not(target_os = "linux"))]
const MECHANISMS: [Mechanism; 1] = [Mechanism::Seatbelt];

/// What one command may touch, by the paths that it sees.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reach {
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
    /// It needs a sandbox that [can move directories](Sandbox::moves_directories).
    pub(crate) moved: Option<Moved>,
}

/// A directory that a command sees at another path.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Moved {
    pub(crate) real: PathBuf,
    pub(crate) seen: PathBuf,
}

/// All that a warden is told.
#[derive(Default, Serialize, Deserialize)]
struct Job {
    /// `None` confines nothing.
    mechanism: Option<Mechanism>,
    reach: Reach,
    /// The machine's Unix sockets among what it may read. A read-only mount would let it connect to them.
    covered: Vec<PathBuf>,
    network: bool,
    /// The program and its arguments. Without any, the job only tries the mechanism.
    words: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    directory: PathBuf,
    /// A trial has rules of its own, in place of a mechanism.
    trial: Option<trial::Rules>,
    watch: Option<Watch>,
    /// This program, by a path that also holds inside.
    installer: PathBuf,
}

#[cfg(target_os = "linux")]
impl Job {
    fn is_under_landlock(&self) -> bool {
        self.mechanism == Some(Mechanism::Landlock)
    }
}

pub(crate) struct Sandbox {
    mechanism: Option<Mechanism>,
    view: View,
    network: bool,
    covered: Vec<PathBuf>,
    linked_settings: Option<Search>,
}

/// Paths that another thread is looking for. The first use waits for it.
type Search = LazyLock<Vec<PathBuf>, Box<dyn FnOnce() -> Vec<PathBuf> + Send>>;

impl Sandbox {
    /// The first mechanism that works on this machine.
    pub(crate) fn find(private: &Private, grants: &Grants) -> Result<Self> {
        let mut causes = Vec::new();
        for mechanism in MECHANISMS {
            let trial = Job { mechanism: Some(mechanism), directory: "/".into(), ..Job::default() };
            let (status, said) = capture(&trial)?;
            if status.success() {
                let mut view = View::new(private, &grants.read)?;
                if grants.network {
                    view.add_unsearched(CERTIFICATE_VARIABLES.iter().filter_map(env::var_os).map(PathBuf::from));
                }
                let mut sandbox = Self { mechanism: Some(mechanism), view, network: grants.network, ..Self::off() };
                sandbox.cover_sockets(&[]);
                return Ok(sandbox);
            }
            causes.push(format!(
                "{mechanism:?}: {}",
                if said.is_empty() { status.to_string() } else { process::tail(&said) }
            ));
        }
        Err(Error::new(Code::SandboxMissing, format!("this machine offers no sandbox:\n{}", causes.join("\n"))))
    }

    /// Commands still get a cleared environment, and nothing that they start outlives them.
    pub(crate) fn off() -> Self {
        Self { mechanism: None, view: View::everything(), network: true, covered: Vec::new(), linked_settings: None }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.mechanism.is_some()
    }

    pub(crate) fn allows_network(&self) -> bool {
        self.network
    }

    pub(crate) fn moves_directories(&self) -> bool {
        #[cfg(target_os = "linux")]
        return self.mechanism == Some(Mechanism::Namespaces);
        #[cfg(not(target_os = "linux"))]
        false
    }

    /// The folders of the caller's PATH that commands can use.
    pub(crate) fn search_path(&self) -> &[PathBuf] {
        self.view.search_path()
    }

    /// What a program needs to read of the place where it is installed.
    pub(crate) fn installation_of(&self, program: &Path) -> Vec<PathBuf> {
        self.view.installation_of(program)
    }

    /// What a program needs to read to find its companions. The sockets in there are covered from now on.
    pub(crate) fn admit_package_of(&mut self, program: &Path) -> Vec<PathBuf> {
        let package = self.view.package_of(program);
        self.cover_sockets(&package);
        package
    }

    /// Lets the tools on PATH read the settings that they link to. Only a build is worth the search.
    pub(crate) fn admit_linked_settings(&mut self) -> Result<()> {
        if self.is_on() {
            let view = self.view.clone();
            let search = std::thread::Builder::new().spawn(move || view.linked_settings())?;
            self.linked_settings = Some(LazyLock::new(Box::new(|| search.join().expect("the search does not panic"))));
        }
        Ok(())
    }

    /// The other mechanisms judge each connection, and need no cover.
    fn cover_sockets(&mut self, more: &[PathBuf]) {
        if self.moves_directories() {
            self.covered = self.view.sockets(more);
        }
    }

    /// Starts `command` with no variables but PATH and those that were set on it, and with no input.
    pub(crate) fn spawn(&self, command: &Command, reach: &Reach, stdout: Stdio, stderr: Stdio) -> Result<Confined> {
        start(&self.job(command, reach)?, stdout, stderr)
    }

    /// [`spawn`](Self::spawn), for a caller that [collects a report](Confined::collect_report).
    pub(crate) fn spawn_watched(
        &self,
        command: &Command,
        reach: &Reach,
        watch: Option<Watch>,
        stdout: Stdio,
        stderr: Stdio,
    ) -> Result<Confined> {
        start(&Job { watch: watch.filter(|_| self.is_on()), ..self.job(command, reach)? }, stdout, stderr)
    }

    /// The answers that a command with that reach would get. There are none if that could not be found out.
    pub(crate) fn ask(&self, watch: Watch, reach: &Reach) -> Result<Vec<Answer>> {
        let job = Job { watch: Some(watch), words: Vec::new(), ..self.job(&Command::new(""), reach)? };
        let confined = start(&job, Stdio::null(), Stdio::null())?;
        Ok(confined.collect_report()?.join().ok().flatten().unwrap_or_default().answers)
    }

    /// Runs `command` to its end, and gives the last of what it said.
    pub(crate) fn run(&self, command: &Command, reach: &Reach) -> Result<(ExitStatus, Vec<u8>)> {
        capture(&self.job(command, reach)?)
    }

    fn job(&self, command: &Command, reach: &Reach) -> Result<Job> {
        let mut reach = reach.clone();
        reach.read.extend(self.view.readable().cloned());
        reach.read.extend(self.linked_settings.iter().flat_map(|search| search.iter().cloned()));
        // This program is also the compiler's wrapper and the probes' driver.
        reach.read.push(env::current_exe()?);
        let mut variables = vec![("PATH".into(), env::join_paths(self.search_path()).map_err(io::Error::other)?)];
        if self.network {
            for name in PROXY_VARIABLES.iter().chain(&CERTIFICATE_VARIABLES) {
                if let Ok(value) = env::var(name) {
                    variables.push((name.into(), without_login(name, value).into()));
                }
            }
        }
        variables.extend(command.get_envs().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned()))));
        Ok(Job {
            mechanism: self.mechanism,
            reach,
            covered: self.covered.clone(),
            network: self.network,
            words: [command.get_program()].into_iter().chain(command.get_args()).map(OsString::from).collect(),
            env: variables,
            directory: command.get_current_dir().unwrap_or("/".as_ref()).to_owned(),
            trial: None,
            watch: None,
            installer: env::current_exe()?,
        })
    }
}

fn without_login(variable: &str, value: String) -> String {
    if PROXY_VARIABLES.contains(&variable) { redact::proxy_without_login(&value) } else { value }
}

/// A running command. Dropping this ends it, with all that it started.
pub(crate) struct Confined {
    pub(crate) warden: Child,
    /// The warden ends the command when this closes, as it does however this process ends. Its report comes back on it.
    lifeline: UnixStream,
}

impl Confined {
    /// It ends with the warden, and gives `None` if that had no report.
    pub(crate) fn collect_report(&self) -> io::Result<JoinHandle<Option<Report>>> {
        let line = BufReader::new(self.lifeline.try_clone()?);
        std::thread::Builder::new().spawn(move || serde_json::from_reader(line).ok())
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        _ = self.lifeline.shutdown(Shutdown::Both);
        _ = self.warden.wait();
    }
}

fn start(job: &Job, stdout: Stdio, stderr: Stdio) -> Result<Confined> {
    let line = serde_json::to_string(job).map_err(io::Error::from)? + "\n";
    let mut command = Command::new(env::current_exe()?);
    let (mut lifeline, far_end) = UnixStream::pair()?;
    command.arg0(warden::NAME).env_clear().current_dir("/").stdin(OwnedFd::from(far_end)).stdout(stdout).stderr(stderr);
    let warden = process::spawn(&mut command)?;
    drop(command);
    // A warden that does not read its job has failed, and says why itself.
    _ = lifeline.write_all(line.as_bytes());
    Ok(Confined { warden, lifeline })
}

fn capture(job: &Job) -> Result<(ExitStatus, Vec<u8>)> {
    let (reader, writer) = io::pipe()?;
    let mut confined = start(job, writer.try_clone()?.into(), writer.into())?;
    let said = process::read_tail(reader)?;
    Ok((confined.warden.wait()?, said))
}
