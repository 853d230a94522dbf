//! The time and the effects of one pass through the ledger.

use crate::engine::{Clock, Effects, Span, Tick};

/// Reads each clock at most once, and only when it is asked for.
pub(in crate::engine) struct Step<'a, W> {
    pub(super) clock: &'a dyn Clock,
    coarse: Option<Tick>,
    precise: Option<Tick>,
    pub(super) effects: &'a mut Effects<W>,
}

impl<'a, W> Step<'a, W> {
    #[inline]
    pub fn new(clock: &'a dyn Clock, effects: &'a mut Effects<W>) -> Self {
        Self { clock, coarse: None, precise: None, effects }
    }

    /// For deadlines.
    #[inline]
    pub(super) fn now(&mut self) -> Tick {
        *self.precise.get_or_insert_with(|| self.clock.now())
    }

    /// No later than the true time: for stamping.
    #[inline]
    pub(super) fn earliest(&mut self) -> Tick {
        self.precise.unwrap_or_else(|| self.coarse())
    }

    #[inline]
    pub(super) fn coarse(&mut self) -> Tick {
        *self.coarse.get_or_insert_with(|| self.clock.coarse())
    }

    /// Saves a reading of the coarse clock, where the caller has this moment made one.
    #[inline]
    pub(super) fn reuse(&mut self, coarse: Tick) {
        self.coarse = Some(coarse);
    }

    /// No earlier than the true time: for judging an age, which is then never underestimated.
    #[inline]
    pub(super) fn latest(&mut self, lag: Span) -> Tick {
        self.precise.unwrap_or_else(|| self.earliest() + lag)
    }

    /// Calendar time less monotonic time, which stays put unless the machine slept or its date was set.
    pub(super) fn wall_offset(&mut self) -> i64 {
        self.clock.wall().0.wrapping_sub(self.earliest().0) as i64
    }
}
