//! What happens because time passes.

use super::Ledger;
use crate::clock::Tick;
use crate::engine::effects::Outcome;
use crate::engine::inventory::State;
use crate::engine::queue::{Cause, Goal};
use crate::engine::slots::{Phase, SlotId};
use crate::engine::step::Step;
use crate::event::Hook;

impl<W: Clone> Ledger<W> {
    pub fn next_tick(&self) -> Tick {
        self.timer.next_tick()
    }

    pub fn tick(&mut self, step: &mut Step<'_, W>) {
        step.timer.begin_tick();
        step.effects.timer_moved = true;
        self.idle.notice_suspend(&mut self.inventory, step);
        let now = step.now();
        self.inventory.notice_stall(now);
        if step.timer.is_sweep_due(now) {
            self.sweep(step);
        }
        while let Some((id, hook)) = self.inventory.take_overdue_job(now) {
            self.hook_timed_out(id, hook, step);
        }
        // A nudged thread gets the resource that it was nudged for, even if it wakes after its deadline.
        self.queue.end_overtaking();
        self.serve(step);
        self.time_out_waiters(step);
        self.reporter.end_overload_if_due(step);
        let next = self.idle.tick(&mut self.inventory, step);
        let for_hooks =
            self.inventory.next_job_deadline(now).min(self.inventory.stalls.next_check());
        step.timer.end_tick(next.min(for_hooks).min(self.queue.next_deadline()));
    }

    fn time_out_waiters(&mut self, step: &mut Step<'_, W>) {
        let (now, mut knows_holders) = (step.now(), false);
        while let Some(id) = self.queue.first_overdue(now) {
            let outcome = if let Goal::Close(_) = self.queue.get(id).goal {
                Outcome::Closed(self.close_report(now).into())
            } else {
                if !std::mem::replace(&mut knows_holders, true) {
                    self.holders.refresh(&self.inventory.resources, now);
                }
                Outcome::Failed(self.timed_out(id, step))
            };
            let name = self.give_up(id, Cause::Timeout, step);
            step.effects.wakes.push((name, outcome));
        }
    }

    /// Looks at every resource. Loans check ages for themselves, so a late sweep lends nothing stale.
    pub(super) fn sweep(&mut self, step: &mut Step<'_, W>) {
        let now = step.now();
        self.queue.shrink();
        let mut next = self.idle.sweep(&mut self.inventory, step);
        for id in self.inventory.resources.ids_in(State::Lent) {
            next = next.min(self.check_loan(id, step));
        }
        step.timer.end_sweep(now, self.inventory.resources.total(), next);
    }

    /// Reports a leak or a stuck reset, and returns when to look again.
    fn check_loan(&mut self, id: SlotId, step: &mut Step<'_, W>) -> Tick {
        let (now, record) = (step.now(), &self.inventory.resources[id]);
        if record.is_stuck {
            return Tick::NEVER;
        }
        let (phase, stamp) = (record.slot.peek().phase(), record.slot.stamp());
        let reset_timeout = self.inventory.reset_timeout(id);
        if phase == Phase::Returning {
            let stalled = self.inventory.stalls.since(stamp, now);
            let deadline = stamp + reset_timeout + self.config().lag + stalled;
            if now < deadline {
                return deadline;
            }
            self.hook_timed_out(id, Hook::Reset, step);
            return Tick::NEVER;
        }
        let mut leaks_at = stamp + self.config().options.warn_leak_after;
        if now >= leaks_at {
            self.report_leak_once(id, stamp, false, step);
            leaks_at = Tick::NEVER;
        }
        leaks_at.min(now + reset_timeout)
    }
}
