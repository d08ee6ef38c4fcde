//! `serve`: one socket, with a `Router` between its clients and a pool of executors.

mod event_log;
mod lines;
mod listener;
mod metrics;
mod server;
mod staff;
mod websocket;

use super::{args, hosting};
use crate::{
    Catalog, Executors, Lookup, Registry, Result, Sharing, base::error::fail, host::router::Router, install::Context,
    project::Project,
};
use event_log::EventLog;
use listener::Listener;
use metrics::Metrics;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use server::{Mailbox, News, Server};
use signal_hook::{consts::*, iterator::Signals};
use staff::Staff;
use std::thread;

pub(super) fn serve(context: &Context, project: Option<&Project>, args: args::Serve) -> Result<()> {
    let executor_args = || args.executor.identity.args.iter().map(|arg| arg.to_string_lossy());
    if executor_args().any(|arg| arg.starts_with("--listen")) && !executor_args().any(|arg| arg.contains("{socket}")) {
        fail!(Usage, "--listen goes before the --, since each executor gets a socket of its own");
    }
    let catalog = args.catalog.map(Catalog::read).transpose()?;
    let (expect, launch) = hosting::expect_and_launch(project, args.executor)?;
    let listener = Listener::claim(&args.listen)?;
    // A client takes a descriptor, and one more for each executor.
    let allowed = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: allowed, maximum: allowed });

    let (mailbox, inbox) = Mailbox::new()?;
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let signalled = mailbox.clone();
    thread::spawn(move || signals.forever().for_each(|_| signalled.post(News::Signal)));
    let (event_log, log_thread) = EventLog::start();
    let (events, told) = (event_log.clone(), mailbox.clone());
    let sharing = Sharing::new(expect, launch).on_event(move |event| {
        events.write(json!(event));
        told.post(News::PoolChanged);
    });
    let metrics =
        args.metrics.map(|path| Metrics::start(path, context.store.clone(), event_log.clone())).transpose()?;
    let staff = Staff::new(Executors::new(Registry::new(context.store.clone()), sharing)?, mailbox);
    let outcome = Server::new(Router::new(catalog), staff, listener, inbox, event_log)?.run(metrics);
    log_thread.finish();
    match outcome? {
        Lookup::Verified(()) => Ok(()),
        Lookup::Absent => Err(hosting::absent(context)),
    }
}
