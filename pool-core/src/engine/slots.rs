//! The fast path: one cache line for each resource, which changes hands in one atomic step.
//!
//! A slot's state word holds a generation, a phase and some flags. While a slot is `HOT`, callers
//! lend and return it without the ledger. The ledger takes it back by clearing that flag, and does so
//! to every slot before it lets anyone wait. That one word therefore orders each release against each
//! new waiter, close and resize: either the release came first and the ledger finds the slot idle, or
//! the release fails here and goes to the ledger.
//!
//! ```text
//! step     who     change                            ordering  effect
//! claim    caller  IDLE+HOT -> LENT+HOT, next gen    Acquire   sees the last holder's writes
//! restore  holder  LENT|RETURNING+HOT -> IDLE+HOT    Release   publishes ours
//! seize    holder  LENT -> RETURNING                 AcqRel    one release wins, and may run hooks
//! cool     ledger  clears HOT                        Acquire   sees the last holder's writes
//! heat     ledger  cold -> IDLE+HOT, next gen        Release   publishes the resource and its terms
//! lend     ledger  cold -> LENT, next gen            Release   the ledger's own loan
//! ```
//!
//! The other fields are relaxed. `claim` reads its terms between loading the word and swapping it,
//! and every `heat` starts a generation, so a swap that succeeds has read the right ones.
//!
//! Slots are recycled but never freed, and a generation never restarts, so a stale [`Loan`] or hint
//! always points at a valid slot that refuses it.

use super::clock::{Clock, Span, Tick};
use super::request::Borrower;
use super::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use super::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use super::sync::per_thread;
use crate::platform::fork_depth;
use crate::text::Plain;
use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::panic::Location;

const IDLE: u64 = 0;
const LENT: u64 = 1;
const RETURNING: u64 = 2;
const PHASE: u64 = 0b11;
const HOT: u64 = 1 << 2;
/// Someone waits, so only a thread may claim, and only until `hot_until` by the precise clock.
const CONTESTED: u64 = 1 << 3;
/// The resource has a `reset`.
const RESETS: u64 = 1 << 4;
/// A hook must see the resource on its return.
const INSPECTED: u64 = 1 << 5;
const TRAITS: u64 = RESETS | INSPECTED;
/// The remaining 58 bits last 90 years at a loan every 10 ns.
const GENERATION_SHIFT: u32 = 6;

/// A hint is followed only to a slot returned this recently. Otherwise each thread would keep a
/// resource of its own alive, and a quiet pool would never shrink.
pub(super) const WARM: Span = Span::millis(20);

/// A small number for a resource, unique in its pool until that resource is destroyed.
pub type SlotId = u32;

/// Identifies one pool among all that the process ever makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PoolId(pub u64);

impl PoolId {
    pub(super) fn next() -> Self {
        static LAST: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        Self(LAST.fetch_add(1, Relaxed) + 1)
    }

    /// Differs in a forked child, which so disowns every slot that it inherited.
    #[inline]
    fn in_this_process(self) -> u64 {
        self.0 << 16 | u64::from(fork_depth())
    }
}

/// Where a resource was borrowed.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    file: *const c_char,
    line: u32,
}

// SAFETY: `file` is null or points to text that never changes.
unsafe impl Send for Site {}
// SAFETY: as above.
unsafe impl Sync for Site {}

impl Site {
    /// Not recorded.
    pub const UNKNOWN: Self = Self { file: std::ptr::null(), line: 0 };

    /// A line of a file. With line 0, `file` is the whole description.
    #[inline]
    pub const fn new(file: &'static CStr, line: u32) -> Self {
        Self { file: file.as_ptr(), line }
    }

    /// The nearest caller that is not `#[track_caller]`.
    #[inline]
    #[track_caller]
    pub fn caller() -> Self {
        let location = Location::caller();
        Self::new(location.file_as_c_str(), location.line())
    }

    /// As [`new`](Self::new), without measuring the string.
    ///
    /// # Safety
    /// `file` is null, or a C string that stays unchanged for as long as any pool that is given this
    /// site exists.
    #[inline]
    pub const unsafe fn from_raw(file: *const c_char, line: u32) -> Self {
        Self { file, line }
    }

    pub(super) fn describe(self) -> Option<String> {
        // SAFETY: every constructor promises a C string that outlives the pool which is asking.
        let file = (!self.file.is_null()).then(|| unsafe { CStr::from_ptr(self.file) })?;
        let file = Plain(&file.to_string_lossy()).to_string();
        Some(if self.line == 0 { file } else { format!("{file}:{}", self.line) })
    }
}

/// What a thread remembers between calls.
struct Memory {
    /// The slot that it last used, for each of a few pools.
    hints: [Cell<Option<&'static Slot>>; 256],
    /// Assigned by `remember` or `identify`, so before any hint can be followed.
    number: Cell<u32>,
}

per_thread!(MEMORY: Memory = Memory { hints: [const { Cell::new(None) }; 256], number: Cell::new(0) });

impl Memory {
    #[inline]
    fn hint(&self, pool: PoolId) -> &Cell<Option<&'static Slot>> {
        &self.hints[pool.0 as usize % self.hints.len()]
    }

    #[inline]
    fn number(&self) -> u32 {
        static THREADS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
        if self.number.get() == 0 {
            self.number.set(THREADS.fetch_add(1, Relaxed) % (i32::MAX as u32) + 1);
        }
        self.number.get()
    }
}

/// Replaces "this thread" by its number, so that another thread can lend on its behalf.
#[inline]
pub(super) fn identify(mut borrower: Borrower) -> Borrower {
    if borrower.id == Borrower::THIS_THREAD {
        borrower.id = MEMORY.with(Memory::number);
    }
    borrower
}

/// Takes the slot that this thread last used in `pool`, if it is free and fit to lend.
#[inline]
pub(crate) fn claim(pool: PoolId, borrower: &Borrower, clock: &impl Clock) -> Option<Loan> {
    let (hint, thread) = MEMORY.with(|memory| (memory.hint(pool).get(), memory.number.get()));
    let slot = hint?;
    let state = slot.state.load(Acquire);
    let now = match state & (PHASE | HOT | CONTESTED) {
        flags if flags == IDLE | HOT => clock.coarse(),
        flags if flags == IDLE | HOT | CONTESTED && borrower.is_thread => clock.now(),
        _ => return None,
    };
    let generation = state >> GENERATION_SHIFT;
    let fit = slot.owner.load(Relaxed) == pool.in_this_process()
        && now.0 < slot.hot_until.load(Relaxed)
        && now.0 <= slot.stamp.load(Relaxed) + WARM.0
        && generation as u32 != slot.last_generation.load(Relaxed);
    if !fit {
        return None;
    }
    let lent = state + (1 << GENERATION_SHIFT) + LENT;
    slot.state.compare_exchange(state, lent, Acquire, Relaxed).ok()?;
    let id = if borrower.id == Borrower::THIS_THREAD { thread } else { borrower.id };
    slot.note_holder(borrower.site, id, now);
    Some(Loan { slot, generation: generation + 1 })
}

/// One resource's cache line.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(crate) struct Slot {
    state: AtomicU64,
    /// When it was last lent or returned. One field serves both, so a reader that races with a claim
    /// sees the return just before it, never the start of an older loan.
    stamp: AtomicU64,
    hot_until: AtomicU64,
    owner: AtomicU64,
    handle: AtomicUsize,
    file: AtomicPtr<c_char>,
    line: AtomicU32,
    holder: AtomicU32,
    id: AtomicU32,
    /// The low bits of the generation at which claims stop, for `max_uses`.
    last_generation: AtomicU32,
}

/// Where a slot is in its loan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Idle,
    Lent,
    Returning,
}

/// A slot's state word at one moment.
#[derive(Clone, Copy)]
pub(super) struct Seen(u64);

impl Seen {
    #[inline]
    pub fn phase(self) -> Phase {
        match self.0 & PHASE {
            IDLE => Phase::Idle,
            LENT => Phase::Lent,
            _ => Phase::Returning,
        }
    }

    #[inline]
    pub fn generation(self) -> u64 {
        self.0 >> GENERATION_SHIFT
    }
}

/// The terms on which a slot may be lent without the ledger.
pub(super) struct Terms {
    pub until: Tick,
    pub loans: u64,
    pub contested: bool,
}

/// The ledger's side. It calls the methods that store to `state` only on a cold slot that no loan is
/// current for, which nobody else can change.
impl Slot {
    pub(super) fn adopt(&self, pool: PoolId, id: SlotId) {
        self.owner.store(pool.in_this_process(), Relaxed);
        self.id.store(id, Relaxed);
    }

    pub(super) fn fill(&self, handle: usize, resets: bool, inspected: bool) {
        self.handle.store(handle, Relaxed);
        let traits = if resets { TRAITS } else { u64::from(inspected) * INSPECTED };
        self.state.store(self.state.load(Relaxed) & !TRAITS | traits, Relaxed);
    }

    /// Makes every loan stale, and forgets a site that may not outlive its pool.
    pub(super) fn vacate(&self) {
        self.advance(IDLE);
        self.file.store(std::ptr::null_mut(), Relaxed);
    }

    #[inline]
    fn advance(&self, flags: u64) -> u64 {
        let state = self.state.load(Relaxed);
        let generation = Seen(state).generation() + 1;
        self.state.store(generation << GENERATION_SHIFT | state & TRAITS | flags, Release);
        generation
    }

    /// Returns the generation from which claims count.
    #[inline]
    pub(super) fn heat(&self, terms: Terms) -> u64 {
        let loans = terms.loans.min(u32::MAX.into());
        let last_generation = Seen(self.state.load(Relaxed)).generation() + 1 + loans;
        self.last_generation.store(last_generation as u32, Relaxed);
        self.hot_until.store(terms.until.0, Relaxed);
        self.advance(IDLE | HOT | if terms.contested { CONTESTED } else { 0 })
    }

    #[inline]
    pub(super) fn cool(&self) -> Seen {
        Seen(self.state.fetch_and(!(HOT | CONTESTED), Acquire))
    }

    /// `borrower` has been through [`identify`].
    #[inline]
    pub(super) fn lend(&'static self, borrower: &Borrower, now: Tick) -> Loan {
        self.note_holder(borrower.site, borrower.id, now);
        Loan { slot: self, generation: self.advance(LENT) }
    }

    #[inline]
    fn note_holder(&self, site: Site, id: u32, now: Tick) {
        self.stamp.store(now.0, Relaxed);
        self.file.store(site.file.cast_mut(), Relaxed);
        self.line.store(site.line, Relaxed);
        self.holder.store(id, Relaxed);
    }

    /// Makes this the slot that the calling thread tries first.
    #[inline]
    pub(super) fn remember(&'static self, pool: PoolId) {
        MEMORY.with(|memory| {
            memory.number();
            memory.hint(pool).set(Some(self));
        });
    }

    #[inline]
    pub(super) fn peek(&self) -> Seen {
        Seen(self.state.load(Acquire))
    }

    #[inline]
    pub(super) fn stamp(&self) -> Tick {
        Tick(self.stamp.load(Relaxed))
    }

    #[inline]
    pub(super) fn id(&self) -> SlotId {
        self.id.load(Relaxed)
    }

    #[inline]
    pub(super) fn handle(&self) -> usize {
        self.handle.load(Relaxed)
    }

    pub(super) fn holder(&self) -> u32 {
        self.holder.load(Relaxed)
    }

    pub(super) fn site(&self) -> Site {
        Site { file: self.file.load(Relaxed), line: self.line.load(Relaxed) }
    }

    #[inline]
    pub(super) fn is_inherited(&self) -> bool {
        self.owner.load(Relaxed) as u16 != fork_depth()
    }

    #[inline]
    fn shelve(&self, state: u64, now: Tick) -> bool {
        self.stamp.store(now.0, Relaxed);
        self.state.compare_exchange(state, state & !PHASE, Release, Relaxed).is_ok()
    }
}

/// The right to one resource, for one generation of its slot. Copies are harmless: the first to be
/// released makes them all stale.
#[derive(Clone, Copy, Debug)]
pub struct Loan {
    pub(super) slot: &'static Slot,
    generation: u64,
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

    #[inline]
    pub(crate) fn is_inherited(self) -> bool {
        self.slot.is_inherited()
    }

    #[inline]
    fn is_in(self, state: u64) -> bool {
        state & !(HOT | CONTESTED | TRAITS) == self.generation << GENERATION_SHIFT | LENT
            && !self.is_inherited()
    }

    /// The fast path of a clean release. If it says no, nothing has changed; go to
    /// [`Engine::release`](super::Engine::release).
    #[inline]
    #[must_use]
    pub fn restore(self, clock: &impl Clock) -> bool {
        let state = self.slot.state.load(Relaxed);
        state & !CONTESTED == self.generation << GENERATION_SHIFT | LENT | HOT
            && !self.is_inherited()
            && self.slot.shelve(state, clock.coarse())
    }

    /// Ends the loan, unless it is stale. The slot is then the caller's alone, and keeps its pool alive.
    #[inline]
    pub(crate) fn seize(self, clock: &impl Clock) -> Option<Returning> {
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
    pub(super) slot: &'static Slot,
    /// The state word just before `seize`.
    state: u64,
    pub(super) lent_at: Tick,
    /// Its scope ended with an error.
    pub(super) failed: bool,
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

    #[inline]
    pub(super) fn is_inspected(&self) -> bool {
        self.state & INSPECTED != 0
    }

    /// The fast path for a resource that passed its hooks.
    #[inline]
    pub(crate) fn restore(self, clock: &impl Clock) -> Result<(), Self> {
        let is_hot = self.state & HOT != 0 && !self.failed;
        let state = self.state - LENT + RETURNING;
        if is_hot && self.slot.shelve(state, clock.coarse()) { Ok(()) } else { Err(self) }
    }
}
