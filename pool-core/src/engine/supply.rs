//! When to start a create, given who is waiting and how creates have been faring.

use super::breaker::{Breaker, LONGEST_PAUSE};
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
/// How seldom a create that nobody waits for is retried, where that is likely to be in vain: after a
/// permanent failure, or for a spare, since the server may be at its connection limit.
const SLOW_RETRY: Span = Span::secs(30);

/// Who is waiting for a resource that no idle one can serve.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub callers: usize,
    /// Someone is waiting for `open`.
    pub is_opening: bool,
    /// The validations that were started for these callers may have hung.
    pub are_validations_slow: bool,
}

impl Demand {
    /// How many of the callers no running job is likely to serve.
    #[inline]
    pub fn unmet(self, inventory: &Inventory) -> usize {
        let on_trial = inventory.resources.on_trial();
        self.callers
            .saturating_sub(inventory.expected.likely_to_pass(on_trial, self.are_validations_slow))
    }
}

pub(super) struct Supply {
    breaker: Breaker,
    /// A lone caller came after the last create began, so no failure has yet been its own.
    owes_attempt: bool,
    recheck: Option<Recheck>,
}

/// The last failure may no longer hold, so callers queue until a new attempt has confirmed it.
#[derive(Clone, Copy)]
struct Recheck {
    /// Only the failure of a create with a higher serial confirms it.
    after_serial: u64,
    /// The attempt may hang, so callers wait for it no longer than this.
    until: Tick,
}

/// Starting creates.
impl Supply {
    pub fn new(config: &Config) -> Self {
        let breaker = Breaker::new(config.options.breaker_threshold, config.jitter());
        Self { breaker, owes_attempt: false, recheck: None }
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
            let demand = Demand { callers: 0, is_opening, are_validations_slow: false };
            self.try_create(demand, inventory, step);
        }
    }

    /// Returns whether a create was started.
    fn try_create<W>(
        &mut self,
        demand: Demand,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) -> bool {
        if !inventory.has_room() || !self.may_create(demand, inventory, step) {
            return false;
        }
        let now = step.now();
        // Nobody asked when this attempt fell due, so the last failure is old.
        if now >= self.breaker.retry_at() + LONGEST_PAUSE {
            self.begin_recheck(inventory, now);
        }
        let Some(id) = inventory.start_create(self.breaker.round(), step) else { return false };
        self.owes_attempt = false;
        if self.breaker.is_failing() {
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

    fn may_create<W>(&self, demand: Demand, inventory: &Inventory, step: &mut Step<'_, W>) -> bool {
        if inventory.resources.undecided() >= inventory.limits().max_creating {
            return false;
        }
        if !self.breaker.is_failing() {
            return true;
        }
        let mut due = self.breaker.retry_at();
        if self.breaker.is_permanent() && demand.callers == 0 && !demand.is_opening {
            due = due + SLOW_RETRY;
        }
        if let Some(retry) = inventory.expected.retry().filter(|_| !self.breaker.is_open()) {
            due = due.max(inventory.resources[retry].born + inventory.expected.patience());
        }
        !step.must_wait_until(due)
    }

    fn may_ask_for_spare<W>(&self, step: &mut Step<'_, W>) -> bool {
        !self.breaker.is_failing() || step.now() >= self.breaker.retry_at() + SLOW_RETRY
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
        self.recheck = None;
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
        self.recheck.take_if(|it| inventory.resources[id].serial > it.after_serial);
        let was_open = self.breaker.is_open();
        let fault = reporter.create_failed(hook, fault, &self.breaker, step);
        let previous = self.breaker.fail(inventory.resources[id].round, hook, fault, step.now());
        step.drop_later(previous);
        if self.breaker.is_open() && !was_open {
            reporter.breaker_opened(&self.breaker, step);
        }
    }
}

/// Whom an open breaker may fail.
impl Supply {
    /// Whatever made creates fail may have been put right.
    pub fn retry_at_once(&mut self, inventory: &Inventory, now: Tick) {
        self.breaker.retry_at_once(now);
        self.begin_recheck(inventory, now);
    }

    /// A resource has been destroyed, which makes room on a server that was at its limit.
    pub fn note_destroyed(&mut self, inventory: &Inventory, now: Tick) {
        if self.breaker.blames(Hook::Create) {
            self.begin_recheck(inventory, now);
        }
    }

    fn begin_recheck(&mut self, inventory: &Inventory, now: Tick) {
        self.recheck = self.breaker.is_failing().then(|| Recheck {
            after_serial: inventory.resources.last_serial(),
            until: now.max(self.breaker.retry_at()) + LEAST_PATIENCE,
        });
    }

    /// A caller has come while nobody else was waiting. It may wait for the next create.
    pub fn promise_attempt(&mut self) {
        self.owes_attempt = self.breaker.is_failing();
    }

    /// No attempt can be made while stuck hooks take up all the room.
    pub fn owes_attempt(&self, inventory: &Inventory) -> bool {
        self.owes_attempt && (inventory.has_room() || inventory.resources.unstuck() > 0)
    }

    /// With the breaker open, how many callers have something to wait for.
    pub fn callers_with_hope<W>(&self, inventory: &Inventory, step: &mut Step<'_, W>) -> usize {
        let resources = &inventory.resources;
        let may_serve_all = resources.has_healthy()
            || resources.resetting() > 0
            || resources.live() >= inventory.limits().max_size
            // A recheck follows each of these destroys.
            || (resources.retiring() > 0 && self.breaker.blames(Hook::Create))
            || self.recheck.is_some_and(|it| step.must_wait_until(it.until));
        if may_serve_all {
            return usize::MAX;
        }
        inventory.expected.total().max(self.owes_attempt(inventory).into())
    }
}

/// Whether the pool needs more resources than it has or expects.
#[inline]
fn is_short(demand: Demand, inventory: &Inventory) -> bool {
    let resources = &inventory.resources;
    demand.unmet(inventory) > 0
        || resources.live() + resources.count(State::Creating) < inventory.size_to_keep()
        || open_needs_create(demand, inventory)
}

#[inline]
fn open_needs_create(demand: Demand, inventory: &Inventory) -> bool {
    demand.is_opening
        && inventory.resources.live() < inventory.size_to_open()
        && inventory.expected.creates() == 0
}
