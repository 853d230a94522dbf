//! What each thread remembers, so that it finds a free slot without asking anyone. A hint is only a
//! guess: the slot itself says whether it can be claimed, and for which pool.

use super::{Loan, PoolId, Slot};
use crate::engine::sync::per_thread;
use crate::engine::{Borrower, Clock};
use std::cell::Cell;
use std::ptr::{self, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

// Every thread of the process pays for these out of its stack, and loom's stacks are tiny.
const POOLS: usize = if cfg!(millpond_loom) { 2 } else { 256 };
pub(in crate::engine) const SPARES: usize = if cfg!(millpond_loom) { 2 } else { 64 };

type Hint = Cell<Option<&'static Slot>>;

struct Memory {
    /// The slot that the thread last returned, by pool.
    hints: [Hint; POOLS],
    /// Those that it returned before that one, and those that the ledger has found for it.
    spares: [Spares; 4],
    /// Assigned before the first hint.
    number: Cell<u32>,
}

/// A stack that forgets its oldest entry when it is full.
struct Spares {
    ring: [Hint; SPARES],
    top: Cell<usize>,
}

per_thread!(MEMORY: Memory = Memory {
    hints: [const { Cell::new(None) }; POOLS],
    spares: [const { Spares { ring: [const { Cell::new(None) }; SPARES], top: Cell::new(0) } }; 4],
    number: Cell::new(0),
});

/// By pool, a hint that another pool's has displaced, for threads that use more pools than they recall.
fn crowded_out(pool: PoolId) -> &'static AtomicPtr<Slot> {
    static SHARED: [AtomicPtr<Slot>; 1 << 14] = [const { AtomicPtr::new(null_mut()) }; _];
    &SHARED[pool.0 as usize % SHARED.len()]
}

impl Spares {
    fn push(&self, slot: &'static Slot) {
        self.top.update(|top| (top + 1) % SPARES);
        self.ring[self.top.get() % SPARES].set(Some(slot));
    }

    fn pop(&self) -> Option<&'static Slot> {
        let slot = self.ring[self.top.get() % SPARES].take()?;
        self.top.update(|top| (top + SPARES - 1) % SPARES);
        Some(slot)
    }
}

impl Memory {
    #[inline]
    fn hint(&self, pool: PoolId) -> &Hint {
        &self.hints[pool.0 as usize % POOLS]
    }

    fn spares(&self, pool: PoolId) -> &Spares {
        &self.spares[pool.0 as usize % self.spares.len()]
    }

    #[inline]
    fn number(&self) -> u32 {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        if self.number.get() == 0 {
            self.number.set(THREADS.fetch_add(1, Relaxed) % (i32::MAX as u32) + 1);
        }
        self.number.get()
    }

    #[inline(never)]
    fn change_hint(&self, pool: PoolId, slot: &'static Slot) {
        self.number();
        match self.hint(pool).replace(Some(slot)).filter(|it| it.is_claimable()) {
            Some(sibling) if sibling.pool() == pool => self.spares(pool).push(sibling),
            Some(other) => {
                crowded_out(other.pool()).store(ptr::from_ref(other).cast_mut(), Release)
            }
            None => {}
        }
    }
}

/// Replaces "this thread" by its number, so that another thread can lend on its behalf.
#[inline]
pub(in crate::engine) fn identify(mut borrower: Borrower) -> Borrower {
    if borrower.id == Borrower::THIS_THREAD {
        borrower.id = MEMORY.with(Memory::number);
    }
    borrower
}

/// Takes the slot of `pool` that this thread returned last, of those that are free and fit to lend.
#[inline(always)]
pub(crate) fn claim(pool: PoolId, borrower: &Borrower, clock: &impl Clock) -> Option<Loan> {
    let (hint, thread) = MEMORY.with(|memory| (memory.hint(pool).get(), memory.number.get()));
    let holder = if borrower.id == Borrower::THIS_THREAD { thread } else { borrower.id };
    match hint?.claim(pool, borrower, holder, clock) {
        None => claim_spare(pool, Borrower { id: holder, ..*borrower }, clock),
        loan => loan,
    }
}

/// `borrower` has been through [`identify`].
#[inline(never)]
pub(in crate::engine) fn claim_spare(
    pool: PoolId,
    borrower: Borrower,
    clock: &(impl Clock + ?Sized),
) -> Option<Loan> {
    let claim = |slot: &'static Slot| slot.claim(pool, &borrower, borrower.id, clock);
    MEMORY.with(|memory| std::iter::from_fn(|| memory.spares(pool).pop()).find_map(claim)).or_else(
        // SAFETY: it is null or points to a slot, and slots are never freed.
        || unsafe { crowded_out(pool).load(Acquire).as_ref() }.and_then(claim),
    )
}

impl Slot {
    /// Makes this the slot that the calling thread tries second.
    #[inline]
    pub(in crate::engine) fn suggest(&'static self) {
        MEMORY.with(|memory| memory.spares(self.pool()).push(self));
    }

    /// Makes this the slot that the calling thread tries first.
    #[inline(always)]
    pub(in crate::engine) fn remember(&'static self) {
        let pool = self.pool();
        MEMORY.with(|memory| {
            if !memory.hint(pool).get().is_some_and(|hint| ptr::eq(hint, self)) {
                memory.change_hint(pool, self);
            }
        });
    }
}
