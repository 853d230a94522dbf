//! More callers than the pool can serve: ten resources, each held for 50 ms, so 200 a second.

use crate::fake::{OK, ms, secs};
use crate::script::{Stage, check};
use crate::sim::{Caller, Fact, Sim, later, task, thread};
use fastrand::Rng;
use millpond::engine::{Request, Tick};
use millpond::{Ending, Hook, Timeout};
use std::collections::BTreeSet;
use std::time::Duration;

const HOLD: Duration = ms(50);
const CAPACITY: f64 = 200.0;
const LOADS: [f64; 4] = [1.2, 2.0, 4.0, 10.0];

/// How long a caller allows for its whole request, and who enforces that.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Patience {
    /// The pool's timeout ends its wait.
    Timeout(Duration),
    /// It cancels itself, in the queue or in the middle of its loan.
    Cancels(Duration),
    Endless,
}

#[derive(Clone, Copy, Debug)]
struct Client {
    patience: Patience,
    priority: i32,
    asked_at: Duration,
    waited: Option<Duration>,
    is_answered_in_time: bool,
}

struct Rush {
    sim: Sim,
    began: Tick,
    caller: Request,
    hold: Duration,
    clients: Vec<Client>,
    /// When a client ends its loan, or with `true` is cancelled.
    agenda: BTreeSet<(Tick, usize, bool)>,
    order_served: Vec<usize>,
    rng: Rng,
}

impl Rush {
    fn new(caller: Request) -> Self {
        let mut sim = Sim::with("", &[(Hook::Create, &[OK.after(ms(10))])]);
        sim.facts = Some(Vec::new());
        let (began, rng) = (sim.now(), Rng::with_seed(7));
        let (clients, agenda, order_served) = Default::default();
        Self { sim, began, caller, hold: HOLD, clients, agenda, order_served, rng }
    }

    fn arrive(&mut self, patience: Patience, priority: i32) {
        let timeout = if let Patience::Timeout(it) = patience { it.into() } else { Timeout::Never };
        let caller = self.sim.request(Request { timeout, priority, ..self.caller });
        if let Patience::Cancels(after) = patience {
            self.agenda.insert((later(self.sim.now(), after), caller, true));
        }
        let asked_at = self.sim.since(self.began);
        self.clients.push(Client {
            patience,
            priority,
            asked_at,
            waited: None,
            is_answered_in_time: false,
        });
    }

    fn pass(&mut self, time: Duration) {
        let until = later(self.sim.now(), time);
        loop {
            for fact in self.sim.facts.replace(Vec::new()).unwrap() {
                if let Fact::Chosen(caller, _) = fact {
                    self.clients[caller].waited = Some(self.sim.since(self.sim.asked_at[caller]));
                    self.agenda.insert((later(self.sim.now(), self.hold), caller, false));
                    self.order_served.push(caller);
                }
            }
            let next = self.agenda.first().copied().filter(|(at, ..)| *at <= until);
            if self.sim.step_by(next.map_or(until, |(at, ..)| at)) {
                continue;
            }
            let Some((at, caller, is_cancelled)) = next else { return self.sim.jump_to(until) };
            self.agenda.pop_first();
            self.sim.jump_to(at);
            self.finish(caller, is_cancelled);
        }
    }

    fn finish(&mut self, caller: usize, is_cancelled: bool) {
        if !matches!(self.sim.callers[caller], Caller::Holding(_)) {
            return self.sim.cancel(caller);
        }
        self.sim.release(caller, if is_cancelled { Ending::Interrupted } else { Ending::Clean });
        let client = &mut self.clients[caller];
        client.is_answered_in_time = match client.patience {
            Patience::Timeout(limit) => self.sim.since(self.sim.asked_at[caller]) <= limit,
            _ => !is_cancelled,
        };
    }

    /// Random arrivals at `load` times capacity, each of one of these kinds.
    fn run(&mut self, load: f64, time: Duration, kinds: &[(Patience, i32)]) {
        let until = later(self.sim.now(), time);
        while self.sim.now() < until {
            let (patience, priority) = *self.rng.choice(kinds).unwrap();
            self.arrive(patience, priority);
            let gap = -(1.0 - self.rng.f64()).ln() / (load * CAPACITY);
            self.pass(Duration::from_secs_f64(gap));
        }
    }

    /// The clients of the ten seconds after the queue has had ten to grow.
    fn steady(caller: Request, load: f64, kinds: &[(Patience, i32)]) -> (Self, Vec<Client>) {
        let mut rush = Self::new(caller);
        rush.run(load, secs(23), kinds);
        let is_measured = |it: &&Client| (secs(10)..secs(20)).contains(&it.asked_at);
        let clients = rush.clients.iter().filter(is_measured).copied().collect();
        (rush, clients)
    }
}

fn timely_share(clients: &[Client]) -> f64 {
    clients.iter().filter(|it| it.is_answered_in_time).count() as f64 / (10.0 * CAPACITY)
}

#[test]
fn nearly_all_capacity_answers_in_time_at_any_load() {
    for patience in [Patience::Timeout(secs(1)), Patience::Cancels(secs(1))] {
        for (load, caller) in LOADS.into_iter().flat_map(|it| [(it, task()), (it, thread())]) {
            let (mut rush, clients) = Rush::steady(caller, load, &[(patience, 0)]);
            let (share, stats) = (timely_share(&clients), rush.sim.stats());
            assert!(
                share > 0.95 && stats.created < 100,
                "{patience:?} at {load}: {share}, {stats:?}"
            );
            check(&mut rush.sim, "event.overload=1 event.overload_end=0");
            assert!(stats.overloaded && stats.served_out_of_turn > 0);
        }
    }
}

#[test]
fn mixed_timeouts_are_answered_in_time() {
    let limits = [200, 500, 800, 1000, 1500].map(ms);
    let timeouts = limits.map(|it| (Patience::Timeout(it), 0));
    let cancellations = limits.map(|it| (Patience::Cancels(it), 0));
    for kinds in [&timeouts[..], &cancellations, &[timeouts, cancellations].concat()] {
        for load in LOADS {
            let share = timely_share(&Rush::steady(task(), load, kinds).1);
            assert!(share > 0.85, "{kinds:?} at {load}: {share}");
        }
    }
}

#[test]
fn a_patient_caller_waits_little_longer_than_the_others_last() {
    for hasty in [Patience::Timeout(secs(1)), Patience::Cancels(secs(1))] {
        for patient in [Patience::Timeout(secs(30)), Patience::Cancels(secs(30)), Patience::Endless]
        {
            let mut kinds = vec![(hasty, 0); 19];
            kinds.push((patient, 0));
            let (_rush, clients) = Rush::steady(task(), 3.0, &kinds);
            assert!(timely_share(&clients) > 0.9, "{hasty:?} and {patient:?}");
            for client in clients.iter().filter(|it| it.patience == patient) {
                assert!(client.waited.is_some_and(|it| it < ms(1250)), "{hasty:?}: {client:?}");
            }
        }
    }
}

#[test]
fn priority_still_comes_first() {
    for patience in [Patience::Timeout(secs(1)), Patience::Cancels(secs(1))] {
        let (_rush, clients) =
            Rush::steady(task(), 3.0, &[1, 0, 0, 0, -1].map(|it| (patience, it)));
        assert!(timely_share(&clients) > 0.95);
        assert!(clients.iter().all(|it| it.priority != 1 || it.is_answered_in_time));
        assert!(clients.iter().all(|it| it.priority != -1 || it.waited.is_none()));
    }
}

#[test]
fn arrival_order_returns_when_the_rush_ends() {
    for patience in [Patience::Timeout(secs(1)), Patience::Cancels(secs(1))] {
        let mut rush = Rush::new(task());
        rush.run(2.0, secs(5), &[(patience, 0)]);
        rush.run(0.3, secs(1), &[(patience, 0)]);
        rush.order_served.clear();
        // These wait for most of their time, and none gives up.
        rush.run(4.0, ms(280), &[(patience, 0)]);
        rush.pass(secs(5));
        assert!(rush.order_served.len() > 120 && rush.order_served.is_sorted());
        check(&mut rush.sim, "event.overload=1 event.overload_end=1");
        assert!(!rush.sim.stats().overloaded);
    }
}

#[test]
fn a_batch_stays_in_order_whoever_gives_up_beside_it() {
    let mut rush = Rush::new(task());
    (0..10_000).for_each(|_| rush.arrive(Patience::Endless, 0));
    rush.run(2.0, secs(20), &[(Patience::Timeout(ms(100)), 0), (Patience::Cancels(secs(1)), 0)]);
    rush.pass(secs(1));
    for _ in 0..50 {
        rush.sim.cancel(rush.order_served.last().unwrap() + 1);
        rush.pass(ms(20));
    }
    rush.pass(secs(40));
    assert!(rush.order_served.len() >= 9950 && rush.order_served.is_sorted());
    check(&mut rush.sim, "event.overload=0");
}

#[test]
fn long_loans_are_not_begun_too_late() {
    let mut rush = Rush::new(task());
    rush.hold = ms(400);
    rush.run(1.5 / 8.0, secs(100), &[(Patience::Cancels(secs(1)), 0)]);
    // An eighth of the usual capacity, for ten times as long.
    let share = timely_share(&rush.clients) * 8.0 / 10.0;
    assert!(share > 0.9, "{share}");
}

/// They are all served in time in arrival order, so passing them over must not keep itself going.
#[test]
fn workers_that_ask_again_at_once_recover_from_a_slow_spell() {
    let mut rush = Rush::new(task());
    let work = |rush: &mut Rush, time: Duration| {
        for _ in 0..time.as_millis() / 5 {
            let stats = rush.sim.stats();
            (stats.waiting + stats.in_use..130)
                .for_each(|_| rush.arrive(Patience::Timeout(secs(1)), 0));
            rush.pass(ms(5));
        }
        rush.sim.stats().timeouts
    };
    rush.hold = ms(150);
    assert!(work(&mut rush, secs(5)) > 0 && rush.sim.stats().overloaded);
    rush.hold = HOLD;
    let timeouts = work(&mut rush, secs(2));
    assert_eq!(work(&mut rush, secs(10)), timeouts);
    assert!(!rush.sim.stats().overloaded);
}

#[test]
fn below_capacity_nobody_is_passed_over() {
    let (mut rush, clients) = Rush::steady(task(), 0.9, &[(Patience::Cancels(secs(1)), 0)]);
    assert!(clients.iter().all(|it| it.is_answered_in_time) && rush.order_served.is_sorted());
    assert_eq!(rush.sim.stats().served_out_of_turn, 0);
}
