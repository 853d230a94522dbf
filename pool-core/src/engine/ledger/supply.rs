//! Which resources to make or validate, given who is waiting and how creates have been faring.

use super::resources::State;
use super::waiters::Goal;
use super::{Ledger, Step};
use crate::engine::{SlotId, Span, Tick};
use crate::event::Hook;
use crate::options::IdleOrder;
use std::collections::{BTreeSet, VecDeque};

/// How many suspects are validated at once beyond those that callers are waiting for.
const SIDE_BY_SIDE: usize = 64;
pub(super) const IN_BACKGROUND: usize = 8;

/// A job is presumed hung after this long, or four times as long as the last create took.
pub(super) const LEAST_PATIENCE: Span = Span::secs(1);
/// An open breaker that has not been probed for this long says little about the present.
const OLD_NEWS: Span = Span::secs(5);

#[derive(Default)]
pub(super) struct Supply {
    /// The jobs that waiters are counting on, by when they began.
    creates: BTreeSet<(Tick, SlotId)>,
    validations: BTreeSet<(Tick, SlotId)>,
    /// A validation has failed, so the suspects' are likely to as well, and creates start beside them.
    pub validations_failing: bool,
    pub on_trial: usize,
    /// The one create that is being retried, until it has passed or failed.
    pub retry: Option<SlotId>,
    /// Idle resources that were due their periodic validation at the last sweep.
    pub due: VecDeque<SlotId>,
    pub last_create_took: Span,
    /// Until then callers queue behind a probe, since the failure that opened the breaker is old news.
    pub benefit_of_doubt: Tick,
    /// A `try_acquire` got nothing: when to validate a resource for its next try, and how many more times.
    pub poller: Option<(Tick, u32)>,
}

impl Supply {
    #[inline]
    pub fn counted(&self) -> usize {
        self.creates.len() + self.validations.len()
    }

    pub fn count_validation(&mut self, id: SlotId, began: Tick) {
        self.validations.insert((began, id));
    }

    pub fn stop_counting(&mut self, id: SlotId, began: Tick) {
        self.creates.remove(&(began, id));
        self.validations.remove(&(began, id));
    }

    fn patience(&self) -> Span {
        LEAST_PATIENCE.max(Span(self.last_create_took.0.saturating_mul(4)))
    }

    /// Stops counting on the oldest jobs, the likeliest to have hung, for as long as `doubts` says to.
    fn stop_counting_while(&mut self, doubts: impl Fn(&Self, Tick) -> bool) {
        while let Some(&(began, id)) =
            self.creates.first().into_iter().chain(self.validations.first()).min()
            && doubts(self, began)
        {
            self.stop_counting(id, began);
            self.retry.take_if(|retry| *retry == id);
        }
    }

    pub fn stop_counting_beyond(&mut self, waiting: usize) {
        self.stop_counting_while(|supply, _| supply.counted() > waiting);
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
        if self.has_room() && self.is_short(callers) {
            self.create_for(callers, step);
        }
    }

    #[inline(never)]
    fn create_for(&mut self, callers: usize, step: &mut Step<'_, W>) {
        let callers = self.callers_beyond_resets(callers, step);
        while self.has_room() && self.is_short(callers) && self.may_create(step) {
            self.begin_attempt(callers, step);
        }
    }

    /// Starts a create that nobody is waiting for, if the pool's limits allow one.
    pub(super) fn create_unasked(&mut self, step: &mut Step<'_, W>) {
        if self.has_room() && !self.charter.is_closed() && self.may_create(step) {
            self.begin_attempt(0, step);
        }
    }

    /// A new caller must not inherit a hung job whose own caller was served by something else.
    #[inline]
    pub(super) fn doubt_orphans(&mut self, step: &mut Step<'_, W>) {
        let waiting = self.waiters.queued();
        if self.supply.counted() > waiting {
            let now = step.now();
            self.supply.stop_counting_while(|it, began| {
                it.counted() > waiting && now - began >= it.patience()
            });
        }
    }

    /// A create that began then has succeeded. Older jobs have probably hung if they are far slower,
    /// or date from an outage.
    pub(super) fn doubt_creates_overtaken_by(&mut self, later: Tick, step: &mut Step<'_, W>) {
        let (now, in_outage) = (step.now(), self.breaker.is_failing());
        self.supply.stop_counting_while(|it, began| {
            began < later && (in_outage || now - began >= it.patience())
        });
    }

    #[inline(never)]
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

    #[inline(never)]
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
        if self.charter.is_closed() { 0 } else { self.limits.min_size }
    }

    /// Whether an `open` is waiting with no create to count on.
    #[inline]
    fn is_opening_in_vain(&self) -> bool {
        self.waiters.has_watchers()
            && self.waiters.watching(Goal::Open).is_some()
            && self.resources.live() < self.size_to_open()
            && self.supply.creates.is_empty()
    }

    #[inline]
    fn is_short(&self, callers: usize) -> bool {
        let supply = &self.supply;
        // A new resource's first validation is part of its create, whatever became of the suspects.
        let trusted = if supply.validations_failing { supply.on_trial } else { usize::MAX };
        let coming = supply.creates.len() + supply.validations.len().min(trusted);
        callers > coming
            || self.resources.live() + self.resources.count(State::Creating) < self.floor()
            || self.is_opening_in_vain()
    }

    pub(super) fn attempts(&self) -> usize {
        self.resources.count(State::Creating) + self.supply.on_trial
    }

    #[inline(never)]
    fn may_create(&mut self, step: &mut Step<'_, W>) -> bool {
        if self.attempts() >= self.limits.max_creating {
            return false;
        }
        if !self.breaker.is_failing() {
            return true;
        }
        let mut due = self.breaker.retry_at;
        if let Some(retry) = self.supply.retry.filter(|_| !self.breaker.is_open()) {
            due = due.max(self.resources[retry].born + self.supply.patience());
        }
        let is_due = step.now() >= due;
        if !is_due {
            self.tick_by(due, step);
        }
        is_due
    }

    #[inline(never)]
    fn begin_attempt(&mut self, callers: usize, step: &mut Step<'_, W>) {
        let now = step.now();
        let id = self.resources.begin(self.charter.id, self.breaker.round, now);
        if self.breaker.is_failing() {
            if now - self.breaker.retry_at >= OLD_NEWS {
                self.supply.benefit_of_doubt = now + LEAST_PATIENCE;
            }
            self.breaker.retrying(now);
            self.supply.retry = Some(id);
        }
        // Nobody waits for a probe that they did not start.
        if !self.breaker.is_open()
            || callers > self.supply.creates.len()
            || self.is_opening_in_vain()
        {
            self.supply.creates.insert((now, id));
        }
        self.start_job(id, Hook::Create, step);
    }
}
