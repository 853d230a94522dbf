//! The slots that callers move without the ledger: letting them go, finding them, taking them back.
//!
//! Any number may be hot. Each is cooled at most once for each time that it was heated, so cooling
//! costs a constant for each return.

use super::resources::State;
use super::{Ledger, Step};
use crate::engine::slots::{Phase, SPARES, Terms, claim_spare};
use crate::engine::{Borrower, Loan, SlotId, Tick};

/// Where idle slots are rarer than one in this many, cooling the lent ones is the cheaper way to them.
const LONGEST_SEARCH: usize = 256;

impl<W: Clone> Ledger<W> {
    /// Puts away a resource that has just been returned sound, where the fast path finds it.
    #[inline]
    pub(super) fn heat(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        if !self.charter.allows_hot {
            return self.shelve(id, step);
        }
        let entry = &mut self.resources[id];
        let expires = entry.expires;
        entry.hot_generation = entry.slot.heat(Terms {
            until: Tick(expires.0 - self.charter.lag.0.min(expires.0))
                .min(self.overtaking_until.unwrap_or(Tick::NEVER)),
            // The last loan is left to the ledger, so that its release retires the resource.
            loans: self.charter.options.max_uses as u64 - entry.uses - 1,
            contested: self.overtaking_until.is_some(),
        });
        entry.slot.remember();
        self.resources.set_state(id, State::Hot);
        self.hot.insert(id, ());
        self.sweep_by(expires, step);
        self.watch_loans(id, step);
        self.watch_surplus(step);
    }

    /// Lends a hot slot that the caller had no hint of, and leaves it hints of others for its next loans.
    #[inline]
    pub(super) fn claim_hot(
        &mut self,
        borrower: &Borrower,
        step: &mut Step<'_, W>,
    ) -> Option<Loan> {
        if self.hot.len() == 0 || self.suggest_hot(step.earliest()) == 0 {
            return None;
        }
        claim_spare(self.charter.id, *borrower, step.clock).inspect(|loan| loan.remember())
    }

    /// Returns how many it found. It goes from old to new, since the last suggestion is tried first, and
    /// cools the slots that have stopped moving, so that no later search need pass them.
    fn suggest_hot(&mut self, now: Tick) -> usize {
        let is_hot = |id| self.resources.get(id).is_some_and(|it| it.state() == State::Hot);
        let mut next = Some(self.searched_to).filter(|&id| self.hot.len() > SPARES && is_hot(id));
        let mut found = 0;
        for _ in 0..self.hot.len().min(LONGEST_SEARCH) {
            let Some(id) = next.or_else(|| self.hot.first()) else { break };
            self.searched_to = id;
            if found == SPARES {
                break;
            }
            next = self.hot.after(id);
            let slot = self.resources[id].slot;
            if !slot.is_warm(now) {
                self.put_away(id);
            } else if slot.peek().phase() == Phase::Idle {
                slot.suggest();
                found += 1;
            }
        }
        found
    }

    pub(super) fn claims_of_only_resource(&self) -> u64 {
        let only = self.hot.last().filter(|_| self.resources.live() == 1);
        only.map(|id| &self.resources[id])
            .map_or(0, |entry| entry.slot.peek().claims_since(entry.hot_generation))
    }

    /// Takes back a hot slot. Returns whether it was idle, in which case it is now in the ledger's hands.
    #[inline]
    pub(super) fn cool(&mut self, id: SlotId) -> bool {
        self.hot.remove(id);
        let entry = &mut self.resources[id];
        let seen = entry.slot.cool();
        let claims = seen.claims_since(entry.hot_generation);
        if claims > 0 {
            let stamp = entry.slot.stamp();
            entry.uses += claims;
            (entry.used_at, entry.trusted_at) = (stamp, stamp);
            self.totals.acquired += claims;
            self.last_sound_return = self.last_sound_return.max(stamp);
        }
        let is_idle = seen.phase() == Phase::Idle;
        self.resources.set_state(id, if is_idle { State::Idle } else { State::Lent });
        is_idle
    }

    /// Afterwards the ledger knows the state of every resource, and hears of every change.
    pub(super) fn cool_all(&mut self) {
        self.cool_beyond(0);
    }

    #[inline]
    pub(super) fn cool_beyond(&mut self, kept: usize) {
        while self.hot.len() > kept
            && let Some(id) = self.hot.first()
        {
            self.put_away(id);
        }
    }

    /// The timer need not be told: `heat` has set it for all that can befall an idle slot.
    fn put_away(&mut self, id: SlotId) {
        if self.cool(id) {
            self.put_on_shelf(id);
        }
    }
}
