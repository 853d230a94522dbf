//! What each thread remembers, so that it finds a free slot without asking anyone. A hint is only a
//! guess: the slot itself says whether it can be claimed, and for which pool.

use super::borrower::Borrower;
use super::slot::{PoolId, Slot};
use crate::engine::sync::per_thread;
use std::cell::Cell;
use std::ptr::{self, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

// Every thread of the process pays for these out of its stack, and loom's stacks are tiny.
const POOLS: usize = if cfg!(millpond_loom) { 2 } else { 256 };
pub(in crate::engine) const BACKUPS: usize = if cfg!(millpond_loom) { 2 } else { 64 };

type Hint = Cell<Option<&'static Slot>>;

struct Memory {
    /// The slot that the thread last returned, by pool.
    hints: [Hint; POOLS],
    /// Those that it returned before that one, and those that the ledger has found for it.
    backups: [Backups; 4],
    /// Names the thread as a holder. It is assigned before the first hint.
    number: Cell<u32>,
}

/// A stack that forgets its oldest entry when it is full.
struct Backups {
    ring: [Hint; BACKUPS],
    top: Cell<usize>,
}

per_thread!(MEMORY: Memory = Memory {
    hints: [const { Cell::new(None) }; POOLS],
    backups: [const { Backups { ring: [const { Cell::new(None) }; BACKUPS], top: Cell::new(0) } }; 4],
    number: Cell::new(0),
});

/// Where a pool's hint goes when another pool's takes its place, as happens in a thread that uses more
/// than `POOLS` pools.
fn displaced(pool: PoolId) -> &'static AtomicPtr<Slot> {
    static SHARED: [AtomicPtr<Slot>; 1 << 14] = [const { AtomicPtr::new(null_mut()) }; _];
    &SHARED[pool.0 as usize % SHARED.len()]
}

impl Backups {
    fn push(&self, slot: &'static Slot) {
        self.top.update(|top| (top + 1) % BACKUPS);
        self.ring[self.top.get() % BACKUPS].set(Some(slot));
    }

    fn pop(&self) -> Option<&'static Slot> {
        let slot = self.ring[self.top.get() % BACKUPS].take()?;
        self.top.update(|top| (top + BACKUPS - 1) % BACKUPS);
        Some(slot)
    }
}

impl Memory {
    #[inline]
    fn hint(&self, pool: PoolId) -> &Hint {
        &self.hints[pool.0 as usize % POOLS]
    }

    fn backups(&self, pool: PoolId) -> &Backups {
        &self.backups[pool.0 as usize % self.backups.len()]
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
            Some(sibling) if sibling.pool() == pool => self.backups(pool).push(sibling),
            Some(other) => displaced(other.pool()).store(ptr::from_ref(other).cast_mut(), Release),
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

/// The slot of `pool` that this thread should try first, and the thread's number.
#[inline(always)]
pub(super) fn first(pool: PoolId) -> (Option<&'static Slot>, u32) {
    MEMORY.with(|memory| (memory.hint(pool).get(), memory.number.get()))
}

/// Uses up this thread's other hints for `pool`, the newest first, until `claim` succeeds.
#[inline]
pub(super) fn try_backups<T>(
    pool: PoolId,
    claim: impl Fn(&'static Slot) -> Option<T>,
) -> Option<T> {
    MEMORY
        .with(|memory| std::iter::from_fn(|| memory.backups(pool).pop()).find_map(&claim))
        .or_else(
            // SAFETY: it is null or points to a slot, and slots are never freed.
            || unsafe { displaced(pool).load(Acquire).as_ref() }.and_then(claim),
        )
}

/// Makes `slot` the one that the calling thread tries second.
#[inline]
pub(in crate::engine) fn suggest(slot: &'static Slot) {
    MEMORY.with(|memory| memory.backups(slot.pool()).push(slot));
}

/// Makes `slot` the one that the calling thread tries first.
#[inline(always)]
pub(in crate::engine) fn remember(slot: &'static Slot) {
    let pool = slot.pool();
    MEMORY.with(|memory| {
        if !memory.hint(pool).get().is_some_and(|hint| ptr::eq(hint, slot)) {
            memory.change_hint(pool, slot);
        }
    });
}
