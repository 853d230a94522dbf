//! Resets whose reply comes after the release has returned.

use crate::fake::{Behaviour, FAIL, HANG, OK, ms, secs};
use crate::script::{Stage, check};
use crate::sim::{Caller, Sim, task, thread};
use millpond::engine::{CloseWait, Request};
use millpond::{Ending, ErrorKind, Hook, Reset, ResourceState, Timeout};
use std::time::Duration;

/// A reply that takes one round trip.
const PROMPT: Behaviour = OK.after(ms(2));

/// A pool whose resets are answered in these ways, the last of which repeats.
fn sending(options: &str, replies: &[Behaviour], hooks: &[(Hook, &[Behaviour])]) -> Sim {
    let mut sim = Sim::with(options, &[&[(Hook::Reset, &[OK][..])], hooks].concat());
    sim.fake.replies = replies.iter().map(|&reply| (Reset::Pending, reply)).collect();
    sim
}

/// Makes loans one after another. Returns each one's resource, and how long it was waited for.
fn loans(sim: &mut Sim, caller: Request, count: usize, hold: Duration) -> Vec<(u64, Duration)> {
    let one = |_| {
        let (began, caller) = (sim.now(), sim.request(caller));
        let loan = (sim.outcome(caller).unwrap(), sim.since(began));
        sim.sleep(hold);
        sim.end(caller, Ending::Clean, true);
        loan
    };
    (0..count).map(one).collect()
}

fn alternate_without_waiting(loans: &[(u64, Duration)]) -> bool {
    loans.windows(3).all(|it| it[0] == it[2] && it[0] != it[1] && it[0].1.is_zero())
}

#[test]
fn the_usual_return_costs_no_wait_and_no_job() {
    for caller in [thread(), task()] {
        let mut sim = sending("", &[PROMPT], &[(Hook::Validate, &[OK])]);
        let began = sim.now();
        for _ in 0..1000 {
            loans(&mut sim, caller, 1, ms(0));
            sim.sleep(ms(2));
        }
        assert_eq!((sim.since(began), sim.reset_jobs), (ms(2000), 0));
        check(&mut sim, "created=1 calls.validate=0 acquired=1000");
    }
}

#[test]
fn a_serial_caller_comes_to_alternate_between_two_resources() {
    for caller in [thread(), task()] {
        let mut sim = sending("", &[PROMPT], &[(Hook::Create, &[OK.after(ms(15))])]);
        loans(&mut sim, caller, 20, ms(2));
        let jobs = sim.reset_jobs;
        assert!(alternate_without_waiting(&loans(&mut sim, caller, 1000, ms(2))));
        assert_eq!(sim.reset_jobs, jobs);
        check(&mut sim, "created=2");
    }
}

#[test]
fn a_caller_who_outruns_the_replies_still_gets_only_one_spare() {
    for caller in [thread(), task()] {
        for create in [OK, OK.after(ms(15))] {
            let mut sim = sending("", &[PROMPT], &[(Hook::Create, &[create])]);
            loans(&mut sim, caller, 1000, ms(0));
            check(&mut sim, "created=2");
        }
    }
}

#[test]
fn an_idle_resource_is_validated_to_be_the_spare() {
    let mut sim = sending("", &[PROMPT], &[(Hook::Validate, &[PROMPT])]);
    sim.warm(3);
    sim.sleep(secs(5));
    loans(&mut sim, thread(), 3, ms(2));
    assert!(alternate_without_waiting(&loans(&mut sim, thread(), 100, ms(2))));
    check(&mut sim, "created=3 calls.validate=2");
}

#[test]
fn a_surplus_ages_out_under_steady_load() {
    for caller in [thread(), task()] {
        let mut sim = sending("idle_timeout_ms=1000", &[PROMPT], &[]);
        sim.warm(10);
        loans(&mut sim, caller, 600, ms(2));
        check(&mut sim, "size=2 created=10 event.destroy.idle_timeout=8");
    }
}

#[test]
fn a_pool_of_one_waits_for_each_reply() {
    for (caller, jobs) in [(thread(), 0), (task(), 9)] {
        let mut sim = sending("max_size=1", &[PROMPT], &[]);
        assert_eq!(loans(&mut sim, caller, 10, ms(1))[1..], [(1, ms(2)); 9]);
        assert_eq!(sim.reset_jobs, jobs);
        check(&mut sim, "acquired=10");
    }
}

#[test]
fn many_waiters_are_served_in_order_however_slow_the_replies() {
    let mut sim = sending("max_size=1", &[PROMPT, OK.after(ms(50)), OK, OK.after(ms(50))], &[]);
    let callers: Vec<_> =
        (0..30).map(|n| sim.request([thread(), task(), thread()][n % 3])).collect();
    for caller in callers {
        assert_eq!(sim.outcome(caller).unwrap(), 1);
        sim.end(caller, Ending::Clean, true);
    }
    check(&mut sim, "acquired=30 waited=30");
}

#[test]
fn a_thread_leaves_a_slow_reply_for_whatever_comes_first() {
    let mut sim = sending("max_size=2", &[OK.after(secs(1)), PROMPT], &[]);
    let [slow, other] = sim.acquire_many(2)[..] else { panic!() };
    sim.end(slow, Ending::Clean, true);
    let (began, caller) = (sim.now(), sim.request(thread()));
    sim.sleep(ms(20));
    check(&mut sim, "waiting=1 waited=3");
    sim.end(other, Ending::Clean, true);
    assert_eq!((sim.outcome(caller).unwrap(), sim.since(began)), (2, ms(22)));
}

#[test]
fn hung_replies_do_not_keep_a_caller_from_the_pools_room() {
    for caller in [thread(), task()] {
        let mut sim = sending("", &[HANG], &[]);
        sim.warm(3);
        let (number, waited) = loans(&mut sim, caller, 1, ms(0))[0];
        assert!(number == 4 && waited <= ms(40), "{number} after {waited:?}");
    }
}

#[test]
fn waiting_for_replies_counts_against_the_one_deadline() {
    for timeout in [ms(0), ms(3), ms(25), ms(100)] {
        let mut sim = sending("max_size=4", &[HANG], &[]);
        sim.warm(4);
        let (began, caller) = (sim.now(), sim.start(timeout.into(), 0));
        let error = sim.outcome(caller).unwrap_err();
        assert_eq!((error.kind(), sim.since(began)), (ErrorKind::AcquireTimeout, timeout));
        assert!(error.message().contains("4 being reset"), "{error}");
    }
}

#[test]
fn callers_who_cannot_wait_get_a_resource_once_its_reply_has_come() {
    let mut sim = sending("max_size=1", &[PROMPT], &[]);
    sim.warm(1);
    let began = sim.now();
    assert_eq!((sim.try_acquire(), sim.now()), (None, began));
    sim.sleep(ms(2));
    for _after_a_job_and_then_without in 0..2 {
        let holder = sim.try_acquire().unwrap();
        sim.end(holder, Ending::Clean, true);
        sim.sleep(ms(2));
    }
    assert_eq!(
        loans(&mut sim, Request { timeout: ms(0).into(), ..thread() }, 1, ms(0)),
        [(1, ms(0))]
    );
    assert_eq!(sim.reset_jobs, 1);
}

#[test]
fn a_bad_reply_retires_its_resource_and_fails_no_caller() {
    for (caller, pause) in [(thread(), 0), (task(), 0), (thread(), 5), (task(), 5), (task(), 300)] {
        let mut sim = sending("max_size=1", &[FAIL.after(ms(2)), PROMPT], &[]);
        sim.warm(1);
        sim.sleep(ms(pause));
        assert_eq!(loans(&mut sim, caller, 1, ms(0))[0].0, 2);
        check(&mut sim, "event.hook_failure.reset=1 event.destroy.reset_failed=1 acquired=2");
    }
}

#[test]
fn a_bad_reply_makes_the_others_suspect() {
    let mut sim = sending("idle_order=fifo", &[FAIL, OK], &[(Hook::Validate, &[OK])]);
    sim.warm(2);
    sim.acquire();
    check(&mut sim, "destroyed=1 calls.validate=1");
}

#[test]
fn a_reply_that_nobody_comes_for_is_read_within_a_quarter_of_a_second() {
    let mut sim = sending("", &[FAIL, OK], &[]);
    sim.warm(2);
    check(&mut sim, "idle=2 in_use=0");
    assert_eq!(sim.engine.snapshot()[1].state, ResourceState::Resetting);
    sim.sleep(ms(250));
    check(&mut sim, "idle=1 event.destroy.reset_failed=1");
    assert_eq!(sim.engine.snapshot()[0].state, ResourceState::Idle);
}

#[test]
fn a_hung_reply_is_aborted_at_hook_timeout() {
    let mut sim = sending("", &[HANG], &[(Hook::Abort, &[OK])]);
    sim.warm(1);
    sim.sleep(ms(250 + 4999));
    check(&mut sim, "stuck=0 calls.abort=0");
    sim.sleep(ms(1));
    check(&mut sim, "stuck=1 calls.abort=1 calls.destroy=0 event.hook_failure.reset=1");
    sim.lift();
    sim.sleep(ms(0));
    check(&mut sim, "stuck=0 size=0 event.destroy.hook_timeout=1");
}

#[test]
fn a_deferred_reset_starts_at_once_and_its_releaser_does_not_wait() {
    let mut sim = sending("max_size=1", &[], &[]);
    sim.fake.replies = [(Reset::Deferred, OK.after(ms(7)))].into();
    sim.warm(1);
    assert_eq!(sim.reset_jobs, 1);
    assert_eq!(loans(&mut sim, thread(), 1, ms(0)), [(1, ms(7))]);
}

#[test]
fn a_cancelled_waiter_passes_on_its_unread_reply() {
    for (reply, expected) in [(PROMPT, 1), (FAIL.after(ms(2)), 2)] {
        let mut sim = sending("max_size=1", &[reply], &[]);
        let (holder, _) = sim.acquire();
        let [cancelled, next] = [(); 2].map(|()| sim.request(thread()));
        sim.latency = ms(1);
        sim.end(holder, Ending::Clean, true);
        assert!(matches!(sim.callers[cancelled], Caller::Woken(_)));
        sim.cancel(cancelled);
        assert_eq!(sim.outcome(next).unwrap(), expected);
    }
}

#[test]
fn a_resource_that_must_go_does_not_wait_for_its_reply() {
    for progress in [Reset::Pending, Reset::Deferred] {
        let mut sim = sending("", &[HANG], &[]);
        let [returned, lent] = sim.acquire_many(2)[..] else { panic!() };
        sim.end(returned, Ending::Clean, true);
        let (began, closer) = (sim.now(), sim.start_close(Timeout::Default));
        sim.fake.replies = [(progress, HANG)].into();
        sim.end(lent, Ending::Clean, true);
        assert_eq!((sim.outstanding(closer), sim.now(), sim.reset_jobs), (0, began, 0));
    }
}

#[test]
fn the_briefest_close_waits_for_a_reset_that_a_job_is_finishing() {
    let mut sim = sending("", &[], &[]);
    sim.fake.replies = [(Reset::Deferred, PROMPT)].into();
    sim.warm(1);
    let closer = sim.close_for(CloseWait::Destroys, Timeout::Default);
    assert_eq!(sim.outstanding(closer), 0);
}

#[test]
fn retire_all_reaches_resources_at_each_stage_of_a_reset() {
    let mut sim = sending("", &[], &[]);
    sim.fake.replies = [(Reset::Deferred, PROMPT), (Reset::Pending, PROMPT)].into();
    sim.warm(2);
    sim.retire_all();
    assert_eq!(sim.acquire().1, 3);
    sim.sleep(ms(2));
    check(&mut sim, "event.destroy.retired=2");
}

#[test]
fn validation_follows_the_reply() {
    let mut sim =
        sending("max_size=1 validate_after_ms=0", &[PROMPT], &[(Hook::Validate, &[PROMPT])]);
    assert_eq!(loans(&mut sim, thread(), 5, ms(1))[1..], [(1, ms(4)); 4]);
    check(&mut sim, "calls.validate=5");
}

#[test]
fn fifo_goes_round_the_resources() {
    let mut sim = sending("idle_order=fifo", &[PROMPT], &[]);
    sim.warm(4);
    sim.sleep(ms(2));
    let order: Vec<_> = loans(&mut sim, thread(), 8, ms(1)).iter().map(|it| it.0).collect();
    assert_eq!((&order[..], sim.reset_jobs), (&[1, 2, 3, 4, 1, 2, 3, 4][..], 0));
}

#[test]
fn a_server_at_its_connection_limit_fails_nobody_and_is_seldom_asked() {
    for caller in [thread(), task()] {
        for (options, reply) in [("", PROMPT), ("breaker_threshold=1", OK.after(ms(40)))] {
            let mut sim = sending(options, &[reply], &[(Hook::Create, &[OK, FAIL.after(ms(1))])]);
            let began = sim.now();
            while sim.since(began) < secs(50) {
                loans(&mut sim, caller, 1, ms(50));
            }
            check(&mut sim, "create_failures=2");

            sim.fake.script(Hook::Create, [OK]);
            loans(&mut sim, caller, 400, ms(50));
            assert!(alternate_without_waiting(&loans(&mut sim, caller, 10, ms(50))));
        }
    }
}

#[test]
fn creates_are_retried_beside_a_hung_reply() {
    let hooks: &[(_, &[_])] = &[(Hook::Create, &[OK, FAIL, OK])];
    let mut sim = sending("hook_timeout_ms=none", &[HANG], hooks);
    sim.warm(1);
    assert_eq!(loans(&mut sim, task(), 1, ms(0)), [(3, secs(1))]);
}
