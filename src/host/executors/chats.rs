//! Which chat is on which executor, in bounded memory.

use std::collections::HashMap;

/// A chat without a lease is forgotten only after this many others have been asked for.
const REMEMBERED: usize = 100_000;

/// A keyed hash of the name, so that a long name costs no more than a short one.
pub(super) type Chat = u64;
/// For a caller that keeps track of its chats by itself. It is never remembered.
pub(super) const NAMELESS: Chat = u64::MAX;

struct Place {
    executor: u64,
    leases: usize,
}

pub(super) struct Chats {
    recent: HashMap<Chat, Place>,
    older: HashMap<Chat, Place>,
    limit: usize,
}

impl Default for Chats {
    fn default() -> Self {
        Self { recent: HashMap::new(), older: HashMap::new(), limit: REMEMBERED }
    }
}

impl Chats {
    pub(super) fn executor_of(&self, chat: Chat) -> Option<u64> {
        self.recent.get(&chat).or_else(|| self.older.get(&chat)).map(|place| place.executor)
    }

    /// Counts a lease. `executor` is the chat's own, if it has one.
    pub(super) fn seat(&mut self, chat: Chat, executor: u64) {
        if chat == NAMELESS {
            return;
        }
        if let Some(place) = self.recent.get_mut(&chat) {
            return place.leases += 1;
        }
        let leases = self.older.remove(&chat).map_or(0, |place| place.leases) + 1;
        if self.recent.len() >= self.limit {
            self.older.retain(|_, place| place.leases > 0);
            self.older.extend(self.recent.drain());
        }
        self.recent.insert(chat, Place { executor, leases });
    }

    pub(super) fn leave(&mut self, chat: Chat, executor: u64) {
        let place = self.recent.get_mut(&chat).or_else(|| self.older.get_mut(&chat));
        if let Some(place) = place.filter(|place| place.executor == executor) {
            place.leases -= 1;
        }
    }

    pub(super) fn forget(&mut self, executor: u64) {
        self.recent.retain(|_, place| place.executor != executor);
        self.older.retain(|_, place| place.executor != executor);
    }
}

#[test]
fn leased_and_recent_chats_are_remembered_and_the_rest_is_bounded() {
    use proptest::{collection::vec, proptest};
    const LIMIT: usize = 4;
    proptest!(crate::seeded(300), |(steps in vec((0..10_u8, 0..40_u64), 0..200))| {
        let mut chats = Chats { limit: LIMIT, ..Chats::default() };
        let (mut held, mut asked) = (Vec::<(Chat, u64)>::new(), Vec::<(Chat, u64)>::new());
        let (mut current, mut most_held) = (0, 0);
        for (action, number) in steps {
            match action {
                0 => {
                    chats.forget(current);
                    // A lease can outlive its executor.
                    asked.retain(|(_, executor)| *executor != current);
                    current += 1;
                }
                1..=5 if !held.is_empty() => {
                    let (chat, executor) = held.swap_remove(number as usize % held.len());
                    chats.leave(chat, executor);
                }
                _ => {
                    chats.seat(number, current);
                    held.push((number, current));
                    asked.retain(|(chat, _)| *chat != number);
                    asked.push((number, current));
                }
            }
            most_held = most_held.max(held.len());
            let due = held.iter().filter(|(_, executor)| *executor == current).chain(asked.iter().rev().take(LIMIT));
            due.for_each(|(chat, executor)| assert_eq!(chats.executor_of(*chat), Some(*executor)));
            assert!(chats.recent.len() + chats.older.len() <= 2 * LIMIT + most_held);
        }
    });
}
