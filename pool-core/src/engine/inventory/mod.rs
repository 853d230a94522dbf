//! The resources that exist: each one's life from `create` to `destroy`, and whether it is fit to lend.
//!
//! The inventory knows nothing of callers, or of where idle resources wait. Whoever has it lend, retire
//! or start a job for a resource must first take that resource from where it waited.
//!
//! Room is taken only in `start_create`, and given back only in `remove`.

mod capacity;
mod expected;
mod jobs;
mod record;
mod resources;
mod stalls;

pub(super) use expected::LEAST_PATIENCE;
pub(super) use record::{Record, State};
pub(super) use resources::Resources;

use super::config::Config;
use super::effects::{Created, Job};
use super::slots::Borrower;
use super::slots::{HotLimits, Loan, SlotId};
use super::step::Step;
use crate::clock::{Span, Tick};
use crate::error::Error;
use crate::event::{Hook, Reason};
use crate::options::Limits;
use capacity::Capacity;
use expected::{Expected, SLOW_VALIDATION};
use jobs::Jobs;
use stalls::Stalls;
use std::sync::Arc;

pub(super) struct Inventory {
    pub resources: Resources,
    pub expected: Expected,
    pub stalls: Stalls,
    config: Arc<Config>,
    capacity: Capacity,
    jobs: Jobs,
    /// Resources with a serial up to this were retired by `retire_all`.
    retired_through: u64,
    /// Some resource has had a `reset`, which starts and ends with no word to the engine.
    has_resets: bool,
    jitter: fastrand::Rng,
}

/// The pool's size.
impl Inventory {
    pub fn new(config: &Arc<Config>) -> Self {
        Self {
            resources: Resources::default(),
            expected: Expected::default(),
            stalls: Stalls::new(&config.options),
            config: config.clone(),
            capacity: Capacity::new(config.saved_limits()),
            jobs: Jobs::default(),
            retired_through: 0,
            has_resets: false,
            jitter: config.jitter(),
        }
    }

    #[inline]
    pub fn config(&self) -> &Config {
        &self.config
    }

    #[inline]
    pub fn limits(&self) -> &Limits {
        self.capacity.limits()
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.capacity.has_room(self.resources.stuck())
    }

    /// The size that the pool keeps with no caller asking.
    #[inline]
    pub fn size_to_keep(&self) -> usize {
        if self.config.is_closed() { 0 } else { self.limits().min_size }
    }

    pub fn size_to_open(&self) -> usize {
        self.limits().min_size.max(1)
    }

    pub fn is_opened(&self) -> bool {
        self.resources.live() >= self.size_to_open() + self.resources.on_trial()
    }

    pub fn resize(
        &mut self,
        min_size: Option<usize>,
        max_size: Option<usize>,
    ) -> Result<(), Error> {
        let old = self.limits();
        let (min_size, max_size) =
            (min_size.unwrap_or(old.min_size), max_size.unwrap_or(old.max_size));
        let limits = self.config.options.limits(min_size, max_size)?;
        self.config.save_sizes(limits);
        self.capacity.resize(limits);
        Ok(())
    }
}

/// Whether a resource is fit to lend, and when that will change.
impl Inventory {
    /// Why a resource may not be lent again, whether or not it has been idle.
    #[inline]
    pub fn reason_to_retire(&self, id: SlotId, now: Tick) -> Option<Reason> {
        let record = &self.resources[id];
        if self.config.is_closed() {
            Some(Reason::Closed)
        } else if record.serial <= self.retired_through {
            Some(Reason::Retired)
        } else if record.uses >= self.config.options.max_uses as u64 {
            Some(Reason::MaxUses)
        } else if now >= record.expires {
            Some(Reason::MaxLifetime)
        } else if self.resources.live() > self.limits().max_size {
            Some(Reason::Surplus)
        } else {
            None
        }
    }

    #[inline]
    pub fn reason_to_retire_idle(&self, id: SlotId, now: Tick) -> Option<Reason> {
        let has_idled_out = now >= self.idle_timeout_at(id);
        self.reason_to_retire(id, now).or(has_idled_out.then_some(Reason::IdleTimeout))
    }

    #[inline]
    fn idle_timeout_at(&self, id: SlotId) -> Tick {
        if self.resources.live() > self.limits().min_size {
            self.resources[id].used_at + self.config.options.idle_timeout
        } else {
            Tick::NEVER
        }
    }

    /// When a resource that stays idle must retire.
    pub fn idle_expiry(&self, id: SlotId) -> Tick {
        self.resources[id].expires.min(self.idle_timeout_at(id))
    }

    /// Whether a resource must be validated before its next loan.
    #[inline]
    pub fn needs_validation<W>(&self, id: SlotId, step: &mut Step<'_, W>) -> bool {
        self.config.hooks.validate
            && (self.resources.is_suspect(id)
                || step.latest() - self.resources[id].trusted_at
                    >= self.config.options.validate_after)
    }

    /// When a resource that stays idle is due its periodic validation.
    pub fn validation_due(&self, id: SlotId) -> Tick {
        let record = &self.resources[id];
        if self.config.hooks.validate {
            record.used_at.max(record.hook_at) + self.config.options.validate_every
        } else {
            Tick::NEVER
        }
    }

    /// How far a resource may be lent without the lock, which checks none of the above.
    #[inline]
    pub fn hot_limits(&self, id: SlotId, overtaking_until: Option<Tick>) -> HotLimits {
        let record = &self.resources[id];
        let expires = Tick(record.expires.0.saturating_sub(self.config.lag.0));
        HotLimits {
            until: expires.min(overtaking_until.unwrap_or(Tick::NEVER)),
            // The last loan is made under the lock, so that its release retires the resource.
            loans: self.config.options.max_uses as u64 - record.uses - 1,
            contested: overtaking_until.is_some(),
        }
    }
}

/// A resource's life, in order.
impl Inventory {
    /// Starts a create in the breaker's `round`, if there is room.
    pub fn start_create<W>(&mut self, round: u32, step: &mut Step<'_, W>) -> Option<SlotId> {
        let permit = self.capacity.take(self.resources.stuck())?;
        let id = self.resources.insert(self.config.id, permit, round, step.now());
        self.start_job(id, Hook::Create, step);
        Some(id)
    }

    /// Takes in what a create has made, and puts it on trial. Returns false if it had to retire at once.
    pub fn add_created<W>(&mut self, id: SlotId, created: Created, step: &mut Step<'_, W>) -> bool {
        let (now, Span(lifetime)) = (step.now(), self.config.options.max_lifetime);
        let record = self.resources.edit(id);
        record.slot.fill(created.handle, created.resets, self.config.hooks.is_broken);
        self.has_resets |= created.resets;
        (record.born, record.used_at) = (now, now);
        if lifetime < Span::FOREVER.0 {
            record.expires = now + Span(lifetime - self.jitter.u64(0..=lifetime / 4));
        }
        let was_late = record.is_stuck;
        self.resources.trust(id, now);

        let unwanted = if was_late && !self.capacity.is_under_max_size(self.resources.stuck()) {
            Some(Reason::Surplus)
        } else {
            self.resources.set_stuck(id, false);
            self.resources.set_idle(id);
            self.reason_to_retire(id, now)
        };
        match unwanted {
            Some(reason) => self.retire(id, reason, step),
            None => self.resources.set_on_trial(id, true),
        }
        unwanted.is_none()
    }

    /// Ends a resource's trial, if it is on one, and tells the breaker nothing.
    pub fn end_trial(&mut self, id: SlotId) {
        self.resources.set_on_trial(id, false);
        self.expected.end_retry(id);
    }

    #[inline(always)]
    pub fn lend<W>(&mut self, id: SlotId, borrower: &Borrower, step: &mut Step<'_, W>) -> Loan {
        self.plan_sweep_for_loans(id, step);
        self.resources.lend(id, borrower, step.earliest())
    }

    /// From now the resource can be held, reset or left idle with no word to the engine, so a sweep
    /// must look at it before any timeout for those can pass.
    #[inline]
    pub fn plan_sweep_for_loans<W>(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        step.sweep_within(self.config.shortest_timeout.min(self.reset_timeout(id)));
        if self.has_resets {
            self.stalls.watch(step);
        }
    }

    /// Has `finish_reset` run as a job, unless the resource must retire anyway.
    pub fn start_finishing_reset<W>(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        if let Some(reason) = self.reason_to_retire(id, step.now()) {
            return self.retire(id, reason, step);
        }
        self.resources.set_state(id, State::Resetting);
        self.start_job(id, Hook::Reset, step);
    }

    /// Starts a validation that callers may expect a resource from.
    pub fn start_validation<W>(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        self.start_validation_job(id, false, step);
        self.expected.add_validation(id, step.now());
        // A stall must be seen before it can make this validation look slow.
        self.stalls.check_within(Span(SLOW_VALIDATION.0 / 2), step);
    }

    /// Whether a validation that callers expect a resource from has run so long that it may have hung.
    pub fn are_validations_slow<W>(&self, step: &mut Step<'_, W>) -> bool {
        self.expected.oldest_validation().is_some_and(|(began, slow_at)| {
            let stalled = self.stalls.since(began, step.now());
            !step.must_wait_until(slow_at + stalled)
        })
    }

    pub fn start_periodic_validation<W>(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        self.start_validation_job(id, true, step);
    }

    fn start_validation_job<W>(&mut self, id: SlotId, is_periodic: bool, step: &mut Step<'_, W>) {
        self.resources.set_state(id, State::Validating);
        self.resources.edit(id).is_validation_periodic = is_periodic;
        self.start_job(id, Hook::Validate, step);
    }

    pub fn validation_passed(&mut self, id: SlotId, now: Tick) {
        self.expected.set_validations_failing(false);
        let record = self.resources.edit(id);
        record.is_validated_since_loan = true;
        // The periodic check leaves a resource's place on the shelf alone, or the surplus would keep
        // coming to the top and never age out.
        let trusted_at = if record.is_validation_periodic { record.trusted_at } else { now };
        self.resources.trust(id, trusted_at);
    }

    /// Has a resource destroyed. A stuck one stays counted as stuck until it is gone, since another
    /// may have been made in its place.
    pub fn retire<W>(&mut self, id: SlotId, reason: Reason, step: &mut Step<'_, W>) {
        self.end_trial(id);
        self.resources.set_state(id, State::Retired);
        let record = self.resources.edit(id);
        record.reason = reason;
        if !record.is_stuck {
            self.jobs.queue_destroy(id);
        } else if !record.is_aborting {
            self.start_destroy(id, step);
        }
    }

    /// Retires an idle resource if its time has come, and returns whether it had.
    #[inline]
    pub fn retire_if_stale<W>(&mut self, id: SlotId, step: &mut Step<'_, W>) -> bool {
        let reason = self.reason_to_retire_idle(id, step.latest());
        reason.map(|reason| self.retire(id, reason, step)).is_some()
    }

    /// Every resource that exists or is being made will retire when it is next looked at.
    pub fn mark_all_for_retirement(&mut self) {
        self.retired_through = self.resources.last_serial();
        self.expected.write_off_beyond(0);
    }

    #[inline]
    pub fn has_queued_destroys(&self) -> bool {
        self.jobs.has_queued_destroys()
    }

    #[inline(never)]
    pub fn start_queued_destroys<W>(&mut self, step: &mut Step<'_, W>) {
        while let Some(id) = self.jobs.next_destroy(self.resources.count(State::Destroying)) {
            self.start_destroy(id, step);
        }
    }

    fn start_destroy<W>(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        self.resources.set_state(id, State::Destroying);
        self.start_job(id, Hook::Destroy, step);
    }

    /// The resource is gone, or was never made. Its slot and its room are freed as soon as no `abort`
    /// is running on it.
    pub fn remove(&mut self, id: SlotId) {
        self.resources.set_state(id, State::Destroyed);
        if !self.resources[id].is_aborting {
            self.capacity.give_back(self.resources.remove(id));
        }
    }
}

/// Jobs and their timeouts.
impl Inventory {
    pub fn timeout_of(&self, hook: Hook) -> Span {
        let options = &self.config.options;
        if hook == Hook::Create { options.create_timeout } else { options.hook_timeout }
    }

    /// How long the resource's `reset` may run on a borrower's thread.
    #[inline]
    pub fn reset_timeout(&self, id: SlotId) -> Span {
        if self.resources[id].slot.resets() { self.timeout_of(Hook::Reset) } else { Span::FOREVER }
    }

    fn start_job<W>(&mut self, id: SlotId, hook: Hook, step: &mut Step<'_, W>) {
        let (now, timeout) = (step.now(), self.timeout_of(hook));
        let record = self.resources.edit(id);
        match hook {
            Hook::Abort => record.is_aborting = true,
            _ => record.hook_at = now,
        }
        self.jobs.start(Job { hook, slot: record.slot, deadline: now + timeout }, step);
        if timeout < Span::FOREVER {
            self.stalls.watch(step);
        }
    }

    /// Any job but an `abort` has ended. Returns whether it did so in time.
    pub fn end_job(&mut self, job: &Job, now: Tick) -> bool {
        let began = std::mem::replace(&mut self.resources.edit(job.slot()).hook_at, now);
        self.expected.remove(job.slot(), began);
        let is_in_time = self.jobs.end(job);
        if is_in_time && job.hook == Hook::Create {
            self.expected.note_create_took(now - began);
        }
        is_in_time
    }

    pub fn last_reset_job_began(&self) -> Tick {
        self.jobs.last_reset_began()
    }

    /// Sees whether this tick is late. Call it before judging any hook's time.
    pub fn notice_stall(&mut self, now: Tick) {
        let loans = self.resources.count(State::Lent) + self.resources.count(State::Hot);
        let has_timed_jobs = self.next_job_deadline(now) < Tick::NEVER;
        self.stalls.check(now, has_timed_jobs || (self.has_resets && loans > 0));
    }

    /// When the job with the first deadline has had its time, not counting stalls.
    pub fn next_job_deadline(&self, now: Tick) -> Tick {
        let extend = |(deadline, id)| deadline + self.stalls.since(self.resources[id].hook_at, now);
        self.jobs.first().map_or(Tick::NEVER, extend)
    }

    /// Whether a job that waited for the reply to a reset until its deadline did so only because of a stall.
    pub fn was_reply_cut_short(&self, job: &Job, now: Tick) -> bool {
        let sent_at = self.resources[job.slot()].used_at;
        let due = sent_at + self.timeout_of(Hook::Reset) + self.stalls.since(sent_at, now);
        (job.deadline..due).contains(&now)
    }

    /// A job that has had its time. Each is given once.
    pub fn take_overdue_job(&mut self, now: Tick) -> Option<(SlotId, Hook)> {
        let id = (self.next_job_deadline(now) <= now).then(|| self.jobs.take_first())??;
        self.expected.remove(id, self.resources[id].hook_at);
        let hook = match self.resources[id].state {
            State::Creating => Hook::Create,
            State::Validating => Hook::Validate,
            State::Resetting => Hook::Reset,
            _ => Hook::Destroy,
        };
        Some((id, hook))
    }

    /// `hook` has run past its timeout. Asks the driver to cancel it, and starts `abort` where that is safe.
    pub fn mark_stuck<W>(&mut self, id: SlotId, hook: Hook, step: &mut Step<'_, W>) {
        self.resources.set_stuck(id, true);
        step.effects.overdue.push(id);
        let hooks = self.config.hooks;
        // With no garbage collector, `destroy` could free the resource just as `abort` reached for it.
        let exists = hook != Hook::Create && (hook != Hook::Destroy || hooks.garbage_collected);
        if hooks.abort && exists {
            self.start_job(id, Hook::Abort, step);
        }
    }

    /// Does whatever was waiting for the resource's `abort` to end.
    pub fn abort_ended<W>(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        self.resources.edit(id).is_aborting = false;
        match self.resources[id].state {
            State::Retired => self.start_destroy(id, step),
            State::Destroyed => self.remove(id),
            _ => {}
        }
    }
}
