//! The table of records, how many are in each state, and the changes that start no job.

use super::capacity::Permit;
use super::record::{Record, State};
use crate::clock::{Span, Tick};
use crate::engine::ordered::growth;
use crate::engine::slots::Borrower;
use crate::engine::slots::{self, HotLimits, Loan, Phase, PoolId, Returning, SlotId, arena};
use slab::Slab;
use std::ops::Index;

const STATES: usize = State::Destroyed as usize + 1;

#[derive(Default)]
pub struct Resources {
    records: Slab<Record>,
    /// How many are in each state, leaving out the stuck.
    counts: [usize; STATES],
    stuck: usize,
    on_trial: usize,
    last_serial: u64,
    /// How many times all the idle resources have become suspect.
    suspicions: u64,
    /// Loans made, less those that hot slots have yet to be asked about.
    loans: u64,
    /// A hook has found a used resource dead, and none has been made, validated or returned since.
    is_last_news_bad: bool,
}

/// Looking up and counting.
impl Resources {
    pub fn get(&self, id: SlotId) -> Option<&Record> {
        self.records.get(id as usize)
    }

    #[inline]
    pub(super) fn edit(&mut self, id: SlotId) -> &mut Record {
        &mut self.records[id as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (SlotId, &Record)> {
        self.records.iter().map(|(id, record)| (id as SlotId, record))
    }

    pub fn ids_in(&self, state: State) -> Vec<SlotId> {
        self.iter().filter(|(_, record)| record.state == state).map(|(id, _)| id).collect()
    }

    /// How many are in `state` and not stuck.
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
        self.counts[State::Retired as usize..].iter().sum()
    }

    #[inline]
    pub fn on_trial(&self) -> usize {
        self.on_trial
    }

    /// Creates that have neither passed nor failed: those running, and those on trial.
    pub fn undecided(&self) -> usize {
        self.count(State::Creating) + self.on_trial
    }

    #[inline]
    pub fn stuck(&self) -> usize {
        self.stuck
    }

    pub fn unstuck(&self) -> usize {
        self.total() - self.stuck
    }

    #[inline]
    pub fn total(&self) -> usize {
        self.records.len()
    }

    pub fn last_serial(&self) -> u64 {
        self.last_serial
    }

    pub fn loans(&self) -> u64 {
        self.loans
    }

    /// Whether some resource that has passed its trial is likely to be lent again, however long its
    /// present loan. Resources tend to die together, so one that is found dead casts doubt on the rest.
    pub fn has_healthy(&self) -> bool {
        self.live() > self.on_trial && !self.is_last_news_bad
    }
}

/// Changes to the table and its counts.
impl Resources {
    pub(super) fn insert(&mut self, pool: PoolId, permit: Permit, round: u32, now: Tick) -> SlotId {
        if self.records.len() == self.records.capacity() {
            self.records.reserve_exact(growth(self.records.len()));
        }
        self.last_serial += 1;
        self.counts[State::Creating as usize] += 1;
        let slot = arena::take();
        let record = Record::new(slot, permit, self.last_serial, round, now);
        let id = self.records.insert(record) as SlotId;
        slot.adopt(pool, id);
        id
    }

    pub(super) fn remove(&mut self, id: SlotId) -> Permit {
        self.set_stuck(id, false);
        let record = self.records.remove(id as usize);
        self.counts[record.state as usize] -= 1;
        record.slot.vacate();
        arena::recycle(record.slot);
        record.permit
    }

    #[inline]
    pub(super) fn set_state(&mut self, id: SlotId, state: State) {
        let record = &mut self.records[id as usize];
        // A hand-over leaves the state as it is. Writing the counts anyway would stall the next sum of them.
        if !record.is_stuck && record.state != state {
            self.counts[record.state as usize] -= 1;
            self.counts[state as usize] += 1;
        }
        record.state = state;
    }

    #[inline]
    pub fn set_idle(&mut self, id: SlotId) {
        self.set_state(id, State::Idle);
    }

    pub(super) fn set_stuck(&mut self, id: SlotId, is_stuck: bool) {
        let record = &mut self.records[id as usize];
        if record.is_stuck != is_stuck {
            record.is_stuck = is_stuck;
            let in_state = &mut self.counts[record.state as usize];
            let (from, to) =
                if is_stuck { (in_state, &mut self.stuck) } else { (&mut self.stuck, in_state) };
            *from -= 1;
            *to += 1;
        }
    }

    pub(super) fn set_on_trial(&mut self, id: SlotId, is_on_trial: bool) {
        let was_on_trial = std::mem::replace(&mut self.edit(id).is_on_trial, is_on_trial);
        self.on_trial = self.on_trial + usize::from(is_on_trial) - usize::from(was_on_trial);
    }

    /// Gives back the memory of a pool that was once huge, so that no later sweep pays for it.
    pub fn shrink(&mut self) {
        if self.records.len() < self.records.capacity() / 8 {
            self.records.shrink_to_fit();
        }
    }
}

/// Trust and age. A suspect resource is validated before its next loan. Suspecting all of them at once
/// starts a new *epoch*, and only a resource that was trusted in the current one is not suspect.
impl Resources {
    #[inline]
    fn epoch(&self) -> u64 {
        self.suspicions + 1
    }

    #[inline]
    pub fn is_suspect(&self, id: SlotId) -> bool {
        self[id].trusted_in != self.epoch()
    }

    #[inline]
    pub(super) fn trust(&mut self, id: SlotId, at: Tick) {
        let (epoch, record) = (self.epoch(), self.edit(id));
        (record.trusted_in, record.trusted_at) = (epoch, at);
        self.is_last_news_bad = false;
    }

    /// Call this with no slot hot, so that the next sound return is seen.
    pub fn note_dead(&mut self) {
        self.is_last_news_bad = true;
    }

    pub fn suspect_all(&mut self) {
        self.suspicions += 1;
    }

    /// Accounts for time that passed while the clocks stood still.
    pub fn age_all(&mut self, by: Span) {
        let earlier = |tick: Tick| Tick(tick.0.saturating_sub(by.0));
        for (_, record) in &mut self.records {
            record.used_at = earlier(record.used_at);
            if record.expires != Tick::NEVER {
                record.expires = earlier(record.expires);
            }
        }
    }
}

/// Loans and returns.
impl Resources {
    #[inline(always)]
    pub(super) fn lend(&mut self, id: SlotId, borrower: &Borrower, now: Tick) -> Loan {
        let has_unread_reply = self[id].state == State::ReplyUnread;
        self.set_state(id, State::Lent);
        self.loans += 1;
        let record = self.edit(id);
        record.uses += 1;
        record.is_validated_since_loan = false;
        slots::lend(record.slot, borrower, has_unread_reply, now)
    }

    /// Stops counting a loan that its caller never used.
    pub fn undo_loan(&mut self, id: SlotId) {
        self.loans -= 1;
        let record = self.edit(id);
        record.uses -= 1;
        record.is_leak_reported = false;
    }

    /// A resource has come back, and will be kept. After a scope that failed, it is suspect.
    #[inline]
    pub fn note_return(&mut self, id: SlotId, returning: &Returning) {
        let now = returning.slot.stamp();
        self.trust(id, now);
        let record = self.edit(id);
        (record.used_at, record.is_leak_reported) = (now, false);
        if returning.failed {
            record.trusted_in = 0;
        }
    }

    /// Returns whether this is the first report of the resource's current loan.
    pub fn note_leak(&mut self, id: SlotId) -> bool {
        !std::mem::replace(&mut self.edit(id).is_leak_reported, true)
    }

    /// The resource's reset was sent as it was returned, and the reply is still to be read.
    pub fn note_reset_sent(&mut self, id: SlotId) {
        self.set_state(id, State::ReplyUnread);
        let record = self.edit(id);
        record.hook_at = record.used_at;
    }

    /// A borrower has found no reply. Returns whether it had already been told to wait for this one.
    pub fn note_late_reply(&mut self, id: SlotId, now: Tick) -> bool {
        let record = self.edit(id);
        // The two were equal when the reset was sent, and only this method has parted them since.
        let had_waited = record.hook_at > record.used_at;
        record.hook_at = now.max(record.used_at + Span(1));
        had_waited
    }

    /// Lets callers lend and return the resource without the lock, within `limits`.
    #[inline]
    pub fn heat(&mut self, id: SlotId, limits: HotLimits) {
        let record = self.edit(id);
        record.hot_generation = record.slot.heat(limits);
        self.set_state(id, State::Hot);
    }

    /// Ends that, and counts the loans that were made meanwhile. Returns whether the resource is idle.
    #[inline]
    pub fn cool(&mut self, id: SlotId) -> bool {
        let record = &mut self.records[id as usize];
        let seen = record.slot.cool();
        let claims = seen.claims_since(record.hot_generation);
        if claims > 0 {
            let stamp = record.slot.stamp();
            record.uses += claims;
            (record.used_at, record.trusted_at) = (stamp, stamp);
            self.loans += claims;
        }
        let is_idle = seen.phase() == Phase::Idle;
        self.set_state(id, if is_idle { State::Idle } else { State::Lent });
        is_idle
    }
}

impl Index<SlotId> for Resources {
    type Output = Record;
    #[inline]
    fn index(&self, id: SlotId) -> &Record {
        &self.records[id as usize]
    }
}

/// A garbage-collected host may drop an engine that still has resources. It must not go on to use
/// that engine's jobs or returning resources, whose slots go to other pools.
impl Drop for Resources {
    fn drop(&mut self) {
        for record in self.records.drain() {
            record.slot.vacate();
            arena::recycle(record.slot);
        }
    }
}
