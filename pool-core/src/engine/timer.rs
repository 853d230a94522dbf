//! When the driver must next call `tick`, and when that tick must sweep over every resource.

use crate::clock::{Span, Tick};

/// Sweeps are spaced by this for each resource, so that they take a bounded share of one core.
const GAP_PER_RESOURCE: Span = Span(5_000);
const SHORTEST_GAP: Span = Span::millis(1);
const LONGEST_GAP: Span = Span::millis(500);

/// How long to wait before repeating work that looks at each of so many resources.
pub(super) fn sweep_gap(resources: usize) -> Span {
    Span(resources as u64 * GAP_PER_RESOURCE.0).clamp(SHORTEST_GAP, LONGEST_GAP)
}

#[derive(Clone, Copy)]
pub(super) struct Timer {
    next_tick: Tick,
    next_sweep: Tick,
    earliest_sweep: Tick,
}

impl Timer {
    pub fn new() -> Self {
        Self { next_tick: Tick::NEVER, next_sweep: Tick::NEVER, earliest_sweep: Tick(0) }
    }

    #[inline]
    pub fn next_tick(&self) -> Tick {
        self.next_tick
    }

    pub fn is_sweep_due(&self, now: Tick) -> bool {
        now >= self.next_sweep
    }

    #[inline]
    pub fn tick_by(&mut self, deadline: Tick) {
        self.next_tick = self.next_tick.min(deadline);
    }

    /// The sweep comes later than `deadline` if the last one was too recent.
    #[inline]
    pub fn sweep_by(&mut self, deadline: Tick) {
        if deadline < self.next_sweep {
            self.next_sweep = deadline.max(self.earliest_sweep);
            self.tick_by(self.next_sweep);
        }
    }

    /// Forgets the deadlines that were asked for. The tick asks again for those that still stand.
    pub fn begin_tick(&mut self) {
        self.next_tick = Tick::NEVER;
    }

    pub fn end_tick(&mut self, next_deadline: Tick) {
        self.tick_by(next_deadline.min(self.next_sweep));
    }

    pub fn end_sweep(&mut self, now: Tick, resources: usize, next_deadline: Tick) {
        (self.earliest_sweep, self.next_sweep) = (now + sweep_gap(resources), Tick::NEVER);
        self.sweep_by(next_deadline);
    }

    pub fn stop(&mut self) {
        (self.next_tick, self.next_sweep) = (Tick::NEVER, Tick::NEVER);
    }
}
