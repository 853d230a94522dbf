//! What happens because time passes, and when the driver must next wake for it.

use super::resources::State;
use super::waiters::Goal;
use super::{Ledger, Step};
use crate::engine::slots::Phase;
use crate::engine::{Outcome, SlotId, Span, Tick};
use crate::event::{Hook, Reason};
use crate::options::IdleOrder;

/// Long enough for a burst's resources to be reused by the next.
const SURPLUS_GRACE: Span = Span::millis(500);
/// Sweeps are spaced by this for each resource, so they take a bounded share of one core.
const SWEEP_SPACING: Span = Span(5_000);
const SWEEP_GAPS: (Span, Span) = (Span::millis(1), SURPLUS_GRACE);

impl<W: Clone> Ledger<W> {
    pub fn next_tick(&self) -> Tick {
        self.next_tick
    }

    #[inline]
    pub(super) fn tick_by(&mut self, deadline: Tick, step: &mut Step<'_, W>) {
        if deadline < self.next_tick {
            self.next_tick = deadline;
            step.effects.timer_moved = true;
        }
    }

    #[inline]
    pub(super) fn sweep_by(&mut self, deadline: Tick, step: &mut Step<'_, W>) {
        if deadline < self.next_sweep {
            self.next_sweep = deadline.max(self.earliest_sweep);
            self.tick_by(self.next_sweep, step);
        }
    }

    /// Lets the timer of an empty pool stop.
    pub(super) fn rest(&mut self, step: &mut Step<'_, W>) {
        if self.waiters.is_empty() && self.floor() == 0 && self.next_tick != Tick::NEVER {
            (self.next_tick, self.next_sweep) = (Tick::NEVER, Tick::NEVER);
            step.effects.timer_moved = true;
            self.waiters.shrink();
        }
    }

    /// From now `id` can be lent, reset or left idle without the ledger hearing of it.
    #[inline]
    pub(super) fn watch_loans(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        let horizon = self.charter.horizon.min(self.reset_limit(id));
        self.sweep_by(step.earliest() + horizon, step);
    }

    #[inline]
    fn reset_limit(&self, id: SlotId) -> Span {
        let resets = self.resources[id].slot.resets();
        if resets { self.charter.options.hook_timeout } else { Span::FOREVER }
    }

    #[inline]
    pub(super) fn watch_surplus(&mut self, step: &mut Step<'_, W>) {
        if self.hot.len() + self.shelf.len() > self.limits.max_idle {
            self.sweep_by(step.earliest() + SURPLUS_GRACE, step);
        }
    }

    pub(super) fn validation_due(&self, id: SlotId) -> Tick {
        let entry = &self.resources[id];
        if self.charter.hooks.validate {
            entry.used_at.max(entry.hook_at) + self.charter.options.validate_every
        } else {
            Tick::NEVER
        }
    }

    /// When an idle resource next needs the timer.
    pub(super) fn idle_deadline(&self, id: SlotId) -> Tick {
        self.resources[id].expires.min(self.idle_expiry(id)).min(self.validation_due(id))
    }

    pub fn tick(&mut self, step: &mut Step<'_, W>) {
        self.next_tick = Tick::NEVER;
        step.effects.timer_moved = true;
        self.notice_suspend(step);
        if step.now() >= self.next_sweep {
            self.sweep(step);
        }
        let next_job = self.time_out_jobs(step);
        // A nudged thread's resource is its due, even if it wakes after its deadline.
        self.end_overtaking();
        self.serve(step);
        let next_waiter = self.time_out_waiters(step);
        let next_refresh = self.refresh_for_poller(step);
        let next = next_job.min(next_waiter).min(next_refresh).min(self.read_old_replies(step));
        self.tick_by(next.min(self.next_sweep), step);
    }

    fn time_out_waiters(&mut self, step: &mut Step<'_, W>) -> Tick {
        let mut counted = false;
        while let Some((index, deadline)) = self.waiters.soonest() {
            if deadline > step.now() {
                return deadline;
            }
            let outcome = match self.waiters.get_mut(index).goal {
                Goal::Close(_) => Outcome::Closed(self.close_report(step).into()),
                _ => {
                    if !std::mem::replace(&mut counted, true) {
                        self.take_census(step);
                    }
                    Outcome::Failed(self.timed_out(index, step))
                }
            };
            let waiter = self.give_up(index, step);
            step.effects.wakes.push((waiter.name, outcome));
        }
        Tick::NEVER
    }

    /// How long work in proportion to the pool's size should rest before it is done again.
    pub(super) fn sweep_gap(&self) -> Span {
        Span(self.resources.total() as u64 * SWEEP_SPACING.0).clamp(SWEEP_GAPS.0, SWEEP_GAPS.1)
    }

    /// Looks at every resource. Loans check ages for themselves, so a late sweep lends nothing stale.
    pub(super) fn sweep(&mut self, step: &mut Step<'_, W>) {
        let now = step.now();
        self.cool_all();
        self.waiters.shrink();
        self.resources.shrink();
        self.supply.due.clear();
        self.retire_unread(step);

        // From the least trusted up, so that what stays for `min_size` is the best of them.
        let mut idle = self.resources.ids_in(State::Idle);
        idle.sort_unstable_by_key(|&id| self.shelf.key(id));
        for &id in &idle {
            if let Some(reason) = self.staleness(id, now) {
                self.shelf.remove(id);
                self.retire(id, reason, step);
            }
        }
        while self.shelf.len() > self.limits.max_idle
            && let Some(id) = self.fresh_on_shelf(IdleOrder::Fifo, step)
        {
            self.shelf.remove(id);
            self.retire(id, Reason::MaxIdle, step);
        }

        let mut next = Tick::NEVER;
        for id in self.resources.ids_in(State::Lent) {
            next = next.min(self.watch_over_loan(id, step));
        }
        for id in idle.into_iter().filter(|&id| self.resources[id].state() == State::Idle) {
            let mut due = self.validation_due(id);
            if due <= now {
                self.supply.due.push_back(id);
                due = Tick::NEVER;
            }
            next = next.min(due).min(self.resources[id].expires).min(self.idle_expiry(id));
        }
        (self.earliest_sweep, self.next_sweep) = (now + self.sweep_gap(), Tick::NEVER);
        self.sweep_by(next, step);
    }

    /// Reports a leak or a stuck reset, and returns when to look again.
    fn watch_over_loan(&mut self, id: SlotId, step: &mut Step<'_, W>) -> Tick {
        let (now, entry) = (step.now(), &self.resources[id]);
        if entry.is_stuck() {
            return Tick::NEVER;
        }
        let (phase, stamp) = (entry.slot.peek().phase(), entry.slot.stamp());
        if phase == Phase::Returning {
            let deadline = stamp + self.reset_limit(id) + self.charter.lag;
            if now < deadline {
                return deadline;
            }
            self.time_out(id, Hook::Reset, step);
            return Tick::NEVER;
        }
        let mut leaks_at = stamp + self.charter.options.warn_leak_after;
        if now >= leaks_at {
            self.report_leak(id, stamp, false, step);
            leaks_at = Tick::NEVER;
        }
        leaks_at.min(now + self.reset_limit(id))
    }
}
