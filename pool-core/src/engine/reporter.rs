//! Words the pool's events and errors, and keeps the totals of what it has reported.

use super::breaker::Breaker;
use super::config::Config;
use super::inventory::Record;
use super::step::Step;
use crate::clock::{Span, Tick};
use crate::error::{Cause, Error, ErrorKind, Fault};
use crate::event::{Event, EventKind, Hook};
use crate::stats::Stats;
use crate::text::{Plain, Roughly};
use std::cell::Cell;
use std::fmt::Display;
use std::sync::Arc;

/// A pool counts as overloaded for this long after it passes a waiter over, so that a load near its
/// capacity does not fill the log.
const OVERLOAD_LINGERS: Span = Span::secs(5);

pub(super) struct Reporter {
    config: Arc<Config>,
    /// Only the totals of events are kept up.
    totals: Stats,
    /// Undoing a loan lowers the count of loans, but a total that was given out must never fall.
    most_loans: Cell<u64>,
    /// When an overload that has been reported is over, unless more waiters are passed over.
    overloaded_until: Option<Tick>,
}

/// Totals.
impl Reporter {
    pub fn new(config: &Arc<Config>) -> Self {
        let (totals, most_loans, overloaded_until) = Default::default();
        Self { config: config.clone(), totals, most_loans, overloaded_until }
    }

    /// The totals of events, with `acquired` from the present count of `loans`.
    pub fn totals(&self, loans: u64) -> Stats {
        self.most_loans.update(|most| most.max(loans));
        Stats { acquired: self.most_loans.get(), overloaded: self.is_overloaded(), ..self.totals }
    }
}

/// Errors. `counts` says what the pool's resources are doing.
impl Reporter {
    #[cold]
    pub fn closed(&self) -> Error {
        Error::new(ErrorKind::PoolClosed, self.say("closed"), None)
    }

    #[cold]
    pub fn queue_full(&self, counts: &str) -> Error {
        let options = &self.config.options;
        let (name, limit) = (options.dialect.spell("max_waiters", false), options.max_waiters);
        let message = self.say(format_args!("queue full, {name} is {limit} ({counts})"));
        Error::new(ErrorKind::QueueFull, message, None)
    }

    #[cold]
    pub fn unavailable(&self, breaker: &Breaker) -> Error {
        let message =
            self.say(format_args!("unavailable, and retrying; {}", last_failure(breaker)));
        Error::new(ErrorKind::Unavailable, message, breaker.cause())
    }

    /// Reports a timeout that `text` describes, and returns the caller's error.
    pub fn timed_out<W>(
        &mut self,
        mut text: String,
        breaker: &Breaker,
        step: &mut Step<'_, W>,
    ) -> Error {
        if let Some((failure, at)) = breaker.last_failure() {
            text += &format!("; {} ago, {failure}", Roughly((step.now() - at).into()));
        }
        self.totals.timeouts += 1;
        self.inform(EventKind::Timeout, &text, step);
        Error::new(ErrorKind::AcquireTimeout, self.say(text), breaker.cause())
    }
}

/// Overload.
impl Reporter {
    pub fn is_overloaded(&self) -> bool {
        self.overloaded_until.is_some()
    }

    pub fn overload_began<W>(&self, counts: &str, step: &mut Step<'_, W>) {
        let what =
            format_args!("overloaded: waiters are giving up, so the newest go first ({counts})");
        self.warn(EventKind::Overload, what, None, step);
    }

    pub fn passed_over<W>(&mut self, step: &mut Step<'_, W>) {
        let overloaded_until = step.now() + OVERLOAD_LINGERS;
        self.totals.served_out_of_turn += 1;
        self.overloaded_until = Some(overloaded_until);
        step.timer.tick_by(overloaded_until);
    }

    pub fn end_overload_if_due<W>(&mut self, step: &mut Step<'_, W>) {
        if self.overloaded_until.is_some_and(|until| !step.must_wait_until(until)) {
            self.end_overload(step);
        }
    }

    pub fn end_overload<W>(&mut self, step: &mut Step<'_, W>) {
        if self.overloaded_until.take().is_some() {
            self.inform(EventKind::OverloadEnd, "no longer overloaded", step);
        }
    }
}

/// Events.
impl Reporter {
    pub fn created<W>(&mut self, record: &Record, took: Span, step: &mut Step<'_, W>) {
        let took = took.into();
        self.totals.created += 1;
        self.totals.create_time += took;
        let what = format_args!("created resource {} in {}", record.serial, Roughly(took));
        self.inform(EventKind::Create(took), what, step);
    }

    pub fn destroyed<W>(&mut self, record: &Record, step: &mut Step<'_, W>) {
        self.totals.destroyed += 1;
        let what = format_args!("destroyed resource {} ({})", record.serial, record.reason.name());
        self.inform(EventKind::Destroy(record.reason), what, step);
    }

    pub fn hook_failed<W>(&self, hook: Hook, fault: Fault, step: &mut Step<'_, W>) {
        self.warn(EventKind::HookFailure(hook), self.blame(hook, &fault), fault.cause, step);
    }

    /// Reports a failure that `breaker` has yet to hear of. Returns the fault as later errors will quote it.
    pub fn create_failed<W>(
        &mut self,
        hook: Hook,
        fault: Fault,
        breaker: &Breaker,
        step: &mut Step<'_, W>,
    ) -> Fault {
        self.totals.create_failures += 1;
        let fault = Fault { text: self.blame(hook, &fault), ..fault };
        step.effects.events.push(Event {
            kind: EventKind::HookFailure(hook),
            pool: self.config.options.name.clone(),
            message: self.say(&fault.text),
            cause: fault.cause.clone(),
            // An hour's outage would otherwise log one line some 15,000 times.
            is_warning: !breaker.is_open() || last_failure(breaker) != fault.text,
        });
        fault
    }

    pub fn breaker_opened<W>(&self, breaker: &Breaker, step: &mut Step<'_, W>) {
        let what = format_args!(
            "breaker open, so callers fail at once unless a loan can serve them; {}",
            last_failure(breaker)
        );
        self.warn(EventKind::BreakerOpen, what, breaker.cause(), step);
    }

    pub fn breaker_closed<W>(&self, step: &mut Step<'_, W>) {
        self.inform(EventKind::BreakerClose, "breaker closed; creates work again", step);
    }

    pub fn leaked<W>(
        &mut self,
        record: &Record,
        lent_at: Tick,
        was_collected: bool,
        step: &mut Step<'_, W>,
    ) {
        self.totals.leaks += 1;
        let holder = record.holder(lent_at, step.now());
        let fate =
            if was_collected { "was dropped unreleased after" } else { "has been on loan for" };
        let what = format!("possible leak: resource {} {fate} {holder}", record.serial);
        self.warn(EventKind::Leak(holder), what, None, step);
    }

    fn inform<W>(&self, kind: EventKind, what: impl Display, step: &mut Step<'_, W>) {
        let pool = self.config.options.name.clone();
        let event = Event { kind, pool, message: self.say(what), cause: None, is_warning: false };
        step.effects.events.push(event);
    }

    fn warn<W>(
        &self,
        kind: EventKind,
        what: impl Display,
        cause: Option<Cause>,
        step: &mut Step<'_, W>,
    ) {
        let pool = self.config.options.name.clone();
        let event = Event { kind, pool, message: self.say(what), cause, is_warning: true };
        step.effects.events.push(event);
    }

    fn say(&self, what: impl Display) -> String {
        format!("pool \"{}\": {what}", Plain(&self.config.options.name))
    }

    fn blame(&self, hook: Hook, fault: &Fault) -> String {
        format!("{} failed: {}", self.config.options.dialect.spell(hook.name(), false), fault.text)
    }
}

fn last_failure(breaker: &Breaker) -> &str {
    breaker.last_failure().map_or("", |(text, _)| text)
}
