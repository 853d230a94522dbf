//! Backoff, the breaker, and hooks that never return.

use crate::fake::{Behaviour, Boom, FAIL, Fake, HANG, OK, REFUSE, ms, secs};
use crate::script::{Stage, check, options};
use crate::sim::{Sim, task};
use millpond::engine::CloseWait;
use millpond::{Ending, ErrorKind, Hook, Timeout};
use std::time::Duration;

fn failing(settings: &str, hook: Hook, behaviour: Behaviour, seed: u64) -> Sim {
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

fn open_breaker(sim: &mut Sim) {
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
fn a_hung_background_probe_keeps_nobody_waiting() {
    let mut sim = Sim::with("min_size=1", &[]);
    open_breaker(&mut sim);
    sim.fake.script(Hook::Create, [HANG, OK]);
    sim.sleep(ms(260));
    let early = sim.request(task());
    assert_eq!(sim.outcome(early).unwrap_err().kind(), ErrorKind::Unavailable);
    sim.sleep(ms(250));
    assert_eq!(sim.acquire().1, 7);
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
fn stuck_creates_never_exceed_max_stuck() {
    let mut sim = failing("max_size=3 max_stuck=2 breaker_threshold=none", Hook::Create, HANG, 1);
    for _ in 0..10 {
        sim.start(Timeout::Never, 0);
    }
    sim.sleep(secs(600));
    check(&mut sim, "peak_live=5 stuck=5 size=0");
}

#[test]
fn destroy_waits_for_both_a_hung_hook_and_its_abort() {
    let hooks: &[(_, &[_])] =
        &[(Hook::Reset, &[OK.after(secs(6))]), (Hook::Abort, &[OK.after(secs(2))])];
    let mut sim = Sim::with("", hooks);
    let (holder, _) = sim.acquire();
    sim.release(holder, Ending::Clean);
    sim.sleep(ms(4999));
    check(&mut sim, "stuck=0 calls.abort=0");
    sim.sleep(ms(2000));
    check(&mut sim, "stuck=1 calls.abort=1 calls.destroy=0");
    sim.sleep(ms(1));
    check(&mut sim, "stuck=0 destroyed=1");
}

#[test]
fn a_hung_destroy_is_not_aborted_since_it_may_free_the_resource() {
    let mut sim = Sim::with("", &[(Hook::Destroy, &[HANG]), (Hook::Abort, &[OK])]);
    sim.scope(Ending::Discard);
    sim.sleep(secs(5));
    check(&mut sim, "stuck=1 calls.abort=0 event.hook_failure.destroy=1");
}

#[test]
fn after_one_failed_validation_a_create_starts_beside_the_others() {
    let mut sim = Sim::with("", &[(Hook::Validate, &[FAIL, HANG])]);
    sim.warm(10);
    sim.sleep(secs(1));
    let began = sim.now();
    assert_eq!(sim.acquire().1, 11);
    assert_eq!(sim.now(), began);
    check(&mut sim, "calls.validate=10");
}

#[test]
fn each_kind_of_close_waits_for_its_own_things() {
    let hooks: &[(_, &[_])] =
        &[(Hook::Create, &[OK, OK, OK.after(ms(300))]), (Hook::Destroy, &[OK.after(ms(100))])];
    let mut sim = Sim::with("", hooks);
    let [idle, _lent] = sim.acquire_many(2)[..] else { panic!() };
    assert_eq!(sim.try_acquire(), None);
    sim.release(idle, Ending::Clean);
    let began = sim.now();
    let closers = [CloseWait::Destroys, CloseWait::Hooks, CloseWait::Everything]
        .map(|until| sim.close_for(until, Timeout::Default));
    for (closer, expected) in closers.into_iter().zip([(2, ms(100)), (1, ms(400)), (1, secs(30))]) {
        assert_eq!((sim.outstanding(closer), sim.since(began)), expected);
    }
}

#[test]
fn a_hung_retry_does_not_block_the_next() {
    for timeout in [ms(300), secs(30)] {
        let mut sim = Sim::with("", &[(Hook::Create, &[FAIL, HANG, OK])]);
        for _ in 0..11 {
            sim.start(timeout.into(), 0);
            sim.sleep(ms(100));
        }
        check(&mut sim, "created>=1");
    }
}

#[test]
fn a_new_caller_does_not_inherit_a_hung_create() {
    let mut sim = Sim::with("", &[(Hook::Create, &[OK, HANG, OK])]);
    let (holder, _) = sim.acquire();
    let served_otherwise = sim.request(task());
    sim.release(holder, Ending::Clean);
    assert_eq!(sim.outcome(served_otherwise).unwrap(), 1);
    sim.sleep(secs(1));
    let began = sim.now();
    assert_eq!((sim.acquire().1, sim.now()), (3, began));
}

#[test]
fn a_new_caller_does_count_on_a_create_that_is_as_slow_as_usual() {
    let mut sim = Sim::with("", &[(Hook::Create, &[OK.after(secs(3))])]);
    sim.acquire();
    assert_eq!(sim.try_acquire(), None);
    sim.sleep(secs(2));
    assert_eq!(sim.acquire().1, 2);
    check(&mut sim, "calls.create=2");
}

#[test]
fn a_caller_is_not_left_with_a_hung_create_when_its_own_serves_another() {
    for in_outage in [false, true] {
        let mut sim = Sim::with("", &[]);
        if in_outage {
            open_breaker(&mut sim);
            sim.sleep(ms(250));
        }
        sim.fake.script(Hook::Create, [HANG, OK]);
        sim.request(task());
        sim.sleep(if in_outage { ms(250) } else { secs(1) });
        let began = sim.now();
        sim.acquire();
        assert_eq!(sim.now(), began);
    }
}

#[test]
fn open_and_try_acquire_get_past_a_hung_create() {
    for settings in ["", "min_size=1"] {
        let mut sim = Sim::with(settings, &[(Hook::Create, &[HANG, OK])]);
        let [first, second] = [(); 2].map(|()| {
            let opener = sim.start_open(ms(100).into());
            sim.outcome(opener).is_ok()
        });
        assert!(!first && second);
    }
    let mut sim = Sim::with("", &[(Hook::Create, &[HANG, OK])]);
    for _ in 0..2 {
        assert_eq!(sim.try_acquire(), None);
        sim.sleep(secs(1));
    }
    assert!(sim.try_acquire().is_some());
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
