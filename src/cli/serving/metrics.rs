//! Keeps the file of `--metrics` fresh. It has a thread, since reading the store takes longer than a client should wait.

use super::journal::Journal;
use crate::{
    Result, Store,
    cli::gauges::Gauges,
    host::router::{Census, Load},
};
use serde_json::json;
use std::{
    path::{Path, PathBuf},
    sync::mpsc::{self, SyncSender},
    thread,
    time::{Duration, Instant},
};

const INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Metrics {
    censuses: SyncSender<Census>,
    due: Instant,
}

impl Metrics {
    /// It writes once, so that a path that does not work is found out now.
    pub(super) fn start(path: PathBuf, store: Store, journal: Journal) -> Result<Self> {
        write(&path, &store, &Census::default())?;
        let (censuses, taken) = mpsc::sync_channel(1);
        thread::spawn(move || {
            for error in taken.iter().filter_map(|census| write(&path, &store, &census).err()) {
                journal.write(json!({ "event": "metrics-failed", "message": error.to_string() }));
            }
        });
        Ok(Self { censuses, due: Instant::now() })
    }

    pub(super) fn refresh_if_due(&mut self, census: impl FnOnce() -> Census) {
        if Instant::now() >= self.due {
            self.due = Instant::now() + INTERVAL;
            _ = self.censuses.try_send(census());
        }
    }
}

fn write(path: &Path, store: &Store, Census { clients, executors }: &Census) -> Result<()> {
    let mut gauges = Gauges::of_store(store)?;
    gauges.add("serve_clients", "Connected clients.", Some(clients));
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
