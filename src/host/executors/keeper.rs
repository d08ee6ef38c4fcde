//! The thread that hands out events, watches the store, and drains what is no longer current.

use super::{Event, Listener, pool::Pool};
use crate::{Code, GenerationId};
use std::{
    panic::{self, AssertUnwindSafe},
    sync::mpsc::Receiver,
    time::Instant,
};

pub(super) fn run(pool: &Pool, notes: &Receiver<Option<Event>>, mut listener: Listener) {
    // Executors must still be looked after if a host's listener panics.
    let mut tell = |event: Event| _ = panic::catch_unwind(AssertUnwindSafe(|| listener(event)));
    let mut seen = look(pool);
    let mut looked = Instant::now();
    loop {
        let interval = pool.settings.watch_interval;
        let note = notes.recv_timeout(interval.saturating_sub(looked.elapsed())).ok().flatten();
        let is_due = note.is_none() || looked.elapsed() >= interval;
        note.into_iter().for_each(&mut tell);
        let state = pool.state();
        let is_over = state.is_closed && state.entries.is_empty();
        let started_before = state.next_number;
        drop(state);
        if is_over {
            return notes.try_iter().flatten().for_each(tell);
        }
        if is_due {
            let sight = look(pool);
            if let Some(news) = sight.as_ref().filter(|_| sight != seen) {
                pool.report(news.clone());
            }
            tend(pool, sight.as_ref(), started_before);
            seen = sight;
            looked = Instant::now();
        }
    }
}

/// What a new chat would get, as the event that would tell of it. `None` is absent.
fn look(pool: &Pool) -> Option<Event> {
    match pool.registry.store().select(&pool.settings.expect()) {
        Ok(candidate) => candidate.map(|candidate| Event::Changed {
            generation: pool.settings.launch.identity(&candidate.record.manifest),
            sdk_rev: candidate.record.manifest.revision.to_string(),
            manifest_sha256: candidate.record.sha256,
        }),
        Err(error) => Some(Event::refused(&error)),
    }
}

/// An executor that began after the look may be of a newer build than the look saw, so it is left for the next.
fn tend(pool: &Pool, sight: Option<&Event>, started_before: u64) {
    let current: Option<GenerationId> = match sight {
        Some(Event::Changed { generation, .. }) => Some(*generation),
        _ => None,
    };
    let state = &mut *pool.state();
    for (_, entry) in state.entries.range_mut(..started_before) {
        let Some(pid) = entry.pid else { continue };
        let generation = entry.id();
        let revocation = entry
            .generation
            .artifact()
            .candidate
            .check_not_revoked()
            .err()
            .filter(|error| error.code() == Code::Revoked);
        if let Some(error) = revocation.as_ref().filter(|_| !entry.is_revoked) {
            pool.report(Event::Revoked { generation, pid, message: error.to_string() });
        }
        entry.is_revoked = revocation.is_some();
        // While the store has nothing better to offer, an executor stays as it is.
        let is_outdated = current.map_or(entry.is_draining || entry.is_revoked, |current| current != generation);
        if is_outdated && !entry.is_draining {
            pool.report(Event::Draining { generation, pid, leases: entry.leases });
        }
        entry.is_draining = is_outdated || state.is_closed;
        entry.stop_if_drained();
    }
}
