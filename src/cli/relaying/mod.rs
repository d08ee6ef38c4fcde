//! `relay`: a verified executor as a child, with a `Relay` between it and our own stdio.

mod pump;

use super::{args, hosting, output, report_fd::ReportFd};
use crate::{
    Catalog, Generation, Relay, Result,
    base::supervisor::{Charge, Supervisor},
    install::Context,
    project::Project,
};
use pump::{Connection, Side};
use rustix::{
    event::{PollFd, PollFlags},
    process::{Pid, Signal, kill_process},
};
use signal_hook::{consts::*, iterator::Signals, low_level};
use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::{Child, ExitStatus},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

const ENDINGS: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const GRACE: Duration = Duration::from_secs(10);
const LAST_OUTPUT_WAIT: Duration = Duration::from_secs(1);

/// Returns only on a failure of our own. Otherwise this process ends as the executor did.
pub(super) fn relay(context: &Context, project: Option<&Project>, args: args::Relay) -> Result<()> {
    let report_fd = ReportFd::claim(args.exec.report_fd)?;
    let started = Catalog::read(&args.catalog).and_then(|catalog| {
        let (generation, report) = hosting::prepare(context, project, args.exec)?;
        Ok((
            Executor::start(&generation)?,
            Relay::new(catalog, generation.artifact().capabilities()),
            generation,
            report,
        ))
    });
    // The generation holds the artifact for as long as the executor runs.
    let (executor, relay, _generation, report) = match started {
        Ok(started) => started,
        Err(error) => {
            report_fd.report_failure(&output::error_json(&error));
            return Err(error);
        }
    };
    report_fd.report_now(&report)?;
    let status = executor.serve(relay)?;
    if let Some(signal) = status.signal() {
        _ = low_level::emulate_default_handler(signal);
    }
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

struct Executor {
    child: Child,
    supervisor: Supervisor,
    signals: Signals,
    input: io::PipeWriter,
    output: Output,
    /// Dropping this ends the output.
    is_running: io::PipeWriter,
}

/// The executor's stdout. It ends with the executor, even if a descendant still has it open.
struct Output {
    pipe: io::PipeReader,
    has_ended: io::PipeReader,
}

impl io::Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut watched = [PollFd::new(&self.pipe, PollFlags::IN), PollFd::new(&self.has_ended, PollFlags::IN)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, None))?;
        if watched[0].revents().is_empty() { Ok(0) } else { self.pipe.read(buffer) }
    }
}

impl Executor {
    fn start(generation: &Generation) -> Result<Self> {
        let signals = Signals::new([SIGCHLD, SIGUSR1, SIGUSR2].iter().chain(&ENDINGS))?;
        let (stdin, input) = io::pipe()?;
        let (pipe, stdout) = io::pipe()?;
        let (has_ended, is_running) = io::pipe()?;
        let supervisor = Supervisor::start(Charge { grace: GRACE, follows_strays: true, ..Charge::default() })?;
        let (child, versions) = generation
            .spawn_supervised(&supervisor, generation.args(), |command| command.stdin(stdin).stdout(stdout))?;
        versions.note();
        Ok(Self { child, supervisor, signals, input, output: Output { pipe, has_ended }, is_running })
    }

    fn serve(mut self, relay: Relay) -> Result<ExitStatus> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let connection = Connection::new(relay, OwnedFd::from(self.input).into(), stdout);
        let (failures, failure) = mpsc::channel();
        let pump = |side: Side, source: Box<dyn io::Read + Send>| {
            let (connection, failures) = (connection.clone(), failures.clone());
            let (is_running, ended) = mpsc::channel::<()>();
            thread::spawn(move || {
                if let Err(error) = connection.pump(side, source) {
                    _ = failures.send(error);
                    _ = low_level::raise(SIGTERM);
                }
                // The host may go while its held requests are seen through.
                let _is_closing = (side == Side::Executor).then_some(is_running);
                connection.close_after(side);
            });
            ended
        };
        let requests = pump(Side::Host, Box::new(io::stdin()));
        let stopper = self.supervisor.stopper();
        thread::spawn(move || {
            _ = requests.recv();
            // A host may close its input and read on. One that does neither has gone.
            if wait_until_unread(io::stdout()).is_ok() {
                stopper.stop();
            }
        });
        let replies = pump(Side::Executor, Box::new(self.output));

        // Only this thread reaps the child, so no signal goes to a pid that is free again.
        let mut is_told_to_end = false;
        let mut is_stopping = false;
        let status = loop {
            if let Some(status) = self.child.try_wait()? {
                break status;
            }
            for signal in self.signals.wait().filter(|signal| *signal != SIGCHLD) {
                is_told_to_end |= ENDINGS.contains(&signal);
                if signal == SIGTERM && !std::mem::replace(&mut is_stopping, true) {
                    self.supervisor.stopper().stop();
                } else if let Some(signal) = Signal::from_named_raw(signal) {
                    _ = kill_process(Pid::from_child(&self.child), signal);
                }
            }
        };
        drop(self.supervisor);
        drop(self.is_running);
        // A host that has told us to end may have stopped reading.
        while replies.recv_timeout(LAST_OUTPUT_WAIT) == Err(RecvTimeoutError::Timeout) {
            if is_told_to_end || self.signals.pending().any(|signal| ENDINGS.contains(&signal)) {
                break;
            }
        }
        failure.try_recv().map_or(Ok(status), Err)
    }
}

/// It waits for ever on a file.
fn wait_until_unread(output: impl AsFd) -> io::Result<()> {
    let mut watched = [PollFd::new(&output, PollFlags::HUP)];
    Ok(rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, None)).map(drop)?)
}
