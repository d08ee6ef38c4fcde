//! What has gone wrong with a generation, and what follows from that.

use crate::Error;
use std::time::{Duration, Instant};

/// An executor that dies younger than this counts against its build.
pub(super) const YOUTH: Duration = Duration::from_secs(30);
const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(300);

pub(super) enum Failure {
    Unverified(Error),
    /// It was not run, for a reason that is not its own.
    Hindered(Error),
    NotStarted(Error),
    Died {
        listened: Instant,
        had_a_lease: bool,
        error: Error,
    },
}

#[derive(Clone)]
pub(super) struct Trouble {
    /// The answer to requests from before that moment, if no other build takes them.
    pub(super) refusal: Option<(Error, Instant)>,
    /// When it last failed.
    pub(super) at: Instant,
    /// Until then it is not tried again, unless a chat has nowhere else to go.
    pub(super) delay: Duration,
    /// How long its next executor must live before it takes chats from another.
    pub(super) probation: Duration,
    /// Then no other build stands in, because that would hide the refusal.
    pub(super) is_unverified: bool,
    /// Whether to start an earlier build in its place.
    pub(super) calls_for_fallback: bool,
}

impl Trouble {
    pub(super) fn after(earlier: Option<&Self>, failure: Failure) -> Self {
        let at = Instant::now();
        let delay = earlier.map_or(FIRST_DELAY, |earlier| LONGEST_DELAY.min(earlier.delay * 2));
        let probation = earlier.map_or(Duration::ZERO, |earlier| earlier.probation);
        let plain = Self { refusal: None, at, delay, probation, is_unverified: false, calls_for_fallback: false };
        match failure {
            Failure::Unverified(error) => Self { refusal: Some((error, at)), is_unverified: true, ..plain },
            Failure::Hindered(error) => Self { refusal: Some((error, at)), ..plain },
            Failure::NotStarted(error) => Self { refusal: Some((error, at)), calls_for_fallback: true, ..plain },
            Failure::Died { listened, had_a_lease, error } => Self {
                refusal: (!had_a_lease).then_some((error, listened)),
                probation: probation.max(((at - listened) * 2).clamp(FIRST_DELAY, YOUTH)),
                // Anything can be killed once.
                calls_for_fallback: !had_a_lease || !probation.is_zero(),
                ..plain
            },
        }
    }

    pub(super) fn is_long_past(&self) -> bool {
        self.at.elapsed() > LONGEST_DELAY * 2
    }

    pub(super) fn is_due(&self) -> bool {
        self.at.elapsed() >= self.delay
    }
}

#[test]
fn delays_double_up_to_a_limit_and_only_a_build_that_ran_calls_for_a_fallback() {
    use crate::Code;
    let error = |code| Error::new(code, "why");
    let mut trouble = Trouble::after(None, Failure::NotStarted(error(Code::StartFailed)));
    let mut delays = Vec::new();
    for _ in 0..11 {
        delays.push(trouble.delay.as_secs());
        trouble = Trouble::after(Some(&trouble), Failure::NotStarted(error(Code::StartFailed)));
    }
    assert_eq!(delays, [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
    assert!(!Trouble::after(Some(&trouble), Failure::Unverified(error(Code::FileChanged))).calls_for_fallback);

    let death = || Failure::Died { listened: Instant::now(), had_a_lease: true, error: error(Code::StartFailed) };
    let once = Trouble::after(None, death());
    assert!(!once.calls_for_fallback && Trouble::after(Some(&once), death()).calls_for_fallback);
}
