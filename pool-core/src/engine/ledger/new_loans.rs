//! A loan that its caller has yet to see: the checks that it must pass, and undoing it if it does not.

use super::Ledger;
use crate::clock::Span;
use crate::engine::inventory::State;
use crate::engine::request::Request;
use crate::engine::slots::{Loan, Returning, SlotId};
use crate::engine::step::Step;
use crate::engine::supply::REPLY_PATIENCE;
use crate::error::Fault;
use crate::event::{Hook, Reason};
use std::time::Duration;

impl<W: Clone> Ledger<W> {
    fn undo_loan(&mut self, returning: &Returning) -> SlotId {
        let id = self.idle.receive(returning, &mut self.inventory.resources);
        self.inventory.resources.undo_loan(id);
        id
    }

    /// `is_broken` has passed the resource.
    pub fn approve(&mut self, loan: Loan, step: &mut Step<'_, W>) {
        // This is checked again under the lock, where a current loan keeps its record in the table.
        if loan.is_current() && self.inventory.resources[loan.slot()].is_on_trial {
            self.pass_trial(loan.slot(), step);
        }
    }

    /// `is_broken` has said yes, or has failed with `fault`.
    pub fn reject(&mut self, returning: Returning, fault: Option<Fault>, step: &mut Step<'_, W>) {
        let id = self.undo_loan(&returning);
        if self.inventory.resources[id].uses == 0 {
            let broken = || Fault::said("it says that a new resource is broken");
            self.fail_trial(id, Hook::IsBroken, fault.unwrap_or_else(broken), step);
        } else if let Some(fault) = fault {
            self.reporter.hook_failed(Hook::IsBroken, fault, step);
        }
        self.discard(id, Reason::Broken, step);
    }

    /// The caller has gone.
    pub fn give_back(&mut self, returning: Returning, step: &mut Step<'_, W>) {
        let id = self.undo_loan(&returning);
        self.inventory.end_trial(id);
        if self.inventory.resources[id].is_stuck {
            self.inventory.retire(id, Reason::HookTimeout, step);
        } else if returning.has_unread_reply() {
            self.inventory.start_finishing_reset(id, step);
        } else {
            // The resource is no fresher than before, so it goes to the shelf, which checks its age.
            self.idle.shelve_unless_stale(id, &mut self.inventory, step);
        }
    }

    /// The reply to the resource's last reset was bad.
    pub fn reset_failed(&mut self, returning: Returning, fault: Fault, step: &mut Step<'_, W>) {
        let id = self.undo_loan(&returning);
        self.discard_unreset(id, fault, step);
    }

    /// The reply has not come. Returns how long the borrower should wait for it; with `None` the loan is undone.
    pub fn reply_is_late(
        &mut self,
        loan: Loan,
        request: Option<&mut Request>,
        step: &mut Step<'_, W>,
    ) -> Option<Duration> {
        let had_waited = self.inventory.resources.note_late_reply(loan.slot(), step.now());
        let patience = request.map_or(Span::ZERO, |it| self.patience_of(it, step));
        if had_waited || patience == Span::ZERO {
            let id = self.undo_loan(&loan.seize(step.clock)?);
            self.inventory.start_finishing_reset(id, step);
            return None;
        }
        self.provide_spare(step);
        Some(patience.into())
    }

    /// Also starts the request's clock, so that this wait counts against its one deadline.
    fn patience_of(&mut self, request: &mut Request, step: &mut Step<'_, W>) -> Span {
        if !request.borrower.is_thread {
            return Span::ZERO;
        }
        let (now, timeout) =
            (step.now(), request.timeout.or(self.config().options.acquire_timeout));
        let ticket = request.resume.get_or_insert_with(|| self.queue.reserve_place(now, timeout));
        REPLY_PATIENCE.min(ticket.deadline - now)
    }

    /// With one resource to spare for each borrower, replies come while other resources are in use.
    fn provide_spare(&mut self, step: &mut Step<'_, W>) {
        let resources = &self.inventory.resources;
        let on_their_way = resources.count(State::Creating) + resources.count(State::Validating);
        let spares = resources.resetting() + resources.count(State::Hot) + on_their_way;
        if spares < resources.count(State::Lent)
            && !self.idle.prepare_spare(&mut self.inventory, step)
        {
            self.supply.create_spare(self.queue.has_open(), &mut self.inventory, step);
        }
    }
}
