//! Random histories, with the promises checked after every step.
//!
//! `MILLPOND_SEEDS=a..b` chooses the seeds; a single seed is replayed with its history printed.

use crate::fake::{Behaviour, FAIL, Fake, HANG, HOOKS, OK, PERMANENT, REFUSE, ms};
use crate::script::{Stage, options};
use crate::sim::{Caller, Fact, Sim, later, task, thread};
use crate::simulation_breaker::BreakerReferee;
use fastrand::Rng;
use millpond::engine::{Clock, CloseWait, Request, Tick, Value};
use millpond::{Ending, ErrorKind, EventKind, Hook, Reset, ResourceInfo, ResourceState, Timeout};
use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

const NONE: u64 = u64::MAX;
const OVERTAKING: Duration = Duration::from_micros(1001);

/// The options that the referee needs, as counts and milliseconds.
#[derive(Debug)]
struct Rules {
    max_creating: u64,
    max_stuck: u64,
    max_uses: u64,
    max_lifetime: u64,
    validate_after: u64,
}

#[derive(Default)]
struct Record {
    born: Tick,
    /// When it was last made, returned or validated.
    proved: Tick,
    /// When it was last made or returned, if nothing has cast doubt on it since.
    sound_since: Option<Tick>,
    must_validate: bool,
    uses: u64,
}

/// Keeps its own account of the pool, from what a driver can see.
struct Referee {
    rules: Rules,
    queue: Vec<usize>,
    /// When each caller that is still unserved first joined the queue, and in what order.
    arrivals: BTreeMap<usize, (Tick, usize)>,
    records: BTreeMap<u64, Record>,
    retired_through: u64,
    events_seen: usize,
    was_open: bool,
    last_probe: Option<Tick>,
    last_reset_job: Tick,
    last_validation: Tick,
    breaker: BreakerReferee,
    /// Callers that have timed out, been cancelled or been interrupted.
    give_ups: u64,
    out_of_turn: u64,
    verbose: bool,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn behaviours(rng: &mut Rng) -> Vec<Behaviour> {
    let trouble = pick(rng, &[0, 1, 1, 3, 10]);
    let one = |rng: &mut Rng| {
        let bad = [FAIL, FAIL, FAIL, PERMANENT, REFUSE, REFUSE, HANG, HANG];
        let Behaviour(answer, delay) = if rng.u32(..10) < trouble { pick(rng, &bad) } else { OK };
        Behaviour(answer, delay.map(|_| ms(pick(rng, &[0, 0, 0, 1, 8, 60, 400]))))
    };
    (0..rng.usize(1..12)).map(|_| one(rng)).collect()
}

fn replies(rng: &mut Rng) -> VecDeque<(Reset, Behaviour)> {
    let mixed = [Reset::Done, Reset::Pending, Reset::Pending, Reset::Deferred];
    let kinds = pick(rng, &[&[Reset::Done][..], &[Reset::Pending], &mixed]);
    behaviours(rng).into_iter().map(|reply| (pick(rng, kinds), reply)).collect()
}

fn set_up(rng: &mut Rng, seed: u64, verbose: bool) -> (Sim, Referee) {
    let rules = Rules {
        max_creating: pick(rng, &[1, 2, 4, NONE]),
        max_stuck: pick(rng, &[0, 1, 4]),
        max_uses: pick(rng, &[1, 3, NONE, NONE]),
        max_lifetime: pick(rng, &[40, 900, NONE]),
        validate_after: pick(rng, &[0, 2, 50, 500, 500]),
    };
    let max_size = rng.u64(1..6);
    let min_size = rng.u64(0..=max_size) * rng.u64(0..2);
    let text = [
        ("max_size", max_size),
        ("min_size", min_size),
        ("max_idle", pick(rng, &[min_size, NONE, NONE])),
        ("max_creating", rules.max_creating),
        ("max_stuck", rules.max_stuck),
        ("max_uses", rules.max_uses),
        ("max_waiters", pick(rng, &[0, 2, NONE, NONE])),
        ("breaker_threshold", pick(rng, &[1, 2, 5, NONE])),
        ("max_lifetime_ms", rules.max_lifetime),
        ("validate_after_ms", rules.validate_after),
        ("validate_every_ms", pick(rng, &[70, NONE])),
        ("idle_timeout_ms", pick(rng, &[10, 300, NONE])),
        ("create_timeout_ms", pick(rng, &[50, 1000, NONE])),
        ("hook_timeout_ms", pick(rng, &[30, 500, NONE])),
        ("warn_leak_after_ms", pick(rng, &[100, NONE])),
    ]
    .map(|(name, value)| format!("{name}={value} ").replace(&NONE.to_string(), "none"))
    .concat()
        + pick(rng, &["", "", "idle_order=fifo"]);
    let mut fake = Fake::default();
    for hook in HOOKS {
        if matches!(hook, Hook::Create | Hook::Destroy) || rng.bool() {
            fake.script(hook, behaviours(rng));
        }
    }
    // Half of the pools that have a `reset` send it at once, so that many replies are on their way.
    if fake.has(Hook::Reset) && rng.bool() {
        fake.script(Hook::Reset, [OK]);
    }
    fake.replies = replies(rng);
    if verbose {
        println!("{text} {:?}", HOOKS.map(|hook| (hook, fake.has(hook))));
    }
    let mut sim = Sim::seeded(options(&text), fake, ms(pick(rng, &[0, 4])), seed);
    (sim.facts, sim.keeps_deadlines) = (Some(Vec::new()), rng.bool());
    let (queue, arrivals, records) = Default::default();
    let (retired_through, events_seen, was_open, last_probe) = Default::default();
    let referee = Referee {
        rules,
        queue,
        arrivals,
        records,
        retired_through,
        events_seen,
        was_open,
        last_probe,
        last_reset_job: Tick(0),
        last_validation: Tick(0),
        breaker: BreakerReferee::default(),
        give_ups: 0,
        out_of_turn: 0,
        verbose,
    };
    (sim, referee)
}

fn pass_time(time: Duration, sim: &mut Sim, referee: &mut Referee) {
    let until = later(sim.now(), time);
    while sim.step_by(until) {
        referee.review(sim);
    }
    sim.jump_to(until);
}

fn play(seed: u64, verbose: bool) {
    let rng = &mut Rng::with_seed(seed);
    let (mut sim, mut referee) = set_up(rng, seed, verbose);
    sim.engine.set_observed(seed % 8 == 7);
    for _ in 0..rng.usize(20..150) {
        sim.latency = Duration::from_micros(pick(rng, &[0, 0, 50, 3000]));
        let timeout = pick(rng, &[ms(0).into(), ms(20).into(), ms(700).into(), Timeout::Never]);
        let caller = if rng.bool() { thread() } else { pick(rng, &[thread(), task()]) };
        let holding = |it: &usize| matches!(sim.callers[*it], Caller::Holding(_));
        let holder = rng.choice((0..sim.callers.len()).filter(holding).collect::<Vec<_>>());
        let recent = rng.choice(sim.callers.len().saturating_sub(8)..sim.callers.len());
        let action = rng.u32(..200);
        if verbose {
            println!("{:?}: action {action}, holder {holder:?}, recent {recent:?}", sim.now());
        }
        match (action, holder, recent) {
            (0..55, ..) => {
                referee.breaker.before_request(&mut sim);
                sim.request(Request { timeout, priority: pick(rng, &[0, 0, 0, 1, -1]), ..caller });
            }
            (55..62, ..) => _ = sim.try_as(caller.borrower),
            (62..105, Some(holder), _) => sim.release(holder, Ending::Clean),
            (105..114, Some(holder), _) => {
                sim.release(
                    holder,
                    pick(rng, &[Ending::Error, Ending::Interrupted, Ending::Discard]),
                );
            }
            (114, Some(holder), _) => sim.abandon(holder),
            (115..120, _, Some(recent)) => sim.release(recent, Ending::Clean),
            (120..130, _, Some(recent)) => sim.cancel(recent),
            (130..133, ..) => {
                let [max, min] =
                    [1..7, 0..3].map(|it| rng.bool().then(|| Value::Int(rng.i128(it))));
                drop(sim.drive(|engine, effects| engine.resize(max, min, effects)));
            }
            (133..135, ..) => {
                (referee.retired_through, referee.last_probe) =
                    (sim.fake.calls(Hook::Create), None);
                referee.breaker.retired_all();
                sim.retire_all();
            }
            (135..138, ..) => _ = sim.start_open(timeout),
            (138, ..) if rng.bool() => {
                let until = [CloseWait::Everything, CloseWait::Hooks, CloseWait::Destroys];
                sim.close_for(pick(rng, &until), timeout);
            }
            (139..142, ..) => sim.lift(),
            (142..148, ..) => {
                let hook = pick(rng, &HOOKS);
                if sim.fake.has(hook) {
                    sim.fake.script(hook, behaviours(rng));
                }
                if rng.bool() {
                    sim.fake.replies = replies(rng);
                }
            }
            (148..150, ..) => sim.stall(ms(pick(rng, &[30, 2000]))),
            // A rush of callers who give up, while one resource goes round.
            (156..158, Some(_), _) => {
                for _ in 0..40 {
                    sim.request(Request { timeout: ms(20).into(), ..caller });
                    referee.review(&mut sim);
                    let holding = |it: &usize| matches!(sim.callers[*it], Caller::Holding(_));
                    if let Some(holder) = (0..sim.callers.len()).rfind(holding)
                        && rng.u8(..3) == 0
                    {
                        sim.release(holder, Ending::Clean);
                        referee.review(&mut sim);
                    }
                    pass_time(ms(2), &mut sim, &mut referee);
                }
            }
            (150..156, Some(mut holder), _) => {
                for _ in 0..10 {
                    sim.release(holder, Ending::Clean);
                    referee.review(&mut sim);
                    holder = sim.request(Request { timeout, ..thread() });
                    referee.review(&mut sim);
                }
            }
            _ => {
                let micros = pick(rng, &[0, 0, 100, 700, 5000, 40_000, 300_000]);
                pass_time(Duration::from_micros(micros), &mut sim, &mut referee);
            }
        }
        referee.review(&mut sim);
    }
}

impl Referee {
    fn review(&mut self, sim: &mut Sim) {
        let (stats, now) = (sim.stats(), sim.now());
        for event in &sim.fake.events[self.events_seen..] {
            let casts_doubt = match event.kind {
                EventKind::HookFailure(hook) => !matches!(hook, Hook::Create | Hook::Destroy),
                _ => false,
            };
            if casts_doubt {
                self.breaker.has_doubt = true;
                self.records.values_mut().for_each(|record| record.sound_since = None);
            }
            if self.verbose {
                println!("    {event}");
            }
        }
        self.events_seen = sim.fake.events.len();
        let mut queue: Vec<usize> = std::mem::take(&mut self.queue);
        let facts = sim.facts.replace(Vec::new()).unwrap();
        let was_told = |caller: usize| {
            let told =
                |it: &Fact| matches!(it, Fact::Chosen(c, _) | Fact::Failed(c, _) if *c == caller);
            facts.iter().any(told)
        };
        let before = queue.len();
        queue.retain(|&it| matches!(sim.callers[it], Caller::Waiting(_)) || was_told(it));
        self.give_ups += (before - queue.len()) as u64;
        for fact in facts {
            if self.verbose {
                println!("    {fact:?}");
            }
            self.breaker.judge(&fact, sim);
            self.judge(fact, &mut queue, sim);
        }
        self.arrivals.retain(|&caller, _| sim.is_waiting(caller));
        self.was_open = stats.breaker_open;
        if !stats.breaker_open {
            self.last_probe = None;
        }
        if self.verbose {
            println!("    {stats:?}");
        }

        assert_eq!(stats.waiting, queue.len(), "a waiter was lost");
        let counted = (stats.size + stats.creating + stats.stuck) as u64;
        assert_eq!(counted, sim.fake.live(), "a slot was lost");
        for &caller in &queue {
            let Caller::Waiting(ticket) = sim.callers[caller] else { panic!("not waiting") };
            assert!(sim.timer <= ticket.deadline(), "nothing would end this wait");
            if let Timeout::After(timeout) = sim.requests[caller].timeout {
                let due = later(sim.asked_at[caller], timeout + sim.engine.clock().lag());
                assert!(ticket.deadline() <= due, "its deadline has moved");
            }
        }
        for number in unread_replies(sim) {
            let due = later(sim.replies[&number].sent_at, ms(250)).max(now);
            assert!(sim.timer <= due, "nothing would read the reply of resource {number}");
            assert!(!sim.engine.is_closed(), "resource {number} outlives close");
            assert!(queue.is_empty() || sim.may_overtake(), "waiting beside resource {number}");
        }
        self.queue = queue;
        if stats.waiting > 0 && !sim.may_overtake() {
            self.check_nobody_waits_in_vain(sim, now);
        }
    }

    /// Only a waiter of the first's priority may go before it, and only while the pool says so.
    fn check_passing_over(&mut self, first: usize, served: usize, sim: &mut Sim) {
        assert_eq!(
            sim.requests[served].priority, sim.requests[first].priority,
            "priority was ignored"
        );
        assert!(self.give_ups >= 3, "passed over a waiter though few had given up");
        self.out_of_turn += 1;
        assert!(sim.stats().served_out_of_turn >= self.out_of_turn, "passed over in silence");
    }

    fn judge(&mut self, fact: Fact, queue: &mut Vec<usize>, sim: &mut Sim) {
        let now = sim.now();
        match fact {
            Fact::Queued(caller) => {
                self.arrivals.entry(caller).or_insert((now, caller));
                queue.push(caller);
            }
            Fact::FoundNoReply(caller) => _ = self.arrivals.entry(caller).or_insert((now, caller)),
            Fact::Chosen(caller, number) => {
                let rank = |it: &usize| (-sim.requests[*it].priority, self.arrivals[it]);
                if let Some(first) = queue.iter().copied().min_by_key(rank) {
                    if queue.contains(&caller) {
                        if caller != first {
                            self.check_passing_over(first, caller, sim);
                        }
                    } else {
                        assert!(
                            sim.since(self.arrivals[&first].0) < OVERTAKING,
                            "overtook too long"
                        );
                        assert!(sim.may_overtake(), "overtook a waiter who was not nudged");
                    }
                }
                queue.retain(|&other| other != caller);
                self.check_fit_to_lend(caller, number, sim);
            }
            Fact::Lent(number) => self.records.get_mut(&number).unwrap().uses += 1,
            Fact::Failed(caller, error) => {
                queue.retain(|&other| other != caller);
                self.give_ups += u64::from(error.kind() == ErrorKind::AcquireTimeout);
                match (error.kind(), sim.requests[caller].resume) {
                    (ErrorKind::AcquireTimeout, Some(it)) => assert!(now >= it.deadline(), "early"),
                    (ErrorKind::Unavailable, _) => {
                        assert!(sim.stats().breaker_open && error.message().contains("failed: "));
                    }
                    (ErrorKind::PoolClosed, _) => assert!(sim.engine.is_closed()),
                    _ => {}
                }
            }
            Fact::Began(Hook::Create) => self.check_create_is_allowed(sim),
            Fact::Began(Hook::Reset) => {
                assert!(!sim.engine.is_closed(), "waited for a reply after close");
                self.last_reset_job = now;
            }
            Fact::Began(Hook::Validate) => self.last_validation = now,
            Fact::Began(_) | Fact::FailedPermanently(_) | Fact::FoundBroken => {}
            Fact::Proved(hook, number) => {
                let record = self.records.entry(number).or_default();
                record.proved = now;
                record.must_validate &= hook == Hook::Reset;
                if hook == Hook::Create {
                    (record.born, record.sound_since) = (now, Some(now));
                }
            }
            Fact::Returned(number, ending) => {
                if ending != Ending::Clean {
                    self.records.values_mut().for_each(|record| record.sound_since = None);
                }
                self.give_ups += u64::from(ending == Ending::Interrupted);
                let record = self.records.get_mut(&number).unwrap();
                (record.proved, record.must_validate) = (now, ending != Ending::Clean);
                record.sound_since = (ending == Ending::Clean).then_some(now);
            }
        }
    }

    fn check_create_is_allowed(&mut self, sim: &mut Sim) {
        let stats = sim.stats();
        assert!(!sim.engine.is_closed(), "created after close");
        assert!(stats.size + stats.creating <= stats.max_size, "over max_size");
        assert!(sim.fake.live() <= stats.max_size as u64 + self.rules.max_stuck, "over max_stuck");
        assert!(stats.creating as u64 <= self.rules.max_creating, "over max_creating");
        if self.was_open && stats.breaker_open {
            let gap = self.last_probe.replace(sim.now()).map(|last| sim.since(last));
            assert!(gap.is_none_or(|gap| gap >= ms(200)), "probed again after {gap:?}");
        }
    }

    fn check_fit_to_lend(&self, caller: usize, number: u64, sim: &Sim) {
        let record = &self.records[&number];
        assert!(number > self.retired_through, "lent after retire_all");
        assert!(record.uses < self.rules.max_uses, "lent past max_uses");
        assert!(sim.since(record.born) < ms(self.rules.max_lifetime), "lent past max_lifetime");
        if sim.fake.has(Hook::Validate) {
            assert!(!record.must_validate, "lent unvalidated after an error");
            // Only `try_acquire` has the default timeout here. It accepts an earlier validation.
            let grace = if sim.requests[caller].timeout == Timeout::Default { 500 } else { 0 };
            let unused = sim.since(record.proved);
            assert!(unused <= ms(self.rules.validate_after.max(grace)), "lent after {unused:?}");
        }
    }

    fn check_nobody_waits_in_vain(&self, sim: &mut Sim, now: Tick) {
        let (stats, rows) = (sim.stats(), sim.engine.snapshot());
        let validating = rows.iter().filter(|row| row.state == ResourceState::Validating).count();
        for row in rows.iter().filter(|row| row.state == ResourceState::Idle) {
            assert!(sim.fake.has(Hook::Validate), "waiting beside idle resource {}", row.id);
            assert!(validating >= stats.waiting, "resource {} could be validated", row.id);
            let lag = sim.engine.clock().lag();
            let is_fresh = |since| sim.since(since) + 2 * lag < ms(self.rules.validate_after);
            let is_lendable = !sim.fake.has(Hook::IsBroken)
                && self.records[&row.id].sound_since.is_some_and(is_fresh);
            assert!(!is_lendable, "waiting beside fresh resource {}", row.id);
        }
        let is_woken = |caller: &Caller| matches!(caller, Caller::Woken(_));
        let idle = rows.iter().filter(|row| row.state == ResourceState::Idle).count();
        let resetting = stats.idle - idle;
        // Nobody should count on these. All creates together took at least as long as the last one.
        let slow_after =
            ms(250).max(stats.create_time) + sim.stalls_since(self.last_validation).sum();
        let are_slow = sim.since(self.last_validation) >= slow_after && sim.timer > now;
        let is_slow = |row: &&ResourceInfo| {
            are_slow && row.state == ResourceState::Validating && row.uses > 0
        };
        let slow = rows.iter().filter(is_slow).count();
        let all_quiet = stats.creating + validating + stats.stuck == slow
            && stats.size == stats.in_use + resetting + slow
            && !sim.callers.iter().any(is_woken);
        let patience = if stats.create_failures > 0 { ms(1000) } else { ms(10) };
        let counts_on_resets = resetting > 0 && sim.timer <= later(self.last_reset_job, patience);
        if all_quiet && stats.size < stats.max_size && !counts_on_resets {
            assert!(stats.create_failures > 0, "there is room, but nothing is being made");
            assert!(sim.timer <= self.breaker.retry_due(now), "nothing would retry");
        }
    }
}

/// The resources that the pool is keeping with a reply that nobody has been given to read.
fn unread_replies(sim: &Sim) -> Vec<u64> {
    let is_unread = |number| sim.replies.get(&number).is_some_and(|reply| !reply.has_reader);
    let rows = if sim.replies.is_empty() { Vec::new() } else { sim.engine.snapshot() };
    let resetting = rows.iter().filter(|row| row.state == ResourceState::Resetting);
    resetting.map(|row| row.id).filter(|&it| is_unread(it)).collect()
}

#[test]
fn random_histories_keep_the_promises() {
    let seeds = std::env::var("MILLPOND_SEEDS").unwrap_or("0..4000".into());
    let parse = |text: &str| text.parse::<u64>().expect("MILLPOND_SEEDS is a seed, or a..b");
    let Some((first, end)) = seeds.split_once("..") else { return play(parse(&seeds), true) };
    for seed in parse(first)..parse(end) {
        let played = catch_unwind(AssertUnwindSafe(|| play(seed, false)));
        assert!(played.is_ok(), "replay with MILLPOND_SEEDS={seed}");
    }
}
