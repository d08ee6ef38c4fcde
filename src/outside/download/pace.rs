//! Notices a server that trickles or stays silent. Only time spent waiting for the server counts, and never the reader's own.

use super::request::Patience;
use std::time::Duration;

/// Longer than one stall, which is tried again.
const WINDOW: Duration = Patience::Full.lasts().saturating_add(Patience::Short.lasts());
const MIN_BYTES_IN_WINDOW: u64 = 40_000;

#[derive(Default)]
pub(super) struct Pace {
    bytes: u64,
    waited: Duration,
}

impl Pace {
    pub(super) fn add_delay(&mut self, delay: Duration) {
        self.waited += delay;
    }

    pub(super) fn patience(&self) -> Patience {
        if self.waited < Patience::Full.lasts() { Patience::Full } else { Patience::Short }
    }

    /// Says what is wrong, once it is too slow.
    pub(super) fn note(&mut self, bytes: usize, waited: Duration) -> Option<String> {
        self.bytes += bytes as u64;
        self.waited += waited;
        if self.bytes >= MIN_BYTES_IN_WINDOW {
            *self = Self::default();
        }
        (self.waited > WINDOW)
            .then(|| format!("the server is too slow: {} bytes in {} seconds", self.bytes, self.waited.as_secs()))
    }
}

#[test]
fn a_slow_link_and_one_stall_pass_and_a_trickle_does_not() {
    let second = Duration::from_secs(1);
    let mut pace = Pace::default();
    assert_eq!((0..1000).find_map(|_| pace.note(2000, second)), None);
    assert_eq!(pace.note(0, 30 * second).or(pace.note(50_000, second)), None);
    assert_eq!((0..1000).position(|_| pace.note(10, second).is_some()), Some(40));
}
