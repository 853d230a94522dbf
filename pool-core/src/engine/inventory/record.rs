//! What is known of one resource.

use super::capacity::Permit;
use crate::clock::Tick;
use crate::engine::slots::{Phase, Slot};
use crate::event::Reason;
use crate::stats::{Holder, ResourceInfo, ResourceState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Creating,
    /// Idle or lent: callers move it without the lock.
    Hot,
    /// On the shelf, or about to be placed within this step.
    Idle,
    /// Lent or returning. Its release comes to the ledger.
    Lent,
    /// Its reset has been sent, and its next borrower will read the reply.
    ReplyUnread,
    /// A job is finishing its reset.
    Resetting,
    Validating,
    /// Waiting for its turn to be destroyed, or for its `abort` to end.
    Retired,
    Destroying,
    /// Its `destroy` has ended, but not the `abort` beside it.
    Destroyed,
}

/// Any part may read a record, but only the inventory can get one to write to.
pub struct Record {
    pub slot: &'static Slot,
    pub(super) permit: Permit,
    /// Counts up from 1 as creates begin.
    pub serial: u64,
    pub state: State,
    /// One of its hooks has run past its timeout.
    pub is_stuck: bool,
    /// It has been made, but its create may yet count as failed: its first `validate` or `is_broken`
    /// is still to pass.
    pub is_on_trial: bool,
    /// The breaker's round when its create began.
    pub round: u32,
    /// Why it is being destroyed, once it has been retired.
    pub reason: Reason,

    pub born: Tick,
    pub expires: Tick,
    /// When it was last returned, or made.
    pub used_at: Tick,
    /// When its running hook began, or its last one ended.
    pub(super) hook_at: Tick,

    /// As `used_at`, or when it last passed a validation that a caller asked for.
    pub trusted_at: Tick,
    /// The epoch in which it was last trusted; 0 if it is suspect in its own right.
    pub trusted_in: u64,
    pub is_validated_since_loan: bool,

    /// Its loans, less any made without the lock since it last became hot.
    pub uses: u64,
    /// The slot's generation when it last became hot.
    pub(super) hot_generation: u32,

    pub(super) is_aborting: bool,
    pub(super) is_validation_periodic: bool,
    pub(super) is_leak_reported: bool,
}

impl Record {
    /// For a resource whose create begins `now`.
    pub(super) fn new(
        slot: &'static Slot,
        permit: Permit,
        serial: u64,
        round: u32,
        now: Tick,
    ) -> Self {
        Self {
            slot,
            permit,
            serial,
            state: State::Creating,
            is_stuck: false,
            is_on_trial: false,
            round,
            reason: Reason::Closed,
            born: now,
            expires: Tick::NEVER,
            used_at: now,
            hook_at: now,
            trusted_at: now,
            trusted_in: 0,
            is_validated_since_loan: false,
            uses: 0,
            hot_generation: 0,
            is_aborting: false,
            is_validation_periodic: false,
            is_leak_reported: false,
        }
    }

    /// The slot's phase, and how many loans `uses` leaves out.
    #[inline]
    pub fn peek(&self) -> (Phase, u64) {
        let seen = self.slot.peek();
        let is_hot = self.state == State::Hot;
        (seen.phase(), if is_hot { seen.claims_since(self.hot_generation) } else { 0 })
    }

    pub fn holder(&self, lent_at: Tick, now: Tick) -> Holder {
        Holder { held_for: (now - lent_at).into(), site: self.slot.site().describe() }
    }

    /// Its row in a snapshot.
    pub fn describe(&self, now: Tick) -> ResourceInfo {
        let ((phase, claims), stamp) = (self.peek(), self.slot.stamp());
        let state = match (self.state, phase) {
            _ if self.is_stuck => ResourceState::Stuck,
            (State::Creating, _) => ResourceState::Creating,
            (State::Validating, _) => ResourceState::Validating,
            (State::Idle, _) | (State::Hot, Phase::Idle) => ResourceState::Idle,
            (State::Hot | State::Lent, Phase::Lent) => ResourceState::InUse,
            (State::Hot | State::Lent | State::ReplyUnread | State::Resetting, _) => {
                ResourceState::Resetting
            }
            _ => ResourceState::Destroying,
        };
        let uses = self.uses + claims;
        ResourceInfo {
            id: self.serial,
            state,
            age: (now - self.born).into(),
            last_use: (uses > 0).then(|| (now - stamp).into()),
            uses,
            holder: (state == ResourceState::InUse).then(|| self.holder(stamp, now)),
        }
    }
}
