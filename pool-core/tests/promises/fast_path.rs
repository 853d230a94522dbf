//! When a loan and its return skip the ledger, and when they must not.

use crate::fake::{Fake, OK, ms};
use crate::script::{Stage, check, options};
use crate::sim::{Caller, Sim, VirtualClock, later, task, thread};
use millpond::engine::{Conversation, Effects, Loan, News, Next, Released, Verdict};
use millpond::{Ending, Hook};
use std::time::Duration;

fn claim(sim: &Sim) -> Option<Loan> {
    sim.engine.claim(&task().borrower)
}

fn restore(sim: &Sim, loan: Loan) -> bool {
    loan.restore(sim.engine.clock())
}

fn cycles(sim: &Sim) -> bool {
    claim(sim).is_some_and(|loan| restore(sim, loan))
}

#[test]
fn a_thread_takes_back_what_it_returned_in_reverse_order() {
    let mut sim = Sim::with("max_size=60", &[]);
    sim.warm(60);
    for round in 0..10 {
        let loans = Vec::from_iter(std::iter::from_fn(|| claim(&sim)));
        let mut numbers = Vec::from_iter(loans.iter().map(|loan| loan.handle()));
        if round % 2 == 0 {
            numbers.reverse();
        }
        assert_eq!(numbers, Vec::from_iter(1..=60));
        assert!(loans.into_iter().all(|loan| restore(&sim, loan)));
    }
    check(&mut sim, "acquired=660 idle=60");
}

/// Borrows `count` at once. Returns the loans, and how many of them needed the ledger.
fn borrow(sim: &mut Sim, count: usize) -> (Vec<Loan>, usize) {
    let mut misses = 0;
    let one = |_| {
        claim(sim).unwrap_or_else(|| {
            misses += 1;
            let mut call = Conversation::try_borrow(task().borrower);
            let next = sim.drive(|engine, fx| call.advance(engine, News::Ready, || 0, fx));
            if let Next::Lend(loan) = next { loan } else { panic!("{next:?}") }
        })
    };
    (Vec::from_iter((0..count).map(one)), misses)
}

#[test]
fn a_thread_that_holds_thousands_seldom_needs_the_ledger() {
    let mut sim = Sim::with("max_size=3000", &[]);
    sim.warm(3000);
    for round in 0..4 {
        let (mut loans, misses) = borrow(&mut sim, 3000);
        assert_eq!(misses, 46);
        if round % 2 == 0 {
            loans.reverse();
        }
        assert!(loans.into_iter().all(|loan| restore(&sim, loan)));
    }
    check(&mut sim, "acquired=15000 idle=3000 created=3000");
}

#[test]
fn loans_that_end_on_another_thread_stay_on_the_fast_path() {
    let mut sim = Sim::with("max_size=50", &[]);
    sim.warm(50);
    for round in 0..4 {
        let (loans, misses) = borrow(&mut sim, 50);
        assert_eq!(misses, usize::from(round > 0));
        let clock = VirtualClock::default();
        clock.move_to(sim.now());
        let restore_all = move || loans.into_iter().all(|loan| loan.restore(&clock));
        assert!(std::thread::spawn(restore_all).join().unwrap());
    }
}

#[test]
fn a_search_cools_the_slots_that_have_stopped_moving() {
    let mut sim = Sim::with("max_size=200", &[]);
    sim.warm(200);
    let (long_loans, _) = borrow(&mut sim, 2);
    sim.sleep(ms(21));
    let (newest_idle, _) = borrow(&mut sim, 1);
    assert_eq!(newest_idle[0].handle(), 198);
    assert!(long_loans.iter().all(|&loan| !restore(&sim, loan)));
    for loan in [long_loans, newest_idle].concat() {
        let released = sim.drive(|engine, fx| engine.release(loan, Ending::Clean, fx));
        assert!(matches!(released, Released::Done));
    }
}

#[test]
fn a_search_starts_again_when_the_slot_that_it_stopped_at_has_been_cooled() {
    let mut sim = Sim::with("max_size=300", &[]);
    sim.warm(300);
    let (loans, _) = borrow(&mut sim, 100);
    sim.stats();
    sim.sleep(ms(21));
    loans.into_iter().for_each(|it| drop(sim.drive(|e, fx| e.release(it, Ending::Clean, fx))));
    let (loans, _) = borrow(&mut sim, 300);
    check(&mut sim, "in_use=300 idle=0 created=300");
    loans.into_iter().for_each(|loan| sim.drive(|engine, fx| engine.give_back(loan, fx)));
}

#[test]
fn a_thread_that_has_returned_nothing_needs_the_ledger_only_once() {
    let mut sim = Sim::with("", &[]);
    sim.warm(5);
    let borrower = std::thread::spawn(move || {
        let (loans, misses) = borrow(&mut sim, 5);
        assert!(loans.into_iter().all(|loan| restore(&sim, loan)));
        misses
    });
    assert_eq!(borrower.join().unwrap(), 1);
}

#[test]
fn stats_leaves_sixteen_slots_hot_and_loses_no_count() {
    let mut sim = Sim::with("max_size=40", &[]);
    sim.warm(40);
    let (loans, _) = borrow(&mut sim, 30);
    check(&mut sim, "acquired=70 idle=10 in_use=30");
    let cold = Vec::from_iter(loans.into_iter().filter(|&loan| !restore(&sim, loan)));
    assert_eq!(cold.len(), 14);
    cold.into_iter().for_each(|it| drop(sim.drive(|e, fx| e.release(it, Ending::Clean, fx))));
    check(&mut sim, "acquired=70 idle=40");
}

#[test]
fn a_thread_that_uses_more_pools_than_it_recalls_stays_on_the_fast_path() {
    let mut sims = Vec::from_iter((0..600).map(|_| Sim::with("", &[])));
    sims.iter_mut().for_each(|sim| sim.warm(1));
    // A few may share their entry with another test's pool.
    assert!(sims.iter().filter(|sim| cycles(sim)).count() > 500);
}

#[test]
fn pools_never_lend_each_others_slots() {
    let mut sims = Vec::from_iter((0..600).map(|_| Sim::with("", &[])));
    sims.iter_mut().step_by(3).for_each(|sim| sim.warm(2));
    assert!(sims.iter().enumerate().all(|(index, sim)| index % 3 == 0 || claim(sim).is_none()));
    sims[..2].iter_mut().for_each(|sim| sim.warm(1));
    assert!(cycles(&sims[0]) && cycles(&sims[1]));
}

#[test]
fn a_hint_is_followed_for_twenty_milliseconds() {
    let mut sim = Sim::with("", &[]);
    sim.warm(1);
    sim.sleep(ms(20));
    assert!(cycles(&sim));
    sim.sleep(ms(21));
    assert!(!cycles(&sim));
}

#[test]
fn options_that_a_hint_could_break_keep_every_loan_in_the_ledger() {
    for (settings, is_fast) in [
        ("validate_after_ms=25", true),
        ("validate_after_ms=24", false),
        ("idle_timeout_ms=24", false),
        ("idle_order=fifo", false),
    ] {
        let mut fake = Fake::default();
        fake.script(Hook::Validate, [OK]);
        let mut sim = Sim::seeded(options(settings), fake, ms(4), 1);
        sim.warm(1);
        assert_eq!(cycles(&sim), is_fast, "{settings}");
    }
}

#[test]
fn the_last_use_is_left_to_the_ledger() {
    let mut sim = Sim::with("max_uses=10", &[]);
    sim.warm(1);
    assert_eq!((0..20).take_while(|_| cycles(&sim)).count(), 8);
    assert_eq!(sim.scope(Ending::Clean), 1);
    check(&mut sim, "calls.destroy=1");
}

#[test]
fn a_resource_that_passes_its_hooks_stays_on_the_fast_path() {
    for hook in [Hook::Reset, Hook::IsBroken] {
        let mut sim = Sim::with("", &[(hook, &[OK])]);
        sim.warm(1);
        let mut generations = Vec::new();
        for _ in 0..3 {
            let (loan, mut effects) = (claim(&sim).unwrap(), Effects::new());
            generations.push(loan.into_raw().1);
            assert!(!restore(&sim, loan));
            let released = sim.engine.release(loan, Ending::Clean, &mut effects);
            let Released::Inspect(returning) = released else { panic!("{released:?}") };
            assert_eq!((returning.resets(), returning.slot()), (hook == Hook::Reset, loan.slot()));
            sim.sleep(if hook == Hook::Reset { ms(30) } else { ms(0) });
            sim.engine.returned(returning, Verdict::Reset(millpond::Reset::Done), &mut effects);
            assert!(!effects.has_more_than_wakes());
        }
        // A return by way of the ledger would start a generation of its own.
        assert_eq!(generations[2] - generations[0], 2);
    }
}

#[test]
fn beside_a_nudged_waiter_only_threads_claim() {
    let mut sim = Sim::with("max_size=1", &[]);
    let (holder, _) = sim.acquire();
    sim.request(thread());
    sim.release(holder, Ending::Clean);
    assert!(claim(&sim).is_none());
    for _ in 0..3 {
        assert!(restore(&sim, sim.engine.claim(&thread().borrower).unwrap()));
    }
}

#[test]
fn a_driver_with_the_engine_to_itself_gets_the_same_answers() {
    let mut sim = Sim::with("max_size=1", &[]);
    let (holder, _) = sim.acquire();
    let Caller::Holding(loan) = sim.callers[holder] else { panic!() };
    sim.callers[holder] = Caller::Released(loan);
    sim.fake.let_go(1);
    let effects = &mut Effects::new();
    let next = Conversation::borrow(task()).begin_borrow_mut(&mut sim.engine, || 7, effects);
    assert!(matches!(next, Next::Wait(_)));
    assert!(matches!(sim.engine.release_mut(loan, Ending::Clean, effects), Released::Done));
    assert!(matches!(sim.engine.release_mut(loan, Ending::Clean, effects), Released::Stale));
    let Some((7, millpond::engine::Outcome::Lent(next))) = effects.wakes.pop() else { panic!() };
    sim.drive(|engine, effects| engine.give_back(next, effects));
}

#[test]
fn overtaking_ends_near_its_millisecond_at_any_pace_on_a_coarse_clock() {
    for settings in ["", "max_uses=5000"] {
        for micros in [1, 7, 29, 33, 110, 450] {
            let options = options(&format!("max_size=1 {settings}"));
            let mut sim = Sim::seeded(options, Fake::default(), ms(4), 1);
            let (holder, _) = sim.acquire();
            let (began, hold) = (sim.now(), Duration::from_micros(micros));
            sim.request(thread());
            sim.release(holder, Ending::Clean);
            while let Some(loan) = sim.engine.claim(&thread().borrower) {
                sim.jump_to(later(sim.now(), hold));
                assert!(restore(&sim, loan));
            }
            let overshoot = if micros < 32 && settings.is_empty() { 8 * hold } else { hold };
            assert!((ms(1)..=ms(1) + overshoot).contains(&sim.since(began)), "{micros}");
        }
    }
}
