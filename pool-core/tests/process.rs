//! Promises about the whole process: its memory, threads, signals, forks and exit. They run one after
//! another on the main thread, since any other thread would disturb what they count.

use millpond::engine::{
    Acquired, Borrower, Dialect, Effects, Engine, Hooks, Options, Request, Site, Value,
};
use millpond::{Call, Ending, ErrorKind, Factory, Global, Pool, WeakPool};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

struct Counting;

static BYTES: AtomicIsize = AtomicIsize::new(0);
thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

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
static ALLOCATOR: Counting = Counting;

/// Its resources are the id of the process that made them.
struct Pids;

static FOREIGN_TOUCHES: AtomicUsize = AtomicUsize::new(0);

fn touch(pid: &mut u32, _: &Call) -> Result<(), Infallible> {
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

fn eventually(condition: impl Fn() -> bool) {
    let holds = |_| {
        thread::sleep(Duration::from_millis(1));
        condition()
    };
    assert!(condition() || (0..20_000).any(holds), "it never came true");
}

fn pool_threads() -> Vec<String> {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    let status =
        tasks.filter_map(|it| std::fs::read_to_string(it.ok()?.path().join("status")).ok());
    status.filter(|status| status.starts_with("Name:\tmillpond-")).collect()
}

fn bytes_used<T>(action: impl FnOnce() -> T) -> (isize, T) {
    let before = BYTES.load(SeqCst);
    let kept = action();
    (BYTES.load(SeqCst) - before, kept)
}

/// Runs `child` in a forked process, which must end well.
fn in_child(child: impl FnOnce()) {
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

fn memory_follows_use() {
    let (unused, pool) = bytes_used(|| Pool::builder(Pids).max_size(1_000_000).build().unwrap());
    let (filled, ()) = bytes_used(|| {
        drop(Vec::from_iter((0..10_000).map(|_| pool.acquire().unwrap())));
    });

    let mut options = Options::new(Dialect::Rust);
    options.set("max_size", Value::Int(1)).unwrap();
    let (engine, effects) = (Engine::new(options, Hooks::default()).unwrap(), &mut Effects::new());
    let request = Request::new(Borrower::task(Site::UNKNOWN));
    let (queued, ()) = bytes_used(|| {
        for name in 0..100_000_usize {
            assert!(matches!(engine.acquire(&request, || name, effects), Ok(Acquired::Queued(_))));
        }
    });
    let (after_close, ()) = bytes_used(|| engine.begin_close(&mut Effects::new()));

    let (per_resource, per_waiter) = (filled / 10_000, queued / 100_000);
    println!("  bytes: {unused} unused, {per_resource} a resource, {per_waiter} a waiter");
    assert!(unused < 16 << 10 && per_resource <= 256 && per_waiter <= 128);
    assert!(queued + after_close < 16 << 10, "a crowd's memory was kept");
}

fn an_uncontended_loan_allocates_nothing() {
    let plain = Pool::new(Pids);
    let hooked = Pool::builder(Pids).reset(touch).is_broken(|_| false).build().unwrap();
    for pool in [plain, hooked] {
        let both = || drop((pool.acquire().unwrap(), pool.acquire().unwrap()));
        (0..3).for_each(|_| both());
        let before = ALLOCATIONS.get();
        (0..10_000).for_each(|_| drop(pool.acquire().unwrap()));
        (0..10_000).for_each(|_| both());
        assert_eq!(ALLOCATIONS.get(), before);
    }
}

fn an_empty_pool_holds_no_thread() {
    eventually(|| pool_threads().is_empty());
    let pool = Pool::builder(Pids).idle_timeout(Duration::from_millis(50)).build().unwrap();
    assert!(pool_threads().is_empty());
    let lease = pool.acquire().unwrap();
    assert!(!pool_threads().is_empty());
    drop(lease);
    eventually(|| pool_threads().is_empty());
    assert_eq!((pool.stats().size, *pool.acquire().unwrap()), (0, process::id()));
}

fn pool_threads_leave_signals_to_the_host() {
    let pool = Pool::new(Pids);
    let _lease = pool.acquire().unwrap();
    eventually(|| !pool_threads().is_empty());
    for status in pool_threads() {
        let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:\t")).unwrap();
        let is_blocked = |signal| u64::from_str_radix(mask, 16).unwrap() >> (signal - 1) & 1 == 1;
        assert!(is_blocked(libc::SIGTERM) && is_blocked(libc::SIGINT));
    }
}

fn pools_come_and_go_without_a_trace() {
    let churn = || {
        let token = Arc::new(());
        for round in 0..1000 {
            let (own, token) = (Arc::new(OnceLock::<WeakPool<Pids>>::new()), token.clone());
            let handle = own.clone();
            let listener = move |_: &_| drop((&token, own.get().and_then(WeakPool::upgrade)));
            let pool = Pool::builder(Pids).min_size(2).on_event(listener).build().unwrap();
            assert!(handle.set(pool.downgrade()).is_ok());
            drop(pool.acquire().unwrap());
            if round % 2 == 0 {
                assert_eq!(pool.close().outstanding, 0);
            }
        }
        eventually(|| Arc::strong_count(&token) == 1 && pool_threads().is_empty());
    };
    churn();
    let (grown, ()) = bytes_used(churn);
    assert!(grown < 16 << 10, "grew by {grown} bytes");
}

fn a_child_leaves_alone_what_it_inherited() {
    let pool = Pool::builder(Pids).reset(touch).validate(touch).build().unwrap();
    pool.resize(3).unwrap();
    let (mut lent, idle) = (Some(pool.acquire().unwrap()), pool.acquire().unwrap());
    drop(idle);
    in_child(|| {
        let mut inherited = lent.take().unwrap();
        assert_eq!(inherited.resource().unwrap_err().kind(), ErrorKind::StaleLease);
        assert_eq!((pool.stats().size, pool.stats().max_size), (0, 3));
        drop(inherited);
        assert_eq!(*pool.acquire().unwrap(), process::id());
        in_child(|| assert_eq!(*pool.acquire().unwrap(), process::id()));
        assert_eq!((pool.close().outstanding, pool.stats().destroyed), (0, 1));
    });
    assert_eq!((pool.stats().idle, *lent.unwrap()), (1, process::id()));
    pool.close();
    in_child(|| assert_eq!(pool.acquire().unwrap_err().kind(), ErrorKind::PoolClosed));
}

fn children_forked_from_a_busy_parent_all_work() {
    static POOL: Global<Pids> = Global::new();
    let options =
        Pool::builder(Pids).min_size(1).max_size(3).idle_timeout(Duration::from_millis(2));
    POOL.configure(options.build().unwrap()).unwrap();
    let is_over = AtomicBool::new(false);
    let hammer = || {
        while !is_over.load(SeqCst) {
            POOL.acquire().unwrap().end(if fastrand::bool() {
                Ending::Clean
            } else {
                Ending::Discard
            });
        }
    };
    let child = || {
        let leases = [(); 3].map(|()| POOL.acquire().unwrap());
        assert!(leases.iter().all(|lease| **lease == process::id()));
        drop(leases);
        eventually(|| POOL.stats().unwrap().size == 1);
        POOL.retire_all().unwrap();
        eventually(|| POOL.stats().unwrap().created > 3);
    };
    thread::scope(|scope| {
        scope.spawn(hammer);
        let forks = catch_unwind(|| (0..200).for_each(|_| in_child(child)));
        is_over.store(true, SeqCst);
        assert!(forks.is_ok());
    });
    assert_eq!(POOL.close().unwrap().outstanding, 0);
}

/// The create never ends, so a child that waited for it would be killed by its alarm.
fn an_open_pool_does_not_delay_the_exit() {
    for _ in 0..100 {
        in_child(|| {
            let is_first = AtomicBool::new(true);
            let create = move |_: &Call| {
                while !is_first.swap(false, SeqCst) {
                    thread::park();
                }
                Ok::<_, Infallible>(())
            };
            let pool = Pool::builder(create).min_size(2).create_timeout(None).build().unwrap();
            std::mem::forget(pool.acquire().unwrap());
        });
    }
}

fn main() {
    macro_rules! named {
        ($($test:ident),* $(,)?) => { [$((stringify!($test), $test as fn())),*] };
    }
    let tests = named![
        memory_follows_use,
        an_uncontended_loan_allocates_nothing,
        an_empty_pool_holds_no_thread,
        pool_threads_leave_signals_to_the_host,
        pools_come_and_go_without_a_trace,
        a_child_leaves_alone_what_it_inherited,
        children_forked_from_a_busy_parent_all_work,
        an_open_pool_does_not_delay_the_exit,
    ];
    for (name, test) in tests {
        println!("test {name}");
        test();
    }
    println!("{} passed, 0 failed", tests.len());
}
