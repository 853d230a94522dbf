//! Where idle resources wait, and whether one is fit to lend.

use super::resources::State;
use super::supply::IN_BACKGROUND;
use super::{Ledger, Step};
use crate::engine::{SlotId, Span, Tick};
use crate::event::Reason;
use crate::options::IdleOrder;

/// How long a passed validation lets `try_acquire` skip the next, which it could never wait for.
pub(super) const VOUCHED_FOR: Span = Span::millis(500);
const SUSPEND_SIZED_JUMP: Span = Span::secs(1);

impl<W: Clone> Ledger<W> {
    /// Why a resource may not be lent again, whether or not it has been idle.
    #[inline]
    pub(super) fn retirement(&self, id: SlotId, now: Tick) -> Option<Reason> {
        let entry = &self.resources[id];
        if self.charter.is_closed() {
            Some(Reason::Closed)
        } else if entry.serial <= self.retired_through {
            Some(Reason::Retired)
        } else if entry.uses >= self.charter.options.max_uses as u64 {
            Some(Reason::MaxUses)
        } else if now >= entry.expires {
            Some(Reason::MaxLifetime)
        } else if self.resources.live() > self.limits.max_size {
            Some(Reason::Surplus)
        } else {
            None
        }
    }

    #[inline]
    pub(super) fn idle_expiry(&self, id: SlotId) -> Tick {
        if self.resources.live() > self.limits.min_size {
            self.resources[id].used_at + self.charter.options.idle_timeout
        } else {
            Tick::NEVER
        }
    }

    /// Retires an idle resource that is in the ledger's hands, if its time has come.
    #[inline]
    pub(super) fn retire_if_stale(&mut self, id: SlotId, step: &mut Step<'_, W>) -> bool {
        let reason = self.staleness(id, self.latest(step));
        reason.map(|reason| self.retire(id, reason, step)).is_some()
    }

    #[inline]
    pub(super) fn staleness(&self, id: SlotId, now: Tick) -> Option<Reason> {
        self.retirement(id, now).or((now >= self.idle_expiry(id)).then_some(Reason::IdleTimeout))
    }

    pub(super) fn is_suspect(&self, id: SlotId) -> bool {
        self.resources[id].trusted_in != self.suspicions
    }

    #[inline]
    pub(super) fn needs_validation(&self, id: SlotId, step: &mut Step<'_, W>) -> bool {
        self.charter.hooks.validate
            && (self.is_suspect(id)
                || self.latest(step) - self.resources[id].trusted_at
                    >= self.charter.options.validate_after)
    }

    #[inline]
    pub(super) fn trust(&mut self, id: SlotId, now: Tick) {
        let entry = &mut self.resources[id];
        (entry.trusted_in, entry.trusted_at) = (self.suspicions, now);
    }

    /// Makes every resource that is idle now need validation before its next loan.
    pub(super) fn suspect_idle(&mut self) {
        if self.charter.hooks.validate {
            self.cool_all();
            self.suspicions += 1;
        }
    }

    /// The monotonic clocks stop while a machine sleeps, though its connections go on ageing.
    #[inline]
    pub(super) fn notice_suspend(&mut self, step: &mut Step<'_, W>) {
        let offset = step.wall_offset();
        let jump = offset.saturating_sub(self.wall_offset.replace(offset).unwrap_or(offset));
        if jump > SUSPEND_SIZED_JUMP.0 as i64 {
            self.cool_all();
            self.resources.age_all(Span(jump as u64));
            self.suspect_idle();
            self.sweep_by(step.earliest(), step);
        }
    }

    #[inline]
    pub(super) fn may_have_idle(&self) -> bool {
        self.hot.len() + self.shelf.len() + self.unread.len() > 0
    }

    /// Takes an idle resource that can be lent with no job, after `notice_suspend`. If there is none, no
    /// slot is left hot.
    #[inline]
    pub(super) fn take_ready(&mut self, can_wait: bool, step: &mut Step<'_, W>) -> Option<SlotId> {
        while let Some(id) = self.hot.last() {
            if self.cool(id) && !self.retire_if_stale(id, step) {
                if !self.needs_validation(id, step) {
                    return Some(id);
                }
                self.shelve(id, step);
            }
        }
        if self.unread.is_empty() {
            return self.take_from_shelf(can_wait, step);
        }
        (self.take_unread(false, step))
            .or_else(|| self.take_from_shelf(can_wait, step))
            .or_else(|| self.take_unread(true, step))
    }

    fn take_from_shelf(&mut self, can_wait: bool, step: &mut Step<'_, W>) -> Option<SlotId> {
        let newest = self.fresh_on_shelf(IdleOrder::Recent, step)?;
        let entry = &self.resources[newest];
        let is_vouched = !can_wait
            && entry.vouched
            && !self.is_suspect(newest)
            && self.latest(step) - entry.trusted_at < VOUCHED_FOR;
        if !is_vouched && self.needs_validation(newest, step) {
            return None;
        }
        self.shelf.remove(newest);
        if self.charter.options.idle_order == IdleOrder::Fifo
            && let Some(oldest) = self.fresh_on_shelf(IdleOrder::Fifo, step)
        {
            if !self.needs_validation(oldest, step) {
                self.shelf.remove(oldest);
                self.shelve(newest, step);
                return Some(oldest);
            }
            // It keeps its turn for a later caller, so that this one need not wait.
            if self.resources.count(State::Validating) < IN_BACKGROUND {
                self.shelf.remove(oldest);
                self.start_validation(oldest, false, step);
            }
        }
        Some(newest)
    }

    /// The resource at one end of the shelf, after retiring those there whose time has come.
    pub(super) fn fresh_on_shelf(
        &mut self,
        end: IdleOrder,
        step: &mut Step<'_, W>,
    ) -> Option<SlotId> {
        loop {
            let id = if end == IdleOrder::Fifo { self.shelf.first() } else { self.shelf.last() }?;
            let Some(reason) = self.staleness(id, self.latest(step)) else { return Some(id) };
            self.shelf.remove(id);
            self.retire(id, reason, step);
        }
    }

    pub(super) fn shelve(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        self.put_on_shelf(id);
        self.sweep_by(self.idle_deadline(id), step);
        self.watch_surplus(step);
    }

    pub(super) fn put_on_shelf(&mut self, id: SlotId) {
        self.resources.set_state(id, State::Idle);
        let entry = &self.resources[id];
        self.shelf.insert(id, (entry.trusted_in, entry.trusted_at));
    }
}
