//! The shelf: the idle resources that are clean and not hot, and their validation.

use crate::clock::{Span, Tick};
use crate::engine::inventory::{Inventory, Resources, State};
use crate::engine::ordered::Ordered;
use crate::engine::slots::SlotId;
use crate::engine::step::Step;
use crate::event::Reason;
use crate::options::IdleOrder;
use std::collections::VecDeque;

/// How long a passed validation lets `try_acquire` skip the next, which it could never wait for.
pub const VALIDATION_LASTS: Span = Span::millis(500);
/// While callers wait, suspects are validated side by side, up to this many.
const MOST_SUSPECT_VALIDATIONS: usize = 64;
/// A validation that nobody waits for starts only while fewer than this many are running.
const MOST_BACKGROUND_VALIDATIONS: usize = 8;

pub struct Shelf {
    /// From the least trusted to the most, so if the last needs validating, all do.
    list: Ordered<(u64, Tick)>,
    /// Those that were due their periodic validation at the last sweep.
    due: VecDeque<SlotId>,
}

impl Shelf {
    pub fn new() -> Self {
        Self { list: Ordered::new(), due: VecDeque::new() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn add<W>(&mut self, id: SlotId, inventory: &mut Inventory, step: &mut Step<'_, W>) {
        self.add_with_sweep_planned(id, &mut inventory.resources);
        step.timer.sweep_by(inventory.idle_expiry(id).min(inventory.validation_due(id)));
    }

    /// As `add`, for a resource whose timeouts the timer already knows of.
    pub fn add_with_sweep_planned(&mut self, id: SlotId, resources: &mut Resources) {
        resources.set_idle(id);
        self.list.insert(id, (resources[id].trusted_in, resources[id].trusted_at));
    }

    /// The resource that `order` would lend first, after retiring the stale ones ahead of it.
    pub fn first_in<W>(
        &mut self,
        order: IdleOrder,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) -> Option<SlotId> {
        loop {
            let id = if order == IdleOrder::Fifo { self.list.first() } else { self.list.last() }?;
            if !inventory.retire_if_stale(id, step) {
                return Some(id);
            }
            self.list.remove(id);
        }
    }

    /// Takes a resource that can be lent with no validation.
    pub fn take<W>(
        &mut self,
        can_wait: bool,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) -> Option<SlotId> {
        let newest = self.first_in(IdleOrder::Recent, inventory, step)?;
        let record = &inventory.resources[newest];
        let may_skip_validation = !can_wait
            && record.is_validated_since_loan
            && !inventory.resources.is_suspect(newest)
            && step.latest() - record.trusted_at < VALIDATION_LASTS;
        if !may_skip_validation && inventory.needs_validation(newest, step) {
            return None;
        }
        self.list.remove(newest);
        if inventory.config().options.idle_order == IdleOrder::Fifo
            && let Some(oldest) = self.first_in(IdleOrder::Fifo, inventory, step)
        {
            if !inventory.needs_validation(oldest, step) {
                self.list.remove(oldest);
                self.add(newest, inventory, step);
                return Some(oldest);
            }
            // The oldest is validated for a later caller, so that this one need not wait.
            if inventory.resources.count(State::Validating) < MOST_BACKGROUND_VALIDATIONS {
                self.validate(oldest, inventory, step);
            }
        }
        Some(newest)
    }

    pub fn validate<W>(&mut self, id: SlotId, inventory: &mut Inventory, step: &mut Step<'_, W>) {
        self.list.remove(id);
        inventory.start_validation(id, step);
    }

    /// Starts the validations that waiting `callers` need, and then the periodic ones that are due.
    #[inline]
    pub fn start_validations<W>(
        &mut self,
        callers: usize,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) {
        if callers > inventory.expected.validations() && self.len() > 0 {
            self.validate_for(callers, inventory, step);
        }
        if !self.due.is_empty() {
            self.validate_due(inventory, step);
        }
    }

    #[inline(never)]
    fn validate_for<W>(
        &mut self,
        callers: usize,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) {
        let order = inventory.config().options.idle_order;
        while callers > inventory.expected.validations()
            && let Some(id) = self.first_in(order, inventory, step)
        {
            if !inventory.resources.is_suspect(id) {
                inventory.expected.set_validations_failing(false);
            }
            self.validate(id, inventory, step);
        }
        // If suspects were validated in turn, each dead one could cost the caller a whole `hook_timeout`.
        while inventory.resources.count(State::Validating) < MOST_SUSPECT_VALIDATIONS
            && let Some(id) = self.first_in(IdleOrder::Recent, inventory, step)
            && inventory.resources.is_suspect(id)
        {
            self.validate(id, inventory, step);
        }
    }

    #[inline(never)]
    fn validate_due<W>(&mut self, inventory: &mut Inventory, step: &mut Step<'_, W>) {
        while inventory.resources.count(State::Validating) < MOST_BACKGROUND_VALIDATIONS
            && let Some(id) = self.due.pop_front()
        {
            let is_idle = inventory.resources.get(id).is_some_and(|it| it.state == State::Idle);
            if is_idle && inventory.validation_due(id) <= step.now() {
                self.list.remove(id);
                inventory.start_periodic_validation(id, step);
            }
        }
    }

    /// Returns false if the shelf is empty.
    pub fn retire_least_trusted<W>(
        &mut self,
        reason: Reason,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) -> bool {
        let Some(id) = self.first_in(IdleOrder::Fifo, inventory, step) else { return false };
        self.list.remove(id);
        inventory.retire(id, reason, step);
        true
    }

    /// Retires the stale and those beyond `max_idle`, and notes which of the rest are due a validation.
    /// Returns when it must next do so.
    pub fn sweep<W>(&mut self, inventory: &mut Inventory, step: &mut Step<'_, W>) -> Tick {
        let now = step.now();
        // The least trusted go first, so that those that stay for `min_size` are the best.
        let mut ids = inventory.resources.ids_in(State::Idle);
        ids.sort_unstable_by_key(|&id| self.list.key(id));
        for &id in &ids {
            if inventory.retire_if_stale(id, step) {
                self.list.remove(id);
            }
        }
        while self.len() > inventory.limits().max_idle
            && self.retire_least_trusted(Reason::MaxIdle, inventory, step)
        {}

        self.due.clear();
        let mut next = Tick::NEVER;
        for id in ids.into_iter().filter(|&id| inventory.resources[id].state == State::Idle) {
            match inventory.validation_due(id) {
                due if due <= now => self.due.push_back(id),
                due => next = next.min(due),
            }
            next = next.min(inventory.idle_expiry(id));
        }
        next
    }
}
