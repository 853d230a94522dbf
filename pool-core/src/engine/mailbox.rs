//! Where a waiting thread or task finds its outcome, for drivers whose callers run on many threads.
//!
//! Such a driver names each waiter by an `Arc<Mailbox<S>>`. `S` is whatever wakes its owner.

use super::{Clock, Effects, Engine, Outcome, Ticket};
use crate::Error;
use crate::platform::fork_depth;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Receives the outcome of one wait.
pub struct Mailbox<S> {
    contents: Mutex<Contents<S>>,
    /// Whether there is something to collect, for watching without the lock.
    has_mail: AtomicBool,
    /// A forked child may inherit the lock held, and nothing is ever posted there.
    process: u16,
}

struct Contents<S> {
    outcome: Option<Outcome>,
    is_nudged: bool,
    /// Its owner has already told the engine that the deadline has passed.
    has_ticked: bool,
    /// Its owner has gone, and will collect nothing.
    is_closed: bool,
    sleeper: Option<S>,
}

/// What a waiting thread must do, after it has carried out the effects.
#[derive(Debug)]
#[must_use]
pub enum Pause {
    /// Stop waiting.
    Over(Outcome),
    /// Look again without sleeping, since the outcome may have come with those effects.
    Brief,
    /// Sleep until it is woken, or for this long, and then look again.
    Sleep(Option<Duration>),
}

impl<S> Default for Mailbox<S> {
    #[inline]
    fn default() -> Self {
        let contents = Contents {
            outcome: None,
            is_nudged: false,
            has_ticked: false,
            is_closed: false,
            sleeper: None,
        };
        Self { contents: Mutex::new(contents), has_mail: false.into(), process: fork_depth() }
    }
}

impl<S> Mailbox<S> {
    #[inline]
    fn contents(&self) -> MutexGuard<'_, Contents<S>> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether something has come since the owner last looked.
    #[inline]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Relaxed)
    }

    /// Takes the outcome if it has come. Otherwise `sleeper`, if any, will be woken when it does.
    #[inline]
    pub fn collect(&self, mut sleeper: Option<S>) -> Option<Outcome> {
        if self.process != fork_depth() {
            return Some(Outcome::Failed(Error::stale_lease()));
        }
        let mut contents = self.contents();
        // Dropping the earlier sleeper may run user code, so that waits for the unlock.
        std::mem::swap(&mut contents.sleeper, &mut sleeper);
        contents.outcome.take()
    }

    /// As [`collect`](Self::collect), for a thread. It answers nudges, and it keeps its own deadline, so
    /// that a timer that is busy in `on_event` cannot make it late.
    pub fn collect_as_thread<C: Clock>(
        &self,
        sleeper: S,
        ticket: Ticket,
        engine: &Engine<Arc<Self>, C>,
        effects: &mut Effects<Arc<Self>>,
    ) -> Pause {
        if let Some(outcome) = self.collect(Some(sleeper)) {
            return Pause::Over(outcome);
        }
        let left = ticket.deadline().after(engine.clock().now());
        let mut contents = self.contents();
        if std::mem::take(&mut contents.is_nudged) {
            self.has_mail.store(contents.outcome.is_some(), Relaxed);
            drop(contents);
            engine.nudged(effects);
        } else if left != Some(Duration::ZERO) {
            return Pause::Sleep(left);
        } else if std::mem::replace(&mut contents.has_ticked, true) {
            return Pause::Sleep(None);
        } else {
            drop(contents);
            engine.tick(effects);
        }
        Pause::Brief
    }

    /// The owner has gone. A loan that has come for it, or is on its way, goes back to the pool.
    pub fn close<C: Clock>(&self, engine: &Engine<Arc<Self>, C>, effects: &mut Effects<Arc<Self>>) {
        if self.process == fork_depth() {
            self.contents().is_closed = true;
        }
        if let Some(Outcome::Lent(loan)) = self.collect(None) {
            engine.give_back(loan, effects);
        }
    }

    /// Leaves an outcome, or with `None` a nudge. Gives the sleeper to wake, or the outcome if nobody wants it.
    #[inline]
    fn post(&self, outcome: Option<Outcome>) -> Result<Option<S>, Outcome> {
        let mut contents = self.contents();
        match outcome {
            Some(outcome) if contents.is_closed => return Err(outcome),
            Some(outcome) => contents.outcome = Some(outcome),
            None => contents.is_nudged = true,
        }
        self.has_mail.store(true, Relaxed);
        Ok(contents.sleeper.take())
    }
}

impl<S, C: Clock> Engine<Arc<Mailbox<S>>, C> {
    /// Carries out the `wakes` and the `nudge` of `effects`, which may gain other effects meanwhile.
    #[inline]
    pub fn deliver(&self, effects: &mut Effects<Arc<Mailbox<S>>>, mut wake: impl FnMut(S)) {
        while !effects.wakes.is_empty() || effects.nudge.is_some() {
            let wakes = std::mem::take(&mut effects.wakes).into_iter();
            let nudge = effects.nudge.take().map(|mailbox| (mailbox, None));
            for (mailbox, outcome) in wakes.map(|(it, outcome)| (it, Some(outcome))).chain(nudge) {
                match mailbox.post(outcome) {
                    Ok(Some(sleeper)) => wake(sleeper),
                    Err(Outcome::Lent(loan)) => {
                        self.give_back(loan, effects);
                        // Effects have room for one nudge, and the next loan may bring another.
                        let nudged = effects.nudge.take().and_then(|it| it.post(None).ok()?);
                        nudged.into_iter().for_each(&mut wake);
                    }
                    Ok(None) | Err(_) => {}
                }
            }
        }
    }
}
