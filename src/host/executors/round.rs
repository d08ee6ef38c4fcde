//! One look at the store, which answers those who waited when it began. So no answer is older than its request.

use super::{
    Event, closed,
    offer::{Offer, Situation},
    pool::{Answer, Entry, Pool, State, Waiter},
    process::Build,
    upkeep,
};
use crate::{Lookup, Result, base::mutex::locked};
use std::{
    mem,
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    time::Instant,
};

/// For the keeper, which looks whether or not anybody waits.
pub(super) fn run(pool: &Arc<Pool>) {
    run_if(pool, |_| true);
}

/// For a caller that has joined the waiters. Another's round may have served it meanwhile.
pub(super) fn run_for_waiters(pool: &Arc<Pool>) {
    run_if(pool, |state| !state.waiters.is_empty());
}

fn run_if(pool: &Arc<Pool>, is_needed: impl FnOnce(&State) -> bool) {
    let mut seen = locked(&pool.routing);
    let (waiters, is_closed) = match &mut *pool.state() {
        state if is_needed(state) => (mem::take(&mut state.waiters), state.is_closed),
        _ => return,
    };
    let answers = if is_closed {
        waiters.into_iter().map(|waiter| (waiter, Err(closed()))).collect()
    } else {
        route(pool, &mut seen, waiters)
    };
    drop(seen);
    for (waiter, answer) in answers {
        // The others must get theirs, even if a host's callback panics.
        _ = panic::catch_unwind(AssertUnwindSafe(|| (waiter.reply)(answer)));
    }
}

fn route(pool: &Arc<Pool>, seen: &mut Option<Option<Event>>, waiters: Vec<Waiter>) -> Vec<(Waiter, Answer)> {
    let expect = pool.settings.expect();
    let current = pool.registry.store().select(&expect).map(|found| found.map(|found| Build::new(pool, found)));
    let sight = describe(&current);
    let has_changed = seen.replace(sight.clone()).is_some_and(|before| before != sight);
    let oldest = {
        let state = pool.state();
        waiters
            .iter()
            .filter(|waiter| state.chats.executor_of(waiter.chat).is_none())
            .map(|waiter| waiter.arrived)
            .min()
    };
    if let Some(event) = sight.filter(|_| has_changed || (current.is_err() && oldest.is_some())) {
        pool.report(event);
    }
    upkeep::tend(pool, current.as_ref().ok().and_then(Option::as_ref));
    let offer = match (current, oldest) {
        (Err(error), _) => Offer::Refusal(error, Instant::now()),
        (Ok(None), _) => Offer::Absent,
        (Ok(Some(current)), Some(oldest)) => Situation::of(pool, &expect, &current).offer(oldest),
        (Ok(Some(current)), None) => {
            Situation::of(pool, &expect, &current).prepare();
            Offer::Wait
        }
    };
    answer(pool, &offer, waiters)
}

/// What a new chat would get, as the event that would tell of it. `None` is absent.
fn describe(current: &Result<Option<Build>>) -> Option<Event> {
    match current {
        Ok(build) => build.as_ref().map(|Build { id, candidate, .. }| Event::Changed {
            generation: *id,
            sdk_rev: candidate.record.manifest.revision.to_string(),
            manifest_sha256: candidate.record.sha256,
        }),
        Err(error) => Some(Event::refused(error)),
    }
}

/// Those that get no answer go on waiting.
fn answer(pool: &Arc<Pool>, offer: &Offer, waiters: Vec<Waiter>) -> Vec<(Waiter, Answer)> {
    let state = &mut *pool.state();
    let serves = |(number, entry): (&u64, &Entry)| entry.serves_since().map(|_| *number);
    let serving: Vec<u64> = state.entries.iter().filter_map(serves).collect();
    let seat = |state: &mut State, chat, number| {
        serving
            .contains(&number)
            .then(|| state.seat(pool, chat, number))
            .flatten()
            .map(|lease| Ok(Lookup::Verified(lease)))
    };
    let mut answers = Vec::new();
    for waiter in waiters {
        let own = state.chats.executor_of(waiter.chat);
        let answer = match (own, offer) {
            // No other process can have the chat until that one has gone.
            (Some(number), _) => {
                state
                    .entries
                    .get_mut(&number)
                    .filter(|entry| entry.is_unreachable)
                    .into_iter()
                    .for_each(|entry| entry.stop());
                seat(state, waiter.chat, number)
            }
            (None, Offer::Executor(number)) => seat(state, waiter.chat, *number),
            (None, Offer::Absent) => Some(Ok(Lookup::Absent)),
            (None, Offer::Refusal(error, at)) => (waiter.arrived <= *at).then(|| Err(error.clone())),
            (None, Offer::Wait) => None,
        };
        match answer {
            Some(answer) => answers.push((waiter, answer)),
            None => {
                // The offer was not meant for it, or has lapsed.
                state.wants_a_round |= own.is_none() && !matches!(offer, Offer::Wait);
                state.waiters.push(waiter);
            }
        }
    }
    if state.wants_a_round {
        pool.has_news.notify_one();
    }
    answers
}
