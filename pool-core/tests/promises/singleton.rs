//! `Global`: made once, and replaced under load.

use crate::fake::{Boom, ms};
use millpond::{Call, ErrorKind, Factory, Global, Pool};
use std::sync::Barrier;
use std::thread;

struct Label(&'static str);

impl Factory for Label {
    type Resource = &'static str;
    type Error = Boom;

    fn create(&self, _: &Call) -> Result<&'static str, Boom> {
        if self.0.is_empty() { Err(Boom) } else { Ok(self.0) }
    }
}

fn pool_of_one(label: &'static str) -> Pool<Label> {
    Pool::builder(Label(label)).max_size(1).build().unwrap()
}

#[test]
fn misuse_says_what_to_do() {
    let global = Global::new();
    assert!(global.acquire().unwrap_err().message().contains("call configure()"));
    assert_eq!(global.stats().unwrap_err().kind(), ErrorKind::Config);
    global.configure(pool_of_one("first")).unwrap();
    assert!(global.configure(pool_of_one("second")).unwrap_err().message().contains("replace()"));
    assert_eq!(*global.acquire().unwrap(), "first");

    assert_eq!(global.close().unwrap().outstanding, 0);
    assert_eq!(global.acquire().unwrap_err().kind(), ErrorKind::PoolClosed);
    assert_eq!(global.try_acquire().unwrap_err().kind(), ErrorKind::PoolClosed);
    global.configure(pool_of_one("third")).unwrap();
    global.open().unwrap();
    assert_eq!(*global.try_acquire().unwrap().unwrap(), "third");
    global.resize(2).unwrap();
    global.retire_all().unwrap();
    assert!(global.snapshot().unwrap().len() <= 1 && global.stats().unwrap().max_size == 2);
}

#[test]
fn of_sixteen_racing_threads_one_configures() {
    for _ in 0..50 {
        let (global, start) = (Global::new(), Barrier::new(16));
        let race = || {
            start.wait();
            global.configure(pool_of_one("any")).is_ok()
        };
        let winners = thread::scope(|scope| {
            [(); 16]
                .map(|()| scope.spawn(race))
                .into_iter()
                .filter_map(|it| it.join().unwrap().then_some(()))
                .count()
        });
        assert_eq!(winners, 1);
    }
}

#[test]
fn replace_moves_the_waiters_and_drains_the_old_pool() {
    static GLOBAL: Global<Label> = Global::new();
    GLOBAL.configure(pool_of_one("old")).unwrap();
    let held = GLOBAL.acquire().unwrap();
    let waiter = thread::spawn(|| *GLOBAL.acquire().unwrap());
    while GLOBAL.stats().unwrap().waiting == 0 {
        thread::sleep(ms(1));
    }
    let old = GLOBAL.replace(pool_of_one("new")).unwrap();
    assert_eq!((waiter.join().unwrap(), *held), ("new", "old"));
    drop(held);
    assert_eq!(*GLOBAL.acquire().unwrap(), "new");
    assert_eq!((old.close().outstanding, old.stats().destroyed), (0, 1));
    assert!(GLOBAL.replace(GLOBAL.pool().unwrap()).is_none() && GLOBAL.acquire().is_ok());
}

#[test]
fn replace_moves_a_waiting_open() {
    let global = Global::new();
    let failing = Pool::builder(Label("")).breaker_threshold(None);
    global.configure(failing.build().unwrap()).unwrap();
    thread::scope(|scope| {
        let opener = scope.spawn(|| global.open());
        while global.stats().unwrap().create_failures == 0 {
            thread::sleep(ms(1));
        }
        global.replace(pool_of_one("new"));
        opener.join().unwrap().unwrap();
    });
    assert_eq!(global.stats().unwrap().idle, 1);
}

#[test]
fn no_caller_sees_a_closed_pool_while_it_is_replaced_again_and_again() {
    let global = Global::new();
    global.configure(pool_of_one("any")).unwrap();
    thread::scope(|scope| {
        let replacer =
            scope.spawn(|| (0..200).for_each(|_| drop(global.replace(pool_of_one("any")))));
        while !replacer.is_finished() {
            assert_eq!(*global.acquire().unwrap(), "any");
            assert!(global.try_acquire().is_ok());
        }
    });
}
