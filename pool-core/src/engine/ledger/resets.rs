//! Resets that end after their release has: the request has been sent, and the reply is still to come.
//!
//! The next borrower reads the reply, so the usual return needs no thread or task of its own. A job
//! reads it instead if it is late, or if nobody comes.

use super::resources::State;
use super::supply::LEAST_PATIENCE;
use super::{Ledger, Step};
use crate::engine::{Loan, Request, Returning, SlotId, Span, Tick, Ticket};
use crate::error::Fault;
use crate::event::{Hook, Reason};
use crate::options::IdleOrder;
use std::time::Duration;

/// A failed reset may have left locks held, so no reply stays unread for longer than this.
const UNREAD_AT_MOST: Span = Span::millis(250);
/// How long a thread waits for a reply itself. Past that, a worker costs little beside the wait, and
/// the thread is better off in the queue, where any resource will do.
const PATIENCE: Span = Span::millis(10);
/// A server that refuses a spare may be at its connection limit, so it is seldom asked again.
const SPARE_RETRY: Span = Span::secs(30);

impl<W: Clone> Ledger<W> {
    /// Keeps a resource whose reset has just been sent.
    pub(super) fn await_reply(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        if let Some(reason) = self.retirement(id, self.latest(step)) {
            self.retire(id, reason, step);
        } else if self.needs_validation(id, step) {
            self.start_finishing(id, step);
        } else {
            self.resources.set_state(id, State::ReplyUnread);
            self.unread.push_back(id);
            let sent_at = self.resources[id].used_at;
            self.resources[id].hook_at = sent_at;
            self.tick_by(sent_at + UNREAD_AT_MOST, step);
        }
    }

    /// Has `finish_reset` run as a job, unless the resource must go anyway. `id` is in the ledger's hands.
    pub(super) fn start_finishing(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        if let Some(reason) = self.retirement(id, step.now()) {
            return self.retire(id, reason, step);
        }
        self.last_reset_job = step.now();
        self.resources.set_state(id, State::Resetting);
        self.start_job(id, Hook::Reset, step);
    }

    pub(super) fn reset_finished(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        self.resources.set_state(id, State::Idle);
        if !self.retire_if_stale(id, step) {
            self.shelve(id, step);
        }
    }

    /// Takes a resource that is fit to lend once its reply has been read.
    ///
    /// Each borrower that is at work has just sent one reset, whose reply cannot have come yet. Of the
    /// others the newest is taken, so that the surplus ages out. With `even_if_early`, failing that, the oldest.
    pub(super) fn take_unread(
        &mut self,
        even_if_early: bool,
        step: &mut Step<'_, W>,
    ) -> Option<SlotId> {
        loop {
            let at_work = self.resources.count(State::Lent) + 1;
            let is_recent_first = self.charter.options.idle_order == IdleOrder::Recent;
            let answered = self.unread.len().checked_sub(at_work + 1).filter(|_| is_recent_first);
            let id = self.unread.remove(answered.or(even_if_early.then_some(0))?)?;
            if let Some(reason) = self.staleness(id, self.latest(step)) {
                self.retire(id, reason, step);
            } else if self.needs_validation(id, step) {
                self.start_finishing(id, step);
            } else {
                return Some(id);
            }
        }
    }

    /// The reply was not there for a new loan. Returns how long its borrower should wait for it, if at all.
    pub fn reply_is_late(
        &mut self,
        loan: Loan,
        request: Option<&mut Request>,
        step: &mut Step<'_, W>,
    ) -> Option<Duration> {
        // Only such a wait begins later than the reset did.
        let entry = &mut self.resources[loan.slot()];
        let had_waited = entry.hook_at > entry.used_at;
        entry.hook_at = step.now().max(entry.used_at + Span(1));
        let patience = request.map_or(Span::ZERO, |it| self.patience_of(it, step));
        if had_waited || patience == Span::ZERO {
            let id = self.undo_loan(&loan.seize(step.clock)?);
            self.start_finishing(id, step);
            return None;
        }
        self.provide_spare(step);
        Some(patience.into())
    }

    /// With one resource to spare for each borrower, replies come while others are in use.
    fn provide_spare(&mut self, step: &mut Step<'_, W>) {
        let count = |state| self.resources.count(state);
        let on_their_way = count(State::Creating) + count(State::Validating);
        if self.resources.resetting() + self.hot.len() + on_their_way >= count(State::Lent) {
            return;
        }
        match self.fresh_on_shelf(IdleOrder::Recent, step) {
            // Nobody queues for it, so nothing else would make it fit to lend.
            Some(id) if self.needs_validation(id, step) => {
                self.shelf.remove(id);
                self.start_validation(id, false, step);
            }
            None if self.may_ask_for_spare(step) => self.create_unasked(step),
            _ => {}
        }
    }

    fn may_ask_for_spare(&self, step: &mut Step<'_, W>) -> bool {
        !self.breaker.is_failing() || step.now() >= self.breaker.retry_at + SPARE_RETRY
    }

    /// How many of these queued callers should have a resource made, though jobs are finishing resets.
    ///
    /// A create beside such a job provides a spare, so only the resets beyond one for each borrower are
    /// counted on. None is counted on for long, since it may have hung.
    pub(super) fn callers_beyond_resets(
        &mut self,
        callers: usize,
        step: &mut Step<'_, W>,
    ) -> usize {
        let (spares, patience) = if self.may_ask_for_spare(step) {
            (callers + self.resources.count(State::Lent), PATIENCE)
        } else {
            (0, LEAST_PATIENCE)
        };
        let coming = self.resources.count(State::Resetting).saturating_sub(spares);
        let until = self.last_reset_job + patience;
        if coming == 0 || step.now() >= until {
            return callers;
        }
        self.tick_by(until, step);
        callers.saturating_sub(coming)
    }

    /// Also starts the request's clock, so that this wait counts against its one deadline.
    fn patience_of(&mut self, request: &mut Request, step: &mut Step<'_, W>) -> Span {
        if !request.borrower.is_thread {
            return Span::ZERO;
        }
        let now = step.now();
        let deadline = now + request.timeout.or(self.charter.options.acquire_timeout);
        let unqueued = || Ticket::unqueued(self.waiters.arrive(now), deadline);
        PATIENCE.min(request.resume.get_or_insert_with(unqueued).deadline - now)
    }

    /// A borrower has found the reply bad.
    pub fn reset_failed(&mut self, returning: Returning, fault: Fault, step: &mut Step<'_, W>) {
        let id = self.undo_loan(&returning);
        self.report_failure(Hook::Reset, fault, step);
        self.discard(id, Reason::ResetFailed, step);
    }

    /// Hands to jobs the replies that nobody has come for, and returns when it must next do so.
    pub(super) fn read_old_replies(&mut self, step: &mut Step<'_, W>) -> Tick {
        while let Some(&id) = self.unread.front() {
            let due = self.resources[id].used_at + UNREAD_AT_MOST;
            if due > step.now() {
                return due;
            }
            self.unread.pop_front();
            self.start_finishing(id, step);
        }
        Tick::NEVER
    }

    /// A resource that must go anyway does not wait for its reply.
    pub(super) fn retire_unread(&mut self, step: &mut Step<'_, W>) {
        for id in std::mem::take(&mut self.unread) {
            match self.retirement(id, step.now()) {
                Some(reason) => self.retire(id, reason, step),
                None => self.unread.push_back(id),
            }
        }
    }
}
