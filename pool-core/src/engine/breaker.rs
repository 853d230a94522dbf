//! When creates may be tried after a failure, and when callers should stop waiting for them.

use crate::clock::{Span, Tick};
use crate::error::{Cause, Fault};
use crate::event::Hook;

/// Each pause is 80 to 100% of one of these. They reach the default threshold within a third of a
/// second, and keep an outage to a dozen creates in its first second.
const PAUSES: [Span; 5] =
    [Span(12_500_000), Span::millis(31), Span::millis(78), Span::millis(195), LONGEST_PAUSE];
pub(super) const LONGEST_PAUSE: Span = Span::millis(250);
/// The pause after a permanent failure. A server may lock an account that keeps giving a wrong password.
const PERMANENT_PAUSE: Span = Span::secs(1);

pub(super) struct Breaker {
    threshold: usize,
    /// Failed rounds in a row.
    failures: usize,
    round: u32,
    retry_at: Tick,
    /// The hook that failed last. A new resource proves nothing until it has passed that one.
    blamed: Hook,
    /// `create` marked the last round's failure as not worth retrying.
    is_permanent: bool,
    /// The last failure and its time. Its cause is let go once creates work again.
    last: Option<(Fault, Tick)>,
    jitter: fastrand::Rng,
}

impl Breaker {
    pub fn new(threshold: usize, jitter: fastrand::Rng) -> Self {
        Self {
            threshold,
            failures: 0,
            round: 0,
            retry_at: Tick(0),
            blamed: Hook::Create,
            is_permanent: false,
            last: None,
            jitter,
        }
    }

    #[inline]
    pub fn is_failing(&self) -> bool {
        self.failures > 0
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.failures >= self.threshold
    }

    pub fn blames(&self, hook: Hook) -> bool {
        self.is_failing() && self.blamed == hook
    }

    /// Creates that start in one round fail as one, so a burst does not open the breaker by itself.
    #[inline]
    pub fn round(&self) -> u32 {
        self.round
    }

    pub fn is_permanent(&self) -> bool {
        self.is_permanent
    }

    pub fn retry_at(&self) -> Tick {
        self.retry_at
    }

    /// What the last failure said, and when it came.
    pub fn last_failure(&self) -> Option<(&str, Tick)> {
        self.last.as_ref().map(|(fault, at)| (fault.text.as_str(), *at))
    }

    pub fn cause(&self) -> Option<Cause> {
        self.last.as_ref().and_then(|(fault, _)| fault.cause.clone())
    }

    /// Counts the failure of a create that began in `round`. Returns the previous fault, for
    /// dropping outside the lock.
    pub fn fail(&mut self, round: u32, hook: Hook, fault: Fault, now: Tick) -> Option<Fault> {
        if round == self.round {
            self.failures += 1;
            self.blamed = hook;
            self.is_permanent = fault.is_permanent && hook == Hook::Create;
            // With no threshold, the user has asked that callers wait through any failure.
            if self.is_permanent && self.threshold != usize::MAX {
                self.failures = self.failures.max(self.threshold);
            }
            let pause = self.draw_pause();
            self.start_round(now + pause);
        }
        self.last.replace((fault, now)).map(|(previous, _)| previous)
    }

    fn draw_pause(&mut self) -> Span {
        if self.is_permanent {
            return PERMANENT_PAUSE;
        }
        let pause = PAUSES.get(self.failures - 1).filter(|_| !self.is_open());
        let Span(longest) = *pause.unwrap_or(&LONGEST_PAUSE);
        Span(self.jitter.u64(longest / 5 * 4..=longest))
    }

    fn start_round(&mut self, at: Tick) {
        self.round = self.round.wrapping_add(1);
        self.retry_at = at;
    }

    /// Lets the next create start with no pause, whatever the last failure was.
    pub fn retry_at_once(&mut self, now: Tick) {
        self.is_permanent = false;
        self.start_round(now);
    }

    /// A retry has begun. If it hangs, the next is due after the longest pause.
    pub fn retrying(&mut self, now: Tick) {
        self.retry_at = now + if self.is_permanent { PERMANENT_PAUSE } else { LONGEST_PAUSE };
    }

    /// Returns the last cause, for dropping outside the lock.
    pub fn succeed(&mut self) -> Option<Cause> {
        (self.failures, self.is_permanent) = (0, false);
        self.last.as_mut().and_then(|(fault, _)| fault.cause.take())
    }
}
