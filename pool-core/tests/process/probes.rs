//! Ways to observe the process from inside.

use millpond::{Call, Factory};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{process, thread};

pub struct Counting;

pub static BYTES: AtomicIsize = AtomicIsize::new(0);
thread_local!(pub static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

// SAFETY: it only counts, and leaves the work to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BYTES.fetch_add(layout.size() as isize, SeqCst);
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        BYTES.fetch_sub(layout.size() as isize, SeqCst);
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
pub static ALLOCATOR: Counting = Counting;

/// Its resources are the id of the process that made them.
pub struct Pids;

pub static FOREIGN_TOUCHES: AtomicUsize = AtomicUsize::new(0);

pub fn touch(pid: &mut u32, _: &Call) -> Result<(), Infallible> {
    FOREIGN_TOUCHES.fetch_add(usize::from(*pid != process::id()), SeqCst);
    Ok(())
}

impl Factory for Pids {
    type Resource = u32;
    type Error = Infallible;

    fn create(&self, _: &Call) -> Result<u32, Infallible> {
        Ok(process::id())
    }

    fn destroy(&self, mut pid: u32, call: &Call) -> Result<(), Infallible> {
        touch(&mut pid, call)
    }
}

pub fn eventually(condition: impl Fn() -> bool) {
    let holds = |_| {
        thread::sleep(Duration::from_millis(1));
        condition()
    };
    assert!(condition() || (0..20_000).any(holds), "it never came true");
}

pub fn pool_threads() -> Vec<String> {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    let status =
        tasks.filter_map(|it| std::fs::read_to_string(it.ok()?.path().join("status")).ok());
    status.filter(|status| status.starts_with("Name:\tmillpond-")).collect()
}

pub fn bytes_used<T>(action: impl FnOnce() -> T) -> (isize, T) {
    let before = BYTES.load(SeqCst);
    let kept = action();
    (BYTES.load(SeqCst) - before, kept)
}

/// Runs `child` in a forked process, which must end well.
pub fn in_child(child: impl FnOnce()) {
    // SAFETY: the child runs only `child`, and leaves by `exit`.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        // SAFETY: it only arms a signal, which ends a child that hangs.
        unsafe { libc::alarm(30) };
        let passed = catch_unwind(AssertUnwindSafe(child)).is_ok();
        process::exit(i32::from(!passed || FOREIGN_TOUCHES.load(SeqCst) > 0));
    }
    let mut status = -1;
    // SAFETY: the pointer is valid.
    unsafe { libc::waitpid(pid, &mut status, 0) };
    assert_eq!(status, 0, "the child failed");
}
