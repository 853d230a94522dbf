//! Everyone who is waiting, by order of service and by deadline.

use crate::engine::ordered::{Ordered, growth};
use crate::engine::{Borrower, CloseWait, Span, Tick, Ticket};
use slab::Slab;
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// What a waiter is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Goal {
    Loan,
    Open,
    Close(CloseWait),
}

pub(super) struct Waiter<W> {
    pub name: W,
    pub goal: Goal,
    pub borrower: Borrower,
    /// When this wait began. A resumed request arrived earlier than that.
    pub since: Tick,
    /// It has let others overtake once, and will not again.
    pub was_nudged: bool,
    pub is_timed_coarsely: bool,
    pub serial: u32,
}

impl<W> Waiter<W> {
    #[inline]
    pub fn new(name: W, goal: Goal, borrower: Borrower, since: Tick) -> Self {
        Self { name, goal, borrower, since, was_nudged: false, is_timed_coarsely: false, serial: 0 }
    }
}

pub(super) struct Waiters<W> {
    all: Slab<Waiter<W>>,
    /// Those who want a loan.
    queue: Ordered<(Reverse<i32>, Tick)>,
    /// The others.
    watchers: BTreeSet<(Goal, u32)>,
    deadlines: Ordered<Tick>,
    last_serial: u32,
    last_arrival: Tick,
    /// A reading of the coarse clock, the arrivals counted during it, and those of the step before.
    rush: (Tick, u32, u32),
}

impl<W> Waiters<W> {
    pub fn new() -> Self {
        Self {
            all: Slab::new(),
            queue: Ordered::new(),
            watchers: BTreeSet::new(),
            deadlines: Ordered::new(),
            last_serial: 0,
            last_arrival: Tick(0),
            rush: (Tick(0), 0, 0),
        }
    }

    /// `now`, nudged if need be so that no two callers arrive at once.
    #[inline]
    pub fn arrive(&mut self, now: Tick) -> Tick {
        self.last_arrival = now.max(self.last_arrival + Span(1));
        self.last_arrival
    }

    /// Returns how many were counted during the coarse clock's last step.
    #[inline]
    pub fn count_arrival(&mut self, coarse: Tick, lag: Span) -> u32 {
        let (reading, during, before) = self.rush;
        self.rush = match coarse - reading {
            Span::ZERO => (reading, during + 1, before),
            gap => (coarse, 1, if gap <= lag { during } else { 0 }),
        };
        self.rush.2
    }

    #[inline(always)]
    pub fn insert(
        &mut self,
        mut waiter: Waiter<W>,
        priority: i32,
        arrival: Tick,
        deadline: Tick,
    ) -> Ticket {
        if self.all.len() == self.all.capacity() {
            self.all.reserve_exact(growth(self.all.len()));
        }
        self.last_serial = self.last_serial.wrapping_add(1);
        waiter.serial = self.last_serial;
        let goal = waiter.goal;
        let index = self.all.insert(waiter) as u32;
        if goal == Goal::Loan {
            self.queue.insert(index, (Reverse(priority), arrival));
        } else {
            self.watchers.insert((goal, index));
        }
        self.deadlines.insert(index, deadline);
        Ticket { index, serial: self.last_serial, arrival, deadline }
    }

    #[inline(always)]
    pub fn remove(&mut self, index: u32) -> Waiter<W> {
        let waiter = self.all.remove(index as usize);
        if waiter.goal == Goal::Loan {
            self.queue.remove(index);
        } else {
            self.watchers.remove(&(waiter.goal, index));
        }
        self.deadlines.remove(index);
        waiter
    }

    pub fn holds(&self, ticket: Ticket) -> bool {
        self.all.get(ticket.index as usize).is_some_and(|waiter| waiter.serial == ticket.serial)
    }

    #[inline]
    pub fn get_mut(&mut self, index: u32) -> &mut Waiter<W> {
        &mut self.all[index as usize]
    }

    /// How many want a loan.
    #[inline]
    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    #[inline]
    pub fn first(&self) -> Option<u32> {
        self.queue.first()
    }

    pub fn last(&self) -> Option<u32> {
        self.queue.last()
    }

    /// When a queued caller first asked.
    #[inline]
    pub fn arrival(&self, index: u32) -> Tick {
        self.queue.key(index).1
    }

    #[inline]
    pub fn has_watchers(&self) -> bool {
        !self.watchers.is_empty()
    }

    pub fn watching(&self, goal: Goal) -> Option<u32> {
        self.watchers.range((goal, 0)..=(goal, u32::MAX)).next().map(|&(_, index)| index)
    }

    pub fn soonest(&self) -> Option<(u32, Tick)> {
        self.deadlines.first().map(|index| (index, self.deadlines.key(index)))
    }

    /// Gives back the memory of a crowd that has gone.
    pub fn shrink(&mut self) {
        if self.is_empty() {
            (self.all, self.queue, self.deadlines) = (Slab::new(), Ordered::new(), Ordered::new());
        }
    }
}
