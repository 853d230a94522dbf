//! Who held what at one moment, kept so that a storm of timeouts does not search the pool for each one.

use super::inventory::{Record, Resources};
use super::slots::Borrower;
use super::slots::{Phase, SlotId};
use super::timer::sweep_gap;
use crate::clock::Tick;
use crate::stats::Holder;
use std::collections::BTreeMap;

/// How many of the oldest loans a timeout names.
const NAMED: usize = 3;
/// A pool up to this size is searched afresh at every tick that has a timeout.
const SMALL_POOL: usize = 256;

/// A slot, and the generation of its loan.
type LoanId = (SlotId, u64);

#[derive(Default)]
pub(super) struct Holders {
    good_until: Tick,
    oldest: Vec<LoanId>,
    /// The oldest loan of each borrower.
    by_borrower: BTreeMap<u32, LoanId>,
}

impl Holders {
    /// Searches the pool again, unless it is large and was searched lately.
    pub fn refresh(&mut self, resources: &Resources, now: Tick) {
        if now < self.good_until && resources.total() > SMALL_POOL {
            return;
        }
        let lent = resources.iter().filter(|(_, it)| it.slot.peek().phase() == Phase::Lent);
        let mut lent: Vec<_> = lent.collect();
        lent.sort_by_cached_key(|(_, record)| (record.slot.stamp(), record.serial));
        let loan = |&(id, record): &(SlotId, &Record)| (id, record.slot.peek().generation());
        *self = Self {
            good_until: now + sweep_gap(resources.total()),
            oldest: lent.iter().take(NAMED).map(loan).collect(),
            by_borrower: lent.iter().rev().map(|it| (it.1.slot.holder(), loan(it))).collect(),
        };
    }

    /// The part of a timeout's message that names the oldest loans, and any that `caller` itself holds.
    pub fn describe(&self, caller: &Borrower, resources: &Resources, now: Tick) -> String {
        let mut text = String::new();
        let oldest = self.oldest.iter().filter_map(|loan| still_held(loan, resources, now));
        for (rank, holder) in oldest.enumerate() {
            text += &format!("; {} {holder}", if rank == 0 { "oldest loan" } else { "then" });
        }
        let own = self.by_borrower.get(&caller.id).filter(|_| caller.id != Borrower::ANONYMOUS);
        if let Some(holder) = own.and_then(|loan| still_held(loan, resources, now)) {
            text += &format!("; the caller itself holds one ({holder}): reuse or release it");
        }
        text
    }
}

fn still_held(&(id, generation): &LoanId, resources: &Resources, now: Tick) -> Option<Holder> {
    let record = resources.get(id)?;
    let seen = record.slot.peek();
    let is_same_loan = seen.phase() == Phase::Lent && seen.generation() == generation;
    is_same_loan.then(|| record.holder(record.slot.stamp(), now))
}
