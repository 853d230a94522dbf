//! Everyone who is waiting, by order of service and by deadline, and when a thread may overtake them.

mod arrivals;
mod overload;

pub(super) use overload::Cause;

use super::config::Config;
use super::effects::Outcome;
use super::ordered::{Ordered, growth};
use super::request::{CloseWait, Request, Ticket};
use super::slots::Borrower;
use super::slots::Site;
use super::step::Step;
use crate::clock::{Span, Tick};
use arrivals::Arrivals;
use overload::{Choice, Overload, with_margin};
use slab::Slab;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

/// How long after a thread's arrival running threads may overtake it. Handing every release to a
/// sleeping thread would cost a context switch each time.
const OVERTAKING: Span = Span::millis(1);
/// If a pool's only resource was lent this often while a nudged thread woke, changing hands costs more than
/// its loans do. So the running thread keeps it for one more turn. Without that, the benchmark
/// "2 on a pool of 1" takes over three times as long.
const BRISK_CLAIMS: u64 = 8;
/// The turn is short, since the resource lies idle for the rest of it if the running thread stops.
const BRISK_TURN: Span = Span(250_000);

/// A waiter's place in the table, valid until its wait ends.
pub(super) type WaiterId = u32;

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
    since: Tick,
    /// It has let others overtake once, and will not again.
    was_nudged: bool,
    is_timed_coarsely: bool,
    serial: u32,
}

/// The times of one wait.
pub(super) struct Times {
    since: Tick,
    arrival: Tick,
    deadline: Tick,
    is_coarse: bool,
}

pub(super) struct Queue<W> {
    waiters: Slab<Waiter<W>>,
    /// Those who want a loan, by priority and then arrival.
    for_loans: Ordered<(Reverse<i32>, Tick)>,
    for_open_or_close: BTreeSet<(Goal, WaiterId)>,
    deadlines: Ordered<Tick>,
    last_serial: u32,
    arrivals: Arrivals,
    /// While this is set, the first waiter has been nudged, and running threads may take what is returned.
    overtaking_until: Option<Tick>,
    overload: Overload,
    waited: u64,
    wait_nanos: u128,
}

/// Who is waiting.
impl<W: Clone> Queue<W> {
    pub fn new() -> Self {
        Self {
            waiters: Slab::new(),
            for_loans: Ordered::new(),
            for_open_or_close: BTreeSet::new(),
            deadlines: Ordered::new(),
            last_serial: 0,
            arrivals: Arrivals::default(),
            overtaking_until: None,
            overload: Overload::default(),
            waited: 0,
            wait_nanos: 0,
        }
    }

    /// How many want a loan.
    #[inline]
    pub fn borrowers(&self) -> usize {
        self.for_loans.len()
    }

    /// How many need a resource to be got ready. While threads may overtake, one is ready already.
    #[inline]
    pub fn demand(&self) -> usize {
        if self.overtaking_until.is_some() { 0 } else { self.borrowers() }
    }

    /// Whether nobody is waiting for anything.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    #[inline]
    pub fn first(&self) -> Option<WaiterId> {
        self.for_loans.first()
    }

    pub fn last(&self) -> Option<WaiterId> {
        self.for_loans.last()
    }

    #[inline]
    pub fn has_open_or_close(&self) -> bool {
        !self.for_open_or_close.is_empty()
    }

    #[inline]
    pub fn has_open(&self) -> bool {
        self.has_open_or_close() && self.waiting_for(Goal::Open).is_some()
    }

    /// Someone who is waiting for `open`, or for one kind of `close`.
    pub fn waiting_for(&self, goal: Goal) -> Option<WaiterId> {
        self.for_open_or_close.range((goal, 0)..=(goal, WaiterId::MAX)).next().map(|&(_, id)| id)
    }

    /// The ticket's waiter, unless its wait has ended.
    pub fn find(&self, ticket: Ticket) -> Option<WaiterId> {
        let waiter = self.waiters.get(ticket.index as usize)?;
        (waiter.serial == ticket.serial).then_some(ticket.index)
    }

    #[inline]
    pub fn get(&self, id: WaiterId) -> &Waiter<W> {
        &self.waiters[id as usize]
    }

    /// When a waiter first asked, which for a resumed request was before this wait.
    pub fn asked_at(&self, id: WaiterId) -> Tick {
        let Waiter { goal, since, .. } = *self.get(id);
        if goal == Goal::Loan { self.for_loans.key(id).1.min(since) } else { since }
    }

    pub fn next_deadline(&self) -> Tick {
        self.deadlines.first().map_or(Tick::NEVER, |id| self.deadlines.key(id))
    }

    pub fn first_overdue(&self, now: Tick) -> Option<WaiterId> {
        self.deadlines.first().filter(|&id| self.deadlines.key(id) <= now)
    }

    /// How many callers have had to queue, and the sum of their finished waits.
    pub fn totals(&self) -> (u64, Duration) {
        let (secs, nanos) = (self.wait_nanos / 1_000_000_000, self.wait_nanos % 1_000_000_000);
        (self.waited, Duration::new(secs as u64, nanos as u32))
    }
}

/// Joining and leaving.
impl<W: Clone> Queue<W> {
    /// Works out the times of a caller who must queue. A resumed request keeps its place and deadline.
    #[inline]
    pub fn arrive(&mut self, request: &Request, config: &Config, step: &mut Step<'_, W>) -> Times {
        let timeout = request.timeout.or(config.options.acquire_timeout);
        let is_coarse = !request.borrower.is_thread
            && self.arrivals.count_task(timeout, || step.coarse(), config.lag);
        let since = if is_coarse { step.coarse() } else { step.now() };
        let (arrival, deadline) = match request.resume {
            Some(earlier) => (earlier.arrival, earlier.deadline),
            None => (self.arrivals.next(since), step.latest() + timeout),
        };
        Times { since, arrival, deadline, is_coarse }
    }

    /// A ticket for a caller who waits outside the queue, so that it keeps its place and its deadline
    /// if it must queue later.
    pub fn reserve_place(&mut self, now: Tick, timeout: Span) -> Ticket {
        Ticket::unqueued(self.arrivals.next(now), now + timeout)
    }

    /// `borrower` is the request's, once it has been through `identify`.
    #[inline(always)]
    pub fn wait_for_loan(
        &mut self,
        name: W,
        borrower: Borrower,
        request: &Request,
        times: Times,
        step: &mut Step<'_, W>,
    ) -> Ticket {
        let ticket = self.insert(name, Goal::Loan, borrower, times, step);
        self.for_loans.insert(ticket.index, (Reverse(request.priority), ticket.arrival));
        self.waited += u64::from(request.resume.is_none_or(Ticket::is_unqueued));
        self.end_overtaking();
        ticket
    }

    pub fn wait_for_open_or_close(
        &mut self,
        name: W,
        goal: Goal,
        timeout: Span,
        step: &mut Step<'_, W>,
    ) -> Ticket {
        let now = step.now();
        let times = Times { since: now, arrival: now, deadline: now + timeout, is_coarse: false };
        let ticket = self.insert(name, goal, Borrower::task(Site::UNKNOWN), times, step);
        self.for_open_or_close.insert((goal, ticket.index));
        ticket
    }

    #[inline(always)]
    fn insert(
        &mut self,
        name: W,
        goal: Goal,
        borrower: Borrower,
        times: Times,
        step: &mut Step<'_, W>,
    ) -> Ticket {
        if self.waiters.len() == self.waiters.capacity() {
            self.waiters.reserve_exact(growth(self.waiters.len()));
        }
        self.last_serial = self.last_serial.wrapping_add(1);
        let (Times { since, arrival, deadline, is_coarse }, serial) = (times, self.last_serial);
        let waiter = Waiter {
            name,
            goal,
            borrower,
            since,
            was_nudged: false,
            is_timed_coarsely: is_coarse,
            serial,
        };
        let index = self.waiters.insert(waiter) as WaiterId;
        self.deadlines.insert(index, deadline);
        step.timer.tick_by(deadline);
        Ticket { index, serial, arrival, deadline }
    }

    #[inline(always)]
    pub fn remove(&mut self, id: WaiterId, step: &mut Step<'_, W>) -> Waiter<W> {
        let waiter = self.waiters.remove(id as usize);
        self.deadlines.remove(id);
        if waiter.goal == Goal::Loan {
            self.for_loans.remove(id);
            let left = if waiter.is_timed_coarsely { step.coarse() } else { step.now() };
            self.wait_nanos += u128::from((left - waiter.since).0);
            self.end_overtaking();
            if self.borrowers() == 0 {
                self.overload.forget();
            }
        } else {
            self.for_open_or_close.remove(&(waiter.goal, id));
        }
        waiter
    }

    /// Ends a wait with `outcome`.
    pub fn wake(&mut self, id: WaiterId, outcome: Outcome, step: &mut Step<'_, W>) {
        let waiter = self.remove(id, step);
        step.effects.wakes.push((waiter.name, outcome));
    }

    /// Gives back the memory of a crowd that has gone.
    pub fn shrink(&mut self) {
        if self.is_empty() {
            self.waiters = Slab::new();
            (self.for_loans, self.deadlines) = (Ordered::new(), Ordered::new());
        }
    }
}

/// Overload.
impl<W: Clone> Queue<W> {
    /// Who is served next: the first, unless that is about to give up.
    #[inline]
    pub fn next(&mut self, step: &mut Step<'_, W>) -> Option<WaiterId> {
        let first = self.first()?;
        let other = self.overload.has_signs().then(|| self.in_place_of(first, step.now()));
        Some(other.flatten().unwrap_or(first))
    }

    #[inline(never)]
    fn in_place_of(&mut self, first: WaiterId, now: Tick) -> Option<WaiterId> {
        let (priority, arrival) = self.for_loans.key(first);
        let (age, timeout) = (now - arrival, self.deadlines.key(first) - arrival);
        let oldest_with_time = match self.overload.choose(age, timeout, self.borrowers(), now) {
            Choice::First => return None,
            Choice::Newest => None,
            Choice::FirstAfter(moment) => self.for_loans.first_after((priority, moment)),
        };
        let oldest_with_time = oldest_with_time.filter(|&it| self.for_loans.key(it).0 == priority);
        oldest_with_time.or_else(|| {
            // If all came together, nobody would gain from another order.
            let newest = self.for_loans.last_up_to((priority, Tick::NEVER))?;
            (with_margin(now - self.for_loans.key(newest).1) < age).then_some(newest)
        })
    }

    /// Takes a waiter out to be lent a resource.
    #[inline(always)]
    pub fn remove_served(&mut self, id: WaiterId, step: &mut Step<'_, W>) -> Waiter<W> {
        self.overload.note_served(step.earliest() - self.for_loans.key(id).1);
        self.remove(id, step)
    }

    /// Takes out a waiter who will wait no longer.
    pub fn remove_unserved(
        &mut self,
        id: WaiterId,
        cause: Cause,
        step: &mut Step<'_, W>,
    ) -> Waiter<W> {
        if self.first() == Some(id) {
            self.overload.note_giving_up(cause, step.now() - self.asked_at(id), step.now());
        }
        self.remove(id, step)
    }

    #[inline]
    pub fn note_return(&mut self, held: Span, resources: usize) {
        self.overload.note_return(held, resources);
    }

    pub fn note_interruption(&mut self, held: Span, now: Tick) {
        self.overload.note_interruption(held, now);
    }
}

/// Overtaking. A release may leave its resource to running threads, and *nudge* the first waiter: wake it
/// with nothing in hand. When that thread runs, or its millisecond is up, releases go to the queue again.
impl<W: Clone> Queue<W> {
    #[inline]
    pub fn overtaking_until(&self) -> Option<Tick> {
        self.overtaking_until
    }

    /// The waiter who must be handed a resource that has just come back. `None` if nobody is waiting,
    /// or if running threads may go first, in which case the first waiter is nudged.
    #[inline]
    pub fn next_unless_overtaken(&mut self, step: &mut Step<'_, W>) -> Option<WaiterId> {
        let first = self.next(step)?;
        let is_out_of_turn = self.first() != Some(first);
        let waiter = &mut self.waiters[first as usize];
        if !waiter.borrower.is_thread || is_out_of_turn {
            return Some(first);
        }
        let until = self.for_loans.key(first).1 + OVERTAKING;
        if step.now() >= until {
            return Some(first);
        }
        if !waiter.was_nudged {
            waiter.was_nudged = true;
            step.effects.nudge = Some(waiter.name.clone());
            self.overtaking_until = Some(until);
        }
        self.overtaking_until.is_none().then_some(first)
    }

    /// The nudged thread is running. `claims` is how often the pool's only resource was lent meanwhile.
    pub fn nudged(&mut self, claims: u64, step: &mut Step<'_, W>) {
        match self.overtaking_until {
            Some(until) if claims >= BRISK_CLAIMS => {
                let turn_ends = until.min(step.now() + BRISK_TURN);
                step.timer.tick_by(turn_ends);
            }
            _ => self.end_overtaking(),
        }
    }

    #[inline]
    pub fn end_overtaking(&mut self) {
        self.overtaking_until = None;
    }

    #[inline]
    pub fn end_overtaking_if_due(&mut self, step: &mut Step<'_, W>) {
        self.overtaking_until.take_if(|until| step.now() >= *until);
    }
}
