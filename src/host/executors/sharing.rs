//! What to share, and how.

use super::Event;
use crate::{Expect, Launch, base::mutex::locked};
use std::{
    ffi::OsString,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

pub(super) type Listener = Box<dyn FnMut(Event) + Send>;
type VariableSource = Box<dyn Fn() -> Vec<(OsString, OsString)> + Send + Sync>;

/// What to share, and how.
#[must_use]
pub struct Sharing {
    pub(super) settings: Settings,
    pub(super) listener: Listener,
}

pub(super) struct Settings {
    /// A host can replace it while its executors run.
    pub(super) expect: Mutex<Arc<Expect>>,
    pub(super) launch: Launch,
    variables: Option<VariableSource>,
    pub(super) start_timeout: Duration,
    pub(super) stop_timeout: Duration,
    pub(super) settle_time: Duration,
    pub(super) watch_interval: Duration,
}

impl Settings {
    pub(super) fn expect(&self) -> Arc<Expect> {
        locked(&self.expect).clone()
    }

    /// For an executor that starts now. It may wait for the host.
    pub(super) fn fresh_launch(&self) -> Launch {
        match &self.variables {
            Some(source) => self.launch.clone().host_variables(source()),
            None => self.launch.clone(),
        }
    }
}

impl Sharing {
    /// `{socket}` in the launch's arguments stands for each executor's socket. If none has it,
    /// `--listen unix://{socket}` is added. The socket's path is no part of a generation's identity.
    pub fn new(expect: Expect, launch: Launch) -> Self {
        let settings = Settings {
            expect: Mutex::new(expect.into()),
            launch,
            variables: None,
            start_timeout: Duration::from_secs(30),
            stop_timeout: Duration::from_secs(10),
            settle_time: Duration::from_secs(3),
            watch_interval: Duration::from_millis(250),
        };
        Self { settings, listener: Box::new(drop) }
    }

    /// How long an executor may take to listen. The default is 30 seconds.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.settings.start_timeout = timeout;
        self
    }

    /// How long after SIGTERM an executor and its descendants get SIGKILL. The default is 10 seconds.
    pub fn stop_timeout(mut self, timeout: Duration) -> Self {
        self.settings.stop_timeout = timeout;
        self
    }

    /// How long an executor must have listened before those that it succeeds are drained. The default is 3 seconds.
    pub fn settle_time(mut self, time: Duration) -> Self {
        self.settings.settle_time = time;
        self
    }

    /// How often the store is looked at, which hashes nothing. The default is four times a second.
    pub fn watch_interval(mut self, interval: Duration) -> Self {
        self.settings.watch_interval = interval.max(Duration::from_millis(1));
        self
    }

    /// Is asked at each executor's start, for what [`Launch::host_variables`] would give once.
    pub fn host_variables(mut self, source: impl Fn() -> Vec<(OsString, OsString)> + Send + Sync + 'static) -> Self {
        self.settings.variables = Some(Box::new(source));
        self
    }

    /// Gets each event, in order, on a thread that does nothing else.
    pub fn on_event(mut self, listener: impl FnMut(Event) + Send + 'static) -> Self {
        self.listener = Box::new(listener);
        self
    }
}

impl fmt::Debug for Sharing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Sharing").field("expect", &self.settings.expect()).finish_non_exhaustive()
    }
}
