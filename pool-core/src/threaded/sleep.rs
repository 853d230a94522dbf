//! How a caller sleeps until the engine has an outcome for it.

use crate::engine::Mailbox;
use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

const SPIN: Duration = Duration::from_micros(5);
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

/// Spins for about the time that it would take to sleep and be woken.
pub(super) fn expect_soon(waiter: &Waiter) {
    watch(waiter, SPIN, std::hint::spin_loop);
}

/// Threads that wait again as soon as they wake put every core to sleep, and the cold wakes then keep
/// the queue too old for overtaking to clear it. So such a thread keeps its core awake for the next.
pub(super) fn linger_if_in_convoy(waiter: &Waiter) {
    if LAST_WOKE.get().is_some_and(|woke| woke.elapsed() < COLD_WAKE) {
        watch(waiter, COLD_WAKE, thread::yield_now);
    }
}

fn watch(waiter: &Waiter, limit: Duration, pause: impl Fn()) {
    let began = Instant::now();
    while !waiter.has_mail() && began.elapsed() < limit {
        pause();
    }
}
