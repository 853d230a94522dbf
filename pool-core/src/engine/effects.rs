//! What the engine asks its driver to do once the lock is released.

use super::request::Ticket;
use super::slots::{Loan, Slot, SlotId};
use crate::clock::Tick;
use crate::error::{Cause, Error};
use crate::event::{Event, Hook};
use crate::stats::CloseReport;
use smallvec::SmallVec;

/// Collects the consequences of engine calls. Carry them out in the order of the fields, so that
/// user code in `on_event` cannot hold up a waiter. `W` is the driver's name for a waiter.
#[must_use = "effects that are not carried out strand waiters and resources"]
pub struct Effects<W> {
    /// Waits that are over.
    pub wakes: SmallVec<[(W, Outcome); 1]>,
    /// A waiting thread that must wake and call [`Engine::nudged`](super::Engine::nudged). It stays
    /// in the queue. Async callers are never nudged.
    pub nudge: Option<W>,
    /// Slots whose running hook is past its timeout: cancel it, if the host can. It must still be
    /// reported when it really ends.
    pub overdue: Vec<SlotId>,
    /// Hooks to run, off the caller's thread and side by side.
    pub jobs: Vec<Job>,
    /// Whether [`Engine::next_tick`](super::Engine::next_tick) has changed.
    pub timer_moved: bool,
    /// For `on_event`, or the host's log.
    pub events: Vec<Event>,
    /// Errors that the engine has finished with. Dropping one may run user code.
    pub(super) errors_to_drop: Vec<Cause>,
}

impl<W> Effects<W> {
    /// No effects. Allocates nothing.
    #[inline]
    pub fn new() -> Self {
        Self {
            wakes: SmallVec::new(),
            nudge: None,
            overdue: Vec::new(),
            jobs: Vec::new(),
            timer_moved: false,
            events: Vec::new(),
            errors_to_drop: Vec::new(),
        }
    }

    /// Whether there is anything besides `wakes` and `nudge`, which is rare.
    #[inline]
    pub fn has_more_than_wakes(&self) -> bool {
        let Self { overdue, jobs, events, errors_to_drop, .. } = self;
        self.timer_moved | (overdue.len() | jobs.len() | events.len() | errors_to_drop.len() != 0)
    }

    /// Drops the errors that the engine has finished with. Only a driver that reuses one `Effects`
    /// needs this.
    pub fn drop_errors(&mut self) {
        self.errors_to_drop.clear();
    }
}

impl<W> Default for Effects<W> {
    fn default() -> Self {
        Self::new()
    }
}

/// The ledger's answer to a caller who asks for a loan.
#[derive(Debug)]
#[must_use]
pub(super) enum Acquired {
    /// A resource was ready.
    Lent(Loan),
    /// The caller must wait for its [`Outcome`].
    Queued(Ticket),
}

/// How a wait ended.
#[derive(Debug)]
pub enum Outcome {
    /// The waiter now holds this loan. If it is gone, pass the loan to
    /// [`Engine::give_back`](super::Engine::give_back).
    Lent(Loan),
    /// `open` succeeded.
    Opened,
    /// `close` finished or ran out of time.
    Closed(Box<CloseReport>),
    /// `acquire` or `open` failed.
    Failed(Error),
}

/// A hook to run: `create`, `validate`, `destroy`, `abort`, or as [`Hook::Reset`] `finish_reset`. Each
/// must be reported exactly once, to
/// [`Engine::created`](super::Engine::created) or [`Engine::finished`](super::Engine::finished).
#[derive(Debug)]
#[must_use = "a job that is never reported keeps its slot for ever"]
pub struct Job {
    pub(super) hook: Hook,
    pub(super) slot: &'static Slot,
    pub(super) deadline: Tick,
}

impl Job {
    /// Which hook.
    pub fn hook(&self) -> Hook {
        self.hook
    }

    /// The slot that it is for.
    pub fn slot(&self) -> SlotId {
        self.slot.id()
    }

    /// The handle that `create` gave for this slot.
    pub fn handle(&self) -> usize {
        self.slot.handle()
    }

    /// When the hook counts as stuck, unless the process stalls meanwhile.
    pub fn deadline(&self) -> Tick {
        self.deadline
    }
}

/// What a successful `create` tells the engine.
#[derive(Clone, Copy, Debug)]
pub struct Created {
    /// Opaque to the engine. A host that finds its resources by [`SlotId`] can pass 0.
    pub handle: usize,
    /// Whether this resource has a `reset`. In Python that differs from one resource to the next.
    pub resets: bool,
}
