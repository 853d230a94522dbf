//! How a caller sleeps until the engine has an outcome for it.

use crate::engine::Mailbox;
use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// About what it takes to wake a thread on a core that has gone to sleep.
const COLD_WAKE: Duration = Duration::from_micros(25);

thread_local!(static LAST_WOKE: Cell<Option<Instant>> = const { Cell::new(None) });

pub(super) type Waiter = Arc<Mailbox<Sleeper>>;

pub(super) enum Sleeper {
    Thread(Thread),
    Task(Waker),
}

impl Sleeper {
    pub fn wake(self) {
        match self {
            Self::Thread(thread) => thread.unpark(),
            Self::Task(waker) => waker.wake(),
        }
    }
}

pub(super) fn note_waking() {
    LAST_WOKE.set(Some(Instant::now()));
}

/// Threads that wait again as soon as they wake put every core to sleep, and each of them then pays for a
/// cold wake. So such a thread yields for about that long before it sleeps, which keeps its core awake.
/// Without this, the benchmark "validate before every loan" takes about 1.7 times as long.
pub(super) fn yield_if_just_woken(waiter: &Waiter) {
    let began = Instant::now();
    if LAST_WOKE.get().is_some_and(|woke| began - woke < COLD_WAKE) {
        while !waiter.has_mail() && began.elapsed() < COLD_WAKE {
            thread::yield_now();
        }
    }
}
