//! Everything that differs between operating systems: clocks, fork detection and signal masks.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

pub(crate) use clocks::{coarse_lag, coarse_now, precise_now, wall_now};
pub(crate) use process::{watch_forks, with_signals_blocked};

static FORK_DEPTH: AtomicU16 = AtomicU16::new(0);

/// A number that differs between a process and each of its ancestors. One load; `getpid` is a
/// system call.
#[inline]
pub(crate) fn fork_depth() -> u16 {
    FORK_DEPTH.load(Relaxed)
}

#[cfg(all(target_os = "linux", not(feature = "portable-clock")))]
mod clocks {
    use std::mem::MaybeUninit;

    type Query = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> libc::c_int;

    #[inline]
    fn nanos(query: Query, clock: libc::clockid_t) -> u64 {
        let mut time = MaybeUninit::uninit();
        // SAFETY: the pointer is valid, and every clock named here exists since Linux 2.6.32, so the
        // call cannot fail and fills `time`.
        let time = unsafe {
            query(clock, time.as_mut_ptr());
            time.assume_init()
        };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }

    #[inline]
    pub(crate) fn precise_now() -> u64 {
        nanos(libc::clock_gettime, libc::CLOCK_MONOTONIC)
    }

    #[inline]
    pub(crate) fn coarse_now() -> u64 {
        nanos(libc::clock_gettime, libc::CLOCK_MONOTONIC_COARSE)
    }

    pub(crate) fn coarse_lag() -> u64 {
        nanos(libc::clock_getres, libc::CLOCK_MONOTONIC_COARSE)
    }

    pub(crate) fn wall_now() -> u64 {
        nanos(libc::clock_gettime, libc::CLOCK_REALTIME_COARSE)
    }
}

#[cfg(not(all(target_os = "linux", not(feature = "portable-clock"))))]
mod clocks {
    use once_cell::race::OnceBox;
    use std::time::{Instant, UNIX_EPOCH};

    pub(crate) use precise_now as coarse_now;

    pub(crate) fn precise_now() -> u64 {
        static START: OnceBox<Instant> = OnceBox::new();
        let start = START.get_or_init(|| Box::new(Instant::now()));
        start.elapsed().as_nanos() as u64
    }

    pub(crate) fn coarse_lag() -> u64 {
        0
    }

    pub(crate) fn wall_now() -> u64 {
        UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
    }
}

#[cfg(unix)]
mod process {
    use std::mem::MaybeUninit;
    use std::sync::atomic::{AtomicBool, Ordering};

    /// Makes `fork_depth` count. Not a `Once`, which hangs in a child forked while it runs; if two
    /// threads race, the depth grows by two, which serves as well.
    pub(crate) fn watch_forks() {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        extern "C" fn in_child() {
            super::FORK_DEPTH.fetch_add(1, Ordering::Relaxed);
        }
        if !WATCHING.load(Ordering::Acquire) {
            // SAFETY: the handler is async-signal-safe.
            let status = unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
            WATCHING.store(status == 0, Ordering::Release);
        }
    }

    /// Threads started by `spawn` inherit the mask, so they never take a signal meant for the host.
    /// Faults stay unblocked, so that the host's crash handler still runs.
    pub(crate) fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
        let (mut blocked, mut previous) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: `sigfillset` initialises `blocked` before it is read; both pointers are valid.
        unsafe {
            libc::sigfillset(blocked.as_mut_ptr());
            for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
                libc::sigdelset(blocked.as_mut_ptr(), fault);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), previous.as_mut_ptr());
        }
        let spawned = spawn();
        // SAFETY: the call above filled `previous`.
        unsafe {
            libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), std::ptr::null_mut())
        };
        spawned
    }
}

#[cfg(not(unix))]
mod process {
    pub(crate) fn watch_forks() {}

    pub(crate) fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
        spawn()
    }
}
