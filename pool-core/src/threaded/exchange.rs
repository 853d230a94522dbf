//! Holds one [`Conversation`] with the engine: runs the hooks that it asks for, and waits when told to.

use super::driver::{Driver, Pooled};
use super::factory::{Call, Factory};
use super::lease::Lease;
use super::sleep::{Sleeper, Waiter, note_waking, yield_if_just_woken};
use super::workers::Workers;
use crate::engine::{
    Clock, CloseWait, Conversation, Loan, News, Next, Outcome, Pause, RETRY_THREAD_AFTER, Role,
    SystemClock, Tick, Ticket, Timeout, blame_refused_thread,
};
use crate::{CloseReport, Error};
use std::borrow::Cow;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;

/// What a call is made on: a pool, or a singleton whose pool may be replaced meanwhile.
pub(super) trait Find<F: Factory> {
    fn find(&self) -> Result<Cow<'_, Arc<Driver<F>>>, Error>;
}

impl<F: Factory> Find<F> for Arc<Driver<F>> {
    fn find(&self) -> Result<Cow<'_, Self>, Error> {
        Ok(Cow::Borrowed(self))
    }
}

/// What a call that has succeeded gives.
pub(super) enum End<F: Factory> {
    Lent(Lease<F>),
    Done,
    Closed(Box<CloseReport>),
}

impl<F: Factory> End<F> {
    #[inline]
    pub fn lease(self) -> Option<Lease<F>> {
        if let Self::Lent(lease) = self { Some(lease) } else { None }
    }
}

/// A call that is under way. Dropping it gives up its place, or the resource that has come for it.
pub(super) struct Exchange<'a, F: Factory, S> {
    source: &'a S,
    driver: Cow<'a, Arc<Driver<F>>>,
    conversation: Conversation,
    /// Present while the call is in the queue.
    waiter: Option<Waiter>,
}

impl<'a, F: Factory, S: Find<F>> Exchange<'a, F, S> {
    #[inline]
    pub fn new(source: &'a S, conversation: Conversation) -> Result<Self, Error> {
        Ok(Self { source, driver: source.find()?, conversation, waiter: None })
    }

    /// Sees the call through on this thread.
    #[inline]
    pub fn block(&mut self) -> Result<End<F>, Error> {
        let mut news = News::Ready;
        loop {
            match self.advance(news)? {
                Break(end) => return Ok(end),
                Continue(ticket) => news = News::Woke(self.sleep(ticket)),
            }
        }
    }

    /// Takes the call as far as it can go without waiting.
    #[inline]
    pub fn poll(&mut self, context: &Context<'_>) -> Poll<Result<End<F>, Error>> {
        loop {
            let news = match &self.waiter {
                None => News::Ready,
                Some(waiter) => {
                    match waiter.collect(Some(Sleeper::Task(context.waker().clone()))) {
                        Some(outcome) => News::Woke(outcome),
                        None => return self.wait_as_task(),
                    }
                }
            };
            if let Break(end) = self.advance(news)? {
                return Poll::Ready(Ok(end));
            }
        }
    }

    /// Does as the engine says, until the call is over or must wait.
    #[inline(always)]
    fn advance(&mut self, mut news: News) -> Result<ControlFlow<End<F>, Ticket>, Error> {
        let Self { source, driver, conversation, waiter } = self;
        *waiter = None;
        loop {
            let name = || waiter.insert(Waiter::default()).clone();
            news = match driver.drive(|engine, fx| conversation.advance(engine, news, name, fx)) {
                Next::FinishReset(loan, patience) => {
                    let at_once = patience.is_zero().then_some(Tick(0));
                    let call =
                        Call(at_once.unwrap_or_else(|| SystemClock.now() + Some(patience).into()));
                    let _in_hook = driver.engine.enter_hook(0);
                    // SAFETY: the engine has just given us this loan.
                    News::Reply(driver.hooks.finish_reset(unsafe { resource_of::<F>(loan) }, &call))
                }
                Next::CheckBroken(loan) => {
                    let _in_hook = driver.engine.enter_hook(0);
                    // SAFETY: as above.
                    News::Checked(driver.hooks.check_broken(unsafe { resource_of::<F>(loan) }))
                }
                Next::AskAgain => {
                    *driver = source.find()?;
                    News::Ready
                }
                Next::Wait(ticket) => return Ok(Continue(ticket)),
                Next::Lend(loan) => {
                    if let Some(waited) = conversation.waited() {
                        driver.observers.tell(&driver.engine, |it| it.on_acquire(waited));
                    }
                    // SAFETY: the loan is new, and from this driver.
                    return Ok(Break(End::Lent(unsafe { Lease::new(loan) })));
                }
                Next::Done => {
                    Workers::shared().retry_refused();
                    return Ok(Break(End::Done));
                }
                Next::Closed(report) => return Ok(Break(End::Closed(report))),
                Next::Fail(error) => return Err(with_any_refusal(driver, error)),
            };
        }
    }

    /// Only the timer can end a task's wait in time, so without one the task fails at once.
    #[inline]
    fn wait_as_task(&self) -> Poll<Result<End<F>, Error>> {
        let workers = Workers::shared();
        if workers.retry_refused()
            && let Some(refusal) = workers.refusal(&[Role::Timer])
        {
            let name = self.driver.engine.options().name();
            return Poll::Ready(Err(blame_refused_thread(name, None, refusal)));
        }
        Poll::Pending
    }

    fn sleep(&self, ticket: Ticket) -> Outcome {
        let waiter = self.waiter.as_ref().expect("named when it queued");
        yield_if_just_woken(waiter);
        loop {
            let sleeper = Sleeper::Thread(thread::current());
            match self
                .driver
                .drive(|engine, fx| waiter.collect_as_thread(sleeper, ticket, engine, fx))
            {
                Pause::Over(outcome) => {
                    note_waking();
                    return outcome;
                }
                Pause::Brief => {}
                // There may be no timer to ask for the missing thread again.
                Pause::Sleep(limit) if Workers::shared().retry_refused() => {
                    thread::park_timeout(
                        limit.unwrap_or(RETRY_THREAD_AFTER).min(RETRY_THREAD_AFTER),
                    );
                }
                Pause::Sleep(Some(limit)) => thread::park_timeout(limit),
                Pause::Sleep(None) => thread::park(),
            }
        }
    }
}

impl<F: Factory, S> Drop for Exchange<'_, F, S> {
    #[inline]
    fn drop(&mut self) {
        if self.conversation.is_under_way() {
            self.driver.drive(|engine, effects| {
                self.conversation.give_up(engine, effects);
                self.waiter.iter().for_each(|waiter| waiter.close(engine, effects));
            });
        }
    }
}

#[cold]
fn with_any_refusal<F: Factory>(driver: &Driver<F>, error: Error) -> Error {
    match Workers::shared().refusal(&[Role::Worker, Role::Timer]) {
        Some(refusal) => blame_refused_thread(driver.engine.options().name(), Some(error), refusal),
        None => error,
    }
}

/// # Safety
/// `loan` is current, comes from a pool of `F`, and no lease has it. That makes the access exclusive.
unsafe fn resource_of<'a, F: Factory>(loan: Loan) -> &'a mut F::Resource {
    // SAFETY: as the caller promises.
    unsafe { &mut *(*Pooled::<F>::at(loan.handle())).resource.get() }
}

pub(super) fn close<F: Factory>(
    driver: &Arc<Driver<F>>,
    until: CloseWait,
    timeout: Timeout,
) -> CloseReport {
    let is_in_hook = driver.engine.is_in_hook(0);
    let closing = Exchange::new(driver, Conversation::close(until, timeout, is_in_hook));
    let Ok(End::Closed(report)) = closing.and_then(|mut it| it.block()) else {
        unreachable!("close always ends with its report")
    };
    if report.outstanding == 0 && !is_in_hook {
        Workers::shared().wait_until_idle(driver.engine.key());
    }
    *report
}
