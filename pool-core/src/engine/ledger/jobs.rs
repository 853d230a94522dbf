//! Starting hooks, and what follows when they end or run out of time.

use super::resources::State;
use super::{Ledger, Step};
use crate::engine::{Created, Job, SlotId, Span, Tick};
use crate::error::Fault;
use crate::event::{Hook, Reason};
use crate::text::Roughly;

/// Closing a huge pool must not start a thread for every resource.
const MOST_DESTROYS: usize = 64;

impl<W: Clone> Ledger<W> {
    fn timeout_of(&self, hook: Hook) -> Span {
        let options = &self.charter.options;
        if hook == Hook::Create { options.create_timeout } else { options.hook_timeout }
    }

    pub(super) fn start_job(&mut self, id: SlotId, hook: Hook, step: &mut Step<'_, W>) {
        let now = step.now();
        let deadline = now + self.timeout_of(hook);
        self.resources[id].hook_at = now;
        self.job_deadlines.insert((deadline, id));
        self.tick_by(deadline, step);
        step.effects.jobs.push(Job { hook, slot: self.resources[id].slot, deadline });
    }

    /// Returns whether the job ended in time.
    fn end_job(&mut self, job: &Job, step: &mut Step<'_, W>) -> bool {
        let id = job.slot();
        let began = std::mem::replace(&mut self.resources[id].hook_at, step.now());
        self.supply.stop_counting(id, began);
        self.job_deadlines.remove(&(job.deadline, id))
    }

    pub fn created(&mut self, job: Job, result: Result<Created, Fault>, step: &mut Step<'_, W>) {
        let id = job.slot();
        let began = self.resources[id].hook_at;
        let in_time = self.end_job(&job, step);
        if in_time {
            self.supply.last_create_took = step.now() - began;
        }
        match result {
            Ok(created) => {
                self.doubt_creates_overtaken_by(began, step);
                self.welcome(id, created, step);
            }
            Err(fault) if in_time => {
                self.fail_trial(id, Hook::Create, fault, step);
                self.resources.remove(id);
            }
            // The timeout was reported; this error is most likely the cancellation's own.
            Err(fault) => {
                self.let_go_of(Some(fault), step);
                self.resources.remove(id);
            }
        }
    }

    fn welcome(&mut self, id: SlotId, created: Created, step: &mut Step<'_, W>) {
        let now = step.now();
        self.notice_suspend(step);
        let Span(lifetime) = self.charter.options.max_lifetime;
        let entry = &mut self.resources[id];
        let took = now - entry.born;
        entry.slot.fill(created.handle, created.resets, self.charter.hooks.is_broken);
        (entry.born, entry.used_at) = (now, now);
        if lifetime < Span::FOREVER.0 {
            entry.expires = now + Span(lifetime - self.jitter.u64(0..=lifetime / 4));
        }
        self.trust(id, now);
        self.report_create(id, took, step);

        if self.resources[id].is_stuck() && self.resources.unstuck() >= self.limits.max_size {
            return self.retire(id, Reason::Surplus, step);
        }
        self.resources.set_stuck(id, false);
        self.resources.set_state(id, State::Idle);
        if let Some(reason) = self.retirement(id, now) {
            return self.retire(id, reason, step);
        }
        self.begin_trial(id);
        let checks_every_loan = self.charter.options.validate_after == Span::ZERO;
        let must_validate = self.breaker.blames(Hook::Validate)
            || (self.charter.hooks.validate && checks_every_loan && self.waiters.queued() > 0);
        if must_validate {
            self.start_validation(id, false, step);
        } else {
            self.deliver(id, step);
        }
    }

    /// Places a resource that has this moment been made or validated, and so needs no other check.
    fn deliver(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        let first = self.waiters.first();
        if self.resources[id].on_trial {
            match first {
                // The waiter's `is_broken` gives the verdict.
                Some(_) if self.charter.hooks.is_broken => {}
                None if self.breaker.blames(Hook::IsBroken) => self.end_trial(id),
                _ => self.pass_trial(id, step),
            }
        }
        match first {
            Some(first) => self.grant(id, first, step),
            None => self.shelve(id, step),
        }
    }

    /// `id` is in the ledger's hands.
    pub(super) fn start_validation(
        &mut self,
        id: SlotId,
        in_background: bool,
        step: &mut Step<'_, W>,
    ) {
        self.resources.set_state(id, State::Validating);
        self.resources[id].in_background = in_background;
        self.start_job(id, Hook::Validate, step);
        if !in_background {
            self.supply.count_validation(id, step.now());
        }
    }

    pub fn finished(&mut self, job: Job, result: Result<(), Fault>, step: &mut Step<'_, W>) {
        let (id, hook) = (job.slot(), job.hook);
        let in_time = hook == Hook::Abort || self.end_job(&job, step);
        match result {
            Err(fault) if in_time && hook == Hook::Validate => {
                self.validation_failed(id, fault, step);
                return self.retire(id, Reason::ValidateFailed, step);
            }
            Err(fault) if in_time && hook == Hook::Reset => {
                self.report_failure(hook, fault, step);
                return self.discard(id, Reason::ResetFailed, step);
            }
            Err(fault) if in_time => self.report_failure(hook, fault, step),
            late_or_passed => self.let_go_of(late_or_passed.err(), step),
        }
        match hook {
            Hook::Validate if in_time => self.validation_passed(id, step),
            Hook::Reset if in_time => self.reset_finished(id, step),
            Hook::Validate | Hook::Reset => self.retire(id, Reason::HookTimeout, step),
            Hook::Abort => self.aborted(id, step),
            _ => {
                self.report_destroy(id, step);
                self.forget(id);
            }
        }
    }

    /// Frees a slot, once any `abort` that is running on it has ended.
    pub(super) fn forget(&mut self, id: SlotId) {
        self.resources.set_state(id, State::Destroyed);
        if !self.resources[id].aborting {
            self.resources.remove(id);
        }
    }

    fn validation_passed(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        let now = step.now();
        self.supply.validations_failing = false;
        let entry = &mut self.resources[id];
        // The periodic check leaves a resource's place on the shelf alone, or the surplus would keep
        // coming to the top and never age out.
        let trusted_at = if entry.in_background { entry.trusted_at } else { now };
        entry.vouched = true;
        self.trust(id, trusted_at);
        match self.retirement(id, now) {
            Some(Reason::MaxLifetime) if self.resources[id].on_trial => {
                let fault = Fault::said("the resource reached its max_lifetime meanwhile");
                self.fail_trial(id, Hook::Validate, fault, step);
                self.retire(id, Reason::MaxLifetime, step);
            }
            Some(reason) => self.retire(id, reason, step),
            None => self.deliver(id, step),
        }
    }

    fn validation_failed(&mut self, id: SlotId, fault: Fault, step: &mut Step<'_, W>) {
        if self.resources[id].uses == 0 {
            self.fail_trial(id, Hook::Validate, fault, step);
        } else {
            self.report_failure(Hook::Validate, fault, step);
        }
        self.supply.validations_failing = true;
        self.suspect_idle();
    }

    fn aborted(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        self.resources[id].aborting = false;
        match self.resources[id].state() {
            State::Condemned => self.start_destroy(id, step),
            State::Destroyed => self.resources.remove(id),
            _ => {}
        }
    }

    /// `id` is in the ledger's hands. A stuck one stays counted as stuck until it is gone, since its
    /// room may have been given to another.
    pub(super) fn retire(&mut self, id: SlotId, reason: Reason, step: &mut Step<'_, W>) {
        self.end_trial(id);
        self.resources.set_state(id, State::Condemned);
        let entry = &mut self.resources[id];
        entry.reason = reason;
        if !entry.is_stuck() {
            self.condemned.push_back(id);
        } else if !entry.aborting {
            self.start_destroy(id, step);
        }
    }

    pub(super) fn start_destroys(&mut self, step: &mut Step<'_, W>) {
        while self.resources.count(State::Destroying) < MOST_DESTROYS
            && let Some(id) = self.condemned.pop_front()
        {
            self.start_destroy(id, step);
        }
    }

    fn start_destroy(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        self.resources.set_state(id, State::Destroying);
        self.start_job(id, Hook::Destroy, step);
    }

    /// Marks as stuck each job whose deadline has passed, and returns the next deadline.
    pub(super) fn time_out_jobs(&mut self, step: &mut Step<'_, W>) -> Tick {
        while let Some(&(deadline, id)) = self.job_deadlines.first() {
            if deadline > step.now() {
                return deadline;
            }
            self.job_deadlines.pop_first();
            self.supply.stop_counting(id, self.resources[id].hook_at);
            let hook = match self.resources[id].state() {
                State::Creating => Hook::Create,
                State::Validating => Hook::Validate,
                State::Resetting => Hook::Reset,
                _ => Hook::Destroy,
            };
            self.time_out(id, hook, step);
        }
        Tick::NEVER
    }

    pub(super) fn time_out(&mut self, id: SlotId, hook: Hook, step: &mut Step<'_, W>) {
        self.resources.set_stuck(id, true);
        step.effects.overdue.push(id);
        let limit = Roughly(self.timeout_of(hook).into());
        let fault = Fault::said(&format!("timed out after {limit}"));
        match hook {
            Hook::Create => self.fail_trial(id, hook, fault, step),
            Hook::Validate => self.validation_failed(id, fault, step),
            Hook::Reset => {
                self.end_trial(id);
                self.report_failure(hook, fault, step);
                self.suspect_idle();
            }
            _ => self.report_failure(hook, fault, step),
        }
        let hooks = self.charter.hooks;
        // Elsewhere `destroy` could free the resource just as `abort` reached for it.
        let exists = hook != Hook::Create && (hook != Hook::Destroy || hooks.garbage_collected);
        if hooks.abort && exists {
            let deadline = step.now() + self.timeout_of(Hook::Abort);
            self.resources[id].aborting = true;
            step.effects.jobs.push(Job {
                hook: Hook::Abort,
                slot: self.resources[id].slot,
                deadline,
            });
        }
    }

    pub(super) fn let_go_of(&self, fault: Option<Fault>, step: &mut Step<'_, W>) {
        step.effects.errors_to_drop.extend(fault.and_then(|fault| fault.cause));
    }
}
