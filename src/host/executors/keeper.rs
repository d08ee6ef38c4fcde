//! A pool's two threads. One runs rounds when something has happened or time has passed, and one hands out events.

use super::{Event, pool::Pool, round, sharing::Listener};
use std::{
    panic::{self, AssertUnwindSafe},
    sync::{Arc, PoisonError, mpsc::Receiver},
    time::Duration,
};

/// The longest wait while an executor is due to settle, or a start to be tried again.
const UNSETTLED_INTERVAL: Duration = Duration::from_millis(250);

pub(super) fn keep(pool: &Arc<Pool>) {
    round::run(pool);
    pool.sweep();
    loop {
        let state = pool.state();
        let is_calm = state.troubles.is_empty() && state.entries.values().all(|entry| entry.is_settled);
        let interval = pool.settings.watch_interval.min(if is_calm { Duration::MAX } else { UNSETTLED_INTERVAL });
        let waited = pool.has_news.wait_timeout_while(state, interval, |state| !state.wants_a_round);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.wants_a_round = false;
        let is_over = state.is_closed && state.entries.is_empty();
        drop(state);
        round::run(pool);
        if is_over {
            _ = pool.events.send(None);
            return;
        }
    }
}

pub(super) fn tell(events: &Receiver<Option<Event>>, mut listener: Listener) {
    for event in events.iter().map_while(|event| event) {
        // Later events must still be told if a host's listener panics.
        _ = panic::catch_unwind(AssertUnwindSafe(|| listener(event)));
    }
}
