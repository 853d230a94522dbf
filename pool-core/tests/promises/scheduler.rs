//! The decisions behind the threads that pools share, on a virtual clock.

use crate::fake::{Boom, ms};
use millpond::engine::{Backlog, Order, Role, Running, Scheduler, Tick};
use millpond::{Call, Pool};
use std::sync::mpsc;

type Threads = Scheduler<&'static str, u32>;

fn at(millis: u64) -> Tick {
    Tick(millis * 1_000_000)
}

/// Carries out the orders with workers that each take one task and keep it.
fn start_all(threads: &mut Threads, now: Tick) -> (Vec<&'static str>, Vec<Running>) {
    let mut started = Vec::new();
    while let Some(order) = threads.next_order(now) {
        if matches!(order, Order::Start(Role::Worker) | Order::WakeWorker(_)) {
            threads.arrive();
            started.extend(threads.take(now));
        }
    }
    started.into_iter().unzip()
}

#[test]
fn workers_are_bounded_until_they_block_and_pools_take_turns() {
    let mut threads = Threads::default();
    (0..1000).for_each(|_| threads.submit(1, "hangs"));
    assert_eq!(start_all(&mut threads, at(0)).0.len(), 64);

    threads.submit(2, "other");
    assert_eq!(threads.rest_timer(), Some(at(50)));
    assert!(start_all(&mut threads, at(49)).0.is_empty());
    let (tasks, _) = start_all(&mut threads, at(50));
    assert_eq!((tasks.len(), tasks[1]), (64, "other"));
}

#[test]
fn a_tick_runs_once_at_its_latest_deadline_even_if_every_worker_is_busy() {
    let mut threads = Threads::default();
    (0..100).for_each(|_| threads.submit(1, "busy"));
    threads.set_deadline(2, at(5), "replaced");
    threads.set_deadline(2, at(10), "tick");
    threads.set_deadline(3, at(1), "cancelled");
    threads.set_deadline(3, Tick::NEVER, "never");
    start_all(&mut threads, at(0));
    assert_eq!(threads.rest_timer(), Some(at(10)));
    assert!(start_all(&mut threads, at(9)).0.is_empty());
    assert_eq!(start_all(&mut threads, at(10)).0, ["tick"]);
    assert!(start_all(&mut threads, at(11)).0.is_empty());
}

#[test]
fn the_last_worker_to_rest_is_called_first_and_all_end_with_the_last_pool() {
    let mut threads = Threads::default();
    threads.set_deadline(1, at(1000), "tick");
    assert_eq!(threads.next_order(at(0)), Some(Order::Start(Role::Timer)));
    assert_eq!(threads.rest_timer(), Some(at(1000)));
    assert!(threads.rest(1).is_some() && threads.rest(2).is_some() && threads.rest(3).is_some());

    threads.submit(1, "job");
    assert_eq!(threads.next_order(at(0)), Some(Order::WakeWorker(3)));
    assert!(!threads.leave(&3) && threads.leave(&1));
    threads.arrive();
    let (_, running) = threads.take(at(0)).unwrap();
    threads.set_deadline(1, Tick::NEVER, "never");
    assert!(threads.is_busy(1));
    threads.finish(running);

    assert_eq!((threads.is_busy(1), threads.rest(3)), (false, None));
    assert_eq!(threads.next_order(at(0)), Some(Order::WakeWorker(2)));
    assert_eq!(threads.next_order(at(0)), Some(Order::WakeTimer));
    assert_eq!((threads.rest_timer(), threads.next_order(at(0))), (None, None));
}

#[test]
fn a_refused_worker_is_asked_for_again_after_a_pause() {
    let mut threads = Threads::default();
    threads.submit(1, "job");
    assert_eq!(threads.next_order(at(0)), Some(Order::Start(Role::Worker)));
    threads.refused(Role::Worker, at(0));
    assert_eq!(threads.next_order(at(0)), Some(Order::Start(Role::Timer)));
    assert_eq!((threads.rest_timer(), threads.next_order(at(49))), (Some(at(50)), None));
    assert!(threads.lacks(Role::Worker) && !threads.lacks(Role::Timer));
    assert_eq!(threads.next_order(at(50)), Some(Order::Start(Role::Worker)));
    threads.started(Role::Worker);
    assert!(!threads.lacks(Role::Worker));
}

#[test]
fn a_full_backlog_drops_events_and_says_so() {
    let (events, heard) = mpsc::channel();
    let builder = Pool::builder(|_: &Call| Ok::<_, Boom>(()));
    let pool = builder.on_event(move |event| _ = events.send(event.clone())).build().unwrap();
    pool.open().unwrap();
    let event = heard.recv_timeout(ms(10_000)).unwrap();

    let mut backlog = Backlog::default();
    assert!(backlog.add(&mut vec![event.clone(); 99_999]));
    assert!(!backlog.add(&mut vec![event.clone(); 4]));
    let told = Vec::from_iter(std::iter::from_fn(|| backlog.take()));
    assert!(told[0].is_warning && told[0].message.contains("3 later events were dropped"));
    assert_eq!((told.len(), &told[1].message), (100_000, &event.message));
    assert!(backlog.add(&mut vec![event]));
}
