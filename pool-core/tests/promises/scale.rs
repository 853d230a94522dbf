//! Crowds and huge pools. Work in proportion to their size at each step would make these take hours.

use crate::fake::{OK, ms};
use crate::script::{Stage, check};
use crate::sim::{Sim, task};
use millpond::engine::Request;
use millpond::{Ending, Hook, Timeout};
use std::time::Duration;

#[test]
fn a_hundred_thousand_waiters_are_served_by_priority_then_arrival() {
    let mut sim = Sim::with("max_size=1", &[]);
    let (mut holder, _) = sim.acquire();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut waiters = Vec::new();
    for _ in 0..100_000 {
        let (priority, timeout) = (rng.i32(-50..50), ms(rng.u64(1000..9000)).into());
        waiters.push((-priority, sim.request(Request { priority, timeout, ..task() })));
    }
    waiters.sort_unstable();
    for (_, cancelled) in waiters.extract_if(.., |_| rng.bool()) {
        sim.cancel(cancelled);
    }
    for (_, next) in waiters {
        sim.release(holder, Ending::Clean);
        assert_eq!(sim.outcome(next).unwrap(), 1);
        holder = next;
    }
}

#[test]
fn a_hundred_thousand_timeouts_each_name_the_oldest_of_ten_thousand_holders() {
    let mut sim = Sim::with("max_size=10000", &[]);
    sim.acquire_many(10_000);
    for _ in 0..100_000 {
        let waiter = sim.start(Duration::from_micros(10).into(), 0);
        assert!(sim.outcome(waiter).unwrap_err().message().contains("oldest loan"));
    }
}

#[test]
fn ten_thousand_resources_are_lent_returned_and_discarded() {
    let mut sim = Sim::with("max_size=10000", &[(Hook::Validate, &[OK])]);
    for _ in 0..5 {
        sim.warm(10_000);
    }
    check(&mut sim, "created=10000 idle=10000 acquired=50000 calls.validate=0");
    for _ in 0..1000 {
        sim.scope(Ending::Discard);
    }
    check(&mut sim, "created=10000 calls.validate<=80000");
}

#[test]
fn closing_a_huge_pool_destroys_a_few_dozen_at_a_time() {
    let mut sim = Sim::with("max_size=10000", &[(Hook::Destroy, &[OK.after(ms(10))])]);
    sim.warm(10_000);
    let closer = sim.start_close(Timeout::Default);
    check(&mut sim, "calls.destroy=64");
    assert_eq!(sim.outstanding(closer), 0);
}
