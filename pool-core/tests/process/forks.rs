//! Forked children, and leaving the process.

use crate::probes::{Pids, eventually, in_child, touch};
use millpond::{Call, Ending, ErrorKind, Global, Observer, Pool};
use std::convert::Infallible;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{process, thread};

pub fn a_child_leaves_alone_what_it_inherited() {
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

pub fn a_child_keeps_the_observers() {
    static RELEASES: AtomicUsize = AtomicUsize::new(0);
    struct Counts;
    impl Observer for Counts {
        fn on_release(&self, _: Duration) {
            RELEASES.fetch_add(1, SeqCst);
        }
    }
    let pool = Pool::new(Pids);
    pool.observe(Counts);
    let mut lent = Some(pool.acquire().unwrap());
    in_child(|| {
        drop(lent.take());
        assert_eq!(RELEASES.load(SeqCst), 0);
        (0..3).for_each(|_| pool.acquire().unwrap().release());
        assert_eq!(RELEASES.load(SeqCst), 3);
    });
    drop(lent);
    assert_eq!(RELEASES.load(SeqCst), 1);
}

pub fn children_forked_from_a_busy_parent_all_work() {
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
pub fn an_open_pool_does_not_delay_the_exit() {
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
