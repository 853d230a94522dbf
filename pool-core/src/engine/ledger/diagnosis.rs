//! Every number and sentence that the ledger gives out.

use super::resources::{Entry, State};
use super::waiters::Goal;
use super::{Ledger, Step};
use crate::engine::slots::Phase;
use crate::engine::{Borrower, SlotId, Span, Tick};
use crate::error::{Cause, Error, ErrorKind, Fault};
use crate::event::{Event, EventKind, Hook};
use crate::stats::{Holder, ResourceInfo, ResourceState, Stats};
use crate::text::{Plain, Roughly};
use std::collections::BTreeMap;
use std::fmt::Display;

const HOLDERS_NAMED: usize = 3;
/// `stats` must read each hot slot, so it cools all but this many, and the next call is cheap.
const MOST_READ: usize = 16;
/// Up to this size, every timeout gets a census of its own.
const SMALL_POOL: usize = 256;

/// Who held what at one moment, so that a storm of timeouts does not search the pool for each one.
pub(super) struct Census {
    good_until: Tick,
    oldest: Vec<Sighting>,
    /// The oldest loan of each borrower that has a name.
    by_borrower: BTreeMap<u32, Sighting>,
}

/// A slot, and the generation of its loan.
type Sighting = (SlotId, u64);

fn holder(entry: &Entry, lent_at: Tick, now: Tick) -> Holder {
    Holder { held_for: (now - lent_at).into(), site: entry.slot.site().describe() }
}

impl<W: Clone> Ledger<W> {
    pub fn stats(&mut self) -> Stats {
        self.cool_beyond(MOST_READ);
        self.tally()
    }

    fn tally(&self) -> Stats {
        let count = |state| self.resources.count(state);
        let (mut hot_idle, mut claims) = (0, 0);
        for entry in self.hot.run().map(|id| &self.resources[id]) {
            let seen = entry.slot.peek();
            hot_idle += usize::from(seen.phase() == Phase::Idle);
            claims += seen.claims_since(entry.hot_generation);
        }
        self.acquired_floor.update(|floor| floor.max(self.totals.acquired + claims));
        Stats {
            size: self.resources.unstuck() - count(State::Creating),
            idle: count(State::Idle) + hot_idle + self.resources.resetting(),
            in_use: count(State::Lent) + self.hot.len() - hot_idle,
            creating: count(State::Creating),
            waiting: self.waiters.queued(),
            stuck: self.resources.stuck(),
            breaker_open: self.breaker.is_open(),
            min_size: self.limits.min_size,
            max_size: self.limits.max_size,
            max_idle: self.limits.max_idle.min(self.limits.max_size),
            acquired: self.acquired_floor.get(),
            ..self.totals
        }
    }

    pub fn snapshot(&self, now: Tick) -> Vec<ResourceInfo> {
        let mut rows: Vec<_> =
            self.resources.iter().map(|(_, entry)| describe(entry, now)).collect();
        rows.sort_unstable_by_key(|row| row.id);
        rows
    }

    fn say(&self, what: impl Display) -> String {
        format!("pool \"{}\": {what}", Plain(&self.charter.options.name))
    }

    fn counts(&self) -> String {
        let stats = self.tally();
        let mut text =
            format!("{} of {} in use, {} waiting", stats.in_use, stats.max_size, stats.waiting);
        for (count, label) in [
            (stats.creating, "being created"),
            (self.resources.resetting(), "being reset"),
            (self.resources.count(State::Validating), "being validated"),
            (self.resources.retiring(), "being destroyed"),
            (stats.stuck, "stuck in a hook"),
        ] {
            if count > 0 {
                text += &format!(", {count} {label}");
            }
        }
        text
    }

    #[cold]
    pub(super) fn closed(&self) -> Error {
        Error::new(ErrorKind::PoolClosed, self.say("closed"), None)
    }

    #[cold]
    pub(super) fn queue_full(&self) -> Error {
        let options = &self.charter.options;
        let (name, limit) = (options.dialect.spell("max_waiters", false), options.max_waiters);
        let message = self.say(format_args!("queue full, {name} is {limit} ({})", self.counts()));
        Error::new(ErrorKind::QueueFull, message, None)
    }

    #[cold]
    pub(super) fn unavailable(&self) -> Error {
        let last = self.breaker.last.as_ref().map_or("", |(fault, _)| &fault.text);
        let message = self.say(format_args!("unavailable, and retrying; {last}"));
        Error::new(ErrorKind::Unavailable, message, self.breaker.cause())
    }

    pub(super) fn take_census(&mut self, step: &mut Step<'_, W>) {
        let now = step.now();
        let is_recent = self.census.as_ref().is_some_and(|census| now < census.good_until);
        if is_recent && self.resources.total() > SMALL_POOL {
            return;
        }
        let lent = self.resources.iter().filter(|(_, it)| it.slot.peek().phase() == Phase::Lent);
        let mut lent: Vec<_> = lent.collect();
        lent.sort_by_cached_key(|(_, entry)| (entry.slot.stamp(), entry.serial));
        let sight = |&(id, entry): &(SlotId, &Entry)| (id, entry.slot.peek().generation());
        self.census = Some(Census {
            good_until: now + self.sweep_gap(),
            oldest: lent.iter().take(HOLDERS_NAMED).map(sight).collect(),
            by_borrower: lent.iter().rev().map(|it| (it.1.slot.holder(), sight(it))).collect(),
        });
    }

    fn still_held(&self, &(id, generation): &Sighting, now: Tick) -> Option<Holder> {
        let entry = self.resources.get(id)?;
        let seen = entry.slot.peek();
        let is_same_loan = seen.phase() == Phase::Lent && seen.generation() == generation;
        is_same_loan.then(|| holder(entry, entry.slot.stamp(), now))
    }

    /// Counts and reports the timeout of a waiter that is still queued. A census has been taken.
    pub(super) fn timed_out(&mut self, index: u32, step: &mut Step<'_, W>) -> Error {
        let now = step.now();
        let waiter = self.waiters.get_mut(index);
        let (caller, goal, since) = (waiter.borrower.id, waiter.goal, waiter.since);
        let (lack, since) = match goal {
            Goal::Loan => ("nothing free", self.waiters.arrival(index).min(since)),
            _ => ("not open", since),
        };
        let mut text =
            format!("{lack} after {} ({})", Roughly((now - since).into()), self.counts());
        if let Some(census) = &self.census {
            let oldest = census.oldest.iter().filter_map(|loan| self.still_held(loan, now));
            for (rank, holder) in oldest.enumerate() {
                text += &format!("; {} {holder}", if rank == 0 { "oldest loan" } else { "then" });
            }
            let own = census.by_borrower.get(&caller).filter(|_| caller != Borrower::ANONYMOUS);
            if let Some(holder) = own.and_then(|loan| self.still_held(loan, now)) {
                text += &format!("; the caller itself holds one ({holder}): reuse or release it");
            }
        }
        if let Some((fault, at)) = &self.breaker.last {
            text += &format!("; {} ago, {}", Roughly((now - *at).into()), fault.text);
        }
        self.totals.timeouts += 1;
        self.report(EventKind::Timeout, &text, None, false, step);
        Error::new(ErrorKind::AcquireTimeout, self.say(text), self.breaker.cause())
    }

    fn report(
        &self,
        kind: EventKind,
        what: impl Display,
        cause: Option<Cause>,
        is_warning: bool,
        step: &mut Step<'_, W>,
    ) {
        step.effects.events.push(Event { kind, message: self.say(what), cause, is_warning });
    }

    pub(super) fn report_create(&mut self, id: SlotId, took: Span, step: &mut Step<'_, W>) {
        self.totals.created += 1;
        self.totals.create_time += took.into();
        let (serial, took) = (self.resources[id].serial, took.into());
        let what = format_args!("created resource {serial} in {}", Roughly(took));
        self.report(EventKind::Create(took), what, None, false, step);
    }

    pub(super) fn report_destroy(&mut self, id: SlotId, step: &mut Step<'_, W>) {
        self.totals.destroyed += 1;
        let Entry { serial, reason, .. } = self.resources[id];
        let what = format_args!("destroyed resource {serial} ({})", reason.name());
        self.report(EventKind::Destroy(reason), what, None, false, step);
    }

    fn blame(&self, hook: Hook, fault: &Fault) -> String {
        format!("{} failed: {}", self.charter.options.dialect.spell(hook.name(), false), fault.text)
    }

    pub(super) fn report_failure(&self, hook: Hook, fault: Fault, step: &mut Step<'_, W>) {
        self.report(
            EventKind::HookFailure(hook),
            self.blame(hook, &fault),
            fault.cause,
            true,
            step,
        );
    }

    /// Returns the fault as later errors will quote it.
    pub(super) fn report_create_failure(
        &self,
        hook: Hook,
        fault: Fault,
        step: &mut Step<'_, W>,
    ) -> Fault {
        let fault = Fault { text: self.blame(hook, &fault), ..fault };
        // An hour's outage would otherwise log one line some 15,000 times.
        let is_news = !self.breaker.is_open()
            || self.breaker.last.as_ref().is_none_or(|(last, _)| last.text != fault.text);
        self.report(EventKind::HookFailure(hook), &fault.text, fault.cause.clone(), is_news, step);
        fault
    }

    pub(super) fn report_breaker(&self, step: &mut Step<'_, W>) {
        if self.breaker.is_open() {
            let last = self.breaker.last.as_ref().map_or("", |(fault, _)| &fault.text);
            let what = format_args!("breaker open, so callers fail at once; {last}");
            self.report(EventKind::BreakerOpen, what, self.breaker.cause(), true, step);
        } else {
            let what = "breaker closed; creates work again";
            self.report(EventKind::BreakerClose, what, None, false, step);
        }
    }

    pub(super) fn report_leak(
        &mut self,
        id: SlotId,
        lent_at: Tick,
        collected: bool,
        step: &mut Step<'_, W>,
    ) {
        if std::mem::replace(&mut self.resources[id].leak_reported, true) {
            return;
        }
        self.totals.leaks += 1;
        let entry = &self.resources[id];
        let holder = holder(entry, lent_at, step.now());
        let fate = if collected { "was dropped unreleased after" } else { "has been on loan for" };
        let what = format!("possible leak: resource {} {fate} {holder}", entry.serial);
        self.report(EventKind::Leak(holder), what, None, true, step);
    }
}

fn describe(entry: &Entry, now: Tick) -> ResourceInfo {
    let (seen, stamp) = (entry.slot.peek(), entry.slot.stamp());
    let state = match (entry.state(), seen.phase()) {
        _ if entry.is_stuck() => ResourceState::Stuck,
        (State::Creating, _) => ResourceState::Creating,
        (State::Validating, _) => ResourceState::Validating,
        (State::Idle, _) | (State::Hot, Phase::Idle) => ResourceState::Idle,
        (State::Hot | State::Lent, Phase::Lent) => ResourceState::InUse,
        (State::Hot | State::Lent | State::ReplyUnread | State::Resetting, _) => {
            ResourceState::Resetting
        }
        _ => ResourceState::Destroying,
    };
    let claims =
        if entry.state() == State::Hot { seen.claims_since(entry.hot_generation) } else { 0 };
    let uses = entry.uses + claims;
    ResourceInfo {
        id: entry.serial,
        state,
        age: (now - entry.born).into(),
        last_use: (uses > 0).then(|| (now - stamp).into()),
        uses,
        holder: (state == ResourceState::InUse).then(|| holder(entry, stamp, now)),
    }
}
