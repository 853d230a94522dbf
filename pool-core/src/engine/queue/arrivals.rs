//! Puts callers' arrivals in order, and chooses the clock that times them.

use crate::clock::{Span, Tick};

/// After a step of the coarse clock in which this many tasks queued, that clock times the tasks that
/// follow. A deadline is then under 1% late. `wait_time` stays right on average, because all the
/// arrivals of one step are timed alike. It saves two readings of the precise clock for each hand-over,
/// which is about 7% of the benchmark "64 tasks, 4 resources, yielding".
const RUSH: u32 = 16;
/// A shorter timeout is always timed precisely.
const LONG_TIMEOUT: Span = Span::secs(1);

#[derive(Default)]
pub struct Arrivals {
    last: Tick,
    /// The last reading of the coarse clock.
    coarse: Tick,
    tasks_this_step: u32,
    tasks_last_step: u32,
}

impl Arrivals {
    /// Returns `now`, or just after it if need be, so that no two callers arrive at once.
    #[inline]
    pub fn next(&mut self, now: Tick) -> Tick {
        self.last = now.max(self.last + Span(1));
        self.last
    }

    /// Counts a task that must queue, and returns whether the coarse clock should time it.
    #[inline]
    pub fn count_task(&mut self, timeout: Span, coarse: impl FnOnce() -> Tick, lag: Span) -> bool {
        if timeout < LONG_TIMEOUT {
            return false;
        }
        let coarse = coarse();
        let gap = coarse - self.coarse;
        if gap > Span::ZERO {
            self.tasks_last_step = if gap <= lag { self.tasks_this_step } else { 0 };
            (self.coarse, self.tasks_this_step) = (coarse, 0);
        }
        self.tasks_this_step += 1;
        self.tasks_last_step >= RUSH
    }
}
