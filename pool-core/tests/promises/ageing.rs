//! Growing, shrinking and growing old.

use crate::fake::{Fake, OK, ms, secs};
use crate::script::{Stage, check, options};
use crate::sim::{Sim, later, task};
use millpond::{Ending, Hook};
use std::time::Duration;

#[test]
fn a_frozen_process_lends_nothing_that_went_stale_meanwhile() {
    for limit in ["idle_timeout_ms=10000", "max_lifetime_ms=10000"] {
        let mut sim = Sim::with(limit, &[]);
        sim.warm(3);
        sim.jump_to(later(sim.now(), secs(600)));
        assert_eq!(sim.acquire().1, 4);
    }
}

#[test]
fn a_resource_in_constant_use_is_not_lent_past_its_lifetime_even_on_a_coarse_clock() {
    let mut sim = Sim::seeded(options("max_lifetime_ms=1000"), Fake::default(), ms(4), 7);
    let born = sim.now();
    while sim.scope(Ending::Clean) == 1 {
        assert!(sim.since(born) < secs(1));
        sim.jump_to(later(sim.now(), Duration::from_micros(300)));
    }
    assert!(sim.since(born) >= ms(745));
}

#[test]
fn resources_made_together_do_not_retire_together() {
    let mut sim = Sim::with("max_size=100 max_lifetime_ms=100000", &[]);
    let mut retired_by_second = Vec::new();
    for _ in 0..=100 {
        for _ in 0..10 {
            let holders = sim.acquire_many(100);
            sim.sleep(ms(100));
            holders.into_iter().for_each(|holder| sim.end(holder, Ending::Clean, true));
        }
        retired_by_second.push(sim.fake.calls(Hook::Destroy));
    }
    assert_eq!((retired_by_second[73], retired_by_second[100]), (0, 100));
    assert!(retired_by_second.windows(2).all(|pair| pair[1] - pair[0] <= 15));
}

#[test]
fn a_trickle_of_loans_lets_the_surplus_age_out_despite_background_validation() {
    let options = "idle_timeout_ms=1000 validate_every_ms=70";
    let mut sim = Sim::with(options, &[(Hook::Validate, &[OK])]);
    sim.warm(10);
    for _ in 0..30 {
        sim.scope(Ending::Clean);
        sim.sleep(ms(100));
    }
    check(&mut sim, "size<=2 calls.validate>=100");
}

#[test]
fn surplus_idle_resources_retire_within_a_second() {
    let mut sim = Sim::with("max_idle=2", &[]);
    sim.warm(10);
    sim.sleep(ms(400));
    check(&mut sim, "size=10");
    sim.sleep(ms(600));
    check(&mut sim, "size=2");
}

#[test]
fn min_size_is_refilled_as_resources_reach_their_lifetime() {
    let mut sim = Sim::with("min_size=3 max_lifetime_ms=1000", &[]);
    sim.open().unwrap();
    sim.sleep(ms(10_000));
    check(&mut sim, "size=3 created>=30 created<=42");
}

#[test]
fn a_quiet_pool_wakes_only_for_its_deadlines() {
    let hooks: &[(_, &[_])] = &[(Hook::Validate, &[OK]), (Hook::Reset, &[OK])];
    let mut sim = Sim::with("", hooks);
    sim.warm(10);
    sim.sleep(secs(3600));
    check(&mut sim, "size=0 calls.validate=40");
    assert!(sim.ticks.len() < 20, "{} ticks", sim.ticks.len());
}

#[test]
fn a_long_loan_with_no_reset_wakes_the_pool_only_for_its_leak() {
    let mut sim = Sim::with("create_timeout_ms=none acquire_timeout_ms=none", &[]);
    sim.acquire();
    sim.sleep(secs(3600));
    assert_eq!(sim.ticks.len(), 1);
}

#[test]
fn a_resource_that_expires_just_after_its_return_is_not_lent() {
    let mut sim = Sim::with("max_lifetime_ms=10", &[]);
    sim.warm(1);
    sim.jump_to(later(sim.now(), ms(10)));
    let caller = sim.request(task());
    assert_eq!(sim.outcome(caller).unwrap(), 2);
}

#[test]
fn open_waits_for_all_of_min_size() {
    let mut sim = Sim::with("min_size=3", &[(Hook::Create, &[OK, OK, OK.after(ms(50))])]);
    sim.open().unwrap();
    check(&mut sim, "idle=3");
}

#[test]
fn stats_gives_the_max_idle_that_is_in_force() {
    for (settings, at_ten, at_two) in [("", 10, 2), ("max_idle=4", 4, 2), ("max_idle=none", 10, 2)]
    {
        let mut sim = Sim::with(settings, &[]);
        assert_eq!(sim.stats().max_idle, at_ten);
        sim.resize(2);
        assert_eq!(sim.stats().max_idle, at_two);
    }
}

#[test]
fn a_suspend_makes_idle_resources_suspect() {
    let mut sim = Sim::with("validate_after_ms=60000", &[(Hook::Validate, &[OK])]);
    sim.warm(1);
    sim.sleep(secs(1));
    sim.scope(Ending::Clean);
    check(&mut sim, "calls.validate=0");
    sim.sleep(secs(1));
    sim.engine.clock().slept.set(secs(2));
    sim.scope(Ending::Clean);
    check(&mut sim, "calls.validate=1");
}

#[test]
fn a_suspend_just_after_a_return_is_noticed_by_the_ledger_and_by_the_timer() {
    for by_timer in [false, true] {
        let mut sim = Sim::with("", &[]);
        sim.warm(1);
        sim.engine.clock().slept.set(secs(8 * 3600));
        if by_timer {
            sim.drive(millpond::engine::Engine::tick);
            assert_eq!(sim.scope(Ending::Clean), 2);
        } else {
            let without_a_hint = std::thread::spawn(move || sim.scope(Ending::Clean));
            assert_eq!(without_a_hint.join().unwrap(), 2);
        }
    }
}

#[test]
fn time_spent_suspended_counts_towards_every_age() {
    for limit in ["max_lifetime_ms=none", "idle_timeout_ms=none"] {
        let mut sim = Sim::with(limit, &[]);
        sim.sleep(secs(3600));
        sim.warm(1);
        sim.sleep(secs(1));
        sim.engine.clock().slept.set(secs(60));
        assert_eq!(sim.scope(Ending::Clean), 1);
        sim.sleep(secs(1));
        sim.engine.clock().slept.set(secs(3000));
        assert_eq!(sim.scope(Ending::Clean), 2);
    }
}

#[test]
fn try_acquire_that_is_called_seldom_gets_a_resource_that_was_just_validated() {
    for settings in ["", "validate_after_ms=0"] {
        let mut sim = Sim::with(settings, &[(Hook::Validate, &[OK])]);
        sim.warm(1);
        sim.sleep(secs(1));
        assert_eq!(sim.try_acquire(), None);
        sim.sleep(secs(4));
        let holder = sim.try_acquire().unwrap();
        sim.end(holder, Ending::Clean, true);
        sim.sleep(secs(4));
        check(&mut sim, "calls.validate>=9 calls.validate<=10");

        assert_eq!(sim.try_acquire(), None);
        sim.sleep(secs(100));
        check(&mut sim, "calls.validate>=74 calls.validate<=75");
        assert_eq!(sim.try_acquire(), None, "the pool had given up on it");
    }
}

#[test]
fn fifo_order_validates_only_a_few_at_a_time() {
    let mut sim =
        Sim::with("idle_order=fifo max_size=100", &[(Hook::Validate, &[OK.after(ms(50))])]);
    sim.warm(100);
    sim.sleep(secs(1));
    for _ in 0..100 {
        sim.scope(Ending::Clean);
    }
    check(&mut sim, "calls.validate=9");
}

#[test]
fn fifo_order_lends_a_fresh_resource_while_the_oldest_is_validated() {
    let mut sim = Sim::with("idle_order=fifo", &[(Hook::Validate, &[OK.after(ms(50))])]);
    let [first, second] = sim.acquire_many(2)[..] else { panic!() };
    sim.end(first, Ending::Clean, true);
    sim.sleep(secs(1));
    sim.end(second, Ending::Clean, true);
    let began = sim.now();
    assert_eq!(sim.acquire().1, 2);
    assert_eq!(sim.now(), began);
    assert_eq!(sim.acquire().1, 1);
    check(&mut sim, "calls.validate=1 created=2");
}

#[test]
fn resources_kept_for_min_size_are_not_churned() {
    let mut sim = Sim::with("min_size=2 idle_timeout_ms=100 max_lifetime_ms=none", &[]);
    sim.warm(4);
    sim.sleep(secs(10));
    sim.scope(Ending::Clean);
    check(&mut sim, "created=4 destroyed=2");
}

#[test]
fn sweeps_of_a_huge_pool_are_spaced_out() {
    let mut sim = Sim::with("max_size=2000 max_lifetime_ms=4000", &[]);
    sim.warm(2000);
    sim.sleep(ms(3500));
    check(&mut sim, "size>=900 size<=1100");
    assert!((50..100).contains(&sim.ticks.len()), "{} ticks", sim.ticks.len());
}

#[test]
fn background_validation_takes_a_few_at_a_time_and_skips_those_used_meanwhile() {
    let settings = "max_size=20 validate_every_ms=1000 validate_after_ms=60000";
    let mut sim = Sim::with(settings, &[(Hook::Validate, &[OK.after(ms(100))])]);
    sim.warm(20);
    sim.sleep(ms(1050));
    check(&mut sim, "calls.validate=8 idle=12");
    let [_, returned] = sim.acquire_many(2)[..] else { panic!() };
    sim.end(returned, Ending::Clean, true);
    sim.sleep(ms(500));
    check(&mut sim, "calls.validate=18");
}

#[test]
fn an_old_resource_that_expires_in_validation_is_no_failed_create() {
    let mut sim = Sim::with("max_lifetime_ms=1000", &[(Hook::Validate, &[OK.after(ms(500))])]);
    sim.warm(1);
    sim.sleep(ms(600));
    assert_eq!(sim.acquire().1, 2);
    sim.sleep(ms(250));
    check(&mut sim, "create_failures=0 event.destroy.max_lifetime=1");
}
