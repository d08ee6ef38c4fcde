//! Confinement where namespaces are denied. Landlock guards the files' content, and a seccomp filter
//! hands what Landlock can't judge to the [broker](super::broker).

use super::{Job, broker::Broker, filter, tracer::Ledger, view::DEVICES};
use crate::base::sys::sandbox::Listener;
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use std::{
    io,
    sync::{Arc, Mutex},
    thread,
};

/// Before this version a file can't be moved between directories, which cargo needs.
const OLDEST: ABI = ABI::V2;
const NEWEST: ABI = ABI::V6;

/// Calls `start` on a thread that is confined, as are the processes that it starts. The broker stays outside.
pub(super) fn confine<T: Send>(
    job: &Job,
    ledger: Arc<Mutex<Ledger>>,
    start: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    let rules = rules(job).map_err(io::Error::other)?;
    let filter = filter::for_broker(job.network)?;
    let broker = Broker::new(job, ledger);
    filter::drop_privileges()?;
    let (send_listener, listener) = std::sync::mpsc::channel();
    thread::Builder::new().spawn(move || listener.recv().map(|listener| broker.serve(&listener)))?;
    thread::scope(|scope| {
        let confined = thread::Builder::new().spawn_scoped(scope, move || {
            rules.restrict_self().map_err(io::Error::other)?;
            send_listener.send(Listener::install(&filter)?).map_err(io::Error::other)?;
            start()
        })?;
        confined.join().expect("starting a command does not panic")
    })
}

/// Lets this thread, and what it starts, write only where the job says. A kernel without Landlock lets it write on.
pub(super) fn limit_writes(job: &Job) -> Result<(), RulesetError> {
    let writing = AccessFs::from_write(NEWEST);
    Ruleset::default()
        .handle_access(writing)?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::WriteFile | AccessFs::Truncate))?
        .add_rules(path_beneath_rules(&job.reach.write, writing))?
        .restrict_self()
        .map(drop)
}

fn rules(job: &Job) -> Result<RulesetCreated, RulesetError> {
    let everything = AccessFs::from_all(NEWEST);
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(OLDEST))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(everything)?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        // Landlock keeps the variables and memory of processes outside the sandbox closed all the same.
        .add_rules(path_beneath_rules(["/proc"], AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(&job.reach.read, AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate))?
        .add_rules(path_beneath_rules(["/dev/ptmx"], AccessFs::from_file(NEWEST)))?
        .add_rules(path_beneath_rules(&job.reach.write, everything))
}
