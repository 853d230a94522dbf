//! Where resources wait between loans, and which is lent next.
//!
//! A resource waits in one of three places: hot, on the shelf, or with the reply to its reset unread.

mod hot;
mod poller;
mod shelf;
mod unread;

use super::inventory::{Inventory, Resources, State};
use super::slots::Borrower;
use super::slots::{Loan, Returning, SlotId, claim_backup};
use super::step::Step;
use crate::clock::{Span, Tick};
use crate::event::Reason;
use crate::options::IdleOrder;
use hot::HotSlots;
use poller::Poller;
use shelf::Shelf;
use unread::UnreadReplies;

/// Resources beyond `max_idle` stay this long, so that one burst's can be reused by the next.
const SURPLUS_GRACE: Span = Span::millis(500);
/// If the calendar jumps ahead of the monotonic clock by more than this, the machine has slept.
const SUSPEND_SIZED_JUMP: Span = Span::secs(1);

pub(super) struct Idle {
    hot: HotSlots,
    shelf: Shelf,
    unread: UnreadReplies,
    poller: Poller,
    /// The last reading of `Step::wall_offset`.
    wall_offset: Option<i64>,
}

/// Putting resources away.
impl Idle {
    pub fn new() -> Self {
        Self {
            hot: HotSlots::new(),
            shelf: Shelf::new(),
            unread: UnreadReplies::default(),
            poller: Poller::NONE,
            wall_offset: None,
        }
    }

    /// Puts a resource that is fit to lend where the fast path finds it, if the pool allows that.
    #[inline]
    pub fn heat<W>(
        &mut self,
        id: SlotId,
        overtaking_until: Option<Tick>,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) {
        if !inventory.config().allows_hot() {
            return self.shelve(id, inventory, step);
        }
        self.hot.heat(id, inventory.hot_limits(id, overtaking_until), &mut inventory.resources);
        step.timer.sweep_by(inventory.resources[id].expires);
        inventory.plan_sweep_for_loans(id, step);
        self.plan_sweep_for_surplus(inventory, step);
    }

    pub fn shelve<W>(&mut self, id: SlotId, inventory: &mut Inventory, step: &mut Step<'_, W>) {
        self.shelf.add(id, inventory, step);
        self.plan_sweep_for_surplus(inventory, step);
    }

    pub fn shelve_unless_stale<W>(
        &mut self,
        id: SlotId,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) {
        if !inventory.retire_if_stale(id, step) {
            self.shelve(id, inventory, step);
        }
    }

    /// Keeps a resource whose reset has just been sent.
    pub fn await_reply<W>(
        &mut self,
        id: SlotId,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) {
        self.unread.add(id, inventory, step);
    }

    #[inline]
    fn plan_sweep_for_surplus<W>(&self, inventory: &Inventory, step: &mut Step<'_, W>) {
        if self.hot.len() + self.shelf.len() > inventory.limits().max_idle {
            step.sweep_within(SURPLUS_GRACE);
        }
    }
}

/// Taking resources out.
impl Idle {
    /// False if no resource is idle. A hot slot may turn out to be lent.
    #[inline]
    pub fn may_have_any(&self) -> bool {
        self.hot.len() + self.shelf.len() + self.unread.len() > 0
    }

    /// Lends a hot slot that the caller had no hint of, and leaves it hints of others for its next loans.
    #[inline]
    pub fn claim_hot<W>(
        &mut self,
        borrower: &Borrower,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) -> Option<Loan> {
        let has_hints = self.hot.len() > 0
            && self.hot.suggest(step.earliest(), &mut self.shelf, &mut inventory.resources);
        let loan = has_hints.then(|| claim_backup(inventory.config().id, *borrower, step.clock))?;
        loan.inspect(|loan| loan.remember())
    }

    /// Takes a resource that can be lent with no job. If there is none, no slot is left hot. Call
    /// `notice_suspend` first.
    #[inline]
    pub fn take<W>(
        &mut self,
        can_wait: bool,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) -> Option<SlotId> {
        while let Some(id) = self.hot.newest() {
            if self.hot.cool(id, &mut inventory.resources) && !inventory.retire_if_stale(id, step) {
                if !inventory.needs_validation(id, step) {
                    return Some(id);
                }
                self.shelve(id, inventory, step);
            }
        }
        if self.unread.len() == 0 {
            return self.shelf.take(can_wait, inventory, step);
        }
        (self.unread.take(false, inventory, step))
            .or_else(|| self.shelf.take(can_wait, inventory, step))
            .or_else(|| self.unread.take(true, inventory, step))
    }

    /// Takes a returning resource, whose slot may still be hot.
    #[inline]
    pub fn receive(&mut self, returning: &Returning, resources: &mut Resources) -> SlotId {
        let id = returning.slot();
        if resources[id].state == State::Hot {
            self.hot.cool(id, resources);
        }
        id
    }
}

/// The hot slots as a whole.
impl Idle {
    /// How many hot slots are idle, and how many loans they have made that are not yet counted.
    pub fn hot_idle_and_claims(&self, resources: &Resources) -> (usize, u64) {
        self.hot.idle_and_claims(resources)
    }

    #[inline]
    pub fn cool_beyond(&mut self, kept: usize, resources: &mut Resources) {
        self.hot.cool_beyond(kept, &mut self.shelf, resources);
    }

    /// Afterwards every record is up to date, and every loan and return takes the lock.
    pub fn cool_all(&mut self, resources: &mut Resources) {
        self.cool_beyond(0, resources);
    }
}

/// Keeping idle resources fit to lend.
impl Idle {
    /// Makes every resource that is idle now need validation before its next loan.
    pub fn suspect_all(&mut self, inventory: &mut Inventory) {
        if inventory.config().hooks.validate {
            self.cool_all(&mut inventory.resources);
            inventory.resources.suspect_all();
        }
    }

    /// The monotonic clocks stop while a machine sleeps, though its connections go on ageing.
    #[inline]
    pub fn notice_suspend<W>(&mut self, inventory: &mut Inventory, step: &mut Step<'_, W>) {
        let offset = step.wall_offset();
        let jump = offset.saturating_sub(self.wall_offset.replace(offset).unwrap_or(offset));
        if jump > SUSPEND_SIZED_JUMP.0 as i64 {
            self.cool_all(&mut inventory.resources);
            inventory.resources.age_all(Span(jump as u64));
            self.suspect_all(inventory);
            step.sweep_within(Span::ZERO);
        }
    }

    /// Starts the validations that waiting `callers` need, and then the periodic ones that are due.
    #[inline]
    pub fn start_validations<W>(
        &mut self,
        callers: usize,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) {
        self.shelf.start_validations(callers, inventory, step);
    }

    /// Gets a resource on the shelf ready to serve as a spare. Returns false if the shelf is empty.
    pub fn prepare_spare<W>(&mut self, inventory: &mut Inventory, step: &mut Step<'_, W>) -> bool {
        let Some(id) = self.shelf.first_in(IdleOrder::Recent, inventory, step) else {
            return false;
        };
        // Nobody queues for a spare, so nothing else would start its validation.
        if inventory.needs_validation(id, step) {
            self.shelf.validate(id, inventory, step);
        }
        true
    }

    /// Returns false if the shelf is empty.
    pub fn retire_least_trusted<W>(
        &mut self,
        inventory: &mut Inventory,
        step: &mut Step<'_, W>,
    ) -> bool {
        self.shelf.retire_least_trusted(Reason::Surplus, inventory, step)
    }

    /// A `try_acquire` got nothing, so a resource is kept validated for its next try.
    pub fn poller_missed<W>(&mut self, inventory: &Inventory, step: &mut Step<'_, W>) {
        self.poller.missed(inventory.config(), step);
    }

    pub fn poller_served(&mut self) {
        self.poller = Poller::NONE;
    }

    /// Does what is due between sweeps, and returns when it must next be called.
    pub fn tick<W>(&mut self, inventory: &mut Inventory, step: &mut Step<'_, W>) -> Tick {
        if self.poller.next_refresh() <= step.now() {
            self.cool_all(&mut inventory.resources);
            if inventory.resources.count(State::Validating) == 0
                && let Some(id) = self.shelf.first_in(IdleOrder::Recent, inventory, step)
            {
                self.shelf.validate(id, inventory, step);
            }
            self.poller.refreshed(inventory.config(), step);
        }
        self.poller.next_refresh().min(self.unread.read_old(inventory, step))
    }

    /// Looks at every idle resource, and returns when it must next do so. No slot is left hot.
    pub fn sweep<W>(&mut self, inventory: &mut Inventory, step: &mut Step<'_, W>) -> Tick {
        self.cool_all(&mut inventory.resources);
        inventory.resources.shrink();
        self.unread.sweep(inventory, step);
        self.shelf.sweep(inventory, step)
    }
}
