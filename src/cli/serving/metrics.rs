//! Keeps the file of `--metrics` fresh. It has a thread, since reading the store takes longer than a client should wait.

use super::event_log::EventLog;
use crate::{
    Result, Store,
    cli::gauges::Gauges,
    host::router::{Census, Load},
};
use serde_json::json;
use std::{
    path::{Path, PathBuf},
    sync::mpsc::{self, SyncSender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

const INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Metrics {
    /// `None` is the last, and says that nothing is served.
    censuses: SyncSender<Option<Census>>,
    thread: Option<JoinHandle<()>>,
    due: Instant,
}

impl Metrics {
    /// It writes once, so that a path that does not work is found out now.
    pub(super) fn start(path: PathBuf, store: Store, event_log: EventLog) -> Result<Self> {
        write(&path, &store, None)?;
        let (censuses, taken) = mpsc::sync_channel::<Option<Census>>(1);
        let thread = thread::spawn(move || {
            for census in taken {
                if let Err(error) = write(&path, &store, census.as_ref()) {
                    event_log.write(json!({ "event": "metrics-failed", "message": error.to_string() }));
                }
                if census.is_none() {
                    return;
                }
            }
        });
        Ok(Self { censuses, thread: Some(thread), due: Instant::now() })
    }

    pub(super) fn refresh_if_due(&mut self, census: impl FnOnce() -> Census) {
        if Instant::now() >= self.due {
            self.due = Instant::now() + INTERVAL;
            _ = self.censuses.try_send(Some(census()));
        }
    }
}

impl Drop for Metrics {
    fn drop(&mut self) {
        _ = self.censuses.send(None);
        self.thread.take().map(JoinHandle::join);
    }
}

fn write(path: &Path, store: &Store, census: Option<&Census>) -> Result<()> {
    let mut gauges = Gauges::of_store(store)?;
    gauges.add("serve_up", "Whether clients can connect.", Some(u8::from(census.is_some())));
    gauges.add("serve_clients", "Connected clients.", census.map(|census| census.clients));
    let executors = census.map_or(&[][..], |census| &census.executors);
    let labels = |load: &Load| {
        let standing = json!(load.standing).as_str().unwrap_or_default().to_owned();
        [
            ("sdk_rev", load.description.sdk_rev.clone()),
            ("pid", load.description.pid.to_string()),
            ("standing", standing),
        ]
    };
    let each = |count: fn(&Load) -> usize| executors.iter().map(move |load| (labels(load), count(load)));
    gauges.add_labelled("serve_executor_info", "A running executor.", each(|_| 1));
    gauges.add_labelled("serve_chats_loaded", "Chats that an executor has loaded.", each(|load| load.loaded));
    gauges.add_labelled(
        "serve_chats_subscribed",
        "Chats to which a client is subscribed.",
        each(|load| load.subscribed),
    );
    gauges.add_labelled("serve_turns_running", "Chats that have a turn.", each(|load| load.running));
    // A collector must never read half of it.
    let unfinished = path.with_added_extension("unfinished");
    fs_err::write(&unfinished, gauges.text)?;
    Ok(fs_err::rename(unfinished, path)?)
}
