//! The ledger's record of each resource, and how many are in each state.

use crate::engine::ordered::growth;
use crate::engine::slots::{PoolId, Slot, SlotId, arena};
use crate::engine::{Span, Tick};
use crate::event::Reason;
use slab::Slab;
use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Creating,
    /// Idle or lent: callers move it without the ledger.
    Hot,
    /// On the shelf, or in the ledger's hands within a step.
    Idle,
    /// Lent or returning. Its release comes to the ledger.
    Lent,
    /// Its reset has been sent, and its next borrower will read the reply.
    ReplyUnread,
    /// A job is finishing its reset.
    Resetting,
    Validating,
    /// Waiting for its turn to be destroyed, or for its `abort` to end.
    Condemned,
    Destroying,
    /// Its `destroy` has ended, but not the `abort` beside it.
    Destroyed,
}

const STATES: usize = State::Destroyed as usize + 1;

pub(super) struct Entry {
    pub slot: &'static Slot,
    /// Counts up from 1 as creates begin.
    pub serial: u64,
    pub born: Tick,
    pub expires: Tick,
    /// When it was last returned, or made.
    pub used_at: Tick,
    /// As `used_at`, or when it last passed a validation that a caller asked for.
    pub trusted_at: Tick,
    /// The ledger's `suspicions` when it was last trusted; 0 if it is suspect in its own right.
    pub trusted_in: u64,
    /// When its running hook began, or its last one ended.
    pub hook_at: Tick,
    /// Loans, not counting the claims since `hot_generation` while it is hot.
    pub uses: u64,
    pub hot_generation: u32,
    /// The breaker's round when its create began.
    pub round: u32,
    state: State,
    /// Why it is being destroyed, once it is condemned.
    pub reason: Reason,
    stuck: bool,
    pub aborting: bool,
    /// Made, but not yet past its first `validate` or `is_broken`, so its create may yet count as failed.
    pub on_trial: bool,
    /// Its running validation is the periodic one.
    pub in_background: bool,
    /// It has passed a validation since its last loan.
    pub vouched: bool,
    pub leak_reported: bool,
}

impl Entry {
    #[inline]
    pub fn state(&self) -> State {
        self.state
    }

    #[inline]
    pub fn is_stuck(&self) -> bool {
        self.stuck
    }
}

#[derive(Default)]
pub(super) struct Resources {
    entries: Slab<Entry>,
    /// By state, leaving out the stuck.
    counts: [usize; STATES],
    stuck: usize,
    last_serial: u64,
}

impl Resources {
    /// Reserves room for a resource that is about to be made.
    pub fn begin(&mut self, pool: PoolId, round: u32, now: Tick) -> SlotId {
        if self.entries.len() == self.entries.capacity() {
            self.entries.reserve_exact(growth(self.entries.len()));
        }
        self.last_serial += 1;
        self.counts[State::Creating as usize] += 1;
        let slot = arena::take();
        let id = self.entries.insert(Entry {
            slot,
            serial: self.last_serial,
            born: now,
            expires: Tick::NEVER,
            used_at: now,
            trusted_at: now,
            trusted_in: 0,
            hook_at: now,
            uses: 0,
            hot_generation: 0,
            round,
            state: State::Creating,
            reason: Reason::Closed,
            stuck: false,
            aborting: false,
            on_trial: false,
            in_background: false,
            vouched: false,
            leak_reported: false,
        }) as SlotId;
        slot.adopt(pool, id);
        id
    }

    pub fn remove(&mut self, id: SlotId) {
        self.set_stuck(id, false);
        let entry = self.entries.remove(id as usize);
        self.counts[entry.state as usize] -= 1;
        entry.slot.vacate();
        arena::recycle(entry.slot);
    }

    #[inline]
    pub fn set_state(&mut self, id: SlotId, state: State) {
        let entry = &mut self.entries[id as usize];
        if !entry.stuck {
            self.counts[entry.state as usize] -= 1;
            self.counts[state as usize] += 1;
        }
        entry.state = state;
    }

    pub fn set_stuck(&mut self, id: SlotId, stuck: bool) {
        let entry = &mut self.entries[id as usize];
        if entry.stuck != stuck {
            entry.stuck = stuck;
            let in_state = &mut self.counts[entry.state as usize];
            let (from, to) =
                if stuck { (in_state, &mut self.stuck) } else { (&mut self.stuck, in_state) };
            *from -= 1;
            *to += 1;
        }
    }

    #[inline]
    pub fn count(&self, state: State) -> usize {
        self.counts[state as usize]
    }

    /// Resources that may be lent again.
    #[inline]
    pub fn live(&self) -> usize {
        self.counts[State::Hot as usize..=State::Validating as usize].iter().sum()
    }

    /// Resources that were returned, and whose reset has yet to be finished.
    pub fn resetting(&self) -> usize {
        self.count(State::ReplyUnread) + self.count(State::Resetting)
    }

    pub fn retiring(&self) -> usize {
        self.counts[State::Condemned as usize..].iter().sum()
    }

    #[inline]
    pub fn stuck(&self) -> usize {
        self.stuck
    }

    #[inline]
    pub fn total(&self) -> usize {
        self.entries.len()
    }

    /// What counts against `max_size`.
    #[inline]
    pub fn unstuck(&self) -> usize {
        self.total() - self.stuck
    }

    /// For time that passed while the clocks stood still.
    pub fn age_all(&mut self, by: Span) {
        let earlier = |tick: Tick| Tick(tick.0.saturating_sub(by.0));
        for (_, entry) in &mut self.entries {
            entry.used_at = earlier(entry.used_at);
            if entry.expires != Tick::NEVER {
                entry.expires = earlier(entry.expires);
            }
        }
    }

    /// So that a pool that was once huge does not pay for it in every sweep.
    pub fn shrink(&mut self) {
        if self.entries.len() < self.entries.capacity() / 8 {
            self.entries.shrink_to_fit();
        }
    }

    pub fn last_serial(&self) -> u64 {
        self.last_serial
    }

    pub fn get(&self, id: SlotId) -> Option<&Entry> {
        self.entries.get(id as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = (SlotId, &Entry)> {
        self.entries.iter().map(|(id, entry)| (id as SlotId, entry))
    }

    pub fn ids_in(&self, state: State) -> Vec<SlotId> {
        self.iter().filter(|(_, entry)| entry.state == state).map(|(id, _)| id).collect()
    }
}

impl Index<SlotId> for Resources {
    type Output = Entry;
    #[inline]
    fn index(&self, id: SlotId) -> &Entry {
        &self.entries[id as usize]
    }
}

impl IndexMut<SlotId> for Resources {
    #[inline]
    fn index_mut(&mut self, id: SlotId) -> &mut Entry {
        &mut self.entries[id as usize]
    }
}

/// A garbage-collected host may drop an engine that still has resources. It must not go on to use
/// that engine's jobs or returning resources, whose slots go to other pools.
impl Drop for Resources {
    fn drop(&mut self) {
        for entry in self.entries.drain() {
            entry.slot.vacate();
            arena::recycle(entry.slot);
        }
    }
}
