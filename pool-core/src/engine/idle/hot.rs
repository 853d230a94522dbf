//! The hot slots: those that callers lend and return without the lock.
//!
//! Any number may be hot. Each is cooled at most once for each time that it was heated, so cooling
//! costs a constant for each return.

use super::shelf::Shelf;
use crate::clock::Tick;
use crate::engine::inventory::{Resources, State};
use crate::engine::ordered::Ordered;
use crate::engine::slots::{self, BACKUPS, HotLimits, Phase, SlotId};

/// A search gives up after this many slots. Where idle ones are so rare, cooling the lent ones is the
/// cheaper way to reach them.
const LONGEST_SEARCH: usize = 256;

pub struct HotSlots {
    /// The newest is last. It is empty while anyone is queued, unless threads may overtake the queue.
    list: Ordered<()>,
    /// Where in the list the last search stopped.
    searched_to: SlotId,
}

impl HotSlots {
    pub fn new() -> Self {
        Self { list: Ordered::new(), searched_to: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.list.len()
    }

    #[inline]
    pub fn newest(&self) -> Option<SlotId> {
        self.list.last()
    }

    /// Also makes it the slot that the calling thread tries first.
    #[inline]
    pub fn heat(&mut self, id: SlotId, limits: HotLimits, resources: &mut Resources) {
        resources.heat(id, limits);
        slots::remember(resources[id].slot);
        self.list.insert(id, ());
    }

    /// Returns whether the resource is idle, in which case the caller must place it.
    #[inline]
    pub fn cool(&mut self, id: SlotId, resources: &mut Resources) -> bool {
        self.list.remove(id);
        resources.cool(id)
    }

    /// Cools the oldest until only `kept` are hot.
    #[inline]
    pub fn cool_beyond(&mut self, kept: usize, shelf: &mut Shelf, resources: &mut Resources) {
        while self.len() > kept
            && let Some(id) = self.list.first()
        {
            self.cool_onto(shelf, id, resources);
        }
    }

    fn cool_onto(&mut self, shelf: &mut Shelf, id: SlotId, resources: &mut Resources) {
        if self.cool(id, resources) {
            // Heating it planned a sweep for every timeout that an idle resource has.
            shelf.add_with_sweep_planned(id, resources);
        }
    }

    /// Gives the calling thread hints of idle hot slots, and returns whether there were any.
    ///
    /// It goes from old to new, since the last hint is tried first. On the way it cools the slots that
    /// have stopped moving, so that no later search need pass them.
    pub fn suggest(&mut self, now: Tick, shelf: &mut Shelf, resources: &mut Resources) -> bool {
        let is_hot = |id| resources.get(id).is_some_and(|it| it.state == State::Hot);
        let mut next = Some(self.searched_to).filter(|&id| self.len() > BACKUPS && is_hot(id));
        let mut found = 0;
        for _ in 0..self.len().min(LONGEST_SEARCH) {
            let Some(id) = next.or_else(|| self.list.first()) else { break };
            self.searched_to = id;
            if found == BACKUPS {
                break;
            }
            next = self.list.after(id);
            let slot = resources[id].slot;
            if !slot.is_warm(now) {
                self.cool_onto(shelf, id, resources);
            } else if slot.peek().phase() == Phase::Idle {
                slots::suggest(slot);
                found += 1;
            }
        }
        found > 0
    }

    /// Reads every hot slot, for how many are idle and how many loans they have made.
    pub fn idle_and_claims(&self, resources: &Resources) -> (usize, u64) {
        let peeks = self.list.run().map(|id| resources[id].peek());
        peeks.fold((0, 0), |(idle, all_claims), (phase, claims)| {
            (idle + usize::from(phase == Phase::Idle), all_claims + claims)
        })
    }
}
