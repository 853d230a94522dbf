//! What becomes of a resource when its loan ends.

use super::resources::State;
use super::{Ledger, Step};
use crate::engine::{Ending, Loan, Reset, Returning, SlotId, Verdict};
use crate::error::Fault;
use crate::event::{Hook, Reason};

impl<W: Clone> Ledger<W> {
    /// Brings a returning slot into the ledger's hands.
    #[inline]
    fn receive(&mut self, returning: &Returning) -> SlotId {
        let id = returning.slot();
        if self.resources[id].state() == State::Hot {
            self.cool(id);
        }
        id
    }

    /// A loan has ended, and no hook has looked at the resource.
    #[inline]
    pub fn take_back(&mut self, returning: Returning, ending: Ending, step: &mut Step<'_, W>) {
        step.reuse(returning.slot.stamp());
        let id = self.receive(&returning);
        match ending {
            Ending::Clean => {
                self.reinstate(id, &returning, step);
                self.place(id, step);
            }
            Ending::Error => self.discard(id, Reason::Dirty, step),
            Ending::Interrupted => self.discard(id, Reason::Interrupted, step),
            Ending::Discard => self.discard(id, Reason::Discarded, step),
        }
    }

    pub fn returned(&mut self, returning: Returning, verdict: Verdict, step: &mut Step<'_, W>) {
        let id = self.receive(&returning);
        match verdict {
            _ if self.resources[id].is_stuck() => {
                self.let_go_of(verdict.into_fault(), step);
                self.retire(id, Reason::HookTimeout, step);
            }
            Verdict::Reset(progress) => {
                self.reinstate(id, &returning, step);
                match progress {
                    Reset::Done => self.place(id, step),
                    Reset::Pending => self.await_reply(id, step),
                    Reset::Deferred => self.start_finishing(id, step),
                }
            }
            Verdict::Broken(fault) => {
                if let Some(fault) = fault {
                    self.report_failure(Hook::IsBroken, fault, step);
                }
                self.discard(id, Reason::Broken, step);
            }
            Verdict::ResetFailed(fault) => {
                self.report_failure(Hook::Reset, fault, step);
                self.discard(id, Reason::ResetFailed, step);
            }
        }
    }

    #[inline]
    fn reinstate(&mut self, id: SlotId, returning: &Returning, step: &mut Step<'_, W>) {
        let now = returning.slot.stamp();
        self.trust(id, now);
        let entry = &mut self.resources[id];
        (entry.used_at, entry.leak_reported) = (now, false);
        if returning.failed {
            entry.trusted_in = 0;
        } else {
            self.last_sound_return = self.last_sound_return.max(now);
        }
        if entry.on_trial || (self.breaker.is_failing() && entry.round == self.breaker.round) {
            self.pass_trial_if_new(id, step);
        }
    }

    /// Only a resource's first loan says anything about whether creates work.
    #[cold]
    fn pass_trial_if_new(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        if self.resources[id].uses == 1 {
            self.pass_trial(id, step);
        }
    }

    #[inline]
    fn place(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        if let Some(reason) = self.retirement(id, self.latest(step)) {
            self.retire(id, reason, step);
        } else if self.needs_validation(id, step) {
            self.shelve(id, step);
        } else {
            self.offer(id, step);
        }
    }

    pub(super) fn discard(&mut self, id: SlotId, reason: Reason, step: &mut Step<'_, W>) {
        self.retire(id, reason, step);
        self.suspect_idle();
    }

    /// Receives a loan that its caller never used.
    pub(super) fn undo_loan(&mut self, returning: &Returning) -> SlotId {
        let id = self.receive(returning);
        self.resources[id].uses -= 1;
        self.resources[id].leak_reported = false;
        self.totals.acquired -= 1;
        id
    }

    pub fn approve(&mut self, loan: Loan, step: &mut Step<'_, W>) {
        // Checked again under the lock, where a current loan pins the entry.
        if loan.is_current() && self.resources[loan.slot()].on_trial {
            self.pass_trial(loan.slot(), step);
        }
    }

    pub fn reject(&mut self, returning: Returning, fault: Option<Fault>, step: &mut Step<'_, W>) {
        let id = self.undo_loan(&returning);
        if self.resources[id].uses == 0 {
            let broken = || Fault::said("it says that a new resource is broken");
            self.fail_trial(id, Hook::IsBroken, fault.unwrap_or_else(broken), step);
        } else if let Some(fault) = fault {
            self.report_failure(Hook::IsBroken, fault, step);
        }
        self.discard(id, Reason::Broken, step);
    }

    pub fn give_back(&mut self, returning: Returning, step: &mut Step<'_, W>) {
        let id = self.undo_loan(&returning);
        self.end_trial(id);
        // By way of the shelf, since it keeps its old stamps and may have gone stale on the way.
        if self.resources[id].is_stuck() {
            self.retire(id, Reason::HookTimeout, step);
        } else if returning.has_unread_reply() {
            self.start_finishing(id, step);
        } else if !self.retire_if_stale(id, step) {
            self.shelve(id, step);
        }
    }

    pub fn abandon(&mut self, returning: Returning, step: &mut Step<'_, W>) {
        let id = self.receive(&returning);
        self.report_leak(id, returning.lent_at, true, step);
        self.end_trial(id);
        self.forget(id);
    }
}

impl Verdict {
    fn into_fault(self) -> Option<Fault> {
        match self {
            Self::Reset(_) => None,
            Self::Broken(fault) => fault,
            Self::ResetFailed(fault) => Some(fault),
        }
    }
}
