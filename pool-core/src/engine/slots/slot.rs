//! One slot, and the atomic steps that change it.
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
//! heat     ledger  cold -> IDLE+HOT, next gen        Release   publishes the resource and its limits
//! lend     ledger  cold -> LENT, next gen            Release   the ledger's own loan
//! ```
//!
//! The other fields are relaxed. `claim` reads its limits between loading the word and swapping it,
//! and every `heat` starts a generation, so a swap that succeeds has read the right ones.

use super::borrower::Borrower;
use super::site::Site;
use crate::clock::{Clock, Span, Tick};
use crate::engine::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::engine::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use crate::platform::fork_depth;
use std::ffi::c_char;

const IDLE: u64 = 0;
pub const LENT: u64 = 1;
pub const RETURNING: u64 = 2;
const PHASE: u64 = 0b11;
pub const HOT: u64 = 1 << 2;
/// Someone is waiting, so only a thread may claim the slot. `hot_until` is then too near for the coarse
/// clock to judge.
pub const CONTESTED: u64 = 1 << 3;
/// The resource has a `reset`.
pub const RESETS: u64 = 1 << 4;
/// A hook must see the resource on its return.
pub const INSPECTED: u64 = 1 << 5;
pub const HOOK_FLAGS: u64 = RESETS | INSPECTED;
/// The holder of this cold slot must read the reply to its last reset before using it.
pub const REPLY_UNREAD: u64 = 1 << 6;
/// The loan of this cold slot is being timed for observers, so its `stamp` is precise.
pub const TIMED: u64 = 1 << 7;
/// The remaining 56 bits last 22 years at a loan every 10 ns.
pub const GENERATION_SHIFT: u32 = 8;

/// A hint is followed only to a slot returned this recently. Otherwise each thread would keep a
/// resource of its own alive, and a quiet pool would never shrink.
pub const WARM: Span = Span::millis(20);

/// A small number for a resource, unique in its pool until that resource is destroyed.
pub type SlotId = u32;

/// Identifies one pool among all that the process ever makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PoolId(pub u64);

impl PoolId {
    pub fn next() -> Self {
        // 0 is for a singleton that has no pool.
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    /// This differs in a forked child, so the child can claim no slot that it inherited.
    #[inline]
    fn in_this_process(self) -> u64 {
        self.0 << u16::BITS | u64::from(fork_depth())
    }
}

/// One resource's cache line.
#[derive(Debug, Default)]
#[repr(align(64))]
pub struct Slot {
    pub(super) state: AtomicU64,
    /// When it was last lent or returned. One field serves both, so a reader that races with a claim
    /// sees the return just before it, never the start of an older loan.
    pub(super) stamp: AtomicU64,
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
pub enum Phase {
    Idle,
    Lent,
    Returning,
}

/// A slot's state word at one moment.
#[derive(Clone, Copy)]
pub struct StateWord(u64);

impl StateWord {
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

    /// `heated` is what `heat` returned. That allows no more claims than 32 bits can count.
    #[inline]
    pub fn claims_since(self, heated: u32) -> u64 {
        (self.generation() as u32).wrapping_sub(heated).into()
    }
}

/// The limits within which a slot may be lent without the ledger.
pub struct HotLimits {
    pub until: Tick,
    pub loans: u64,
    pub contested: bool,
}

/// The ledger's side. It stores to `state` only while the slot is cold and not on loan, when nobody else
/// can change it.
impl Slot {
    pub fn adopt(&self, pool: PoolId, id: SlotId) {
        self.owner.store(pool.in_this_process(), Relaxed);
        self.id.store(id, Relaxed);
    }

    pub fn fill(&self, handle: usize, resets: bool, inspected: bool) {
        self.handle.store(handle, Relaxed);
        let hook_flags = if resets { HOOK_FLAGS } else { u64::from(inspected) * INSPECTED };
        self.state.store(self.state.load(Relaxed) & !HOOK_FLAGS | hook_flags, Relaxed);
    }

    /// Makes every loan stale, and forgets a site that may not outlive its pool.
    pub fn vacate(&self) {
        self.advance(IDLE);
        self.file.store(std::ptr::null_mut(), Relaxed);
    }

    #[inline]
    fn advance(&self, flags: u64) -> u64 {
        let state = self.state.load(Relaxed);
        let generation = StateWord(state).generation() + 1;
        self.state.store(generation << GENERATION_SHIFT | state & HOOK_FLAGS | flags, Release);
        generation
    }

    /// Returns the low bits of the generation from which claims count.
    #[inline]
    pub fn heat(&self, limits: HotLimits) -> u32 {
        let loans = limits.loans.min(u32::MAX.into());
        let last_generation = StateWord(self.state.load(Relaxed)).generation() + 1 + loans;
        self.last_generation.store(last_generation as u32, Relaxed);
        self.hot_until.store(limits.until.0, Relaxed);
        self.advance(IDLE | HOT | if limits.contested { CONTESTED } else { 0 }) as u32
    }

    #[inline]
    pub fn cool(&self) -> StateWord {
        StateWord(self.state.fetch_and(!(HOT | CONTESTED), Acquire))
    }

    /// Returns the loan's generation.
    #[inline]
    pub(super) fn lend(&self, borrower: &Borrower, has_unread_reply: bool, now: Tick) -> u64 {
        self.note_holder(borrower.site, borrower.id, now);
        self.advance(LENT | if has_unread_reply { REPLY_UNREAD } else { 0 })
    }

    #[inline]
    fn note_holder(&self, site: Site, id: u32, now: Tick) {
        self.stamp.store(now.0, Relaxed);
        self.file.store(site.file.cast_mut(), Relaxed);
        self.line.store(site.line, Relaxed);
        self.holder.store(id, Relaxed);
    }

    #[inline]
    pub fn peek(&self) -> StateWord {
        StateWord(self.state.load(Acquire))
    }

    #[inline]
    pub fn stamp(&self) -> Tick {
        Tick(self.stamp.load(Relaxed))
    }

    #[inline]
    pub fn is_warm(&self, now: Tick) -> bool {
        now.0 <= self.stamp.load(Relaxed) + WARM.0
    }

    #[inline]
    pub fn resets(&self) -> bool {
        self.state.load(Relaxed) & RESETS != 0
    }

    #[inline]
    pub fn id(&self) -> SlotId {
        self.id.load(Relaxed)
    }

    #[inline]
    pub fn handle(&self) -> usize {
        self.handle.load(Relaxed)
    }

    pub fn holder(&self) -> u32 {
        self.holder.load(Relaxed)
    }

    pub fn site(&self) -> Site {
        Site { file: self.file.load(Relaxed), line: self.line.load(Relaxed) }
    }

    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.owner.load(Relaxed) as u16 != fork_depth()
    }
}

/// The precise clock costs more than the rest of a loan. A contested slot that has been lent 32 times in
/// its millisecond is moving so fast that reading it for every eighth claim overshoots by little.
/// Under `max_uses` the count says nothing about speed. Reading it for every claim makes the benchmark
/// "23 on a pool of 5" take 1.8 times as long.
#[inline]
fn is_timed_precisely(loans_left: u32) -> bool {
    loans_left > u32::MAX - 32 || loans_left.is_multiple_of(8) || loans_left < u32::MAX / 2
}

/// The callers' side.
impl Slot {
    /// The `claim` step. `holder` is the borrower's id, or its thread's number. Returns the loan's generation.
    #[inline(always)]
    pub(super) fn claim(
        &self,
        pool: PoolId,
        borrower: &Borrower,
        holder: u32,
        clock: &(impl Clock + ?Sized),
    ) -> Option<u64> {
        let state = self.state.load(Acquire);
        let generation = state >> GENERATION_SHIFT;
        let loans_left = self.last_generation.load(Relaxed).wrapping_sub(generation as u32);
        let now = match state & (PHASE | HOT | CONTESTED) {
            flags if flags == IDLE | HOT => clock.coarse(),
            flags if flags == IDLE | HOT | CONTESTED && borrower.is_thread => {
                if is_timed_precisely(loans_left) { clock.now() } else { clock.coarse() }
            }
            _ => return None,
        };
        let fit = self.owner.load(Relaxed) == pool.in_this_process()
            && now.0 < self.hot_until.load(Relaxed)
            && self.is_warm(now)
            && loans_left != 0;
        if !fit {
            return None;
        }
        let lent = state + (1 << GENERATION_SHIFT) + LENT;
        self.state.compare_exchange(state, lent, Acquire, Relaxed).ok()?;
        self.note_holder(borrower.site, holder, now);
        Some(generation + 1)
    }

    /// The `restore` step.
    #[inline(always)]
    pub(super) fn restore(&self, state: u64, now: Tick) -> bool {
        self.stamp.store(now.0, Relaxed);
        self.state.compare_exchange(state, state & !PHASE, Release, Relaxed).is_ok()
    }

    pub(super) fn is_claimable(&self) -> bool {
        self.state.load(Relaxed) & (PHASE | HOT) == IDLE | HOT
    }

    #[inline]
    pub(super) fn pool(&self) -> PoolId {
        PoolId(self.owner.load(Relaxed) >> u16::BITS)
    }
}
