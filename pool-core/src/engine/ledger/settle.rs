//! The frame around every call to the ledger.

use super::Ledger;
use crate::clock::{Clock, Tick};
use crate::engine::effects::Effects;
use crate::engine::step::Step;

impl<W: Clone> Ledger<W> {
    /// Applies one event, then whatever follows from it.
    #[inline(always)]
    pub fn apply<T>(
        &mut self,
        clock: &dyn Clock,
        effects: &mut Effects<W>,
        event: impl FnOnce(&mut Self, &mut Step<'_, W>) -> T,
    ) -> T {
        let step = &mut Step::new(clock, self.config().lag, self.timer, effects);
        let result = event(self, step);
        self.settle(step);
        step.effects.timer_moved |= step.timer.next_tick() != self.timer.next_tick();
        self.timer = step.timer;
        result
    }

    /// Does everything that the last event has made possible. Its checks are inlined into each call,
    /// and the work that they lead to is not, since a hand-over needs none of it.
    #[inline(always)]
    fn settle(&mut self, step: &mut Step<'_, W>) {
        self.serve(step);
        self.start_jobs_for(self.queue.demand(), step);
        if self.supply.breaker().is_open() {
            self.fail_hopeless_waiters(step);
        }
        if self.inventory.has_queued_destroys() {
            self.inventory.start_queued_destroys(step);
        }
        if self.queue.has_open_or_close() {
            self.answer_open_and_close(step);
        }
        if self.inventory.resources.total() == 0 {
            self.stop_timer_if_unused(step);
        }
    }

    #[inline(never)]
    fn stop_timer_if_unused(&mut self, step: &mut Step<'_, W>) {
        let is_unused = self.queue.is_empty() && self.inventory.size_to_keep() == 0;
        if is_unused && step.timer.next_tick() != Tick::NEVER {
            step.timer.stop();
            self.inventory.stalls.stop();
            self.queue.shrink();
            self.reporter.end_overload(step);
        }
    }
}
