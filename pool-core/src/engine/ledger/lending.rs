//! Callers who ask for a resource: lending to them, queueing them, and turning them away.

use super::Ledger;
use crate::engine::effects::{Acquired, Outcome};
use crate::engine::inventory::State;
use crate::engine::queue::{Cause, Goal, WaiterId};
use crate::engine::request::{Request, Ticket};
use crate::engine::slots::Borrower;
use crate::engine::slots::{Loan, SlotId, identify, remember};
use crate::engine::step::Step;
use crate::engine::supply::Demand;
use crate::error::Error;

/// A new caller.
impl<W: Clone> Ledger<W> {
    #[inline]
    pub fn acquire(
        &mut self,
        request: &Request,
        name: impl FnOnce() -> W,
        step: &mut Step<'_, W>,
    ) -> Result<Acquired, Error> {
        let borrower = identify(request.borrower);
        if let Some(loan) = self.lend_at_once(&borrower, true, step)? {
            return Ok(Acquired::Lent(loan));
        }
        if request.resume.is_none() && self.is_queue_full() {
            return Err(self.reporter.queue_full(&self.describe_counts()));
        }
        let times = self.queue.arrive(request, self.inventory.config(), step);
        self.write_off_hung_jobs(step);
        if self.supply.breaker().is_failing() {
            self.admit_past_breaker(request, step)?;
        }
        Ok(Acquired::Queued(self.queue.wait_for_loan(name(), borrower, request, times, step)))
    }

    pub fn try_acquire(
        &mut self,
        borrower: &Borrower,
        step: &mut Step<'_, W>,
    ) -> Result<Option<Loan>, Error> {
        let loan = self.lend_at_once(&identify(*borrower), false, step)?;
        if loan.is_some() {
            self.idle.poller_served();
        } else if self.queue.borrowers() == 0 {
            self.write_off_hung_jobs(step);
            self.start_jobs_for(1, step);
            self.idle.poller_missed(&self.inventory, step);
        }
        Ok(loan)
    }

    #[inline(always)]
    fn lend_at_once(
        &mut self,
        borrower: &Borrower,
        can_wait: bool,
        step: &mut Step<'_, W>,
    ) -> Result<Option<Loan>, Error> {
        if self.config().is_closed() {
            return Err(self.reporter.closed());
        }
        let may_find_one = self.queue.demand() == 0 && self.idle.may_have_any();
        Ok(if may_find_one { self.lend_idle(borrower, can_wait, step) } else { None })
    }

    fn lend_idle(
        &mut self,
        borrower: &Borrower,
        can_wait: bool,
        step: &mut Step<'_, W>,
    ) -> Option<Loan> {
        if !borrower.is_thread {
            self.queue.end_overtaking();
        }
        self.serve(step);
        self.idle.notice_suspend(&mut self.inventory, step);
        self.idle.claim_hot(borrower, &mut self.inventory, step).or_else(|| {
            let id = self.idle.take(can_wait, &mut self.inventory, step)?;
            remember(self.inventory.resources[id].slot);
            Some(self.inventory.lend(id, borrower, step))
        })
    }

    /// `max_waiters` leaves out callers for whom the pool has room: they wait for a resource of their
    /// own, and not for each other.
    #[inline]
    fn is_queue_full(&self) -> bool {
        let lent = self.inventory.resources.count(State::Lent);
        let room = self.inventory.limits().max_size.saturating_sub(lent);
        self.queue.borrowers() >= self.config().options.max_waiters.saturating_add(room)
    }

    #[inline]
    fn write_off_hung_jobs(&mut self, step: &mut Step<'_, W>) {
        if self.inventory.expected.total() > self.queue.borrowers() {
            self.inventory.expected.write_off_hung_beyond(self.queue.borrowers(), step.now());
        }
    }

    /// With the breaker open, a new caller may queue only if there is something for it to wait for.
    #[cold]
    fn admit_past_breaker(
        &mut self,
        request: &Request,
        step: &mut Step<'_, W>,
    ) -> Result<(), Error> {
        if self.queue.borrowers() == 0 && !self.queue.has_open() && request.resume.is_none() {
            self.supply.promise_attempt();
        }
        if !self.supply.breaker().is_open() {
            return Ok(());
        }
        if step.now() >= self.supply.breaker().retry_at() {
            self.inventory.expected.write_off_beyond(self.queue.borrowers());
        }
        let callers = self.queue.borrowers() + 1;
        self.start_jobs_for(callers, step);
        if callers > self.supply.callers_with_hope(&self.inventory, step) {
            return Err(self.reporter.unavailable(self.supply.breaker()));
        }
        Ok(())
    }
}

/// Callers in the queue.
impl<W: Clone> Ledger<W> {
    /// Hands whatever is ready to whoever is waiting.
    #[inline]
    pub(super) fn serve(&mut self, step: &mut Step<'_, W>) {
        self.queue.end_overtaking_if_due(step);
        if self.queue.demand() > 0 && self.idle.may_have_any() {
            self.serve_from_idle(step);
        }
    }

    #[inline(never)]
    fn serve_from_idle(&mut self, step: &mut Step<'_, W>) {
        self.idle.notice_suspend(&mut self.inventory, step);
        while let Some(first) = self.queue.next(step)
            && let Some(id) = self.idle.take(true, &mut self.inventory, step)
        {
            // A task cannot wait for a reply, so waking it for one would only send it back.
            let is_task = !self.queue.get(first).borrower.is_thread;
            if is_task && self.inventory.resources[id].state == State::ReplyUnread {
                self.inventory.start_finishing_reset(id, step);
            } else {
                self.hand_over(id, first, step);
            }
        }
    }

    /// Lends a resource that is fit, and in no idle list, to a waiter.
    #[inline(always)]
    pub(super) fn hand_over(&mut self, id: SlotId, waiter: WaiterId, step: &mut Step<'_, W>) {
        if self.queue.first() != Some(waiter) {
            self.note_passing_over(step);
        }
        let waiter = self.queue.remove_served(waiter, step);
        let loan = self.inventory.lend(id, &waiter.borrower, step);
        step.effects.wakes.push((waiter.name, Outcome::Lent(loan)));
    }

    #[cold]
    #[inline(never)]
    fn note_passing_over(&mut self, step: &mut Step<'_, W>) {
        if !self.reporter.is_overloaded() {
            self.reporter.overload_began(&self.describe_counts(), step);
        }
        self.reporter.passed_over(step);
    }

    /// Starts the validations and creates that `callers` and `min_size` need.
    #[inline(always)]
    pub(super) fn start_jobs_for(&mut self, callers: usize, step: &mut Step<'_, W>) {
        self.idle.start_validations(callers, &mut self.inventory, step);
        if self.inventory.expected.validations() > 0 && callers > 0 {
            return self.start_creates_beside_validations(callers, step);
        }
        let demand =
            Demand { callers, is_opening: self.queue.has_open(), are_validations_slow: false };
        self.supply.start_creates(demand, &mut self.inventory, step);
    }

    /// This is apart so that a hand-over pays nothing for it.
    #[cold]
    #[inline(never)]
    fn start_creates_beside_validations(&mut self, callers: usize, step: &mut Step<'_, W>) {
        let are_validations_slow = self.inventory.are_validations_slow(step);
        let demand = Demand { callers, is_opening: self.queue.has_open(), are_validations_slow };
        self.supply.start_creates(demand, &mut self.inventory, step);
        // In a full pool, idle resources whose validation would probably hang too give way to new ones.
        if are_validations_slow && !self.inventory.has_room() && !self.supply.breaker().is_failing()
        {
            while demand.unmet(&self.inventory) > self.inventory.resources.retiring()
                && self.idle.retire_least_trusted(&mut self.inventory, step)
            {}
        }
    }

    pub fn nudged(&mut self, step: &mut Step<'_, W>) {
        let resources = &self.inventory.resources;
        let has_only_one = resources.live() == 1;
        let claims = if has_only_one { self.idle.hot_idle_and_claims(resources).1 } else { 0 };
        self.queue.nudged(claims, step);
    }

    /// With the breaker open, fails the callers who have nothing to wait for, from the back of the queue.
    #[inline(never)]
    pub(super) fn fail_hopeless_waiters(&mut self, step: &mut Step<'_, W>) {
        let with_hope = self.supply.callers_with_hope(&self.inventory, step);
        if self.queue.demand() <= with_hope {
            return;
        }
        let error = self.reporter.unavailable(self.supply.breaker());
        while self.queue.borrowers() > with_hope
            && let Some(last) = self.queue.last()
        {
            self.queue.wake(last, Outcome::Failed(error.clone()), step);
        }
    }

    pub fn cancel(&mut self, ticket: Ticket, step: &mut Step<'_, W>) -> Option<W> {
        self.queue.find(ticket).map(|id| self.give_up(id, Cause::Cancellation, step))
    }

    /// Removes a waiter who will wait no longer, and writes off the job that it was waiting for.
    pub(super) fn give_up(&mut self, id: WaiterId, cause: Cause, step: &mut Step<'_, W>) -> W {
        let was_first = self.queue.first() == Some(id);
        let waiter = self.queue.remove_unserved(id, cause, step);
        if !matches!(waiter.goal, Goal::Close(_)) {
            // The first in the queue was waiting for the oldest job, however many wait behind it.
            let others = self.inventory.expected.total().saturating_sub(was_first.into());
            self.inventory.expected.write_off_beyond(others.min(self.queue.borrowers()));
        }
        waiter.name
    }
}
