//! What a caller asks for, and what it says when its loan ends.

use super::slots::Borrower;
use crate::clock::{Tick, Timeout};
use crate::error::Fault;

/// One call to `acquire`.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// Who is asking.
    pub borrower: Borrower,
    /// How long it may wait.
    pub timeout: Timeout,
    /// Higher is served first.
    pub priority: i32,
    /// The ticket of this call's last wait, if it is asking again because its resource was broken or
    /// its singleton replaced. It keeps its deadline and its place in the queue.
    pub resume: Option<Ticket>,
}

impl Request {
    /// A request with the default timeout and priority.
    #[inline]
    pub fn new(borrower: Borrower) -> Self {
        Self { borrower, timeout: Timeout::Default, priority: 0, resume: None }
    }
}

/// A wait in progress. It ends with exactly one [`Outcome`](super::Outcome), unless it is cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub(super) index: u32,
    pub(super) serial: u32,
    pub(super) arrival: Tick,
    pub(super) deadline: Tick,
}

impl Ticket {
    /// For a request whose time is running though it has never been in the queue.
    pub(super) fn unqueued(arrival: Tick, deadline: Tick) -> Self {
        Self { index: u32::MAX, serial: 0, arrival, deadline }
    }

    #[inline]
    pub(super) fn is_unqueued(self) -> bool {
        self.index == u32::MAX
    }

    /// When the wait times out.
    pub fn deadline(&self) -> Tick {
        self.deadline
    }
}

/// How a loan ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// A plain release, or a scope whose body finished.
    Clean,
    /// The work failed. This is [`Kept`](Self::Kept) if there is a `reset`, and otherwise
    /// [`Dirty`](Self::Dirty).
    Error,
    /// The work failed with an error that `keep_on` accepts. The resource is reset, if there is a
    /// `reset`, and made suspect.
    Kept,
    /// The work failed with any other error. The resource is destroyed.
    Dirty,
    /// The work was cancelled from outside, or unwound. The resource is destroyed.
    Interrupted,
    /// The holder discarded the resource.
    Discard,
}

/// How far a reset that has not failed has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reset {
    /// The resource is clean.
    Done,
    /// A request has been sent, and `finish_reset` must read its reply.
    Pending,
    /// The rest cannot start without waiting, so `finish_reset` must run at once, on a worker.
    Deferred,
}

/// What `is_broken` and `reset` made of a returning resource.
#[derive(Debug)]
pub enum Verdict {
    /// Neither failed. With no `reset` to run, this is [`Reset::Done`].
    Reset(Reset),
    /// `is_broken` said yes, or failed in this way.
    Broken(Option<Fault>),
    /// `reset` failed.
    ResetFailed(Fault),
}

impl Verdict {
    pub(super) fn into_fault(self) -> Option<Fault> {
        match self {
            Self::Reset(_) => None,
            Self::Broken(fault) => fault,
            Self::ResetFailed(fault) => Some(fault),
        }
    }
}

/// What `close` waits for, up to its timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CloseWait {
    /// Every resource to be destroyed, the lent ones too.
    Everything,
    /// Every hook that is neither stuck nor running on a borrower's thread.
    Hooks,
    /// The destroys that are not stuck, with those of resources whose reset a job is finishing.
    Destroys,
}
