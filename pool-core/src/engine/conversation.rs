//! The course of one call to borrow, open or close, the same in every language.
//!
//! A driver gives [`Conversation::advance`] the latest [`News`], does the [`Next`] thing that it is told,
//! and reports how that went, until it is told the result. It decides nothing itself.
//!
//! ```text
//! Ready --> ask the ledger --> [Wait] --> [FinishReset] --> [CheckBroken] --> Lend
//!   ^                            | pool         | failed,         | broken
//!   |                            v replaced     v or too late     v
//!   +--------- AskAgain ---------+--------------+-----------------+
//! ```

use super::{
    Acquired, Borrower, Clock, CloseWait, Effects, Engine, Fault, Loan, Outcome, PoolId, Request,
    Site, Tick, Ticket, Timeout,
};
use crate::platform::fork_depth;
use crate::{CloseReport, Error, ErrorKind};
use std::time::Duration;

/// What a driver has to report.
#[derive(Debug)]
pub enum News {
    /// The call is beginning, or was told to [`Next::AskAgain`].
    Ready,
    /// The call is beginning with a loan from [`Engine::claim`].
    Claimed(Loan),
    /// A [`Next::Wait`] is over.
    Woke(Outcome),
    /// `finish_reset` has said whether the reply has come, or has failed.
    Reply(Result<bool, Fault>),
    /// `is_broken` has said no; or it has said yes, or failed with this fault.
    Checked(Result<(), Option<Fault>>),
}

/// What a driver must do next, after it has carried out the effects.
#[derive(Debug)]
#[must_use]
pub enum Next {
    /// Wait for the ticket's outcome, and report [`News::Woke`].
    Wait(Ticket),
    /// Run `finish_reset`, which may wait this long, and report [`News::Reply`].
    FinishReset(Loan, Duration),
    /// Run `is_broken`, and report [`News::Checked`].
    CheckBroken(Loan),
    /// Report [`News::Ready`] to the pool that the call is for now. A singleton's may have changed.
    AskAgain,
    /// The call is over, and its caller has this loan.
    Lend(Loan),
    /// The call is over: `try_borrow` found nothing ready, or `open` has succeeded.
    Done,
    /// `close` is over.
    Closed(Box<CloseReport>),
    /// The call has failed.
    Fail(Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Goal {
    Borrow,
    TryBorrow,
    Open,
    Close(CloseWait),
}

/// What the call has, and must give up if its caller does.
#[derive(Clone, Copy, Debug)]
enum Stage {
    EmptyHanded,
    /// A forked child inherits the ticket, but not the queue.
    Queued {
        ticket: Ticket,
        process: u16,
    },
    Inspecting {
        loan: Loan,
        was_waited_for: bool,
    },
}

/// One call that may have to wait. It keeps its deadline and its place in the queue when it asks again.
#[derive(Clone, Copy, Debug)]
pub struct Conversation {
    goal: Goal,
    request: Request,
    stage: Stage,
    /// The last pool that was found closed. If the call is still for that one, it has no successor.
    closed: Option<PoolId>,
    /// When the call first asked a pool that was observed.
    asked_at: Option<Tick>,
    waited: Option<Duration>,
}

impl Conversation {
    #[inline]
    fn new(goal: Goal, request: Request) -> Self {
        Self {
            goal,
            request,
            stage: Stage::EmptyHanded,
            closed: None,
            asked_at: None,
            waited: None,
        }
    }

    /// Borrows a resource.
    #[inline]
    pub fn borrow(request: Request) -> Self {
        Self::new(Goal::Borrow, request)
    }

    /// Borrows a resource if one is ready, and otherwise starts getting one ready. It never waits.
    #[inline]
    pub fn try_borrow(borrower: Borrower) -> Self {
        Self::new(Goal::TryBorrow, Request::new(borrower))
    }

    /// Waits for `min_size` resources, and at least one.
    pub fn open(timeout: Timeout) -> Self {
        Self::new(Goal::Open, Request { timeout, ..Request::new(Borrower::task(Site::UNKNOWN)) })
    }

    /// Closes the pool. One of its own hooks would wait for itself, so it waits for nothing.
    /// [`Engine::is_in_hook`] can tell whether a thread is in one.
    pub fn close(until: CloseWait, timeout: Timeout, is_in_hook: bool) -> Self {
        let timeout = if is_in_hook { Duration::ZERO.into() } else { timeout };
        Self { goal: Goal::Close(until), ..Self::open(timeout) }
    }

    /// Takes one step. `waiter` names the caller, and is called only if it must wait. `engine` may
    /// change only after [`Next::AskAgain`].
    #[inline(always)]
    pub fn advance<W: Clone, C: Clock>(
        &mut self,
        engine: &Engine<W, C>,
        news: News,
        waiter: impl FnOnce() -> W,
        effects: &mut Effects<W>,
    ) -> Next {
        let stage = std::mem::replace(&mut self.stage, Stage::EmptyHanded);
        match (news, stage) {
            (News::Ready, _) => {
                self.ask(engine, waiter, effects).unwrap_or_else(|error| self.fail(engine, error))
            }
            (News::Claimed(loan), _) => {
                // A pool that lends on the fast path is not observed.
                self.asked_at = None;
                self.inspect(engine, loan, false)
            }
            (News::Woke(Outcome::Lent(loan)), _) => self.inspect(engine, loan, true),
            (News::Woke(Outcome::Opened), _) => Next::Done,
            (News::Woke(Outcome::Closed(report)), _) => Next::Closed(report),
            (News::Woke(Outcome::Failed(error)), _) => self.fail(engine, error),
            // A hook has forked, and this is the child.
            (_, Stage::Inspecting { loan, .. }) if !loan.is_current() => Next::AskAgain,
            (News::Reply(Ok(true)), Stage::Inspecting { loan, was_waited_for }) => {
                loan.mark_reply_read();
                self.inspect(engine, loan, was_waited_for)
            }
            (News::Reply(Ok(false)), Stage::Inspecting { loan, .. }) => {
                let request = (self.goal == Goal::Borrow).then_some(&mut self.request);
                engine.reply_is_late(loan, request, effects).map_or(Next::AskAgain, |patience| {
                    self.stage = stage;
                    Next::FinishReset(loan, patience)
                })
            }
            (News::Reply(Err(fault)), Stage::Inspecting { loan, .. }) => {
                engine.reset_failed(loan, fault, effects);
                Next::AskAgain
            }
            (News::Checked(Ok(())), Stage::Inspecting { loan, was_waited_for }) => {
                if was_waited_for {
                    engine.approve(loan, effects);
                }
                self.lend(engine, loan)
            }
            (News::Checked(Err(fault)), Stage::Inspecting { loan, .. }) => {
                engine.reject(loan, fault, effects);
                Next::AskAgain
            }
            (news, _) => unreachable!("no hook was asked for, yet the news is {news:?}"),
        }
    }

    /// The caller has gone. Gives up its place in the queue, or the loan that it has not yet seen.
    /// Returns whether it was still in the queue; if it has been lent something that it has not reported as
    /// [`News::Woke`], that goes to [`Engine::give_back`].
    pub fn give_up<W: Clone, C: Clock>(
        &mut self,
        engine: &Engine<W, C>,
        effects: &mut Effects<W>,
    ) -> bool {
        match std::mem::replace(&mut self.stage, Stage::EmptyHanded) {
            Stage::Queued { ticket, process } if process == fork_depth() => {
                return engine.cancel(ticket, effects).is_some();
            }
            Stage::Inspecting { loan, .. } => engine.give_back(loan, effects),
            Stage::Queued { .. } | Stage::EmptyHanded => {}
        }
        false
    }

    /// Whether there is anything to [`give_up`](Self::give_up).
    #[inline]
    pub fn is_under_way(&self) -> bool {
        !matches!(self.stage, Stage::EmptyHanded)
    }

    /// After [`Next::Lend`], how long the call took, retries included. `None` unless the pool was
    /// [observed](Engine::set_observed) when it was asked.
    #[inline]
    pub fn waited(&self) -> Option<Duration> {
        self.waited
    }

    /// When the call times out, once it has had to wait.
    pub fn deadline(&self) -> Option<Tick> {
        self.request.resume.map(|ticket| ticket.deadline())
    }

    #[inline(always)]
    fn ask<W: Clone, C: Clock>(
        &mut self,
        engine: &Engine<W, C>,
        waiter: impl FnOnce() -> W,
        effects: &mut Effects<W>,
    ) -> Result<Next, Error> {
        let Request { borrower, timeout, resume, .. } = self.request;
        if engine.is_observed() && self.asked_at.is_none() {
            self.asked_at = Some(resume.map_or_else(|| engine.clock().now(), |it| it.arrival));
        }
        Ok(match self.goal {
            Goal::Borrow => match engine.acquire(&self.request, waiter, effects)? {
                Acquired::Lent(loan) => self.inspect(engine, loan, false),
                Acquired::Queued(ticket) => self.queue(ticket),
            },
            Goal::TryBorrow => (engine.try_acquire(&borrower, effects)?)
                .map_or(Next::Done, |loan| self.inspect(engine, loan, false)),
            Goal::Open => (engine.open(timeout, resume, waiter, effects)?)
                .map_or(Next::Done, |ticket| self.queue(ticket)),
            Goal::Close(until) => match engine.close(until, timeout, waiter, effects) {
                Ok(report) => Next::Closed(report.into()),
                Err(ticket) => self.queue(ticket),
            },
        })
    }

    #[inline]
    fn queue(&mut self, ticket: Ticket) -> Next {
        self.request.resume = Some(ticket);
        self.stage = Stage::Queued { ticket, process: fork_depth() };
        Next::Wait(ticket)
    }

    /// Names the next hook that must pass a new loan before its borrower may see it.
    #[inline]
    fn inspect<W: Clone, C: Clock>(
        &mut self,
        engine: &Engine<W, C>,
        loan: Loan,
        was_waited_for: bool,
    ) -> Next {
        let next = if loan.has_unread_reply() {
            Next::FinishReset(loan, Duration::ZERO)
        } else if engine.hooks().is_broken {
            Next::CheckBroken(loan)
        } else {
            return self.lend(engine, loan);
        };
        self.stage = Stage::Inspecting { loan, was_waited_for };
        next
    }

    #[inline]
    fn lend<W: Clone, C: Clock>(&mut self, engine: &Engine<W, C>, loan: Loan) -> Next {
        if let Some(asked_at) = self.asked_at {
            let now = engine.clock().now();
            loan.start_timing(now);
            self.waited = Some((now - asked_at).into());
        }
        Next::Lend(loan)
    }

    #[cold]
    fn fail<W: Clone, C: Clock>(&mut self, engine: &Engine<W, C>, error: Error) -> Next {
        let may_have_successor = error.kind() == ErrorKind::PoolClosed
            && self.closed.replace(engine.id()) != Some(engine.id());
        if may_have_successor { Next::AskAgain } else { Next::Fail(error) }
    }
}
