//! What follows when a hook ends, fails or runs out of time.

use super::Ledger;
use crate::clock::Span;
use crate::engine::effects::{Created, Job};
use crate::engine::slots::SlotId;
use crate::engine::step::Step;
use crate::error::Fault;
use crate::event::{Hook, Reason};
use crate::text::Roughly;

impl<W: Clone> Ledger<W> {
    pub fn created(&mut self, job: Job, result: Result<Created, Fault>, step: &mut Step<'_, W>) {
        let id = job.slot();
        let is_in_time = self.inventory.end_job(&job, step.now());
        match result {
            Ok(created) => return self.create_succeeded(id, created, step),
            Err(fault) if is_in_time => self.fail_trial(id, Hook::Create, fault, step),
            // The timeout was reported, and this error is most likely the cancellation's own.
            Err(fault) => step.drop_later(Some(fault)),
        }
        self.inventory.remove(id);
    }

    fn create_succeeded(&mut self, id: SlotId, created: Created, step: &mut Step<'_, W>) {
        let (began, now) = (self.inventory.resources[id].born, step.now());
        self.inventory.expected.write_off_overtaken(began, self.supply.breaker().is_failing(), now);
        self.idle.notice_suspend(&mut self.inventory, step);
        self.reporter.created(&self.inventory.resources[id], now - began, step);
        if !self.inventory.add_created(id, created, step) {
            return;
        }
        let config = self.config();
        let validates_every_loan =
            config.hooks.validate && config.options.validate_after == Span::ZERO;
        if self.supply.breaker().blames(Hook::Validate)
            || (validates_every_loan && self.queue.borrowers() > 0)
        {
            self.inventory.start_validation(id, step);
        } else {
            self.place_fresh(id, step);
        }
    }

    /// Places a resource that has just been made or validated, and so needs no other check.
    fn place_fresh(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        let first = self.queue.next(step);
        if self.inventory.resources[id].is_on_trial {
            match first {
                // The trial goes on until the waiter has run `is_broken`.
                Some(_) if self.config().hooks.is_broken => {}
                None if self.supply.breaker().blames(Hook::IsBroken) => {
                    self.inventory.end_trial(id)
                }
                _ => self.pass_trial(id, step),
            }
        }
        match first {
            Some(first) => self.hand_over(id, first, step),
            None => self.idle.shelve(id, &mut self.inventory, step),
        }
    }

    pub fn finished(&mut self, job: Job, result: Result<(), Fault>, step: &mut Step<'_, W>) {
        let (id, hook) = (job.slot(), job.hook);
        let is_in_time = hook == Hook::Abort || self.inventory.end_job(&job, step.now());
        match result {
            Err(fault) if is_in_time && hook == Hook::Validate => {
                self.validation_failed(id, fault, step);
                return self.inventory.retire(id, Reason::ValidateFailed, step);
            }
            Err(fault) if is_in_time && hook == Hook::Reset => {
                if fault.is_unanswered && self.inventory.was_reply_cut_short(&job, step.now()) {
                    return self.inventory.start_finishing_reset(id, step);
                }
                return self.discard_unreset(id, fault, step);
            }
            Err(fault) if is_in_time => self.reporter.hook_failed(hook, fault, step),
            late_or_passed => step.drop_later(late_or_passed.err()),
        }
        match hook {
            Hook::Validate if is_in_time => self.validation_passed(id, step),
            Hook::Reset if is_in_time => {
                self.idle.shelve_unless_stale(id, &mut self.inventory, step)
            }
            Hook::Validate | Hook::Reset => self.inventory.retire(id, Reason::HookTimeout, step),
            Hook::Abort => self.inventory.abort_ended(id, step),
            _ => {
                self.reporter.destroyed(&self.inventory.resources[id], step);
                self.inventory.remove(id);
                self.supply.note_destroyed(&self.inventory, step.now());
            }
        }
    }

    fn validation_passed(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        let now = step.now();
        self.inventory.validation_passed(id, now);
        let Some(reason) = self.inventory.reason_to_retire(id, now) else {
            return self.place_fresh(id, step);
        };
        if reason == Reason::MaxLifetime && self.inventory.resources[id].is_on_trial {
            let fault = Fault::said("the resource reached its max_lifetime meanwhile");
            self.fail_trial(id, Hook::Validate, fault, step);
        }
        self.inventory.retire(id, reason, step);
    }

    fn validation_failed(&mut self, id: SlotId, fault: Fault, step: &mut Step<'_, W>) {
        if self.inventory.resources[id].uses == 0 {
            self.fail_trial(id, Hook::Validate, fault, step);
        } else {
            self.reporter.hook_failed(Hook::Validate, fault, step);
        }
        self.inventory.expected.set_validations_failing(true);
        self.found_dead(id);
    }

    /// A hook has run past its timeout. Its resource retires when the hook really ends.
    pub(super) fn hook_timed_out(&mut self, id: SlotId, hook: Hook, step: &mut Step<'_, W>) {
        self.inventory.mark_stuck(id, hook, step);
        let limit = Roughly(self.inventory.timeout_of(hook).into());
        let fault = Fault::said(&format!("timed out after {limit}"));
        match hook {
            Hook::Create => self.fail_trial(id, hook, fault, step),
            Hook::Validate => self.validation_failed(id, fault, step),
            Hook::Reset => {
                self.inventory.end_trial(id);
                self.reporter.hook_failed(hook, fault, step);
                self.found_dead(id);
            }
            _ => self.reporter.hook_failed(hook, fault, step),
        }
    }

    /// Retires a resource that has gone wrong, and suspects the idle ones of the same.
    pub(super) fn discard(&mut self, id: SlotId, reason: Reason, step: &mut Step<'_, W>) {
        self.inventory.retire(id, reason, step);
        match reason {
            Reason::Broken | Reason::ResetFailed => self.found_dead(id),
            _ => self.idle.suspect_all(&mut self.inventory),
        }
    }

    /// A hook has failed a resource. Unlike a borrower's error, that casts doubt on the lent ones too,
    /// unless the resource was new, in which case its create is to blame.
    fn found_dead(&mut self, id: SlotId) {
        self.idle.suspect_all(&mut self.inventory);
        if self.inventory.resources[id].uses > 0 {
            self.idle.cool_all(&mut self.inventory.resources);
            self.inventory.resources.note_dead();
        }
    }

    pub(super) fn discard_unreset(&mut self, id: SlotId, fault: Fault, step: &mut Step<'_, W>) {
        self.reporter.hook_failed(Hook::Reset, fault, step);
        self.discard(id, Reason::ResetFailed, step);
    }

    pub(super) fn pass_trial(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        self.supply.pass_trial(id, &mut self.inventory, &self.reporter, step);
    }

    pub(super) fn fail_trial(
        &mut self,
        id: SlotId,
        hook: Hook,
        fault: Fault,
        step: &mut Step<'_, W>,
    ) {
        self.supply.fail_trial(id, hook, fault, &mut self.inventory, &mut self.reporter, step);
    }
}
