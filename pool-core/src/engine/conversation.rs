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
    /// Its ticket is in the request. A forked child inherits that, but not the queue.
    Queued {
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
        match news {
            News::Ready => {
                self.stage = Stage::EmptyHanded;
                self.ask(engine, waiter, effects).unwrap_or_else(|error| self.fail(engine, error))
            }
            News::Claimed(loan) => {
                // A pool that lends on the fast path is not observed.
                self.asked_at = None;
                self.inspect(engine, loan, false)
            }
            News::Woke(outcome) => {
                self.stage = Stage::EmptyHanded;
                match outcome {
                    Outcome::Lent(loan) => self.inspect(engine, loan, true),
                    Outcome::Opened => Next::Done,
                    Outcome::Closed(report) => Next::Closed(report),
                    Outcome::Failed(error) => self.fail(engine, error),
                }
            }
            News::Reply(_) | News::Checked(_) => self.after_hook(engine, news, effects),
        }
    }

    /// The first step of a [`borrow`](Self::borrow), as [`advance`](Self::advance) takes it for
    /// [`News::Ready`], but with no lock. It is for a driver that has the engine to itself.
    #[inline(always)]
    pub fn begin_borrow_mut<W: Clone, C: Clock>(
        &mut self,
        engine: &mut Engine<W, C>,
        waiter: impl FnOnce() -> W,
        effects: &mut Effects<W>,
    ) -> Next {
        self.start_timing(engine);
        match engine.acquire_mut(&self.request, waiter, effects) {
            Ok(Acquired::Lent(loan)) => self.inspect(engine, loan, false),
            Ok(Acquired::Queued(ticket)) => self.queue(ticket),
            Err(error) => self.fail(engine, error),
        }
    }

    #[inline(always)]
    fn after_hook<W: Clone, C: Clock>(
        &mut self,
        engine: &Engine<W, C>,
        news: News,
        effects: &mut Effects<W>,
    ) -> Next {
        let Stage::Inspecting { loan, was_waited_for } = self.stage else {
            unreachable!("no hook was asked for, yet the news is {news:?}")
        };
        self.stage = Stage::EmptyHanded;
        match news {
            // A hook has forked, and this is the child.
            _ if !loan.is_current() => Next::AskAgain,
            News::Reply(Ok(true)) => {
                loan.mark_reply_read();
                self.inspect(engine, loan, was_waited_for)
            }
            News::Reply(Ok(false)) => {
                let request = (self.goal == Goal::Borrow).then_some(&mut self.request);
                engine.reply_is_late(loan, request, effects).map_or(Next::AskAgain, |patience| {
                    self.stage = Stage::Inspecting { loan, was_waited_for };
                    Next::FinishReset(loan, patience)
                })
            }
            News::Reply(Err(fault)) => {
                engine.reset_failed(loan, fault, effects);
                Next::AskAgain
            }
            News::Checked(Ok(())) => {
                if was_waited_for {
                    engine.approve(loan, effects);
                }
                self.lend(engine, loan)
            }
            News::Checked(Err(fault)) => {
                engine.reject(loan, fault, effects);
                Next::AskAgain
            }
            News::Ready | News::Claimed(_) | News::Woke(_) => unreachable!("not a hook's news"),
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
            Stage::Queued { process } if process == fork_depth() => {
                return self
                    .request
                    .resume
                    .and_then(|ticket| engine.cancel(ticket, effects))
                    .is_some();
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
        self.start_timing(engine);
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
    fn start_timing<W: Clone, C: Clock>(&mut self, engine: &Engine<W, C>) {
        if engine.is_observed() && self.asked_at.is_none() {
            let arrival = self.request.resume.map(|ticket| ticket.arrival);
            self.asked_at = Some(arrival.unwrap_or_else(|| engine.clock().now()));
        }
    }

    #[inline]
    fn queue(&mut self, ticket: Ticket) -> Next {
        self.request.resume = Some(ticket);
        self.stage = Stage::Queued { process: fork_depth() };
        Next::Wait(ticket)
    }

    /// Names the next hook that must pass a new loan before its borrower may see it.
    #[inline(always)]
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

    #[inline(always)]
    fn lend<W: Clone, C: Clock>(&mut self, engine: &Engine<W, C>, loan: Loan) -> Next {
        if let Some(asked_at) = self.asked_at {
            let now = engine.clock().now();
            loan.start_timing(now);
            self.waited = Some((now - asked_at).into());
        }
        Next::Lend(loan)
    }

    #[inline(always)]
    fn fail<W: Clone, C: Clock>(&mut self, engine: &Engine<W, C>, error: Error) -> Next {
        let may_have_successor = error.kind() == ErrorKind::PoolClosed
            && self.closed.replace(engine.id()) != Some(engine.id());
        if may_have_successor { Next::AskAgain } else { Next::Fail(error) }
    }
}
