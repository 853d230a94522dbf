//! The holder's side of a slot: how a loan begins, and the two ways in which it ends.

use super::borrower::Borrower;
use super::hints::{self, remember};
use super::slot::{
    CONTESTED, GENERATION_SHIFT, HOOK_FLAGS, HOT, INSPECTED, LENT, PoolId, REPLY_UNREAD, RESETS,
    RETURNING, Slot, SlotId, TIMED,
};
use crate::clock::{Clock, Tick};
use crate::engine::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::time::Duration;

/// The right to one resource, for one generation of its slot. Copies are harmless: the first to be
/// released makes them all stale.
#[derive(Clone, Copy, Debug)]
pub struct Loan {
    slot: &'static Slot,
    generation: u64,
}

/// Takes the slot of `pool` that this thread returned last, of those that are free and fit to lend.
#[inline(always)]
pub(crate) fn claim(pool: PoolId, borrower: &Borrower, clock: &impl Clock) -> Option<Loan> {
    let (hint, thread) = hints::first(pool);
    let holder = if borrower.id == Borrower::THIS_THREAD { thread } else { borrower.id };
    let slot = hint?;
    match slot.claim(pool, borrower, holder, clock) {
        Some(generation) => Some(Loan { slot, generation }),
        None => claim_backup(pool, Borrower { id: holder, ..*borrower }, clock),
    }
}

/// As [`claim`], without the thread's first hint. `borrower` has been through `identify`.
#[inline(never)]
pub(in crate::engine) fn claim_backup(
    pool: PoolId,
    borrower: Borrower,
    clock: &(impl Clock + ?Sized),
) -> Option<Loan> {
    hints::try_backups(pool, |slot| {
        Some(Loan { slot, generation: slot.claim(pool, &borrower, borrower.id, clock)? })
    })
}

/// The ledger lends a cold slot. `borrower` has been through `identify`.
#[inline]
pub(in crate::engine) fn lend(
    slot: &'static Slot,
    borrower: &Borrower,
    has_unread_reply: bool,
    now: Tick,
) -> Loan {
    Loan { slot, generation: slot.lend(borrower, has_unread_reply, now) }
}

/// Makes a hot slot idle, and the first that this thread tries next.
#[inline(always)]
fn restore(slot: &'static Slot, state: u64, now: Tick) -> bool {
    remember(slot);
    slot.restore(state, now)
}

impl Loan {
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

    /// Whether `finish_reset` must pass before the borrower may see this loan. A claimed loan never needs it.
    #[inline]
    pub(in crate::engine) fn has_unread_reply(self) -> bool {
        self.slot.state.load(Relaxed) & REPLY_UNREAD != 0
    }

    /// `finish_reset` has passed for this current loan.
    #[inline]
    pub(in crate::engine) fn mark_reply_read(self) {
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
        remember(self.slot);
    }

    #[inline]
    pub(crate) fn is_inherited(self) -> bool {
        self.slot.is_inherited()
    }

    #[inline]
    fn is_in(self, state: u64) -> bool {
        state & !(HOT | CONTESTED | HOOK_FLAGS | REPLY_UNREAD | TIMED)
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
            && restore(self.slot, state, clock.coarse())
    }

    /// Ends the loan, unless it is stale. The slot is then the caller's alone, and keeps its pool alive.
    #[inline]
    pub(crate) fn seize(self, clock: &(impl Clock + ?Sized)) -> Option<Returning> {
        let mut state = self.slot.state.load(Relaxed);
        let (now, lent_at) = (clock.coarse(), self.slot.stamp());
        while self.is_in(state) {
            // The stamp changes before the phase, so that the timer never takes the loan's age for the reset's.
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
        if is_hot && restore(self.slot, state, now()) { Ok(()) } else { Err(self) }
    }
}
