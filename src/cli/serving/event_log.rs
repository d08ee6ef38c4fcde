//! Events, as lines of JSON on stderr. A reader that stalls holds up no client.

use crate::cli::output;
use serde_json::{Value, json};
use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
    time::Duration,
};

const MAX_UNWRITTEN: usize = 4096;
const LAST_LINES_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct EventLog {
    events: SyncSender<Value>,
    skipped: Arc<AtomicU64>,
}

pub(super) struct LogThread {
    has_ended: Receiver<()>,
}

impl EventLog {
    pub(super) fn start() -> (Self, LogThread) {
        let (events, unwritten) = mpsc::sync_channel(MAX_UNWRITTEN);
        let (is_running, has_ended) = mpsc::channel();
        let skipped = Arc::new(AtomicU64::new(0));
        let event_log = Self { events, skipped: skipped.clone() };
        thread::spawn(move || {
            let _is_running = is_running;
            for event in unwritten {
                output::json_to_stderr(&event);
                if let count @ 1.. = skipped.swap(0, Relaxed) {
                    output::json_to_stderr(&json!({ "event": "skipped", "count": count }));
                }
            }
        });
        (event_log, LogThread { has_ended })
    }

    pub(super) fn write(&self, event: Value) {
        if self.events.try_send(event).is_err() {
            self.skipped.fetch_add(1, Relaxed);
        }
    }
}

impl LogThread {
    /// For once every `EventLog` has been dropped.
    pub(super) fn finish(self) {
        _ = self.has_ended.recv_timeout(LAST_LINES_WAIT);
    }
}
