//! Where a waiting thread or task finds its outcome.

use crate::engine::Outcome;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::thread::Thread;
use std::time::{Duration, Instant};

const SPIN: Duration = Duration::from_micros(5);

#[derive(Default)]
pub(super) struct Mailbox {
    contents: Mutex<Contents>,
    /// A copy of `contents.outcome.is_some()` that can be watched without the lock.
    has_outcome: AtomicBool,
}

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
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns an outcome that nobody will collect.
    pub fn post(&self, mail: Mail) -> Option<Outcome> {
        let mut contents = self.contents();
        match mail {
            Mail::Outcome(outcome) if contents.closed => return Some(outcome),
            Mail::Outcome(outcome) => {
                contents.outcome = Some(outcome);
                self.has_outcome.store(true, Relaxed);
            }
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

    /// Spins for about the time that it would take to sleep and be woken.
    pub fn expect_soon(&self) {
        let began = Instant::now();
        while !self.has_outcome.load(Relaxed) && began.elapsed() < SPIN {
            std::hint::spin_loop();
        }
    }

    /// Returns the outcome, if it has come.
    pub fn close(&self) -> Option<Outcome> {
        let mut contents = self.contents();
        contents.closed = true;
        contents.outcome.take()
    }
}
