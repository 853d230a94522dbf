//! The holder's side of a slot: a loan, and the two ways in which it ends.

use super::{
    CONTESTED, GENERATION_SHIFT, HOT, INSPECTED, LENT, REPLY_UNREAD, RESETS, RETURNING, Slot,
    SlotId, TIMED, TRAITS,
};
use crate::engine::sync::atomic::Ordering::{AcqRel, Relaxed};
use crate::engine::{Clock, Tick};
use std::time::Duration;

/// The right to one resource, for one generation of its slot. Copies are harmless: the first to be
/// released makes them all stale.
#[derive(Clone, Copy, Debug)]
pub struct Loan {
    slot: &'static Slot,
    generation: u64,
}

impl Loan {
    #[inline]
    pub(super) fn new(slot: &'static Slot, generation: u64) -> Self {
        Self { slot, generation }
    }

    /// The slot that holds the resource. Meaningful only while the loan is current.
    #[inline]
    pub fn slot(self) -> SlotId {
        self.slot.id()
    }

    /// The handle that `create` gave. Meaningful only while the loan is current.
    #[inline]
    pub fn handle(self) -> usize {
        self.slot.handle()
    }

    /// False once the loan has been released, and in a forked child.
    #[inline]
    pub fn is_current(self) -> bool {
        self.is_in(self.slot.state.load(Relaxed))
    }

    /// Whether `finish_reset` must pass before this new loan stands. Never so for one from `claim`.
    #[inline]
    pub fn has_unread_reply(self) -> bool {
        self.slot.state.load(Relaxed) & REPLY_UNREAD != 0
    }

    /// `finish_reset` has passed for this current loan.
    #[inline]
    pub fn mark_reply_read(self) {
        self.slot.state.fetch_and(!REPLY_UNREAD, Relaxed);
    }

    /// The borrower gets this new loan `now`. Only a loan that the ledger made can be timed.
    pub(in crate::engine) fn start_timing(self, now: Tick) {
        self.slot.stamp.store(now.0, Relaxed);
        self.slot.state.fetch_or(TIMED, Relaxed);
    }

    /// The time since `start_timing`, if that was called and the loan is current.
    #[inline]
    pub(crate) fn held(self, clock: &impl Clock) -> Option<Duration> {
        let state = self.slot.state.load(Relaxed);
        (state & TIMED != 0 && self.is_in(state)).then(|| (clock.now() - self.slot.stamp()).into())
    }

    #[inline]
    pub(in crate::engine) fn remember(self) {
        self.slot.remember();
    }

    #[inline]
    pub(crate) fn is_inherited(self) -> bool {
        self.slot.is_inherited()
    }

    #[inline]
    fn is_in(self, state: u64) -> bool {
        state & !(HOT | CONTESTED | TRAITS | REPLY_UNREAD | TIMED)
            == self.generation << GENERATION_SHIFT | LENT
            && !self.is_inherited()
    }

    /// The fast path of a clean release. If it says no, nothing has changed; go to
    /// [`Engine::release`](crate::engine::Engine::release).
    #[inline]
    #[must_use]
    pub fn restore(self, clock: &impl Clock) -> bool {
        let state = self.slot.state.load(Relaxed);
        state & !CONTESTED == self.generation << GENERATION_SHIFT | LENT | HOT
            && !self.is_inherited()
            && self.slot.restore(state, clock.coarse())
    }

    /// Ends the loan, unless it is stale. The slot is then the caller's alone, and keeps its pool alive.
    #[inline]
    pub(crate) fn seize(self, clock: &(impl Clock + ?Sized)) -> Option<Returning> {
        let mut state = self.slot.state.load(Relaxed);
        let (now, lent_at) = (clock.coarse(), self.slot.stamp());
        while self.is_in(state) {
            // Before the swap, so that the timer never takes the loan's age for the reset's.
            self.slot.stamp.store(now.0, Relaxed);
            match self.slot.state.compare_exchange(state, state - LENT + RETURNING, AcqRel, Relaxed)
            {
                Ok(_) => return Some(Returning { slot: self.slot, state, lent_at, failed: false }),
                Err(cooled_or_released) => state = cooled_or_released,
            }
        }
        None
    }

    /// Two words that C can carry.
    #[inline]
    pub fn into_raw(self) -> (*const (), u64) {
        (std::ptr::from_ref(self.slot).cast(), self.generation)
    }

    /// The reverse of [`into_raw`](Self::into_raw); `None` for a null pointer.
    ///
    /// # Safety
    /// `slot` is null or came from `into_raw`, however long ago.
    #[inline]
    pub unsafe fn from_raw(slot: *const (), generation: u64) -> Option<Self> {
        // SAFETY: slots are never freed.
        unsafe { slot.cast::<Slot>().as_ref() }.map(|slot| Self { slot, generation })
    }
}

/// A resource between its holder and the pool, while `is_broken` and `reset` look at it.
#[derive(Debug)]
#[must_use = "pass it to `Engine::returned`, or its slot is lost"]
pub struct Returning {
    pub(in crate::engine) slot: &'static Slot,
    /// The state word just before `seize`.
    state: u64,
    pub(in crate::engine) lent_at: Tick,
    /// Its scope ended with an error.
    pub(in crate::engine) failed: bool,
}

impl Returning {
    /// The slot that holds the resource.
    #[inline]
    pub fn slot(&self) -> SlotId {
        self.slot.id()
    }

    /// The handle that `create` gave.
    #[inline]
    pub fn handle(&self) -> usize {
        self.slot.handle()
    }

    /// Whether `reset` must run, after `is_broken` has passed.
    #[inline]
    pub fn resets(&self) -> bool {
        self.state & RESETS != 0
    }

    pub(in crate::engine) fn has_unread_reply(&self) -> bool {
        self.state & REPLY_UNREAD != 0
    }

    #[inline]
    pub(in crate::engine) fn is_inspected(&self) -> bool {
        self.state & INSPECTED != 0
    }

    /// The fast path for a resource that passed its hooks.
    #[inline]
    pub(crate) fn restore(self, clock: &impl Clock) -> Result<(), Self> {
        let is_hot = self.state & HOT != 0 && !self.failed;
        let state = self.state - LENT + RETURNING;
        // Only a `reset` takes long enough to need a new stamp.
        let now = || if self.resets() { clock.coarse() } else { self.slot.stamp() };
        if is_hot && self.slot.restore(state, now()) { Ok(()) } else { Err(self) }
    }
}
