//! Which resources to make or validate, given who is waiting and how creates have been faring.

use super::resources::State;
use super::waiters::Goal;
use super::{Ledger, Step};
use crate::engine::{SlotId, Span, Tick};
use crate::error::{Error, Fault};
use crate::event::Hook;
use crate::options::IdleOrder;
use std::collections::{BTreeSet, VecDeque};

/// How many suspects are validated at once beyond those that callers are waiting for.
const SIDE_BY_SIDE: usize = 64;
const IN_BACKGROUND: usize = 8;
/// With the breaker open, callers still queue if a sound lease came back this recently.
const STILL_COMING_BACK: Span = Span::secs(1);

#[derive(Default)]
pub(super) struct Supply {
    /// The jobs that waiters are counting on, by when they began.
    creates: BTreeSet<(Tick, SlotId)>,
    validations: BTreeSet<(Tick, SlotId)>,
    /// A validation has failed, so the suspects' are likely to as well, and creates start beside them.
    pub validations_failing: bool,
    on_trial: usize,
    /// The one create that is being retried, until it has passed or failed.
    retry: Option<SlotId>,
    /// Idle resources that were due their periodic validation at the last sweep.
    pub due: VecDeque<SlotId>,
}

impl Supply {
    #[inline]
    fn counted(&self) -> usize {
        self.creates.len() + self.validations.len()
    }

    pub fn count_validation(&mut self, id: SlotId, began: Tick) {
        self.validations.insert((began, id));
    }

    pub fn stop_counting(&mut self, id: SlotId, began: Tick) {
        self.creates.remove(&(began, id));
        self.validations.remove(&(began, id));
    }

    /// The oldest jobs go first: they are the likeliest to have hung.
    pub fn stop_counting_beyond(&mut self, waiting: usize) {
        while self.counted() > waiting {
            let oldest = self.creates.first().into_iter().chain(self.validations.first()).min();
            let &(began, id) = oldest.expect("some are counted");
            self.stop_counting(id, began);
            self.retry.take_if(|retry| *retry == id);
        }
    }
}

impl<W: Clone> Ledger<W> {
    /// Starts the jobs that `callers` and `min_size` need. Nothing idle is ready for them.
    #[inline]
    pub(super) fn supply_for(&mut self, callers: usize, step: &mut Step<'_, W>) {
        if callers > self.supply.validations.len() && self.shelf.len() > 0 {
            self.validate_for(callers, step);
        }
        if !self.supply.due.is_empty() {
            self.validate_in_background(step);
        }
        while self.has_room() && self.is_short(callers) && self.may_create(step) {
            self.begin_attempt(callers, step);
        }
    }

    fn validate_for(&mut self, callers: usize, step: &mut Step<'_, W>) {
        let order = self.charter.options.idle_order;
        while callers > self.supply.validations.len()
            && let Some(id) = self.fresh_on_shelf(order, step)
        {
            self.supply.validations_failing &= self.is_suspect(id);
            self.shelf.remove(id);
            self.start_validation(id, false, step);
        }
        // One after another, each dead suspect could cost the caller a whole `hook_timeout`.
        while self.resources.count(State::Validating) < SIDE_BY_SIDE
            && let Some(id) = self.fresh_on_shelf(IdleOrder::Recent, step)
            && self.is_suspect(id)
        {
            self.shelf.remove(id);
            self.start_validation(id, false, step);
        }
    }

    fn validate_in_background(&mut self, step: &mut Step<'_, W>) {
        while self.resources.count(State::Validating) < IN_BACKGROUND
            && let Some(id) = self.supply.due.pop_front()
        {
            let is_idle = self.resources.get(id).is_some_and(|it| it.state() == State::Idle);
            if is_idle && self.validation_due(id) <= step.now() {
                self.shelf.remove(id);
                self.start_validation(id, true, step);
            }
        }
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.resources.unstuck() < self.limits.max_size
            && self.resources.total() < self.limits.max_size.saturating_add(self.limits.max_stuck)
    }

    /// The size that the pool keeps unprompted.
    #[inline]
    pub(super) fn floor(&self) -> usize {
        let opening = self.waiters.has_watchers() && self.waiters.watching(Goal::Open).is_some();
        if self.charter.is_closed() { 0 } else { self.limits.min_size.max(opening.into()) }
    }

    #[inline]
    fn is_short(&self, callers: usize) -> bool {
        let supply = &self.supply;
        let coming =
            if supply.validations_failing { supply.creates.len() } else { supply.counted() };
        callers > coming
            || self.resources.live() + self.resources.count(State::Creating) < self.floor()
    }

    pub(super) fn attempts(&self) -> usize {
        self.resources.count(State::Creating) + self.supply.on_trial
    }

    fn may_create(&mut self, step: &mut Step<'_, W>) -> bool {
        if self.attempts() >= self.limits.max_creating {
            return false;
        }
        if !self.breaker.is_failing() {
            return true;
        }
        if self.supply.retry.is_some() && !self.breaker.is_open() {
            return false;
        }
        let is_due = step.now() >= self.breaker.retry_at;
        if !is_due {
            self.tick_by(self.breaker.retry_at, step);
        }
        is_due
    }

    fn begin_attempt(&mut self, callers: usize, step: &mut Step<'_, W>) {
        let now = step.now();
        let id = self.resources.begin(self.charter.id, self.breaker.round, now);
        if self.breaker.is_failing() {
            self.breaker.retrying(now);
            self.supply.retry = Some(id);
        }
        // Nobody waits for a probe that they did not start.
        if !self.breaker.is_open() || callers > self.supply.creates.len() {
            self.supply.creates.insert((now, id));
        }
        self.start_job(id, Hook::Create, step);
    }

    pub(super) fn begin_trial(&mut self, id: SlotId) {
        self.resources[id].on_trial = true;
        self.supply.on_trial += 1;
    }

    /// Ends an attempt with no verdict.
    pub(super) fn end_trial(&mut self, id: SlotId) {
        self.supply.on_trial -= usize::from(std::mem::take(&mut self.resources[id].on_trial));
        self.supply.retry.take_if(|retry| *retry == id);
    }

    pub(super) fn pass_trial(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        self.end_trial(id);
        let was_open = self.breaker.is_open();
        step.effects.spent.extend(self.breaker.succeed());
        if was_open {
            self.report_breaker(step);
        }
    }

    /// A create has failed, or its resource was rejected before its first loan.
    pub(super) fn fail_trial(
        &mut self,
        id: SlotId,
        hook: Hook,
        fault: Fault,
        step: &mut Step<'_, W>,
    ) {
        self.end_trial(id);
        self.totals.create_failures += 1;
        let (was_open, now) = (self.breaker.is_open(), step.now());
        let fault = self.report_create_failure(hook, fault, step);
        step.effects.spent.extend(self.breaker.note(fault, now));
        self.breaker.fail(self.resources[id].round, hook, now, &mut self.jitter);
        if self.breaker.is_open() && !was_open {
            self.report_breaker(step);
        }
    }

    /// Whether callers have more to wait for than the creates that are failing.
    fn is_worth_waiting(&mut self, step: &mut Step<'_, W>) -> bool {
        let hope_ends = self.last_sound_return + STILL_COMING_BACK;
        let coming_back = self.resources.count(State::Lent) > 0
            && self.last_sound_return > self.breaker.failing_since
            && step.now() < hope_ends;
        if coming_back {
            self.tick_by(hope_ends, step);
        }
        coming_back || self.resources.live() >= self.limits.max_size
    }

    /// With the breaker open, a new caller may queue only if there is something for it to wait for.
    pub(super) fn admit_past_breaker(&mut self, step: &mut Step<'_, W>) -> Result<(), Error> {
        if step.now() >= self.breaker.retry_at {
            self.supply.stop_counting_beyond(self.waiters.queued());
        }
        let callers = self.waiters.queued() + 1;
        self.supply_for(callers, step);
        if callers > self.supply.counted() && !self.is_worth_waiting(step) {
            return Err(self.unavailable());
        }
        Ok(())
    }

    /// With the breaker open, fails the callers who have nothing to wait for.
    pub(super) fn shed(&mut self, step: &mut Step<'_, W>) {
        if self.demand() <= self.supply.counted() || self.is_worth_waiting(step) {
            return;
        }
        let error = self.unavailable();
        while self.waiters.queued() > self.supply.counted()
            && let Some(last) = self.waiters.last()
        {
            self.fail(last, error.clone(), step);
        }
    }
}
