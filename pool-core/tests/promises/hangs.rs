//! Hooks that dawdle, or never return.

use crate::fake::{FAIL, HANG, OK, ms, secs};
use crate::outages::{failing, open_breaker};
use crate::script::{Stage, check, wait_until};
use crate::sim::{Sim, task};
use millpond::engine::CloseWait;
use millpond::{Ending, ErrorKind, Hook, Timeout};

#[test]
fn a_hung_background_probe_keeps_nobody_waiting() {
    let mut sim = Sim::with("min_size=1", &[]);
    open_breaker(&mut sim);
    sim.fake.script(Hook::Create, [HANG, OK]);
    sim.sleep(ms(260));
    let (began, [lone, other]) = (sim.now(), [(); 2].map(|()| sim.request(task())));
    assert_eq!(sim.outcome(other).unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(sim.outcome(lone).unwrap(), 7);
    assert!(sim.since(began) <= ms(250));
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
fn a_validation_that_times_out_is_a_failed_one() {
    let mut sim = Sim::with("", &[(Hook::Validate, &[HANG, OK])]);
    sim.warm(2);
    sim.sleep(secs(1));
    sim.acquire();
    sim.sleep(secs(5));
    sim.acquire();
    check(&mut sim, "event.hook_failure.validate=1 calls.validate=2 stuck=1");
}

#[test]
fn callers_are_served_by_creates_beside_their_slow_validations() {
    for (idle, callers) in [(1, 1), (5, 5), (9, 3), (10, 1), (10, 5)] {
        let mut sim = Sim::with("", &[(Hook::Validate, &[HANG])]);
        sim.warm(idle);
        sim.sleep(secs(1));
        let began = sim.now();
        sim.acquire_many(callers);
        assert_eq!(sim.since(began), ms(250));
        let (created, replaced) = (idle + callers, (idle + callers).saturating_sub(10));
        check(&mut sim, &format!("created={created} destroyed={replaced} peak_live<=10"));
    }
}

#[test]
fn a_validation_that_is_quicker_than_a_create_is_waited_for() {
    for (create, validate) in [(ms(0), ms(240)), (secs(2), ms(1900))] {
        let hooks: &[(_, &[_])] =
            &[(Hook::Create, &[OK.after(create)]), (Hook::Validate, &[OK.after(validate)])];
        let mut sim = Sim::with("", hooks);
        sim.warm(1);
        sim.sleep(secs(1));
        assert_eq!(sim.acquire().1, 1);
        check(&mut sim, "calls.create=1");
    }
}

#[test]
fn no_idle_resource_is_given_up_for_a_create_while_creates_are_failing() {
    let mut sim = Sim::with("max_size=3", &[(Hook::Validate, &[OK.after(secs(2))])]);
    sim.warm(3);
    sim.sleep(secs(1));
    sim.fake.script(Hook::Create, [FAIL]);
    sim.acquire();
    check(&mut sim, "destroyed=1 size=2");
}

#[test]
fn only_the_first_in_the_queue_takes_a_create_with_it() {
    for (leaver, creates) in [(0, 3), (1, 2)] {
        let mut sim = Sim::with("max_size=2", &[(Hook::Create, &[HANG])]);
        let waiters = [(); 3].map(|()| sim.request(task()));
        sim.cancel(waiters[leaver]);
        sim.resize(5);
        check(&mut sim, &format!("waiting=2 calls.create={creates}"));
    }
}

#[test]
fn a_create_that_is_merely_slower_is_still_counted_on() {
    let mut sim = Sim::with("", &[(Hook::Create, &[OK.after(ms(900)), OK])]);
    sim.request(task());
    sim.sleep(ms(800));
    assert_eq!(sim.acquire().1, 1);
    check(&mut sim, "calls.create=2");
}

#[test]
fn a_hook_that_times_out_and_then_fails_is_reported_once() {
    for hook in [Hook::Create, Hook::Validate, Hook::Destroy] {
        let mut sim = Sim::with("create_timeout_ms=5000", &[(hook, &[FAIL.after(secs(6)), OK])]);
        sim.warm(1);
        sim.sleep(secs(1));
        sim.scope(Ending::Discard);
        sim.sleep(secs(10));
        check(&mut sim, "event.hook_failure=1 stuck=0");
    }
}

#[test]
fn a_hung_reset_makes_the_idle_siblings_suspect() {
    let hooks: &[(_, &[_])] = &[(Hook::Reset, &[OK, HANG]), (Hook::Validate, &[OK])];
    let mut sim = Sim::with("validate_after_ms=60000", hooks);
    let [idle, hung] = sim.acquire_many(2)[..] else { panic!() };
    sim.end(idle, Ending::Clean, true);
    sim.release(hung, Ending::Clean);
    sim.sleep(secs(5));
    assert_eq!(sim.acquire().1, 1);
    check(&mut sim, "calls.validate=1");
}

#[test]
fn a_new_resource_that_hangs_or_expires_in_validation_is_a_failed_create() {
    for (settings, behaviour) in [("", HANG), ("max_lifetime_ms=10", OK.after(ms(20)))] {
        let mut sim =
            failing(&format!("validate_after_ms=0 {settings}"), Hook::Validate, behaviour, 1);
        let caller = sim.request(task());
        assert_eq!(sim.outcome(caller).unwrap_err().kind(), ErrorKind::Unavailable);
        check(&mut sim, "create_failures=5");
    }
}

#[test]
fn a_retry_whose_caller_has_left_blocks_the_next_for_one_pause_only() {
    let mut sim = Sim::with("", &[(Hook::Create, &[FAIL, HANG, OK])]);
    let (began, leaver) = (sim.now(), sim.start(ms(100).into(), 0));
    assert!(sim.outcome(leaver).is_err());
    assert_eq!(sim.acquire().1, 3);
    assert!(sim.since(began) < ms(270));
}

#[test]
fn a_caller_starts_its_own_probe_rather_than_inherit_a_hung_one() {
    let mut sim = Sim::with("", &[]);
    let (holder, _) = sim.acquire();
    sim.fake.script(Hook::Create, [FAIL]);
    let leaver = sim.request(task());
    wait_until(&mut sim, "breaker_open=1");
    sim.cancel(leaver);
    sim.fake.script(Hook::Create, [HANG, OK]);
    sim.sleep(ms(250));
    let served_otherwise = sim.request(task());
    sim.release(holder, Ending::Clean);
    assert_eq!(sim.outcome(served_otherwise).unwrap(), 1);
    sim.sleep(ms(250));
    let began = sim.now();
    assert_eq!((sim.acquire().1, sim.now()), (8, began));
}
