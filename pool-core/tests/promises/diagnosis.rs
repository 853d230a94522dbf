//! What the pool says about itself.

use crate::fake::{FAIL, Fake, HANG, OK, ms, secs};
use crate::script::{Stage, check};
use crate::sim::{Sim, task, thread};
use millpond::engine::{Borrower, Dialect, Fault, Options, Request, Site, Value};
use millpond::{Ending, EventKind, Hook, ResourceState};

fn from(line: u32, identity: u64) -> Request {
    let borrower = Borrower::task(Site::new(c"views.py", line)).known_as(identity);
    Request { timeout: secs(2).into(), ..Request::new(borrower) }
}

#[test]
fn a_timeout_names_the_oldest_holders_and_the_caller() {
    let mut sim = Sim::with("name=db max_size=4", &[(Hook::Create, &[FAIL, OK])]);
    for line in 1..=4 {
        let holder = sim.request(from(line, line.into()));
        sim.outcome(holder).unwrap();
        sim.sleep(secs(10));
    }
    let [holder, stranger] = [4, 9].map(|identity| sim.request(from(99, identity)));
    let error = sim.outcome(holder).unwrap_err();
    assert_eq!(
        error.message(),
        "pool \"db\": nothing free after 2.0 s (4 of 4 in use, 2 waiting); \
         oldest loan 42 s, from views.py:1; then 32 s, from views.py:2; then 22 s, from views.py:3; \
         the caller itself holds one (12 s, from views.py:4): reuse or release it; \
         42 s ago, create failed: boom"
    );
    assert!(error.cause().is_none(), "creates have worked since");
    assert!(!sim.outcome(stranger).unwrap_err().message().contains("itself"));
}

#[test]
fn a_thread_is_told_of_its_own_loan_however_it_came_and_of_no_other_threads() {
    let holds_one = |sim: &mut Sim| {
        let waiter = sim.request(Request { timeout: ms(0).into(), ..thread() });
        sim.outcome(waiter).unwrap_err().message().contains("itself")
    };
    // By its hint, by a spare hint, and from the ledger.
    for (taken_before, pause) in [(0, 0), (1, 0), (0, 21)] {
        let mut sim = Sim::with("max_size=2", &[]);
        sim.warm(2);
        sim.sleep(ms(pause));
        for place in 0..2 {
            sim.request(if place == taken_before { thread() } else { task() });
        }
        assert!(holds_one(&mut sim));
        assert!(!std::thread::spawn(move || holds_one(&mut sim)).join().unwrap());
    }
}

#[test]
fn callers_without_a_name_are_not_taken_for_each_other() {
    let mut sim = Sim::with("max_size=1", &[]);
    let [_, waiter] = [(); 2].map(|()| sim.request(task()));
    assert!(!sim.outcome(waiter).unwrap_err().message().contains("itself"));
}

#[test]
fn a_timeout_says_which_hooks_are_in_the_way() {
    let hooks: &[(_, &[_])] =
        &[(Hook::Create, &[OK, OK, HANG]), (Hook::Validate, &[HANG]), (Hook::Destroy, &[HANG])];
    let mut sim = Sim::with("", hooks);
    let [first, second] = sim.acquire_many(2)[..] else { panic!() };
    sim.release(first, Ending::Clean);
    sim.release(second, Ending::Discard);
    let [waiter, _] = [(); 2].map(|()| sim.start(ms(70).into(), 0));
    assert_eq!(
        sim.outcome(waiter).unwrap_err().message(),
        "pool \"default\": nothing free after 70 ms \
         (0 of 10 in use, 2 waiting, 1 being created, 1 being validated, 1 being destroyed)"
    );
}

#[test]
fn a_loan_from_the_fast_path_is_reported_once_with_its_site() {
    let mut sim = Sim::with("", &[]);
    for round in 1..=2 {
        sim.scope(Ending::Clean);
        let holder = sim.request(from(88, 1));
        sim.sleep(ms(59_999));
        assert_eq!(sim.stats().leaks, round - 1);
        sim.sleep(secs(500));
        assert_eq!(sim.stats().leaks, round);
        sim.release(holder, Ending::Clean);
    }
    let leak = sim.fake.events.iter().find(|it| matches!(it.kind, EventKind::Leak(_))).unwrap();
    assert!(leak.is_warning);
    assert!(leak.message.ends_with("resource 1 has been on loan for 60 s, from views.py:88"));
}

#[test]
fn a_collected_lease_frees_its_slot_and_is_not_destroyed() {
    let mut sim = Sim::with("max_size=1", &[]);
    let holder = sim.request(from(7, 1));
    sim.sleep(secs(3));
    let waiter = sim.request(task());
    sim.abandon(holder);
    assert_eq!(sim.outcome(waiter).unwrap(), 2);
    check(&mut sim, "leaks=1 calls.destroy=0");
    assert!(
        sim.fake.events[1].message.ends_with("dropped unreleased after 3.0 s, from views.py:7")
    );
}

#[test]
fn stats_add_up_across_the_fast_and_slow_paths() {
    let mut sim = Sim::with("max_size=2", &[(Hook::Create, &[OK.after(ms(30))])]);
    sim.warm(2);
    for _ in 0..5 {
        sim.scope(Ending::Clean);
    }
    sim.acquire();
    let stats = sim.stats();
    assert_eq!((stats.size, stats.idle, stats.in_use, stats.acquired), (2, 1, 1, 8));
    assert_eq!((stats.waited, stats.wait_time), (2, ms(60)));
    assert_eq!((stats.created, stats.create_time), (2, ms(60)));
    sim.sleep(secs(100));
    check(&mut sim, "acquired=8 idle=1 in_use=1");
}

#[test]
fn a_snapshot_shows_each_resource() {
    use ResourceState::*;
    let hooks: &[(_, &[_])] = &[
        (Hook::Create, &[OK, OK, OK, OK, HANG]),
        (Hook::Reset, &[HANG, OK]),
        (Hook::Destroy, &[HANG]),
    ];
    let mut sim = Sim::with("", hooks);
    let holders = sim.acquire_many(4);
    assert_eq!(sim.try_acquire(), None);
    sim.sleep(secs(1));
    sim.release(holders[0], Ending::Clean);
    sim.release(holders[1], Ending::Discard);
    holders[2..].iter().for_each(|&holder| sim.end(holder, Ending::Clean, true));
    sim.request(from(5, 1));
    sim.sleep(secs(2));

    let rows = sim.engine.snapshot();
    let summary: Vec<_> = rows.iter().map(|it| (it.id, it.state, it.uses, it.last_use)).collect();
    let used = Some(secs(2));
    assert_eq!(
        summary,
        [
            (1, Resetting, 1, used),
            (2, Destroying, 1, used),
            (3, Idle, 1, used),
            (4, InUse, 2, used),
            (5, Creating, 0, None)
        ]
    );
    assert!(rows.iter().all(|row| row.age == secs(3) && row.holder.is_some() == (row.id == 4)));
    assert_eq!(rows[3].holder.as_ref().unwrap().to_string(), "2.0 s, from views.py:5");
    sim.sleep(secs(3));
    assert_eq!(sim.engine.snapshot()[0].state, Stuck);
}

#[test]
fn names_and_error_text_cannot_forge_a_log_line() {
    let hostile = "a\nb\u{1b}[2J\u{202e}%s{}é";
    let mut options = Options::new(Dialect::Rust);
    options.set("name", Value::Text(hostile)).unwrap();
    let mut sim = Sim::new(options, Fake::default());
    sim.fake.script(Hook::Reset, [OK]);
    let (holder, _) = sim.acquire();
    let crate::sim::Caller::Holding(loan) = sim.callers[holder] else { panic!() };
    sim.fake.let_go(1);
    sim.callers[holder] = crate::sim::Caller::Released(loan);
    let fault = Fault::raised(format!("{hostile}{}", "x".repeat(1 << 20)));
    sim.drive(|engine, effects| engine.reject(loan, Some(fault), effects));

    let shown = r"a\nb\u{1b}[2J\u{202e}%s{}é";
    let message = &sim.fake.events[1].message;
    assert!(
        message.starts_with(&format!("pool \"{shown}\": is_broken failed: {shown}xx")),
        "{message}"
    );
    assert!(message.ends_with("x...") && message.len() < 1200);
}

#[test]
fn a_big_pools_timeout_never_names_a_loan_that_has_ended() {
    let mut sim = Sim::with("max_size=300", &[]);
    let oldest = sim.request(from(1, 1));
    sim.outcome(oldest).unwrap();
    sim.acquire_many(299);
    let timeout_message = |sim: &mut Sim| {
        let waiter = sim.request(Request { timeout: ms(0).into(), ..from(9, 1) });
        sim.outcome(waiter).unwrap_err().to_string()
    };
    assert!(timeout_message(&mut sim).contains("itself"));
    sim.release(oldest, Ending::Clean);
    sim.request(from(2, 2));
    let message = timeout_message(&mut sim);
    assert!(!message.contains("views.py") && message.contains("oldest loan"), "{message}");
    sim.sleep(ms(2));
    let waiter = sim.request(Request { timeout: ms(0).into(), ..from(9, 2) });
    assert!(sim.outcome(waiter).unwrap_err().message().contains("itself"));
}
