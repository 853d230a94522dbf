//! Who gets a resource, and in what order.

use super::resources::State;
use super::waiters::{Goal, Waiter};
use super::{Ledger, Step};
use crate::engine::slots::identify;
use crate::engine::{Acquired, Borrower, Loan, Outcome, Request, SlotId, Span, Ticket};
use crate::error::Error;

/// How long after a thread's arrival running threads may overtake it. Handing every release to a
/// sleeping thread would cost a context switch each time.
const OVERTAKING: Span = Span::millis(1);
/// If a pool's only resource was lent this often while a nudged thread woke, changing hands costs more than
/// its loans, so the running thread keeps it for a turn. If that thread stops, the turn is lost, so it is short.
const BRISK_CLAIMS: u64 = 8;
const BRISK_TURN: Span = Span(250_000);
/// After a step of the coarse clock in which this many tasks queued, it times those that have this long
/// to wait, since the precise clock would be a third of the hand-over's cost. A deadline is then under 1%
/// late. `wait_time` stays right on average, because a whole step's arrivals are timed alike.
const RUSH: u32 = 16;
const LONG_TIMEOUT: Span = Span::secs(1);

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
            return Err(self.queue_full());
        }
        let timeout = request.timeout.or(self.charter.options.acquire_timeout);
        let is_timed_coarsely = !borrower.is_thread
            && timeout >= LONG_TIMEOUT
            && self.waiters.count_arrival(step.coarse(), self.charter.lag) >= RUSH;
        let now = if is_timed_coarsely { step.coarse() } else { step.now() };
        let (arrival, deadline) = match request.resume {
            Some(earlier) => (earlier.arrival, earlier.deadline),
            None if is_timed_coarsely => (self.waiters.arrive(now), self.latest(step) + timeout),
            None => (self.waiters.arrive(now), now + timeout),
        };
        self.doubt_orphans(step);
        if self.breaker.is_open() {
            self.admit_past_breaker(step)?;
        }
        let waiter = Waiter { is_timed_coarsely, ..Waiter::new(name(), Goal::Loan, borrower, now) };
        let ticket = self.waiters.insert(waiter, request.priority, arrival, deadline);
        self.totals.waited += u64::from(request.resume.is_none_or(Ticket::is_unqueued));
        self.end_overtaking();
        self.tick_by(deadline, step);
        Ok(Acquired::Queued(ticket))
    }

    pub fn try_acquire(
        &mut self,
        borrower: &Borrower,
        step: &mut Step<'_, W>,
    ) -> Result<Option<Loan>, Error> {
        let loan = self.lend_at_once(&identify(*borrower), false, step)?;
        if loan.is_some() {
            self.supply.poller = None;
        } else if self.waiters.queued() == 0 {
            self.doubt_orphans(step);
            self.supply_for(1, step);
            self.expect_poller(step);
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
        if self.charter.is_closed() {
            return Err(self.closed());
        }
        let is_hopeless = self.demand() > 0 || !self.may_have_idle();
        Ok(if is_hopeless { None } else { self.lend_idle(borrower, can_wait, step) })
    }

    fn lend_idle(
        &mut self,
        borrower: &Borrower,
        can_wait: bool,
        step: &mut Step<'_, W>,
    ) -> Option<Loan> {
        if self.overtaking_until.is_some_and(|until| !borrower.is_thread || step.now() >= until) {
            self.end_overtaking();
            self.serve(step);
        }
        self.notice_suspend(step);
        self.claim_hot(borrower, step).or_else(|| {
            let id = self.take_ready(can_wait, step)?;
            self.resources[id].slot.remember();
            Some(self.lend(id, borrower, step))
        })
    }

    /// Callers for whom the pool has room are waiting for their own resource, not for each other.
    #[inline]
    fn is_queue_full(&self) -> bool {
        let room = self.limits.max_size.saturating_sub(self.resources.count(State::Lent));
        self.waiters.queued() >= self.charter.options.max_waiters.saturating_add(room)
    }

    #[inline(always)]
    fn lend(&mut self, id: SlotId, borrower: &Borrower, step: &mut Step<'_, W>) -> Loan {
        let has_unread_reply = self.resources[id].state() == State::ReplyUnread;
        self.resources.set_state(id, State::Lent);
        self.totals.acquired += 1;
        self.watch_loans(id, step);
        let entry = &mut self.resources[id];
        entry.uses += 1;
        entry.vouched = false;
        entry.slot.lend(borrower, has_unread_reply, step.earliest())
    }

    /// Lends a resource that is fit and in the ledger's hands to the waiter at `index`.
    #[inline]
    pub(super) fn grant(&mut self, id: SlotId, index: u32, step: &mut Step<'_, W>) {
        let waiter = self.dequeue(index, step);
        let loan = self.lend(id, &waiter.borrower, step);
        step.effects.wakes.push((waiter.name, Outcome::Lent(loan)));
    }

    /// Finds a place for a resource that has just come back fit to lend.
    #[inline]
    pub(super) fn offer(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        match self.waiters.first() {
            Some(first) if !self.allow_overtaking(first, step) => self.grant(id, first, step),
            _ => self.heat(id, step),
        }
    }

    /// Whether running threads may go before the first waiter, which is then woken to stop them.
    #[inline]
    fn allow_overtaking(&mut self, first: u32, step: &mut Step<'_, W>) -> bool {
        if !self.waiters.get_mut(first).borrower.is_thread {
            return false;
        }
        let until = self.waiters.arrival(first) + OVERTAKING;
        if step.now() >= until {
            return false;
        }
        let waiter = self.waiters.get_mut(first);
        if !waiter.was_nudged {
            waiter.was_nudged = true;
            step.effects.nudge = Some(waiter.name.clone());
            self.overtaking_until = Some(until);
        }
        self.overtaking_until.is_some()
    }

    pub fn nudged(&mut self, step: &mut Step<'_, W>) {
        match self.overtaking_until {
            Some(until) if self.claims_of_only_resource() >= BRISK_CLAIMS => {
                self.tick_by(until.min(step.now() + BRISK_TURN), step);
            }
            _ => self.end_overtaking(),
        }
    }

    #[inline]
    pub(super) fn end_overtaking(&mut self) {
        self.overtaking_until = None;
    }

    /// Hands whatever is ready to whoever is waiting.
    #[inline]
    pub(super) fn serve(&mut self, step: &mut Step<'_, W>) {
        if self.overtaking_until.is_some_and(|until| step.now() < until) {
            return;
        }
        self.end_overtaking();
        if self.waiters.queued() > 0 && self.may_have_idle() {
            self.serve_from_idle(step);
        }
    }

    #[inline(never)]
    fn serve_from_idle(&mut self, step: &mut Step<'_, W>) {
        self.notice_suspend(step);
        while let Some(first) = self.waiters.first()
            && let Some(id) = self.take_ready(true, step)
        {
            // A task cannot wait for a reply, so waking it for one would only send it back.
            let is_task = !self.waiters.get_mut(first).borrower.is_thread;
            if is_task && self.resources[id].state() == State::ReplyUnread {
                self.start_finishing(id, step);
            } else {
                self.grant(id, first, step);
            }
        }
    }

    /// How many callers need a resource to be got ready.
    #[inline]
    pub(super) fn demand(&self) -> usize {
        if self.overtaking_until.is_some() { 0 } else { self.waiters.queued() }
    }

    #[inline(always)]
    pub(super) fn dequeue(&mut self, index: u32, step: &mut Step<'_, W>) -> Waiter<W> {
        let waiter = self.waiters.remove(index);
        if waiter.goal == Goal::Loan {
            let left = if waiter.is_timed_coarsely { step.coarse() } else { step.now() };
            self.totals.wait_time += (left - waiter.since).into();
            self.end_overtaking();
        }
        waiter
    }

    pub(super) fn fail(&mut self, index: u32, error: Error, step: &mut Step<'_, W>) {
        let waiter = self.dequeue(index, step);
        step.effects.wakes.push((waiter.name, Outcome::Failed(error)));
    }

    pub fn cancel(&mut self, ticket: Ticket, step: &mut Step<'_, W>) -> Option<W> {
        self.waiters.holds(ticket).then(|| self.give_up(ticket.index, step).name)
    }

    pub(super) fn give_up(&mut self, index: u32, step: &mut Step<'_, W>) -> Waiter<W> {
        let was_first = self.waiters.first() == Some(index);
        let waiter = self.dequeue(index, step);
        if !matches!(waiter.goal, Goal::Close(_)) {
            // The first in the queue was counting on the oldest job, whoever else is waiting.
            let others = self.supply.counted().saturating_sub(was_first.into());
            self.supply.stop_counting_beyond(others.min(self.waiters.queued()));
        }
        waiter
    }
}
