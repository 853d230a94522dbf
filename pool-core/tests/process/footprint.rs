//! What a pool costs in memory and threads, and that it gives them back.

use crate::probes::{ALLOCATIONS, Pids, bytes_used, eventually, pool_threads, touch};
use millpond::engine::{
    Borrower, Conversation, Dialect, Effects, Engine, Hooks, News, Next, Options, Request, Site,
    Value,
};
use millpond::{Pool, WeakPool};
use std::process;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub fn memory_follows_use() {
    let (unused, pool) = bytes_used(|| Pool::builder(Pids).max_size(1_000_000).build().unwrap());
    let (filled, ()) = bytes_used(|| {
        drop(Vec::from_iter((0..10_000).map(|_| pool.acquire().unwrap())));
        // This moves them from the hot list to the shelf, so that the tables of both are counted.
        assert_eq!(pool.stats().idle, 10_000);
    });

    let mut options = Options::new(Dialect::Rust);
    options.set("max_size", Value::Int(1)).unwrap();
    let (engine, effects) = (Engine::new(options, Hooks::default()).unwrap(), &mut Effects::new());
    let request = Request::new(Borrower::task(Site::UNKNOWN));
    let (queued, ()) = bytes_used(|| {
        for name in 0..100_000_usize {
            let next =
                Conversation::borrow(request).advance(&engine, News::Ready, || name, effects);
            assert!(matches!(next, Next::Wait(_)));
        }
    });
    let (after_close, ()) = bytes_used(|| engine.begin_close(&mut Effects::new()));

    let (per_resource, per_waiter) = (filled / 10_000, queued / 100_000);
    println!("  bytes: {unused} unused, {per_resource} a resource, {per_waiter} a waiter");
    assert!(unused < 16 << 10 && per_resource <= 256 && per_waiter <= 128);
    assert!(queued + after_close < 16 << 10, "a crowd's memory was kept");
}

pub fn an_uncontended_loan_allocates_nothing() {
    let plain = Pool::new(Pids);
    let hooked = Pool::builder(Pids).reset(touch).is_broken(|_| false).build().unwrap();
    for pool in [plain, hooked] {
        let both = || drop((pool.acquire().unwrap(), pool.acquire().unwrap()));
        (0..3).for_each(|_| both());
        let allocations = || {
            let before = ALLOCATIONS.get();
            (0..10_000).for_each(|_| drop(pool.acquire().unwrap()));
            (0..10_000).for_each(|_| both());
            ALLOCATIONS.get() - before
        };
        // If this thread is paused its slots cool, and each of the shelf's two tables allocates once, when
        // it is first used. So at most two rounds can be disturbed.
        assert!((0..3).any(|_| allocations() == 0));
    }
}

pub fn an_empty_pool_holds_no_thread() {
    eventually(|| pool_threads().is_empty());
    let pool = Pool::builder(Pids).idle_timeout(Duration::from_millis(50)).build().unwrap();
    assert!(pool_threads().is_empty());
    let lease = pool.acquire().unwrap();
    eventually(|| !pool_threads().is_empty());
    drop(lease);
    eventually(|| pool_threads().is_empty());
    assert_eq!((pool.stats().size, *pool.acquire().unwrap()), (0, process::id()));
}

pub fn pool_threads_leave_signals_to_the_host() {
    let pool = Pool::new(Pids);
    let _lease = pool.acquire().unwrap();
    eventually(|| !pool_threads().is_empty());
    for status in pool_threads() {
        let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:\t")).unwrap();
        let is_blocked = |signal| u64::from_str_radix(mask, 16).unwrap() >> (signal - 1) & 1 == 1;
        assert!(is_blocked(libc::SIGTERM) && is_blocked(libc::SIGINT));
    }
}

pub fn pools_come_and_go_without_a_trace() {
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
