//! Forked children, and leaving the process.

use crate::probes::{Pids, eventually, in_child, touch};
use millpond::{Call, Ending, ErrorKind, Global, Observer, Pool};
use std::convert::Infallible;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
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

pub fn a_child_closes_its_copies_and_no_other_file() {
    let link = |descriptor| std::fs::read_link(format!("/proc/self/fd/{descriptor}")).unwrap();
    let pool = Pool::builder(|_: &Call| UnixStream::pair())
        .close_in_child(|(near, far)| [near.as_raw_fd(), far.as_raw_fd()])
        .build()
        .unwrap();
    let [mut lent, idle, mut reconnected] = [(); 3].map(|()| pool.acquire().unwrap());
    let inherited = [&lent.0, &lent.1, &idle.0, &idle.1].map(AsRawFd::as_raw_fd);
    drop(idle);
    let (number, other) = (reconnected.0.as_raw_fd(), UnixStream::pair().unwrap());
    // SAFETY: both descriptors are open, and are this test's.
    assert_eq!(unsafe { libc::dup2(other.0.as_raw_fd(), number) }, number);
    let other_file = link(reconnected.resource().unwrap().0.as_raw_fd());

    in_child(|| {
        assert!(inherited.iter().all(|&descriptor| link(descriptor).ends_with("null")));
        assert_eq!(link(number), other_file);
        let own = pool.acquire().unwrap().0.as_raw_fd();
        in_child(|| assert!(link(own).ends_with("null")));
        assert!(!link(own).ends_with("null"));
    });
    let mut heard = [0; 8];
    lent.0.write_all(b"only").unwrap();
    assert_eq!(lent.1.read(&mut heard).unwrap(), 4);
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
