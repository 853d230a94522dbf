//! What a caller asks for, and who is asking.

use super::clock::{Span, Tick};
use super::slots::Site;
use crate::error::Fault;
use std::time::Duration;

/// How long one call may wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timeout {
    /// `acquire_timeout`; for `close`, 30 seconds.
    #[default]
    Default,
    /// No limit.
    Never,
    /// This long.
    After(Duration),
}

impl Timeout {
    #[inline]
    pub(super) fn or(self, default: Span) -> Span {
        match self {
            Self::Default => default,
            Self::Never => Span::FOREVER,
            Self::After(duration) => Some(duration).into(),
        }
    }
}

impl From<Duration> for Timeout {
    fn from(duration: Duration) -> Self {
        Self::After(duration)
    }
}

impl From<Option<Duration>> for Timeout {
    fn from(duration: Option<Duration>) -> Self {
        duration.map_or(Self::Never, Self::After)
    }
}

/// Who is borrowing, for fairness and for diagnosis.
#[derive(Clone, Copy, Debug)]
pub struct Borrower {
    pub(super) site: Site,
    pub(super) id: u32,
    pub(super) is_thread: bool,
}

impl Borrower {
    pub(super) const ANONYMOUS: u32 = 0;
    /// Stands for the calling thread until the slot layer, which knows its number, replaces it.
    pub(super) const THIS_THREAD: u32 = u32::MAX;

    /// The calling thread. It may briefly overtake other threads, and be overtaken by them.
    #[inline]
    pub fn thread(site: Site) -> Self {
        Self { site, id: Self::THIS_THREAD, is_thread: true }
    }

    /// An async caller, which neither overtakes nor is handed a nudge.
    #[inline]
    pub fn task(site: Site) -> Self {
        Self { site, id: Self::ANONYMOUS, is_thread: false }
    }

    /// Names the task or greenlet, so that a timeout can say that the caller itself is a holder.
    #[inline]
    #[must_use]
    pub fn known_as(self, identity: u64) -> Self {
        // Hashed to fit the slot. The top bit keeps these apart from thread numbers.
        let hash = (identity.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 34) as u32;
        Self { id: hash | 1 << 31, ..self }
    }
}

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
    /// A scope whose body failed.
    Error,
    /// A scope whose body was cancelled, timed out or unwound.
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
