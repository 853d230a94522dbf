//! Where a waiting thread or task finds its outcome.

use crate::engine::Outcome;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::thread::Thread;

#[derive(Default)]
pub(super) struct Mailbox(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    outcome: Option<Outcome>,
    nudged: bool,
    /// Its owner has gone, and will collect nothing.
    closed: bool,
    sleeper: Option<Sleeper>,
}

pub(super) enum Sleeper {
    Thread(Thread),
    Task(Waker),
}

pub(super) enum Mail {
    Outcome(Outcome),
    Nudge,
}

impl Mailbox {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns an outcome that nobody will collect.
    pub fn post(&self, mail: Mail) -> Option<Outcome> {
        let mut contents = self.contents();
        match mail {
            Mail::Outcome(outcome) if contents.closed => return Some(outcome),
            Mail::Outcome(outcome) => contents.outcome = Some(outcome),
            Mail::Nudge => contents.nudged = true,
        }
        let sleeper = contents.sleeper.take();
        drop(contents);
        match sleeper {
            Some(Sleeper::Thread(thread)) => thread.unpark(),
            Some(Sleeper::Task(waker)) => waker.wake(),
            None => {}
        }
        None
    }

    /// Takes what has come, or leaves `sleeper` to be woken by what comes next.
    pub fn collect(&self, sleeper: impl FnOnce() -> Sleeper) -> Option<Mail> {
        let mut contents = self.contents();
        if let Some(outcome) = contents.outcome.take() {
            return Some(Mail::Outcome(outcome));
        }
        if std::mem::take(&mut contents.nudged) {
            return Some(Mail::Nudge);
        }
        let _dropped_after_unlocking = contents.sleeper.replace(sleeper());
        drop(contents);
        None
    }

    /// Returns the outcome, if it has come.
    pub fn close(&self) -> Option<Outcome> {
        let mut contents = self.contents();
        contents.closed = true;
        contents.outcome.take()
    }
}
