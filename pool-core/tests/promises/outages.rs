//! Backoff and the breaker.

use crate::fake::{Behaviour, Boom, FAIL, Fake, OK, REFUSE, ms, secs};
use crate::script::{Stage, check, options};
use crate::sim::{Sim, task};
use millpond::{Ending, ErrorKind, Hook};
use std::time::Duration;

pub fn failing(settings: &str, hook: Hook, behaviour: Behaviour, seed: u64) -> Sim {
    let mut fake = Fake::default();
    fake.script(hook, [behaviour]);
    Sim::seeded(options(settings), fake, Duration::ZERO, seed)
}

/// A new caller every millisecond.
fn pester(sim: &mut Sim, time: Duration) {
    for _ in 0..time.as_millis() {
        sim.request(task());
        sim.sleep(ms(1));
    }
}

pub fn open_breaker(sim: &mut Sim) {
    sim.fake.script(Hook::Create, [FAIL]);
    let caller = sim.request(task());
    assert_eq!(sim.outcome(caller).unwrap_err().kind(), ErrorKind::Unavailable);
}

#[test]
fn whatever_the_jitter_callers_learn_quickly_and_the_server_is_spared() {
    for seed in 0..200 {
        let mut sim = failing("", Hook::Create, FAIL, seed);
        let began = sim.now();
        for caller in [(); 20].map(|()| sim.request(task())) {
            assert!(sim.outcome(caller).unwrap_err().cause().unwrap().is::<Boom>());
        }
        let took = sim.since(began);
        assert!((ms(250)..ms(320)).contains(&took), "{took:?}");
        pester(&mut sim, secs(1) - took);
        check(&mut sim, "calls.create<=12 calls.create>=10");
    }
}

#[test]
fn resources_that_are_always_rejected_are_made_no_faster() {
    let cases = [(Hook::Validate, REFUSE), (Hook::Validate, FAIL), (Hook::IsBroken, REFUSE)];
    for (hook, behaviour) in cases {
        for settings in ["", "min_size=2", "breaker_threshold=none"] {
            let mut sim = failing(&format!("validate_after_ms=0 {settings}"), hook, behaviour, 3);
            pester(&mut sim, secs(1));
            check(&mut sim, "calls.create<=12");
            pester(&mut sim, secs(5));
            check(&mut sim, "calls.create<=37 calls.create>=20");
        }
    }
}

#[test]
fn after_an_hour_of_failure_the_pool_refills_at_once_and_has_logged_little() {
    let mut sim = failing("min_size=2", Hook::Create, FAIL, 1);
    assert!(sim.open().is_err());
    sim.sleep(secs(3600));
    check(&mut sim, "calls.create<=18010 calls.create>=14400");
    assert_eq!(sim.fake.events.iter().filter(|event| event.is_warning).count(), 7);
    sim.fake.heal();
    sim.sleep(ms(250));
    check(&mut sim, "size=2 breaker_open=0");
}

#[test]
fn slow_failures_are_retried_one_at_a_time() {
    let mut sim = failing("breaker_threshold=none", Hook::Create, FAIL.after(ms(900)), 1);
    pester(&mut sim, secs(1));
    sim.fake.peak_creating = 0;
    pester(&mut sim, secs(5));
    check(&mut sim, "peak_creating=1 calls.create>=8");
}

#[test]
fn with_the_breaker_open_callers_fail_without_waiting_or_creating() {
    let mut sim = Sim::with("", &[]);
    open_breaker(&mut sim);
    let (began, caller) = (sim.now(), sim.request(task()));
    assert_eq!(sim.outcome(caller).unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(sim.now(), began);
    sim.sleep(secs(60));
    check(&mut sim, "calls.create=5 waited=1");
}

#[test]
fn callers_keep_waiting_while_sound_leases_come_back() {
    let mut sim = Sim::with("", &[(Hook::Create, &[OK, FAIL])]);
    let (mut holder, _) = sim.acquire();
    for _ in 0..30 {
        let next = sim.request(task());
        sim.sleep(ms(100));
        sim.release(holder, Ending::Clean);
        assert_eq!(sim.outcome(next).unwrap(), 1);
        holder = next;
    }
    check(&mut sim, "breaker_open=1");

    sim.fake.script(Hook::Create, [FAIL]);
    let (began, stranded) = (sim.now(), sim.request(task()));
    assert_eq!(sim.outcome(stranded).unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(sim.since(began), secs(1));
}

#[test]
fn a_lease_that_never_comes_back_keeps_nobody_waiting() {
    let mut sim = Sim::with("", &[]);
    sim.warm(1);
    sim.acquire();
    let began = sim.now();
    open_breaker(&mut sim);
    assert!(sim.since(began) < ms(500));
}

#[test]
fn retire_all_makes_a_probe_due_at_once() {
    let mut sim = Sim::with("", &[]);
    open_breaker(&mut sim);
    sim.fake.heal();
    sim.retire_all();
    assert_eq!(sim.acquire().1, 6);
}

#[test]
fn a_failure_from_hours_ago_fails_nobody_until_it_is_confirmed() {
    for (behaviour, served) in [(OK, 10), (FAIL, 0)] {
        let mut sim = Sim::with("", &[]);
        open_breaker(&mut sim);
        sim.fake.script(Hook::Create, [behaviour.after(ms(20))]);
        sim.sleep(secs(3000));
        let (began, callers) = (sim.now(), [(); 10].map(|()| sim.request(task())));
        assert_eq!(callers.iter().filter(|&&it| sim.outcome(it).is_ok()).count(), served);
        assert!((ms(20)..ms(100)).contains(&sim.since(began)));
    }
}

#[test]
fn open_waits_for_a_new_resource_to_pass_its_check() {
    let mut sim = failing("", Hook::Validate, REFUSE.after(ms(5)), 1);
    sim.open().unwrap();
    sim.sleep(secs(1));
    sim.request(task());
    sim.sleep(ms(18));
    check(&mut sim, "size=1 create_failures=1");
    assert_eq!(sim.open().unwrap_err().kind(), ErrorKind::Unavailable);
}

#[test]
fn after_broken_resources_only_a_new_ones_loan_closes_the_breaker() {
    let mut sim = Sim::with("min_size=2 max_size=3", &[(Hook::IsBroken, &[OK])]);
    let (veteran, _) = sim.acquire();
    sim.fake.script(Hook::IsBroken, [REFUSE]);
    let caller = sim.request(task());
    assert!(sim.outcome(caller).is_err());
    sim.fake.heal();
    sim.sleep(secs(1));
    check(&mut sim, "idle=1 breaker_open=1");
    let (newcomer, _) = sim.acquire();
    sim.release(veteran, Ending::Clean);
    check(&mut sim, "breaker_open=1");
    sim.release(newcomer, Ending::Clean);
    check(&mut sim, "breaker_open=0");
}

#[test]
fn an_old_resource_passing_is_broken_does_not_close_the_breaker() {
    let mut sim = Sim::with("", &[(Hook::Create, &[OK, FAIL]), (Hook::IsBroken, &[OK])]);
    let (mut holder, _) = sim.acquire();
    for _ in 0..10 {
        let next = sim.request(task());
        sim.sleep(ms(100));
        sim.release(std::mem::replace(&mut holder, next), Ending::Clean);
    }
    check(&mut sim, "breaker_open=1 event.breaker_close=0");
}

#[test]
fn open_waits_for_a_probe_that_is_due_and_otherwise_fails_at_once() {
    let mut sim = Sim::with("", &[]);
    open_breaker(&mut sim);
    sim.fake.script(Hook::Create, [OK.after(ms(50))]);
    let began = sim.now();
    assert_eq!((sim.open().unwrap_err().kind(), sim.now()), (ErrorKind::Unavailable, began));
    sim.sleep(ms(250));
    sim.open().unwrap();
}

#[test]
fn callers_count_on_the_creates_that_min_size_started() {
    let mut sim = Sim::with("min_size=3", &[(Hook::Create, &[OK.after(ms(50))])]);
    sim.acquire_many(3);
    check(&mut sim, "calls.create=3");
}
