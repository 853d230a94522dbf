//! What every part is handed during one call to the engine: the time, the timer and the effects.

use super::effects::Effects;
use super::timer::Timer;
use crate::clock::{Clock, Span, Tick};
use crate::error::Fault;

/// Reads each clock at most once, and only when it is asked for.
pub(super) struct Step<'a, W> {
    pub clock: &'a dyn Clock,
    pub effects: &'a mut Effects<W>,
    /// A copy of the ledger's timer, which replaces it when the step ends.
    pub timer: Timer,
    lag: Span,
    coarse: Option<Tick>,
    precise: Option<Tick>,
}

impl<'a, W> Step<'a, W> {
    #[inline]
    pub fn new(clock: &'a dyn Clock, lag: Span, timer: Timer, effects: &'a mut Effects<W>) -> Self {
        Self { clock, effects, timer, lag, coarse: None, precise: None }
    }

    /// The precise time, for deadlines.
    #[inline]
    pub fn now(&mut self) -> Tick {
        *self.precise.get_or_insert_with(|| self.clock.now())
    }

    /// A cheap time that is no later than the true one, for recording when something happened.
    #[inline]
    pub fn earliest(&mut self) -> Tick {
        self.precise.unwrap_or_else(|| self.coarse())
    }

    /// A cheap time that is no earlier than the true one, so that an age is never underestimated.
    #[inline]
    pub fn latest(&mut self) -> Tick {
        self.precise.unwrap_or_else(|| self.earliest() + self.lag)
    }

    #[inline]
    pub fn coarse(&mut self) -> Tick {
        *self.coarse.get_or_insert_with(|| self.clock.coarse())
    }

    /// Takes a reading of the coarse clock that the caller has just made, to save making another.
    #[inline]
    pub fn reuse(&mut self, coarse: Tick) {
        self.coarse = Some(coarse);
    }

    /// Calendar time less monotonic time, which stays put unless the machine slept or its date was set.
    pub fn wall_offset(&mut self) -> i64 {
        self.clock.wall().0.wrapping_sub(self.earliest().0) as i64
    }

    #[inline]
    pub fn sweep_within(&mut self, span: Span) {
        let deadline = self.earliest() + span;
        self.timer.sweep_by(deadline);
    }

    /// Whether `deadline` is still to come. If so, a tick will come by then.
    pub fn must_wait_until(&mut self, deadline: Tick) -> bool {
        let must_wait = self.now() < deadline;
        if must_wait {
            self.timer.tick_by(deadline);
        }
        must_wait
    }

    /// Dropping a hook's error may run user code, so that is left until the lock is released.
    pub fn drop_later(&mut self, fault: Option<Fault>) {
        self.effects.errors_to_drop.extend(fault.and_then(|fault| fault.cause));
    }
}
