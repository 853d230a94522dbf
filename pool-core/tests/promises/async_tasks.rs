//! `acquire_async`, on tokio and on no runtime at all.

use crate::fake::{Boom, ms};
use crate::threaded::counting;
use millpond::{Acquire, BoxError, Call, ErrorKind, Pool};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use tokio::time::timeout;

#[test]
fn dropping_a_future_passes_on_its_place_or_its_resource() {
    let pool = Pool::builder(counting()).max_size(1).build().unwrap();
    let context = &mut Context::from_waker(Waker::noop());
    let held = pool.acquire().unwrap();
    let [mut queued, mut granted, mut last] = [(); 3].map(|()| Box::pin(pool.acquire_async()));
    for future in [&mut queued, &mut granted, &mut last] {
        assert!(future.as_mut().poll(context).is_pending());
    }
    drop(queued);
    assert_eq!(pool.stats().waiting, 2);
    drop(held);
    drop(granted);
    assert!(matches!(last.as_mut().poll(context), Poll::Ready(Ok(lease)) if *lease == 1));
}

#[tokio::test]
async fn the_pools_own_timer_ends_a_wait() {
    let pool = Pool::builder(counting()).max_size(1).build().unwrap();
    let _held = pool.acquire_async().await.unwrap();
    let waited = pool.acquire_async_with(Acquire::new().timeout(ms(20))).await;
    assert_eq!(waited.unwrap_err().kind(), ErrorKind::AcquireTimeout);
}

#[tokio::test]
async fn a_cancelled_body_discards_its_resource() {
    let pool = Pool::builder(counting()).reset(|_, _| Ok::<_, Boom>(())).build().unwrap();
    let peek = async || pool.with_async(async |it| Ok::<_, BoxError>(*it)).await.unwrap();
    assert_eq!((peek().await, peek().await), (1, 1));
    {
        let stalled =
            pin!(pool.with_async(async |_| std::future::pending::<Result<(), BoxError>>().await));
        assert!(timeout(ms(5), stalled).await.is_err());
    }
    assert_eq!(peek().await, 2);
    let stall =
        async |_: &mut u64| Ok::<(), BoxError>(timeout(ms(1), std::future::pending()).await?);
    assert!(pool.with_async(stall).await.is_err());
    assert_eq!(peek().await, 3);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tasks_cancelled_at_random_lose_nothing() {
    let create = |_: &Call| Ok::<_, Boom>(AtomicBool::new(false));
    let pool = Pool::builder(create).max_size(3).build().unwrap();
    let mut tasks = Vec::new();
    for _ in 0..10_000 {
        let pool = pool.clone();
        tasks.push(tokio::spawn(async move {
            let lease = pool.acquire_async().await.unwrap();
            assert!(!lease.swap(true, SeqCst), "lent twice");
            lease.store(false, SeqCst);
            tokio::task::yield_now().await;
        }));
        if fastrand::bool() {
            tasks[tasks.len().saturating_sub(fastrand::usize(1..20))].abort();
        }
    }
    for task in tasks {
        assert!(task.await.err().is_none_or(|error| error.is_cancelled()));
    }
    let stats = pool.stats();
    assert_eq!((stats.in_use, stats.waiting), (0, 0));
    assert!(stats.created <= 3 && stats.acquired > 1000);
    assert_eq!(pool.close().outstanding, 0);
}
