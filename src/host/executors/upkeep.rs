//! Looks after running executors, and drains those that a better one has succeeded.

use super::{
    Event,
    pool::{Entry, Phase, Pool, State},
    process::Build,
    served::{Outcome, Served},
    trouble::YOUTH,
};
use crate::GenerationId;

pub(super) fn tend(pool: &Pool, current: Option<&Build>) {
    let mut state = pool.state();
    let mut newly_settled = Vec::new();
    let State { entries, troubles, .. } = &mut *state;
    troubles.retain(|id, trouble| current.is_some_and(|current| current.id == *id) || !trouble.is_long_past());
    for entry in entries.values_mut().filter(|entry| !entry.is_stopping) {
        let Phase::Listening { since, running, socket } = &entry.phase else { continue };
        let probation = troubles.get(&entry.id).map(|trouble| trouble.probation).unwrap_or_default();
        if !entry.is_settled && since.elapsed() >= pool.settings.settle_time.max(probation) {
            entry.is_settled = true;
            newly_settled.extend(running.home.clone().map(|home| (home, entry.artifact.clone())));
        }
        if since.elapsed() >= YOUTH {
            troubles.remove(&entry.id);
        }
        // One that is ending takes its socket away itself.
        entry.is_unreachable = !(socket.restore() || running.has_ended());
        entry.is_too_old = !pool.settings.launch.setting.allows_downgrade && running.is_too_old();
        watch_for_revocation(pool, entry);
    }
    if !state.is_closed {
        drain(pool, &mut state, current.map(|current| current.id));
    }
    drop(state);
    for (home, artifact) in newly_settled {
        Served::note(&home, &artifact, Outcome::Settled);
    }
}

fn watch_for_revocation(pool: &Pool, entry: &mut Entry) {
    let Some(running) = entry.running() else { return };
    let revocation = running.revocation();
    if let Some(error) = revocation.as_ref().filter(|_| !entry.is_revoked) {
        pool.report(Event::Revoked { generation: entry.id, pid: running.pid, message: error.to_string() });
    }
    entry.is_revoked = revocation.is_some();
}

fn drain(pool: &Pool, state: &mut State, current: Option<GenerationId>) {
    // The current build's executor is the best, and of the others the one that started last.
    let rank = |number: u64, entry: &Entry| (Some(entry.id) == current, number);
    let can_succeed = |entry: &Entry| entry.is_settled && !entry.is_barred() && entry.serves_since().is_some();
    let successors = state.entries.iter().filter(|(_, entry)| can_succeed(entry));
    let best = successors.map(|(number, entry)| rank(*number, entry)).max();
    for (&number, entry) in state.entries.iter_mut().filter(|(_, entry)| !entry.is_stopping) {
        let is_succeeded = best.is_some_and(|best| best > rank(number, entry));
        let Some(pid) = entry.running().map(|running| running.pid) else {
            if entry.is_starting() && is_succeeded {
                entry.stop();
            }
            continue;
        };
        // While the store offers nothing, none counts as current, and that gives no reason to drain.
        let is_outdated = if current.is_some() { is_succeeded } else { entry.is_draining };
        let is_draining = is_outdated || entry.is_revoked || entry.is_unreachable;
        if is_draining && !entry.is_draining {
            pool.report(Event::Draining { generation: entry.id, pid, leases: entry.leases });
        }
        entry.is_draining = is_draining;
        entry.stop_if_drained();
    }
}
