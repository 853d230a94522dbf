//! Backoff and the breaker.

use crate::fake::{Behaviour, Boom, FAIL, Fake, OK, PERMANENT, REFUSE, ms, secs};
use crate::script::{Stage, check, options, wait_until};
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
fn with_the_breaker_open_one_caller_waits_for_an_attempt_and_the_rest_fail_at_once() {
    let mut sim = Sim::with("", &[]);
    open_breaker(&mut sim);
    let (began, [lone, other]) = (sim.now(), [(); 2].map(|()| sim.request(task())));
    assert_eq!(sim.outcome(other).unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(sim.now(), began);
    assert_eq!(sim.outcome(lone).unwrap_err().kind(), ErrorKind::Unavailable);
    assert!((ms(200)..=ms(250)).contains(&sim.since(began)));
    sim.sleep(secs(60));
    check(&mut sim, "calls.create=6 waited=2");
}

#[test]
fn a_lone_caller_is_not_given_the_failure_of_an_attempt_that_began_before_it() {
    for settings in ["min_size=1", "min_size=1 max_size=1"] {
        let mut sim = Sim::with(settings, &[]);
        open_breaker(&mut sim);
        sim.fake.script(Hook::Create, [FAIL.after(ms(100)), OK]);
        wait_until(&mut sim, "creating=1");
        assert_eq!(sim.acquire().1, 7);
    }
}

#[test]
fn at_a_connection_limit_callers_wait_for_loans_however_long_those_are() {
    let mut sim = Sim::with("", &[(Hook::Create, &[OK, OK, FAIL])]);
    let mut holders = sim.acquire_many(2);
    for loan in [ms(1500), secs(25), ms(100)] {
        let next = [(); 2].map(|()| sim.request(task()));
        sim.sleep(loan);
        check(&mut sim, "breaker_open=1 waiting=2");
        holders.drain(..).for_each(|holder| sim.release(holder, Ending::Clean));
        assert!(next.iter().all(|&caller| sim.outcome(caller).is_ok()));
        holders.extend(next);
    }
}

#[test]
fn a_borrowers_error_casts_no_doubt_on_the_other_loans() {
    for ending in [Ending::Error, Ending::Interrupted, Ending::Discard] {
        let mut sim = Sim::with("", &[(Hook::Create, &[OK, OK, FAIL])]);
        let [failed, _healthy] = sim.acquire_many(2)[..] else { panic!() };
        sim.request(task());
        sim.release(failed, ending);
        sim.sleep(secs(10));
        check(&mut sim, "breaker_open=1 waiting=1");
    }
}

#[test]
fn when_the_last_loan_is_destroyed_one_more_attempt_decides() {
    for (behaviour, served) in [(OK, 3), (FAIL, 0)] {
        let hooks: &[(_, &[_])] =
            &[(Hook::Create, &[OK, FAIL]), (Hook::Destroy, &[OK.after(ms(600))])];
        let mut sim = Sim::with("", hooks);
        let (holder, _) = sim.acquire();
        let callers = [(); 3].map(|()| sim.request(task()));
        sim.sleep(secs(2));
        let began = sim.now();
        sim.release(holder, Ending::Discard);
        sim.sleep(ms(600));
        sim.fake.script(Hook::Create, [behaviour]);
        assert_eq!(callers.iter().filter(|&&it| sim.outcome(it).is_ok()).count(), served);
        assert!(sim.since(began) <= ms(850));
    }
}

#[test]
fn once_a_resource_is_found_dead_a_loan_keeps_nobody_waiting_until_one_comes_back() {
    for hook in [Hook::Validate, Hook::IsBroken, Hook::Reset] {
        let mut sim = Sim::with("", &[(hook, &[OK])]);
        let [dead, sound, _kept] = sim.acquire_many(3)[..] else { panic!() };
        sim.fake.script(hook, [REFUSE, OK]);
        sim.end(dead, Ending::Clean, true);
        sim.sleep(secs(1));
        let began = sim.now();
        open_breaker(&mut sim);
        assert!(sim.since(began) < ms(320));

        sim.end(sound, Ending::Clean, true);
        for _ in 0..3 {
            sim.request(task());
        }
        sim.sleep(secs(10));
        check(&mut sim, "in_use=2 waiting=2");
    }
}

#[test]
fn a_permanent_failure_costs_a_lone_caller_one_attempt() {
    let mut sim = failing("", Hook::Create, PERMANENT, 1);
    let (began, caller) = (sim.now(), sim.request(task()));
    let error = sim.outcome(caller).unwrap_err();
    assert_eq!((error.kind(), sim.now()), (ErrorKind::Unavailable, began));
    assert!(error.cause().unwrap().is::<Boom>());
    sim.sleep(secs(600));
    check(&mut sim, "calls.create=1 breaker_open=1");
}

#[test]
fn under_load_a_permanent_failure_is_retried_once_a_second() {
    for settings in ["", "min_size=1", "breaker_threshold=none"] {
        let mut sim = failing(settings, Hook::Create, PERMANENT, 1);
        pester(&mut sim, ms(9990));
        check(&mut sim, "calls.create=10");
    }
}

#[test]
fn with_no_callers_a_permanent_failure_is_retried_twice_a_minute_until_someone_asks() {
    for retires in [false, true] {
        let mut sim = failing("min_size=1", Hook::Create, PERMANENT, 1);
        assert!(sim.open().is_err());
        sim.sleep(secs(600));
        check(&mut sim, "calls.create=20");
        sim.fake.heal();
        let began = sim.now();
        if retires {
            sim.retire_all();
            wait_until(&mut sim, "size=1");
        } else {
            sim.acquire();
        }
        assert!(sim.since(began) <= ms(1));
    }
}

#[test]
fn an_ordinary_failure_after_a_permanent_one_is_retried_as_usual() {
    let mut sim = Sim::with("min_size=1", &[(Hook::Create, &[PERMANENT, FAIL, OK])]);
    assert!(sim.open().is_err() && sim.open().is_err());
    sim.sleep(ms(250));
    check(&mut sim, "size=1 breaker_open=0");
}

#[test]
fn only_create_can_call_a_failure_permanent() {
    let mut sim = Sim::with("validate_after_ms=0", &[(Hook::Validate, &[PERMANENT, OK])]);
    assert_eq!(sim.acquire().1, 2);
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
fn after_retire_all_the_old_failure_fails_nobody() {
    for settings in ["", "min_size=1"] {
        let mut sim = Sim::with(settings, &[]);
        open_breaker(&mut sim);
        sim.fake.script(Hook::Create, [OK.after(ms(20))]);
        sim.retire_all();
        sim.acquire_many(10);
    }
}

#[test]
fn a_failure_from_half_a_second_ago_fails_nobody_until_it_is_confirmed() {
    for (behaviour, served) in [(OK, 10), (FAIL, 0)] {
        let mut sim = Sim::with("", &[]);
        open_breaker(&mut sim);
        sim.fake.script(Hook::Create, [behaviour.after(ms(20))]);
        sim.sleep(ms(500));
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
fn open_waits_for_an_attempt_of_its_own() {
    let mut sim = Sim::with("", &[]);
    open_breaker(&mut sim);
    sim.fake.script(Hook::Create, [FAIL, OK.after(ms(50))]);
    assert_eq!(sim.open().unwrap_err().kind(), ErrorKind::Unavailable);
    check(&mut sim, "calls.create=6");
    sim.open().unwrap();
}

#[test]
fn callers_count_on_the_creates_that_min_size_started() {
    let mut sim = Sim::with("min_size=3", &[(Hook::Create, &[OK.after(ms(50))])]);
    sim.acquire_many(3);
    check(&mut sim, "calls.create=3");
}
