//! The times when the process or its event loop stood still, which no hook is charged for.
//!
//! While hooks may be running, a tick is asked for at short intervals. If it comes late, the hooks
//! could not run either. A stall is seen only from when that tick was due, so its start is charged.

use crate::clock::{Span, Tick};
use crate::engine::step::Step;
use crate::options::Options;
use std::collections::VecDeque;
use std::ops::Range;

/// A hook loses at most one such share of its timeout to a stall.
const CHECKS_PER_TIMEOUT: u64 = 5;
/// A timer is often this late with nothing wrong.
const TIMER_SLACK: Span = Span::millis(10);
/// Older stalls are forgotten, so a hung hook times out even on a loop that keeps stalling.
const MOST_REMEMBERED: usize = 32;

pub struct Stalls {
    interval: Span,
    next_check: Tick,
    recent: VecDeque<Range<Tick>>,
}

impl Stalls {
    pub fn new(options: &Options) -> Self {
        let interval = match options.hook_timeout.min(options.create_timeout) {
            Span::FOREVER => Span::FOREVER,
            Span(timeout) => Span(timeout / CHECKS_PER_TIMEOUT).max(TIMER_SLACK),
        };
        Self { interval, next_check: Tick::NEVER, recent: VecDeque::new() }
    }

    pub fn next_check(&self) -> Tick {
        self.next_check
    }

    /// A hook is starting, or may start with no word to the engine.
    #[inline]
    pub fn watch<W>(&mut self, step: &mut Step<'_, W>) {
        if self.next_check == Tick::NEVER {
            self.check_within(self.interval, step);
        }
    }

    #[inline(never)]
    pub fn check_within<W>(&mut self, span: Span, step: &mut Step<'_, W>) {
        self.next_check = self.next_check.min(step.earliest() + span.min(self.interval));
        step.timer.tick_by(self.next_check);
    }

    /// A tick has come.
    pub fn check(&mut self, now: Tick, may_hooks_run: bool) {
        if !may_hooks_run {
            return self.stop();
        }
        self.recent.extend(self.current(now));
        if self.recent.len() > MOST_REMEMBERED {
            self.recent.pop_front();
        }
        if now >= self.next_check {
            self.next_check = now + self.interval;
        }
    }

    pub fn stop(&mut self) {
        (self.next_check, self.recent) = (Tick::NEVER, VecDeque::new());
    }

    /// How much of the time since `began` was lost to stalls.
    pub fn since(&self, began: Tick, now: Tick) -> Span {
        let stalls = self.recent.iter().cloned().chain(self.current(now));
        Span(stalls.map(|stall| (stall.end - stall.start.max(began)).0).sum())
    }

    /// The stall that is ending now, if the tick is overdue.
    fn current(&self, now: Tick) -> Option<Range<Tick>> {
        (now - self.next_check > TIMER_SLACK).then_some(self.next_check..now)
    }
}
