//! Who is served, and what happens to those who leave.

use crate::fake::{Fake, HANG, OK, ms, secs};
use crate::script::{Stage, check, options};
use crate::sim::{Caller, Sim, task, thread};
use millpond::engine::Request;
use millpond::{Ending, ErrorKind, Hook, Timeout};
use std::time::Duration;

fn holds(sim: &Sim, caller: usize) -> bool {
    matches!(sim.callers[caller], Caller::Holding(_))
}

/// One resource, just released with a caller of this kind queued, who is slow to wake.
fn just_released_to(waiter: Request) -> (Sim, usize) {
    let mut sim = Sim::with("max_size=1", &[]);
    let (holder, _) = sim.acquire();
    sim.latency = ms(5);
    let waiter = sim.request(waiter);
    sim.release(holder, Ending::Clean);
    (sim, waiter)
}

#[test]
fn a_running_thread_overtakes_a_sleeping_one_for_a_millisecond() {
    let (mut sim, waiter) = just_released_to(thread());
    for _ in 0..10 {
        let overtaker = sim.request(thread());
        assert!(holds(&sim, overtaker));
        sim.release(overtaker, Ending::Clean);
        sim.sleep(Duration::from_micros(100));
    }
    sim.sleep(Duration::from_micros(1));
    let late = sim.request(thread());
    assert!(!holds(&sim, late));
    assert_eq!(sim.outcome(waiter).unwrap(), 1);
}

#[test]
fn a_thread_that_woke_in_vain_is_handed_the_next_release() {
    let mut sim = Sim::with("max_size=1", &[]);
    let (holder, _) = sim.acquire();
    let waiter = sim.request(thread());
    sim.release(holder, Ending::Clean);
    let overtaker = sim.request(thread());
    sim.sleep(Duration::ZERO);
    sim.release(overtaker, Ending::Clean);
    assert!(matches!(sim.callers[waiter], Caller::Woken(_)));
}

#[test]
fn a_thread_that_wakes_to_a_resource_in_brisk_use_waits_one_short_turn() {
    let micros = Duration::from_micros;
    for (loans, wakes_after, served_after) in [(7, 50, 50), (8, 50, 300), (8, 900, 1000)] {
        let mut sim = Sim::with("max_size=1", &[]);
        let (holder, _) = sim.acquire();
        let (began, waiter) = (sim.now(), sim.request(thread()));
        sim.latency = micros(wakes_after);
        sim.release(holder, Ending::Clean);
        sim.latency = Duration::ZERO;
        for _ in 0..loans {
            let overtaker = sim.request(thread());
            sim.release(overtaker, Ending::Clean);
        }
        assert_eq!(sim.outcome(waiter).unwrap(), 1);
        assert_eq!(sim.since(began).as_micros(), served_after);
    }
}

#[test]
fn a_brisk_resource_keeps_nobody_from_the_others() {
    let mut sim = Sim::with("max_size=2", &[]);
    let (holders, waiter) = (sim.acquire_many(2), sim.request(thread()));
    holders.into_iter().for_each(|holder| sim.release(holder, Ending::Clean));
    for _ in 0..8 {
        let overtaker = sim.request(thread());
        sim.release(overtaker, Ending::Clean);
    }
    sim.sleep(Duration::ZERO);
    assert!(holds(&sim, waiter));
}

#[test]
fn a_rush_of_tasks_leaves_wait_time_right_on_average() {
    for (settings, micros) in [("", 7), ("", 110), ("", 230), ("validate_after_ms=0", 20)] {
        let (mut fake, pause) = (Fake::default(), Duration::from_micros(micros));
        fake.script(Hook::Validate, [OK.after(pause)]);
        let mut sim = Sim::seeded(options(&format!("max_size=1 {settings}")), fake, ms(4), 1);
        let (mut holder, _) = sim.acquire();
        let began = sim.now();
        while sim.since(began) < ms(200) {
            let next = sim.request(task());
            sim.sleep(pause);
            sim.release(holder, Ending::Clean);
            sim.outcome(next).unwrap();
            holder = next;
        }
        let reported = sim.stats().wait_time;
        assert!(reported.abs_diff(sim.since(began)) <= ms(8), "{micros}: {reported:?}");
    }
}

#[test]
fn only_a_task_just_after_a_rush_is_timed_coarsely() {
    let cases = [(16, 5, task(), 3), (15, 5, task(), 0), (16, 9, task(), 0), (16, 5, thread(), 0)];
    for (rush, pause, request, late) in cases {
        let mut sim = Sim::seeded(options("max_size=1"), Fake::default(), ms(4), 1);
        (0..rush).for_each(|_| _ = sim.request(task()));
        sim.sleep(ms(pause));
        let waiter = sim.request(request);
        let deadline = sim.requests[waiter].resume.unwrap().deadline();
        assert_eq!(deadline.after(sim.now()), Some(secs(30) + ms(late)));
    }
}

#[test]
fn tasks_neither_overtake_nor_are_overtaken() {
    for (first, second) in [(thread(), task()), (task(), thread()), (task(), task())] {
        let (mut sim, waiter) = just_released_to(first);
        let later = sim.request(second);
        assert_eq!(sim.outcome(waiter).unwrap(), 1);
        assert!(sim.is_waiting(later));
    }
}

#[test]
fn a_resource_granted_to_a_cancelled_caller_goes_to_the_next() {
    let (mut sim, cancelled) = just_released_to(task());
    let next = sim.request(task());
    sim.cancel(cancelled);
    assert_eq!(sim.outcome(next).unwrap(), 1);
    check(&mut sim, "calls.create=1 acquired=2");
    assert_eq!(sim.engine.snapshot()[0].uses, 2);
}

#[test]
fn a_caller_whose_resource_was_broken_keeps_its_place_and_its_deadline() {
    let broken_on_second_loan = [OK, OK, crate::fake::REFUSE, OK];
    let hooks: &[(_, &[_])] =
        &[(Hook::IsBroken, &broken_on_second_loan), (Hook::Create, &[OK, HANG])];
    let mut sim = Sim::with("max_size=1", hooks);
    let (holder, _) = sim.acquire();
    let began = sim.now();
    let first = sim.request(Request { timeout: secs(1).into(), ..task() });
    let second = sim.request(task());
    sim.sleep(ms(600));
    sim.release(holder, Ending::Clean);
    assert_eq!(sim.outcome(first).unwrap_err().kind(), ErrorKind::AcquireTimeout);
    assert_eq!(sim.since(began), secs(1));
    assert!(sim.is_waiting(second));
    check(&mut sim, "waited=3");
}

#[test]
fn deadlines_fire_in_their_own_order() {
    let mut sim = Sim::with("max_size=1", &[]);
    sim.acquire();
    let began = sim.now();
    let [c, a, never, b] = [ms(300).into(), ms(100).into(), Timeout::Never, ms(200).into()]
        .map(|timeout| sim.start(timeout, 0));
    for (caller, millis) in [(a, 100), (b, 200), (c, 300)] {
        assert!(sim.outcome(caller).is_err());
        assert_eq!(sim.since(began), ms(millis));
    }
    sim.sleep(secs(3000));
    assert!(sim.is_waiting(never));
}

#[test]
fn a_few_workers_cause_no_more_creates_than_there_are_workers() {
    let mut sim = Sim::with("max_size=100", &[(Hook::Create, &[OK.after(ms(50))])]);
    let mut workers = Vec::new();
    for tick in 0..500 {
        if tick % 10 == 0 && workers.len() < 8 {
            workers.push(sim.request(task()));
        }
        sim.sleep(ms(1));
        for worker in &mut workers {
            if holds(&sim, *worker) {
                sim.release(*worker, Ending::Clean);
                *worker = sim.request(task());
            }
        }
    }
    check(&mut sim, "calls.create<=8 acquired>=3000");
}

#[test]
fn the_cap_holds_through_timeouts_and_slow_destroys() {
    let slow = [OK.after(ms(100))];
    let mut sim = Sim::with("max_size=5", &[(Hook::Create, &slow), (Hook::Destroy, &slow)]);
    for _ in 0..100 {
        let caller = sim.start(ms(10).into(), 0);
        if sim.outcome(caller).is_ok() {
            sim.release(caller, Ending::Discard);
        }
    }
    check(&mut sim, "peak_live=5 destroyed>=5 timeouts>=5");
}

#[test]
fn tasks_in_a_rush_never_time_out_early_on_a_coarse_clock() {
    for (timeout, gap, slack) in [(999, 90, 0), (1000, 270, 0), (1000, 90, 4)] {
        let (timeout, slack) = (ms(timeout), ms(slack));
        let mut sim = Sim::seeded(options("max_size=1"), Fake::default(), ms(4), 1);
        sim.acquire();
        let arrive = |_| {
            sim.sleep(Duration::from_micros(gap));
            (sim.now(), sim.request(Request { timeout: timeout.into(), ..task() }))
        };
        for (began, waiter) in Vec::from_iter((0..100).map(arrive)) {
            let Some(ticket) = sim.requests[waiter].resume else { panic!("not queued") };
            let allowed = ticket.deadline().after(began).unwrap();
            assert!((timeout..=timeout + slack).contains(&allowed), "{allowed:?}");
        }
    }
}
