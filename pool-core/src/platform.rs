//! Everything that differs between operating systems: clocks, forks, descriptors, threads and signals.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU16};

pub(crate) use clocks::{coarse_lag, coarse_now, precise_now, wall_now};
pub(crate) use process::{disconnect, file_id, spawn_detached, with_signals_unblocked};

type Body = Box<dyn FnOnce() + Send>;

static FORK_DEPTH: AtomicU16 = AtomicU16::new(0);

/// A number that differs between a process and each of its ancestors. One load; `getpid` is a
/// system call.
#[inline]
pub(crate) fn fork_depth() -> u16 {
    FORK_DEPTH.load(Relaxed)
}

/// Makes `fork_depth` count. If its handler runs twice the depth grows by two, which serves as well.
pub(crate) fn watch_forks() {
    extern "C" fn in_child() {
        FORK_DEPTH.fetch_add(1, Relaxed);
    }
    static HANDLER: ForkHandler = ForkHandler::new(in_child);
    HANDLER.install();
}

/// A function to run in each forked child. It must be async-signal-safe, and harmless if it runs twice.
pub(crate) struct ForkHandler {
    in_child: extern "C" fn(),
    /// Not a `Once`, which hangs in a child that is forked while it runs.
    is_installed: AtomicBool,
}

impl ForkHandler {
    pub const fn new(in_child: extern "C" fn()) -> Self {
        Self { in_child, is_installed: AtomicBool::new(false) }
    }

    pub fn install(&self) {
        if !self.is_installed.load(Acquire) {
            self.is_installed.store(process::at_fork(self.in_child), Release);
        }
    }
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

    /// Two steps, since the kernel is often late in taking one.
    pub(crate) fn coarse_lag() -> u64 {
        2 * nanos(libc::clock_getres, libc::CLOCK_MONOTONIC_COARSE)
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
    use super::Body;
    use std::ffi::{CStr, c_void};
    use std::mem::{self, MaybeUninit};
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::{io, ptr};

    /// Returns whether `handler` will run in each forked child.
    pub(super) fn at_fork(handler: extern "C" fn()) -> bool {
        // SAFETY: a `ForkHandler`'s function is async-signal-safe.
        unsafe { libc::pthread_atfork(None, None, Some(handler)) == 0 }
    }

    /// The device and inode of the file that a descriptor is open on.
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    pub(crate) fn file_id(descriptor: i32) -> Option<[u64; 2]> {
        let mut status = MaybeUninit::uninit();
        // SAFETY: the pointer is valid, and `status` is read only if the call has filled it.
        let status: libc::stat = unsafe {
            (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init())?
        };
        Some([status.st_dev as u64, status.st_ino as u64])
    }

    /// Points a descriptor at `/dev/null`, or closes it if that cannot be opened.
    pub(crate) fn disconnect(descriptor: i32) {
        // SAFETY: the path is a C string, and the descriptor's owner has asked for this.
        unsafe {
            let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
            if null < 0 {
                libc::close(descriptor);
            } else {
                libc::dup2(null, descriptor);
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
                libc::close(null);
            }
        }
    }

    /// Runs `body` with every signal blocked, or with none. Faults are never blocked, so that the
    /// host's crash handler still runs.
    fn with_signals<T>(blocked: bool, body: impl FnOnce() -> T) -> T {
        struct Restore(libc::sigset_t);
        impl Drop for Restore {
            fn drop(&mut self) {
                // SAFETY: the set is initialised.
                unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
            }
        }
        // SAFETY: zeroes are a valid `sigset_t`, and every pointer is to a local one.
        let _restore = unsafe {
            let (mut mask, mut previous) = mem::zeroed();
            if blocked {
                libc::sigfillset(&mut mask)
            } else {
                libc::sigemptyset(&mut mask)
            };
            for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
                libc::sigdelset(&mut mask, fault);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, &mut previous);
            Restore(previous)
        };
        body()
    }

    pub(crate) fn with_signals_unblocked<T>(body: impl FnOnce() -> T) -> T {
        with_signals(false, body)
    }

    /// Starts a thread that never takes a signal meant for the host. Not `std::thread`, whose threads
    /// take a global lock as they start, which a forked child may have inherited held.
    pub(crate) fn spawn_detached(name: &'static CStr, body: Body) -> io::Result<()> {
        extern "C" fn start(argument: *mut c_void) -> *mut c_void {
            // SAFETY: it is the box made below, and this thread is its only owner.
            let (_name, body) = *unsafe { Box::from_raw(argument.cast::<(&CStr, Body)>()) };
            #[cfg(target_os = "linux")]
            // SAFETY: the name is a C string.
            unsafe {
                libc::prctl(libc::PR_SET_NAME, _name.as_ptr());
            }
            let _shown_by_the_panic_hook = catch_unwind(AssertUnwindSafe(body));
            ptr::null_mut()
        }
        let (argument, mut thread) = (Box::into_raw(Box::new((name, body))), MaybeUninit::uninit());
        // SAFETY: on success `thread` is filled and `start` owns the box; otherwise we still do.
        with_signals(true, || unsafe {
            match libc::pthread_create(thread.as_mut_ptr(), ptr::null(), start, argument.cast()) {
                0 => {
                    libc::pthread_detach(thread.assume_init());
                    Ok(())
                }
                code => {
                    drop(Box::from_raw(argument));
                    Err(io::Error::from_raw_os_error(code))
                }
            }
        })
    }
}

#[cfg(not(unix))]
mod process {
    pub(super) fn at_fork(_: extern "C" fn()) -> bool {
        true
    }

    pub(crate) fn file_id(_: i32) -> Option<[u64; 2]> {
        None
    }

    pub(crate) fn disconnect(_: i32) {}

    pub(crate) fn with_signals_unblocked<T>(body: impl FnOnce() -> T) -> T {
        body()
    }

    pub(crate) fn spawn_detached(name: &std::ffi::CStr, body: super::Body) -> std::io::Result<()> {
        std::thread::Builder::new().name(name.to_string_lossy().into()).spawn(body).map(drop)
    }
}
