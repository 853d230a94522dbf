//! Where a waiting thread or task finds its outcome.

use crate::engine::Outcome;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

const SPIN: Duration = Duration::from_micros(5);
/// About what it takes to wake a thread on a core that has gone to sleep.
const COLD_WAKE: Duration = Duration::from_micros(25);

thread_local!(static LAST_WOKE: Cell<Option<Instant>> = const { Cell::new(None) });

pub(super) fn note_waking() {
    LAST_WOKE.set(Some(Instant::now()));
}

#[derive(Default)]
pub(super) struct Mailbox {
    contents: Mutex<Contents>,
    /// Whether there is something to collect, for watching without the lock.
    has_mail: AtomicBool,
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
            Mail::Outcome(outcome) => contents.outcome = Some(outcome),
            Mail::Nudge => contents.nudged = true,
        }
        self.has_mail.store(true, Relaxed);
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
            self.has_mail.store(false, Relaxed);
            return Some(Mail::Nudge);
        }
        let _dropped_after_unlocking = contents.sleeper.replace(sleeper());
        drop(contents);
        None
    }

    /// Spins for about the time that it would take to sleep and be woken.
    pub fn expect_soon(&self) {
        self.watch(SPIN, std::hint::spin_loop);
    }

    /// Threads that wait again as soon as they wake put every core to sleep, and the cold wakes then keep
    /// the queue too old for overtaking to clear it. So such a thread keeps its core awake for the next.
    pub fn linger_if_in_convoy(&self) {
        if LAST_WOKE.get().is_some_and(|woke| woke.elapsed() < COLD_WAKE) {
            self.watch(COLD_WAKE, thread::yield_now);
        }
    }

    fn watch(&self, limit: Duration, pause: impl Fn()) {
        let began = Instant::now();
        while !self.has_mail.load(Relaxed) && began.elapsed() < limit {
            pause();
        }
    }

    /// Returns the outcome, if it has come.
    pub fn close(&self) -> Option<Outcome> {
        let mut contents = self.contents();
        contents.closed = true;
        contents.outcome.take()
    }
}
