//! Every decision that a pool makes, for drivers to carry out. Programs use [`Pool`](crate::Pool).
//!
//! The engine starts no thread and calls no user code. A driver tells it what happened and carries
//! out the [`Effects`] that come back:
//!
//! | To | the driver calls |
//! |---|---|
//! | borrow | [`claim`](Engine::claim), if it likes; then a [`Conversation`], which says what to do at each step |
//! | open or close | a [`Conversation`] |
//! | wait, with callers on many threads | a [`Mailbox`], and [`deliver`](Engine::deliver) for each [`Effects`] |
//! | end a loan | [`release`](Engine::release); if asked to, runs the hooks and calls [`returned`](Engine::returned) |
//! | report a [`Job`] | [`created`](Engine::created) or [`finished`](Engine::finished) |
//! | tell observers | [`set_observed`](Engine::set_observed); then [`Conversation::waited`] for each loan, and [`held`](Engine::held) as it ends |
//! | run jobs and ticks on threads that pools share | a [`Scheduler`], and a [`Backlog`] for their events |
//! | keep time | [`tick`](Engine::tick), at [`next_tick`](Engine::next_tick) |
//!
//! In a forked child the engine starts again, empty. It ignores inherited loans, jobs and waits.

mod backlog;
mod breaker;
mod config;
mod conversation;
mod effects;
mod holders;
mod hook_marks;
mod idle;
mod inventory;
mod ledger;
mod mailbox;
mod ordered;
mod queue;
mod reporter;
mod request;
mod scheduler;
mod slots;
mod step;
mod supply;
mod sync;
mod timer;

pub use crate::clock::{Clock, SystemClock, Tick, Timeout};
pub use crate::close_in_child::CloseInChild;
pub use crate::error::Fault;
pub use crate::options::{Dialect, Options, Value};
pub use crate::per_process::PerProcess;
pub use crate::text::Plain;
pub use backlog::Backlog;
pub use config::Hooks;
pub use conversation::{Conversation, News, Next};
pub use effects::{Created, Effects, Job, Outcome};
pub use hook_marks::HookMark;
pub use mailbox::{Mailbox, Pause};
pub use request::{CloseWait, Ending, Request, Reset, Ticket, Verdict};
pub use scheduler::{
    Order, PoolKey, RETRY_THREAD_AFTER, Role, Running, Scheduler, blame_refused_thread,
};
pub use slots::{Borrower, Loan, Returning, Site, SlotId};

pub(crate) use slots::{PoolId, claim};

use crate::{CloseReport, Error, ResourceInfo, Stats};
use config::Config;
use effects::Acquired;
use ledger::Ledger;
use std::sync::{Arc, PoisonError};
use std::time::Duration;
use step::Step;
use sync::{Mutex, MutexGuard};

/// The answer to [`Engine::release`].
#[derive(Debug)]
#[must_use]
pub enum Released {
    /// The pool has the resource.
    Done,
    /// The loan was not current; nothing changed.
    Stale,
    /// Run `is_broken` if there is one, then `reset` if it [`resets`](Returning::resets).
    Inspect(Returning),
}

/// Where a resource goes when its loan ends.
pub(crate) enum Route {
    /// To `is_broken` and `reset`, and then to [`Engine::returned`].
    ToHooks(Returning),
    /// Straight to [`Engine::take_back`].
    Back(Returning),
}

/// One pool's decisions. `W` is the driver's name for a waiter; it is made and cloned under the
/// engine's lock, so doing that must run no user code.
pub struct Engine<W, C = SystemClock> {
    id: PoolId,
    clock: C,
    config: Arc<Config>,
    ledger: PerProcess<Mutex<Ledger<W>>>,
}

impl<W: Clone> Engine<W> {
    /// An empty pool on the system's clock. Fails if the options contradict each other.
    pub fn new(options: Options, hooks: Hooks) -> Result<Self, Error> {
        Self::with_clock(options, hooks, SystemClock, None)
    }
}

impl<W: Clone, C: Clock> Engine<W, C> {
    /// An empty pool on any clock. A `seed` makes its jitter repeatable.
    pub fn with_clock(
        options: Options,
        hooks: Hooks,
        clock: C,
        seed: Option<u64>,
    ) -> Result<Self, Error> {
        let config = Arc::new(Config::new(options, hooks, clock.lag(), seed)?);
        let ledger = PerProcess::new(Mutex::new(Ledger::new(&config)));
        Ok(Self { id: config.id, clock, config, ledger })
    }

    #[inline]
    fn ledger(&self) -> MutexGuard<'_, Ledger<W>> {
        Self::lock(&self.ledger, &self.config)
    }

    #[inline]
    fn lock<'a>(
        ledger: &'a PerProcess<Mutex<Ledger<W>>>,
        config: &Arc<Config>,
    ) -> MutexGuard<'a, Ledger<W>> {
        let ledger = ledger.get(|| Mutex::new(Ledger::new(config)));
        ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn step<T>(
        &self,
        effects: &mut Effects<W>,
        event: impl FnOnce(&mut Ledger<W>, &mut Step<'_, W>) -> T,
    ) -> T {
        self.ledger().apply(&self.clock, effects, event)
    }

    /// As `step`, without the lock that exclusive access makes needless.
    #[inline(always)]
    fn step_alone<T>(
        &mut self,
        effects: &mut Effects<W>,
        event: impl FnOnce(&mut Ledger<W>, &mut Step<'_, W>) -> T,
    ) -> T {
        let mut in_child;
        let ledger = match self.ledger.original_mut() {
            Some(ledger) => ledger.get_mut().unwrap_or_else(PoisonError::into_inner),
            None => {
                in_child = Self::lock(&self.ledger, &self.config);
                &mut *in_child
            }
        };
        ledger.apply(&self.clock, effects, event)
    }

    pub(crate) fn id(&self) -> PoolId {
        self.id
    }

    /// The pool's name for a [`Scheduler`].
    pub fn key(&self) -> PoolKey {
        self.id.0
    }

    /// The options that the pool was made with.
    pub fn options(&self) -> &Options {
        &self.config.options
    }

    /// Which optional hooks the pool has.
    #[inline]
    pub fn hooks(&self) -> Hooks {
        self.config.hooks
    }

    /// The engine's clock.
    pub fn clock(&self) -> &C {
        &self.clock
    }

    /// The fast path of borrowing: no lock, allocation or effect. The loan stands unless `is_broken` says
    /// yes. Report it as [`News::Claimed`], or run that hook yourself and [`reject`](Self::reject) it.
    #[inline(always)]
    pub fn claim(&self, borrower: &Borrower) -> Option<Loan> {
        claim(self.id, borrower, &self.clock)
    }

    /// Lends a resource or queues the caller, whose name `waiter` gives only if it is needed.
    #[inline]
    fn acquire(
        &self,
        request: &Request,
        waiter: impl FnOnce() -> W,
        effects: &mut Effects<W>,
    ) -> Result<Acquired, Error> {
        self.step(effects, |ledger, step| ledger.acquire(request, waiter, step))
    }

    /// As [`acquire`](Self::acquire) but with no lock, for a driver that has the engine to itself.
    #[inline(always)]
    fn acquire_mut(
        &mut self,
        request: &Request,
        waiter: impl FnOnce() -> W,
        effects: &mut Effects<W>,
    ) -> Result<Acquired, Error> {
        self.step_alone(effects, |ledger, step| ledger.acquire(request, waiter, step))
    }

    /// Lends a resource if one is ready, and otherwise starts getting one ready.
    fn try_acquire(
        &self,
        borrower: &Borrower,
        effects: &mut Effects<W>,
    ) -> Result<Option<Loan>, Error> {
        self.step(effects, |ledger, step| ledger.try_acquire(borrower, step))
    }

    /// A thread that was nudged has woken. Its loan comes through these `effects` or later ones.
    pub fn nudged(&self, effects: &mut Effects<W>) {
        self.step(effects, Ledger::nudged);
    }

    /// Ends a wait, and returns its waiter. `None` means that its [`Outcome`] was already issued.
    fn cancel(&self, ticket: Ticket, effects: &mut Effects<W>) -> Option<W> {
        self.step(effects, |ledger, step| ledger.cancel(ticket, step))
    }

    /// `is_broken` passed a loan that was waited for. Other loans need no approval.
    fn approve(&self, loan: Loan, effects: &mut Effects<W>) {
        if loan.is_current() {
            self.step(effects, |ledger, step| ledger.approve(loan, step));
        }
    }

    /// `is_broken` said yes to a new loan, or failed with `fault`.
    pub fn reject(&self, loan: Loan, fault: Option<Fault>, effects: &mut Effects<W>) {
        if let Some(returning) = loan.seize(&self.clock) {
            self.step(effects, |ledger, step| ledger.reject(returning, fault, step));
        }
    }

    /// `finish_reset` found no reply yet for a new loan. `Some` is how long it should now wait for one.
    /// With `None` the loan is over: borrow again with `request`, which `try_acquire` does not have.
    fn reply_is_late(
        &self,
        loan: Loan,
        request: Option<&mut Request>,
        effects: &mut Effects<W>,
    ) -> Option<Duration> {
        loan.is_current().then_some(())?;
        self.step(effects, |ledger, step| ledger.reply_is_late(loan, request, step))
    }

    /// `finish_reset` failed for a new loan, which is over.
    fn reset_failed(&self, loan: Loan, fault: Fault, effects: &mut Effects<W>) {
        if let Some(returning) = loan.seize(&self.clock) {
            self.step(effects, |ledger, step| ledger.reset_failed(returning, fault, step));
        }
    }

    /// Undoes a loan that its caller never saw. No hook runs, and it does not count as a use.
    pub fn give_back(&self, loan: Loan, effects: &mut Effects<W>) {
        if let Some(returning) = loan.seize(&self.clock) {
            self.step(effects, |ledger, step| ledger.give_back(returning, step));
        }
    }

    /// A lease was collected unreleased: reports it and frees its slot, without destroying the
    /// resource, which someone may still hold. Returns whether the loan was current.
    pub fn abandon(&self, loan: Loan, effects: &mut Effects<W>) -> bool {
        let returning = loan.seize(&self.clock);
        returning.map(|it| self.step(effects, |ledger, step| ledger.abandon(it, step))).is_some()
    }

    /// Ends a loan of this engine's. For a clean ending, try [`Loan::restore`] first.
    #[inline]
    pub fn release(&self, loan: Loan, ending: Ending, effects: &mut Effects<W>) -> Released {
        self.begin_release(loan, ending).unwrap_or_else(|uninspected| {
            self.take_back(uninspected, ending, effects);
            Released::Done
        })
    }

    /// As [`release`](Self::release) but with no lock, for a driver that has the engine to itself.
    #[inline]
    pub fn release_mut(
        &mut self,
        loan: Loan,
        ending: Ending,
        effects: &mut Effects<W>,
    ) -> Released {
        self.begin_release(loan, ending).unwrap_or_else(|uninspected| {
            self.step_alone(effects, |ledger, step| ledger.take_back(uninspected, ending, step));
            Released::Done
        })
    }

    #[inline]
    fn begin_release(&self, loan: Loan, ending: Ending) -> Result<Released, Returning> {
        let Some(returning) = loan.seize(&self.clock) else { return Ok(Released::Stale) };
        match Self::route(returning, ending) {
            Route::ToHooks(returning) => Ok(Released::Inspect(returning)),
            Route::Back(returning) => Err(returning),
        }
    }

    #[inline]
    pub(crate) fn route(mut returning: Returning, ending: Ending) -> Route {
        returning.failed = matches!(ending, Ending::Error | Ending::Kept);
        match ending {
            Ending::Clean | Ending::Kept if returning.is_inspected() => Route::ToHooks(returning),
            Ending::Error if returning.resets() => Route::ToHooks(returning),
            _ => Route::Back(returning),
        }
    }

    #[inline]
    pub(crate) fn take_back(&self, returning: Returning, ending: Ending, effects: &mut Effects<W>) {
        self.step(effects, |ledger, step| ledger.take_back(returning, ending, step));
    }

    /// When the `reset` of a resource that has just begun returning counts as stuck.
    #[inline]
    pub fn reset_deadline(&self, returning: &Returning) -> Tick {
        returning.slot.stamp() + self.config.options.hook_timeout
    }

    /// The hooks that [`Released::Inspect`] asked for have ended.
    #[inline]
    pub fn returned(&self, mut returning: Returning, verdict: Verdict, effects: &mut Effects<W>) {
        if returning.slot.is_inherited() {
            return;
        }
        if let Verdict::Reset(Reset::Done) = verdict {
            let Err(cold) = returning.restore(&self.clock) else { return };
            returning = cold;
        }
        self.step(effects, |ledger, step| ledger.returned(returning, verdict, step));
    }

    /// A `create` job has ended.
    pub fn created(&self, job: Job, result: Result<Created, Fault>, effects: &mut Effects<W>) {
        if !job.slot.is_inherited() {
            self.step(effects, |ledger, step| ledger.created(job, result, step));
        }
    }

    /// Any other job has ended. A host that finds resources by [`SlotId`]
    /// must forget a destroyed one first, since the effects may reuse its id.
    pub fn finished(&self, job: Job, result: Result<(), Fault>, effects: &mut Effects<W>) {
        if !job.slot.is_inherited() {
            self.step(effects, |ledger, step| ledger.finished(job, result, step));
        }
    }

    /// When [`tick`](Self::tick) is next needed; [`Tick::NEVER`] if the timer can stop.
    pub fn next_tick(&self) -> Tick {
        self.ledger().next_tick()
    }

    /// Does whatever is due, and always moves the timer. Calling it early is harmless.
    pub fn tick(&self, effects: &mut Effects<W>) {
        self.step(effects, Ledger::tick);
    }

    /// Starts `min_size` resources, at least one. `None` means that they already exist. `resume` is
    /// as in a [`Request`].
    fn open(
        &self,
        timeout: Timeout,
        resume: Option<Ticket>,
        waiter: impl FnOnce() -> W,
        effects: &mut Effects<W>,
    ) -> Result<Option<Ticket>, Error> {
        self.step(effects, |ledger, step| ledger.open(timeout, resume, waiter, step))
    }

    /// Changes the sizes that are given, and the defaults that derive from them.
    pub fn resize(
        &self,
        max_size: Option<Value<'_>>,
        min_size: Option<Value<'_>>,
        effects: &mut Effects<W>,
    ) -> Result<(), Error> {
        let options = self.options();
        let max_size = max_size.map(|value| options.size("max_size", value, 1)).transpose()?;
        let min_size = min_size.map(|value| options.size("min_size", value, 0)).transpose()?;
        self.step(effects, |ledger, step| ledger.resize(min_size, max_size, step))
    }

    /// Retires every resource that exists or is being made; the lent ones when they return.
    pub fn retire_all(&self, effects: &mut Effects<W>) {
        self.step(effects, Ledger::retire_all);
    }

    /// Closes the pool without waiting.
    pub fn begin_close(&self, effects: &mut Effects<W>) {
        self.step(effects, Ledger::begin_close);
    }

    /// Closes the pool. `Ok` is the report, if there is nothing to wait for; otherwise it comes as
    /// the ticket's [`Outcome::Closed`].
    fn close(
        &self,
        until: CloseWait,
        timeout: Timeout,
        waiter: impl FnOnce() -> W,
        effects: &mut Effects<W>,
    ) -> Result<CloseReport, Ticket> {
        self.step(effects, |ledger, step| ledger.close(until, timeout, waiter, step))
    }

    /// Whether the pool has been closed.
    pub fn is_closed(&self) -> bool {
        self.config.is_closed()
    }

    /// While a pool is observed, no loan takes the fast path, and each that is asked for is timed: see
    /// [`Conversation::waited`] and [`held`](Self::held). A forked child keeps the setting.
    pub fn set_observed(&self, is_observed: bool) {
        self.ledger().set_observed(is_observed);
    }

    /// Whether the pool is observed.
    #[inline]
    pub fn is_observed(&self) -> bool {
        self.config.is_observed()
    }

    /// How long a current loan has been held, if its [`Conversation::waited`] was measured. Ask just before
    /// ending the loan, in whatever way. [`Loan::restore`] refuses such a loan, so it may be tried first.
    #[inline]
    pub fn held(&self, loan: Loan) -> Option<Duration> {
        loan.held(&self.clock)
    }

    /// The counts and totals.
    pub fn stats(&self) -> Stats {
        self.ledger().stats()
    }

    /// One row for each resource, oldest first.
    pub fn snapshot(&self) -> Vec<ResourceInfo> {
        self.ledger().snapshot(self.clock.now())
    }
}
