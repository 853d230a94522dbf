//! One call to borrow, open or close. The engine's [`Conversation`] says what to do next; this file
//! only runs the hooks that it names, and waits.

use crate::core::{Core, Waiter, When};
use crate::errors::raise;
use crate::hooks::HookRunner;
use crate::interpreter::{Any, Strong, finalize, without_collecting};
use crate::loan::{Loan, stale};
use crate::source::{Source, current_core};
use crate::values::Optional;
use crate::{callbacks, records, site};
use millpond::CloseReport;
use millpond::engine::{
    Conversation, Effects, News, Next, Outcome, Pause, Request, Site, Ticket, Timeout,
};
use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};
use std::time::Duration;

/// A waiting thread asks its driver for a new lock this often, which lets the driver try again to
/// start a worker that the system has refused it.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// The arguments of `borrow` or `acquire`, and where it was called.
pub struct BorrowArgs {
    pub source: Strong<Source>,
    site: Site,
    timeout: Timeout,
    priority: i32,
}

impl BorrowArgs {
    #[inline(always)]
    pub fn new(
        source: &Bound<'_, Source>,
        timeout: Optional<'_, '_>,
        priority: Optional<'_, '_>,
    ) -> PyResult<Self> {
        Ok(Self {
            source: source.clone().into(),
            site: site::caller(source.py())?,
            timeout: timeout.timeout()?,
            priority: priority.priority()?,
        })
    }

    /// Borrows on this thread. It gives `None` only if it may not wait.
    #[inline(always)]
    pub fn run(&self, py: Python<'_>, may_wait: bool) -> PyResult<Option<Loan>> {
        Ok(match Call::borrow(py, self, may_wait)? {
            Borrow::Lent(loan) => Some(loan),
            Borrow::Started(mut call) => match call.run(py)? {
                Answer::Lent(loan) => Some(loan),
                _ => None,
            },
        })
    }
}

/// How a borrow has begun.
pub enum Borrow {
    Lent(Loan),
    Started(Box<Call>),
}

/// Where a call has got to. `W` is what it is waiting for.
pub enum Progress<W> {
    Waiting(W),
    Over(Answer),
}

/// How a call has succeeded.
pub enum Answer {
    Lent(Loan),
    Closed(Box<CloseReport>),
    /// The pool is open, or `try_acquire` has found nothing ready.
    Nothing,
}

impl Answer {
    /// The result of a `close` or an `open`.
    pub fn into_report(self, py: Python<'_>) -> PyResult<Any<'_>> {
        let Self::Closed(report) = self else { return Ok(py.None().into_bound(py)) };
        without_collecting(py, || records::close_report(*report).into_bound_py_any(py))
    }
}

/// A call under way. Dropping it gives up its place in the queue, or the resource that has come for it.
pub struct Call {
    conversation: Conversation,
    core: Strong<Core>,
    /// Where to find the next core if this one is replaced. A `close` is for this core alone.
    source: Option<Strong<Source>>,
    /// What to tell the conversation first.
    opening: Option<News>,
    /// Present while the call waits.
    mailbox: Option<Waiter>,
}

impl Call {
    /// Starts a borrow, which is over at once if the fast path has a resource that needs no check.
    #[inline(always)]
    pub fn borrow(py: Python<'_>, args: &BorrowArgs, may_wait: bool) -> PyResult<Borrow> {
        let BorrowArgs { source, site, timeout, priority } = args;
        let (core, borrower) = current_core(source.bind(py), *site)?;
        let news = match core.get().engine.claim(&borrower) {
            Some(loan) if core.get().hooks.is_broken.is_none() => {
                return Loan::begin(py, core, loan, None).map(Borrow::Lent);
            }
            Some(loan) => News::Claimed(loan),
            None => News::Ready,
        };
        let request = Request { timeout: *timeout, priority: *priority, ..Request::new(borrower) };
        let conversation = if may_wait {
            Conversation::borrow(request)
        } else {
            Conversation::try_borrow(borrower)
        };
        let source = Some(source.share(py));
        Ok(Borrow::Started(Box::new(Self {
            conversation,
            core,
            source,
            opening: Some(news),
            mailbox: None,
        })))
    }

    pub fn open(source: &Bound<'_, Source>, timeout: Timeout) -> PyResult<Self> {
        let (core, _) = current_core(source, Site::UNKNOWN)?;
        let (conversation, source) = (Conversation::open(timeout), Some(source.clone().into()));
        Ok(Self { conversation, core, source, opening: Some(News::Ready), mailbox: None })
    }

    pub fn close(core: Strong<Core>, conversation: Conversation) -> Self {
        Self { conversation, core, source: None, opening: Some(News::Ready), mailbox: None }
    }

    /// Runs the call to its end, and blocks this thread whenever it must wait.
    pub fn run(&mut self, py: Python<'_>) -> PyResult<Answer> {
        let mut news = self.opening.take().expect("a call is run once");
        loop {
            match self.advance(py, news)? {
                Progress::Over(answer) => return Ok(answer),
                Progress::Waiting(ticket) => news = News::Woke(self.sleep(py, ticket)?),
            }
        }
    }

    /// Runs the call as far as it can go without waiting. If it is not over, gives the future that
    /// its task must await before it polls again.
    pub fn poll<'py>(&mut self, py: Python<'py>) -> PyResult<Progress<Any<'py>>> {
        loop {
            let news = match self.opening.take().or_else(|| self.collect(None)) {
                Some(news) => news,
                None => {
                    let future = self.core.get().driver(py)?.new_wakeup()?;
                    // Another thread may have posted the outcome meanwhile.
                    match self.collect(Some(future.clone().into())) {
                        Some(news) => news,
                        None => return Ok(Progress::Waiting(future)),
                    }
                }
            };
            if let Progress::Over(answer) = self.advance(py, news)? {
                return Ok(Progress::Over(answer));
            }
        }
    }

    /// Does what the conversation says, until the call is over or must wait.
    #[inline(always)]
    fn advance(&mut self, py: Python<'_>, mut news: News) -> PyResult<Progress<Ticket>> {
        let mut hook_result = Ok(());
        loop {
            let next = self.tell(py, news)?;
            // The engine now knows that the last hook failed, so its Ctrl-C can go to the caller.
            hook_result?;
            let core = self.core.get();
            let resource = |slot| core.resource(py, slot).ok_or_else(|| stale(py));
            let mut hooks = HookRunner::new(py, core);
            news = match next {
                Next::FinishReset(loan, wait) => {
                    News::Reply(hooks.finish_reset(&resource(loan.slot())?, wait))
                }
                Next::CheckBroken(loan) => {
                    News::Checked(hooks.is_broken(&resource(loan.slot())?, true))
                }
                Next::AskAgain => News::Ready,
                Next::Wait(ticket) => return Ok(Progress::Waiting(ticket)),
                Next::Fail(error) => return Err(raise(py, error)),
                Next::Done => return Ok(Progress::Over(Answer::Nothing)),
                Next::Closed(report) => return Ok(Progress::Over(Answer::Closed(report))),
                Next::Lend(loan) => {
                    let loan =
                        Loan::begin(py, self.core.share(py), loan, self.conversation.waited())?;
                    return Ok(Progress::Over(Answer::Lent(loan)));
                }
            };
            hook_result = hooks.finish();
            if let (News::Ready, Some(source)) = (&news, &self.source) {
                self.core = current_core(source.bind(py), Site::UNKNOWN)?.0;
            }
        }
    }

    /// Takes one step of the conversation, and carries out its effects.
    #[inline(always)]
    fn tell(&mut self, py: Python<'_>, news: News) -> PyResult<Next> {
        let (core, mut effects) = (self.core.get(), Effects::new());
        self.mailbox = None;
        let waiter = || self.mailbox.insert(Waiter::default()).clone();
        let next = self.conversation.advance(&core.engine, news, waiter, &mut effects);
        let carried_out = core.carry_out(py, When::Now, &mut effects);
        if let (Err(_interruption), Next::Lend(loan)) = (&carried_out, &next) {
            core.drive(py, When::Later, |engine, effects| engine.give_back(*loan, effects))?;
        }
        carried_out.map(|()| next)
    }

    fn collect(&self, wakeup: Option<Strong>) -> Option<News> {
        self.mailbox.as_ref().expect("the call is waiting").collect(wakeup).map(News::Woke)
    }

    /// Blocks this thread until its outcome comes.
    fn sleep(&self, py: Python<'_>, ticket: Ticket) -> PyResult<Outcome> {
        let (core, mailbox) =
            (self.core.get(), self.mailbox.as_ref().expect("the call is waiting"));
        loop {
            if let Some(outcome) = mailbox.collect(None) {
                return Ok(outcome);
            }
            let lock = core.driver(py)?.new_wakeup()?;
            let pause = core.drive(py, When::Now, |engine, effects| {
                mailbox.collect_as_thread(lock.clone().into(), ticket, engine, effects)
            })?;
            match pause {
                Pause::Over(outcome) => return Ok(outcome),
                Pause::Brief => {}
                Pause::Sleep(limit) => {
                    callbacks::acquire_lock(
                        &lock,
                        limit.unwrap_or(Duration::MAX).min(LONGEST_SLEEP),
                    )?;
                }
            }
        }
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.source.iter().try_for_each(|source| source.traverse(visit))?;
        self.core.traverse(visit)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if !self.conversation.is_under_way() {
            return;
        }
        finalize(|py| {
            self.core.get().drive(py, When::Later, |engine, effects| {
                self.conversation.give_up(engine, effects);
                self.mailbox.iter().for_each(|mailbox| mailbox.close(engine, effects));
            })
        });
    }
}
