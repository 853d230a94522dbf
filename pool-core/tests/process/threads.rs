//! The threads that all pools share.

use crate::probes::{Pids, eventually, in_child, pool_threads, touch};
use millpond::{Acquire, Call, ErrorKind, Pool};
use std::convert::Infallible;
use std::error::Error;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, RwLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{io, process, thread};

/// Hooks hang on this while a test holds it for writing.
static GATE: RwLock<()> = RwLock::new(());

fn within(millis: u64) -> Acquire {
    Acquire::new().timeout(Duration::from_millis(millis))
}

fn limit_address_space(bytes: libc::rlim_t) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is valid.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

pub fn a_refused_thread_is_named_and_asked_for_again() {
    // With a timer but no worker, a task's deadline is still kept. The child has no stacks to reuse.
    in_child(|| {
        let gate = GATE.write().unwrap();
        let hung = Pool::new(|_: &Call| GATE.read().map(drop).map_err(|_| "poisoned"));
        assert!(hung.try_acquire().unwrap().is_none());
        eventually(|| pool_threads().len() == 2);
        let (pool, runtime) =
            (Pool::new(Pids), tokio::runtime::Builder::new_current_thread().build());
        let runtime = runtime.unwrap();
        limit_address_space(1 << 20);
        let error = runtime.block_on(pool.acquire_async_with(within(20))).unwrap_err();
        limit_address_space(libc::RLIM_INFINITY);
        assert_eq!(error.kind(), ErrorKind::AcquireTimeout);
        assert!(error.message().contains("the system refused a new thread"), "{error}");
        eventually(|| pool.stats().created == 1);
        drop(gate);
    });

    let pool = Pool::builder(Pids).max_size(1).build().unwrap();
    limit_address_space(1 << 20);
    let refused = pool.try_acquire().unwrap();
    let of_thread = pool.acquire_with(within(20)).unwrap_err();
    let of_task = pin!(pool.acquire_async()).poll(&mut Context::from_waker(Waker::noop()));
    limit_address_space(libc::RLIM_INFINITY);
    assert!(refused.is_none() && pool_threads().is_empty() && pool.stats().created == 0);

    let Poll::Ready(Err(of_task)) = of_task else { panic!("nothing could wake the task") };
    assert_eq!(
        [of_thread.kind(), of_task.kind()],
        [ErrorKind::AcquireTimeout, ErrorKind::Unavailable]
    );
    for error in [of_thread, of_task] {
        assert!(error.message().contains("the system refused a new thread"), "{error}");
        assert!(error.source().unwrap().is::<io::Error>());
    }
    assert_eq!(*pool.acquire().unwrap(), process::id());
    eventually(|| pool_threads().iter().any(|status| status.contains("timer")));
}

/// How often each of the pools' threads has gone to sleep.
fn sleeps() -> Vec<String> {
    let count =
        |status: &String| status.lines().find(|it| it.starts_with("voluntary_")).map(Into::into);
    pool_threads().iter().map(|status| count(status).unwrap()).collect()
}

pub fn ten_thousand_idle_pools_share_a_few_sleeping_threads() {
    let build = |_| Pool::builder(Pids).min_size(1).validate(touch).build().unwrap();
    let pools = Vec::from_iter((0..10_000).map(build));
    pools.iter().for_each(|pool| drop(pool.try_acquire()));
    eventually(|| pools.iter().all(|pool| pool.stats().idle == 1));
    eventually(|| pool_threads().len() == 1);
    eventually(|| {
        let before = sleeps();
        thread::sleep(Duration::from_millis(500));
        before.len() == 1 && sleeps() == before
    });
    drop(pools);
    eventually(|| pool_threads().is_empty());
}

pub fn a_slow_listener_holds_up_one_thread() {
    static HEARD: AtomicUsize = AtomicUsize::new(0);
    let gate = GATE.write().unwrap();
    let listener = |_: &_| drop((GATE.read(), HEARD.fetch_add(1, SeqCst)));
    let pool = Pool::builder(Pids).min_size(1).on_event(listener).build().unwrap();
    (0..400).for_each(|_| pool.acquire().unwrap().discard());
    eventually(|| (pool.stats().destroyed, pool.stats().idle) == (400, 1));
    eventually(|| pool_threads().len() == 2);
    drop(gate);
    eventually(|| HEARD.load(SeqCst) as u64 == pool.stats().created + 400);
}

pub fn hung_hooks_starve_no_other_pool() {
    static HUNG: AtomicUsize = AtomicUsize::new(0);
    let gate = GATE.write().unwrap();
    let hang = |_: &Call| {
        drop((HUNG.fetch_add(1, SeqCst), GATE.read()));
        Ok::<_, Infallible>(())
    };
    let build = |size| Pool::builder(hang).min_size(size).max_size(size).max_creating(size).build();
    let hung = Vec::from_iter([1; 100].into_iter().chain([100]).map(|it| build(it).unwrap()));
    hung.iter().for_each(|pool| drop(pool.try_acquire()));

    let healthy = Pool::new(Pids);
    healthy.acquire().unwrap().discard();
    eventually(|| HUNG.load(SeqCst) == 200);
    healthy.acquire().unwrap().discard();
    assert_eq!(healthy.close().outstanding, 0);

    drop(gate);
    assert!(hung.iter().all(|pool| pool.close().outstanding == 0));
    eventually(|| pool_threads().is_empty());
}

pub fn a_waker_that_hangs_stops_no_other_pools_time() {
    struct Hangs(AtomicUsize);
    impl Wake for Hangs {
        fn wake(self: Arc<Self>) {
            drop((self.0.fetch_add(1, SeqCst), GATE.read()));
        }
    }
    let pool = Pool::builder(Pids).max_size(1).build().unwrap();
    let (_held, gate) = (pool.acquire().unwrap(), GATE.write().unwrap());
    let hangs = Arc::new(Hangs(0.into()));
    let mut waiting = pin!(pool.acquire_async_with(within(200)));
    assert!(waiting.as_mut().poll(&mut Context::from_waker(&hangs.clone().into())).is_pending());
    eventually(|| hangs.0.load(SeqCst) == 1);

    let other = Pool::builder(Pids).idle_timeout(Duration::from_millis(20)).build().unwrap();
    other.acquire().unwrap().release();
    eventually(|| other.stats().destroyed == 1);
    drop(gate);
}
