//! One call to borrow, open or close. The engine's [`Conversation`] says what to do next; this file
//! only runs the hooks that it names, and waits.

use crate::core::{Core, Waiter};
use crate::effects::When;
use crate::errors::raise;
use crate::hooks::HookRunner;
use crate::interpreter::{Any, Strong, finalize, without_collecting};
use crate::loan::{Loan, stale};
use crate::source::{Source, current_core};
use crate::{callbacks, records};
use millpond::CloseReport;
use millpond::engine::{Conversation, Effects, News, Next, Outcome, Pause, Site, Ticket, Timeout};
use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};
use std::time::Duration;

/// A waiting thread looks this often for a worker that the system has refused, since there may be no
/// timer to ask for it again.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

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
    /// Present until the conversation has begun.
    first_news: Option<News>,
    /// Present while the call waits.
    mailbox: Option<Waiter>,
}

impl Call {
    pub fn new(
        conversation: Conversation,
        first_news: News,
        core: Strong<Core>,
        source: Option<Strong<Source>>,
    ) -> Self {
        Self { conversation, core, source, first_news: Some(first_news), mailbox: None }
    }

    pub fn open(source: &Bound<'_, Source>, timeout: Timeout) -> PyResult<Self> {
        let (core, _) = current_core(source, Site::UNKNOWN)?;
        Ok(Self::new(Conversation::open(timeout), News::Ready, core, Some(source.clone().into())))
    }

    pub fn close(core: Strong<Core>, conversation: Conversation) -> Self {
        Self::new(conversation, News::Ready, core, None)
    }

    /// Runs the call to its end, and blocks this thread whenever it must wait.
    pub fn run(&mut self, py: Python<'_>) -> PyResult<Answer> {
        let mut news = self.first_news.take().expect("a call is run once");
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
            let news = if let Some(news) = self.first_news.take() {
                news
            } else if self.mailbox().has_mail()
                && let Some(outcome) = self.mailbox().collect(None)
            {
                News::Woke(outcome)
            } else {
                let future = self.core.get().driver(py)?.new_wakeup()?;
                match self.mailbox().collect(Some(future.clone().into())) {
                    None => return Ok(Progress::Waiting(future)),
                    // Another thread has posted it just now.
                    Some(outcome) => News::Woke(outcome),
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
                Next::Fail(error) => return Err(raise(py, core.with_any_refusal(error))),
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

    fn mailbox(&self) -> &Waiter {
        self.mailbox.as_ref().expect("the call is waiting")
    }

    /// Blocks this thread until its outcome comes.
    fn sleep(&self, py: Python<'_>, ticket: Ticket) -> PyResult<Outcome> {
        let (core, mailbox) = (self.core.get(), self.mailbox());
        loop {
            if let Some(outcome) = mailbox.collect(None) {
                return Ok(outcome);
            }
            let longest = core.make_up_for_refused_threads(py)?.unwrap_or(LONGEST_SLEEP);
            let lock = callbacks::new_lock(py)?;
            let pause = core.drive(py, When::Now, |engine, effects| {
                mailbox.collect_as_thread(lock.clone().into(), ticket, engine, effects)
            })?;
            match pause {
                Pause::Over(outcome) => return Ok(outcome),
                Pause::Brief => {}
                Pause::Sleep(limit) => {
                    let limit = limit.map_or(longest, |limit| limit.min(longest));
                    callbacks::acquire_lock(&lock, limit)?;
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
            self.core.get().drive(py, When::Dropping, |engine, effects| {
                self.conversation.give_up(engine, effects);
                self.mailbox.iter().for_each(|mailbox| mailbox.close(engine, effects));
            })
        });
    }
}
