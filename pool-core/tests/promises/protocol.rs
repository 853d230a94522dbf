//! What the engine promises a driver.

use crate::fake::{Boom, secs};
use crate::script::options;
use crate::sim::{VirtualClock, later, task};
use millpond::engine::{
    Clock, Conversation, Created, Effects, Engine, Fault, Hooks, Job, Loan, News, Next, Outcome,
    Released, Returning, Verdict,
};
use millpond::{Ending, Hook};
use std::sync::Arc;

type Bare = Engine<(), VirtualClock>;

#[test]
fn an_open_that_moves_to_another_pool_keeps_its_deadline() {
    let [old, new] = [secs(0), secs(3)].map(|at| {
        let clock = VirtualClock::default();
        clock.move_to(later(clock.now(), at));
        Bare::with_clock(options(""), Hooks::default(), clock, None).unwrap()
    });
    let (mut open, effects) = (Conversation::open(secs(5).into()), &mut Effects::new());
    let Next::Wait(first) = open.advance(&old, News::Ready, || (), effects) else { panic!() };
    old.begin_close(effects);
    let closed = News::Woke(effects.wakes.pop().unwrap().1);
    assert!(matches!(open.advance(&old, closed, || (), effects), Next::AskAgain));
    let Next::Wait(second) = open.advance(&new, News::Ready, || (), effects) else { panic!() };
    assert_eq!(second.deadline(), first.deadline());
}

/// An engine with one loan out.
fn lending(hooks: Hooks, resets: bool) -> (Bare, Loan) {
    let engine = Engine::with_clock(options(""), hooks, VirtualClock::default(), None).unwrap();
    let effects = &mut Effects::new();
    let next = Conversation::borrow(task()).advance(&engine, News::Ready, || (), effects);
    assert!(matches!(next, Next::Wait(_)));
    engine.created(only_job(effects, Hook::Create), Ok(Created { handle: 42, resets }), effects);
    let Some(((), Outcome::Lent(loan))) = effects.wakes.pop() else { panic!() };
    (engine, loan)
}

fn only_job(effects: &mut Effects<()>, hook: Hook) -> Job {
    assert_eq!(Vec::from_iter(effects.jobs.iter().map(Job::hook)), [hook]);
    effects.jobs.remove(0)
}

fn pass(engine: &Bare, seconds: u64) -> Effects<()> {
    let (until, mut effects) = (later(engine.clock().now(), secs(seconds)), Effects::new());
    while engine.clock().now() < until {
        engine.clock().move_to(engine.next_tick().min(until));
        engine.tick(&mut effects);
    }
    effects
}

fn start_reset(engine: &Bare, loan: Loan) -> Returning {
    match engine.release(loan, Ending::Clean, &mut Effects::new()) {
        Released::Inspect(returning) => returning,
        other => panic!("{other:?}"),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("tracked")]
struct Tracked(Arc<()>);

#[test]
fn a_resource_with_no_hooks_is_not_inspected() {
    let (engine, loan) = lending(Hooks::default(), false);
    assert_eq!(loan.handle(), 42);
    assert!(matches!(engine.release(loan, Ending::Clean, &mut Effects::new()), Released::Done));
}

#[test]
fn a_loan_is_stale_once_its_engine_has_gone() {
    let (engine, loan) = lending(Hooks::default(), false);
    let (slot, generation) = loan.into_raw();
    // SAFETY: the first came from `into_raw`, and null is allowed.
    let (copy, null) =
        unsafe { (Loan::from_raw(slot, generation), Loan::from_raw(std::ptr::null(), 0)) };
    assert!(copy.unwrap().is_current() && null.is_none());
    drop(engine);
    assert!(!loan.is_current());
}

#[test]
fn an_overdue_reset_is_interrupted_and_its_late_error_dropped_by_the_driver() {
    let (engine, loan) = lending(Hooks::default(), true);
    assert!(pass(&engine, 4).overdue.is_empty());
    let returning = start_reset(&engine, loan);
    assert_eq!(engine.reset_deadline(&returning), later(engine.clock().now(), secs(5)));
    assert!(pass(&engine, 4).overdue.is_empty(), "it has a second left");
    assert_eq!(pass(&engine, 1).overdue, [loan.slot()]);

    let (token, effects) = (Arc::new(()), &mut Effects::new());
    let late = Verdict::ResetFailed(Fault::raised(Tracked(token.clone())));
    engine.returned(returning, late, effects);
    assert!(effects.events.is_empty(), "the timeout was reported instead");
    assert_eq!(Arc::strong_count(&token), 2, "dropped under the lock");
    effects.drop_errors();
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn each_kind_of_chore_is_noticed_alone() {
    let (engine, loan) = lending(Hooks::default(), false);
    let mut all = Effects::new();
    drop(engine.release(loan, Ending::Discard, &mut all));
    let job = only_job(&mut all, Hook::Destroy);
    assert_eq!((job.slot(), job.handle()), (loan.slot(), 42));
    assert_eq!(job.deadline(), later(engine.clock().now(), secs(5)));

    let mut effects = [(); 4].map(|()| Effects::<()>::new());
    assert!(!effects[0].has_more_than_wakes());
    effects[0].timer_moved = true;
    effects[1].overdue.push(0);
    effects[2].jobs.push(job);
    assert!(effects[..3].iter().all(Effects::has_more_than_wakes));
    engine.finished(only_job(&mut effects[2], Hook::Destroy), Err(Fault::raised(Boom)), &mut all);
    effects[3].events = all.events;
    assert!(effects[3].has_more_than_wakes());
}

#[test]
fn a_collected_hosts_hung_destroy_is_aborted_and_its_slot_kept_for_both() {
    for abort_ends_first in [false, true] {
        let hooks = Hooks { abort: true, garbage_collected: true, ..Hooks::default() };
        let ((engine, loan), effects) = (lending(hooks, false), &mut Effects::new());
        drop(engine.release(loan, Ending::Discard, effects));
        let mut jobs =
            [only_job(effects, Hook::Destroy), only_job(&mut pass(&engine, 5), Hook::Abort)];
        jobs.rotate_left(abort_ends_first.into());
        for job in jobs {
            assert_eq!(engine.stats().stuck, 1);
            engine.finished(job, Ok(()), effects);
        }
        assert!(engine.snapshot().is_empty() && effects.jobs.is_empty());
    }
}
