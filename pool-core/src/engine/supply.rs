//! When to start a create, given who is waiting and how creates have been faring.

use super::breaker::Breaker;
use super::config::Config;
use super::inventory::{Inventory, LEAST_PATIENCE, State};
use super::reporter::Reporter;
use super::slots::SlotId;
use super::step::Step;
use crate::clock::{Span, Tick};
use crate::error::Fault;
use crate::event::Hook;

/// How long the reply to a reset is waited for before other means are tried. Past that a worker costs
/// little beside the wait, and a thread is better off in the queue, where any resource will do.
pub(super) const REPLY_PATIENCE: Span = Span::millis(10);
/// A server that refuses a spare may be at its connection limit, so it is seldom asked again.
const SPARE_RETRY: Span = Span::secs(30);
/// An open breaker that has not been probed for this long says little about the present.
const OLD_NEWS: Span = Span::secs(5);
/// With the breaker open, callers still queue if a sound lease came back this recently.
const STILL_COMING_BACK: Span = Span::secs(1);

/// Who is waiting for a resource that no idle one can serve.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub callers: usize,
    /// Someone is waiting for `open`.
    pub is_opening: bool,
}

pub(super) struct Supply {
    breaker: Breaker,
    /// Until then callers queue behind a probe, since the failure that opened the breaker is old news.
    trusts_probe_until: Tick,
}

/// Starting creates.
impl Supply {
    pub fn new(config: &Config) -> Self {
        let breaker = Breaker::new(config.options.breaker_threshold, config.jitter());
        Self { breaker, trusts_probe_until: Tick(0) }
    }

    #[inline]
    pub fn breaker(&self) -> &Breaker {
        &self.breaker
    }

    /// Starts the creates that `demand` and `min_size` need, as far as the limits and the breaker allow.
    #[inline]
    pub fn start_creates<W>(
        &mut self,
        demand: Demand,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) {
        if inventory.has_room() && is_short(demand, inventory) {
            self.make_up_shortfall(demand, inventory, step);
        }
    }

    #[inline(never)]
    fn make_up_shortfall<W>(
        &mut self,
        mut demand: Demand,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) {
        demand.callers = self.callers_beyond_resets(demand.callers, inventory, step);
        while is_short(demand, inventory) && self.try_create(demand, inventory, step) {}
    }

    /// Starts a create that no borrower is waiting for, if the limits and the breaker allow one.
    pub fn create_spare<W>(
        &mut self,
        is_opening: bool,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) {
        if self.may_ask_for_spare(step) && !inventory.config().is_closed() {
            self.try_create(Demand { callers: 0, is_opening }, inventory, step);
        }
    }

    /// Returns whether a create was started.
    fn try_create<W>(
        &mut self,
        demand: Demand,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) -> bool {
        if !inventory.has_room() || !self.may_create(inventory, step) {
            return false;
        }
        let Some(id) = inventory.start_create(self.breaker.round(), step) else { return false };
        let now = step.now();
        if self.breaker.is_failing() {
            if now - self.breaker.retry_at() >= OLD_NEWS {
                self.trusts_probe_until = now + LEAST_PATIENCE;
            }
            self.breaker.retrying(now);
            inventory.expected.begin_retry(id);
        }
        // With the breaker open this is a probe, and nobody waits for a probe that they did not start.
        if !self.breaker.is_open()
            || demand.callers > inventory.expected.creates()
            || open_needs_create(demand, inventory)
        {
            inventory.expected.add_create(id, now);
        }
        true
    }

    fn may_create<W>(&self, inventory: &Inventory, step: &mut Step<'_, W>) -> bool {
        if inventory.resources.undecided() >= inventory.limits().max_creating {
            return false;
        }
        if !self.breaker.is_failing() {
            return true;
        }
        let mut due = self.breaker.retry_at();
        if let Some(retry) = inventory.expected.retry().filter(|_| !self.breaker.is_open()) {
            due = due.max(inventory.resources[retry].born + inventory.expected.patience());
        }
        !step.must_wait_until(due)
    }

    fn may_ask_for_spare<W>(&self, step: &mut Step<'_, W>) -> bool {
        !self.breaker.is_failing() || step.now() >= self.breaker.retry_at() + SPARE_RETRY
    }

    /// How many of these queued callers should have a resource made, though jobs are finishing resets.
    ///
    /// A create beside such a job gives the pool a spare, and it wants one spare for each borrower. So
    /// callers are left to wait only for the resets beyond that number, and not for long, since a reset
    /// may have hung.
    fn callers_beyond_resets<W>(
        &self,
        callers: usize,
        inventory: &Inventory,
        step: &mut Step<'_, W>,
    ) -> usize {
        let (spares, patience) = if self.may_ask_for_spare(step) {
            (callers + inventory.resources.count(State::Lent), REPLY_PATIENCE)
        } else {
            (0, LEAST_PATIENCE)
        };
        let coming = inventory.resources.count(State::Resetting).saturating_sub(spares);
        if coming > 0 && step.must_wait_until(inventory.last_reset_job_began() + patience) {
            callers.saturating_sub(coming)
        } else {
            callers
        }
    }
}

/// How creates are faring.
impl Supply {
    /// A new resource has proved that creates work.
    pub fn pass_trial<W>(
        &mut self,
        id: SlotId,
        inventory: &mut Inventory,
        reporter: &Reporter,
        step: &mut Step<'_, W>,
    ) {
        inventory.end_trial(id);
        let was_open = self.breaker.is_open();
        step.effects.errors_to_drop.extend(self.breaker.succeed());
        if was_open {
            reporter.breaker_closed(step);
        }
    }

    /// A create has failed, or `hook` has rejected its resource before its first loan.
    pub fn fail_trial<W>(
        &mut self,
        id: SlotId,
        hook: Hook,
        fault: Fault,
        inventory: &mut Inventory,
        reporter: &mut Reporter,
        step: &mut Step<'_, W>,
    ) {
        inventory.end_trial(id);
        self.trusts_probe_until = Tick(0);
        let was_open = self.breaker.is_open();
        let fault = reporter.create_failed(hook, fault, &self.breaker, step);
        let previous = self.breaker.fail(inventory.resources[id].round, hook, fault, step.now());
        step.drop_later(previous);
        if self.breaker.is_open() && !was_open {
            reporter.breaker_opened(&self.breaker, step);
        }
    }

    /// Lets the next create start without the breaker's pause.
    pub fn retry_at_once(&mut self, now: Tick) {
        self.breaker.start_round(now);
    }

    /// With the breaker open, whether callers have more to wait for than the creates that are failing.
    pub fn is_worth_waiting<W>(&self, inventory: &Inventory, step: &mut Step<'_, W>) -> bool {
        let resources = &inventory.resources;
        let mut until = self.trusts_probe_until;
        if resources.count(State::Lent) > 0
            && resources.last_sound_return() > self.breaker.failing_since()
        {
            until = until.max(resources.last_sound_return() + STILL_COMING_BACK);
        }
        step.must_wait_until(until)
            || resources.resetting() > 0
            || resources.live() >= inventory.limits().max_size
    }
}

/// Whether the pool needs more resources than it has or expects.
#[inline]
fn is_short(demand: Demand, inventory: &Inventory) -> bool {
    let resources = &inventory.resources;
    demand.callers > inventory.expected.likely_to_pass(resources.on_trial())
        || resources.live() + resources.count(State::Creating) < inventory.size_to_keep()
        || open_needs_create(demand, inventory)
}

#[inline]
fn open_needs_create(demand: Demand, inventory: &Inventory) -> bool {
    demand.is_opening
        && inventory.resources.live() < inventory.size_to_open()
        && inventory.expected.creates() == 0
}
