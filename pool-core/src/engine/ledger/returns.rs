//! What becomes of a resource when its loan ends.

use super::Ledger;
use crate::clock::Tick;
use crate::engine::request::{Ending, Reset, Verdict};
use crate::engine::slots::{Returning, SlotId};
use crate::engine::step::Step;
use crate::event::{Hook, Reason};

impl<W: Clone> Ledger<W> {
    /// A loan has ended, and no hook has looked at the resource.
    #[inline(always)]
    pub fn take_back(&mut self, returning: Returning, ending: Ending, step: &mut Step<'_, W>) {
        step.reuse(returning.slot.stamp());
        let id = self.idle.receive(&returning, &mut self.inventory.resources);
        match ending {
            Ending::Clean | Ending::Kept => {
                self.note_return(id, &returning, step);
                self.place_returned(id, step);
            }
            Ending::Error | Ending::Dirty => self.discard(id, Reason::Dirty, step),
            Ending::Interrupted => {
                self.queue.note_interruption(step.now() - returning.lent_at, step.now());
                self.discard(id, Reason::Interrupted, step);
            }
            Ending::Discard => self.discard(id, Reason::Discarded, step),
        }
    }

    /// A loan has ended, and `is_broken` and `reset` have looked at the resource.
    pub fn returned(&mut self, returning: Returning, verdict: Verdict, step: &mut Step<'_, W>) {
        let id = self.idle.receive(&returning, &mut self.inventory.resources);
        match verdict {
            _ if self.inventory.resources[id].is_stuck => {
                step.drop_later(verdict.into_fault());
                self.inventory.retire(id, Reason::HookTimeout, step);
            }
            Verdict::Reset(progress) => {
                self.note_return(id, &returning, step);
                match progress {
                    Reset::Done => self.place_returned(id, step),
                    Reset::Pending => self.idle.await_reply(id, &mut self.inventory, step),
                    Reset::Deferred => self.inventory.start_finishing_reset(id, step),
                }
            }
            Verdict::Broken(fault) => {
                if let Some(fault) = fault {
                    self.reporter.hook_failed(Hook::IsBroken, fault, step);
                }
                self.discard(id, Reason::Broken, step);
            }
            Verdict::ResetFailed(fault) => self.discard_unreset(id, fault, step),
        }
    }

    #[inline]
    fn note_return(&mut self, id: SlotId, returning: &Returning, step: &mut Step<'_, W>) {
        self.inventory.resources.note_return(id, returning);
        let held = returning.slot.stamp() - returning.lent_at;
        self.queue.note_return(held, self.inventory.resources.live());
        let (record, breaker) = (&self.inventory.resources[id], self.supply.breaker());
        let is_unproven =
            record.is_on_trial || (breaker.is_failing() && record.round == breaker.round());
        // Only a resource's first loan says anything about whether creates work.
        if is_unproven && record.uses == 1 {
            self.pass_trial(id, step);
        }
    }

    #[inline(always)]
    fn place_returned(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        if let Some(reason) = self.inventory.reason_to_retire(id, step.latest()) {
            self.inventory.retire(id, reason, step);
        } else if self.inventory.needs_validation(id, step) {
            self.idle.shelve(id, &mut self.inventory, step);
        } else if let Some(waiter) = self.queue.next_unless_overtaken(step) {
            self.hand_over(id, waiter, step);
        } else {
            self.idle.heat(id, self.queue.overtaking_until(), &mut self.inventory, step);
        }
    }

    /// A lease was collected unreleased. Someone may still hold its resource, so that is not destroyed.
    pub fn abandon(&mut self, returning: Returning, step: &mut Step<'_, W>) {
        let id = self.idle.receive(&returning, &mut self.inventory.resources);
        self.report_leak_once(id, returning.lent_at, true, step);
        self.inventory.end_trial(id);
        self.inventory.remove(id);
    }

    pub(super) fn report_leak_once(
        &mut self,
        id: SlotId,
        lent_at: Tick,
        was_collected: bool,
        step: &mut Step<'_, W>,
    ) {
        if self.inventory.resources.note_leak(id) {
            self.reporter.leaked(&self.inventory.resources[id], lent_at, was_collected, step);
        }
    }
}
