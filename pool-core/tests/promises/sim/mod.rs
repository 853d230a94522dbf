//! A driver on a virtual clock: hooks, wake-ups and the timer are entries in one agenda.

mod replies;
mod stage;

use crate::fake::{Answer, Behaviour, Boom, Fake, secs};
use crate::script::{self, Stage};
use millpond::engine::{
    Acquired, Borrower, Clock, CloseWait, Created, Effects, Engine, Fault, Hooks, Job, Loan,
    Options, Outcome, Released, Request, Returning, Site, Tick, Ticket, Verdict,
};
use millpond::{Ending, Error, Hook, Reset, Timeout};
use replies::Reply;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Default)]
pub struct VirtualClock {
    now: Cell<u64>,
    /// The step of the coarse clock; zero makes it precise.
    pub grain: Duration,
    pub slept: Cell<Duration>,
}

impl VirtualClock {
    pub fn move_to(&self, at: Tick) {
        self.now.update(|now| now.max(at.0));
    }
}

impl Clock for VirtualClock {
    fn now(&self) -> Tick {
        Tick(self.now.get())
    }

    fn coarse(&self) -> Tick {
        Tick(self.now.get() - self.now.get().checked_rem(self.grain.as_nanos() as u64).unwrap_or(0))
    }

    fn lag(&self) -> Duration {
        self.grain
    }

    fn wall(&self) -> Tick {
        later(self.coarse(), self.slept.get())
    }
}

pub fn later(tick: Tick, by: Duration) -> Tick {
    Tick(tick.0 + by.as_nanos() as u64)
}

#[derive(Debug)]
pub enum Caller {
    Waiting(Ticket),
    /// Its outcome has been issued, but it has not run yet.
    Woken(Outcome),
    /// It is waiting for the reply to its resource's last reset.
    Reading,
    Holding(Loan),
    Releasing(Loan),
    Released(Loan),
    Gone,
    Finished(Outcome),
}

enum Work {
    Job(Job, u64, Answer),
    Reset(usize, Returning, Answer),
    /// A caller's wait for a reply ends. The flag says whether it had queued for this loan.
    Read(usize, Loan, bool),
    Wake(usize),
    Nudge,
}

/// What a watcher of the promises needs to be told, in the order that it happened.
#[derive(Debug)]
pub enum Fact {
    Queued(usize),
    /// The reply that this caller needed had not come.
    FoundNoReply(usize),
    /// The pool chose this caller for this resource. `is_broken` may yet reject it.
    Chosen(usize, u64),
    Lent(u64),
    Failed(usize, Error),
    Began(Hook),
    /// A resource was made, validated or reset.
    Proved(Hook, u64),
    Returned(u64, Ending),
}

pub struct Sim {
    pub engine: Engine<usize, VirtualClock>,
    pub fake: Fake,
    pub callers: Vec<Caller>,
    pub requests: Vec<Request>,
    pub asked_at: Vec<Tick>,
    /// By resource, the replies that have yet to be found good.
    pub replies: BTreeMap<u64, Reply>,
    /// How many jobs have run `finish_reset`.
    pub reset_jobs: u64,
    /// Whether such a job gives up at its deadline, or hangs with its reply.
    pub keeps_deadlines: bool,
    /// How long a woken caller takes to run.
    pub latency: Duration,
    /// Kept only when it starts as `Some`.
    pub facts: Option<Vec<Fact>>,
    /// Follows `timer_moved` only, as a real driver does.
    pub timer: Tick,
    pub ticks: Vec<Tick>,
    nudges_under_way: usize,
    claims_since_nudge: usize,
    /// A nudged thread woke to a resource in brisk use, and may be left waiting until then.
    turn_ends: Option<Tick>,
    agenda: BTreeMap<(Tick, u64), Work>,
    scheduled: u64,
}

fn result(answer: Answer) -> Result<(), Fault> {
    match answer {
        Answer::Passes => Ok(()),
        Answer::Fails => Err(Fault::raised(Boom)),
        Answer::Refuses => Err(Fault::refused()),
    }
}

impl Sim {
    pub fn with(options: &str, hooks: &[(Hook, &[Behaviour])]) -> Self {
        let mut fake = Fake::default();
        hooks.iter().for_each(|(hook, script)| fake.script(*hook, script.iter().copied()));
        Self::new(script::options(options), fake)
    }

    pub fn seeded(options: Options, fake: Fake, grain: Duration, seed: u64) -> Self {
        let hooks = Hooks {
            validate: fake.has(Hook::Validate),
            is_broken: fake.has(Hook::IsBroken),
            abort: fake.has(Hook::Abort),
            garbage_collected: false,
        };
        let clock = VirtualClock { now: 1_000_000_000.into(), grain, ..Default::default() };
        Self {
            engine: Engine::with_clock(options, hooks, clock, Some(seed)).unwrap(),
            fake,
            callers: Vec::new(),
            requests: Vec::new(),
            asked_at: Vec::new(),
            replies: BTreeMap::new(),
            reset_jobs: 0,
            keeps_deadlines: false,
            latency: Duration::ZERO,
            facts: None,
            timer: Tick::NEVER,
            ticks: Vec::new(),
            nudges_under_way: 0,
            claims_since_nudge: 0,
            turn_ends: None,
            agenda: BTreeMap::new(),
            scheduled: 0,
        }
    }

    pub fn now(&self) -> Tick {
        self.engine.clock().now()
    }

    pub fn since(&self, earlier: Tick) -> Duration {
        self.now().after(earlier).unwrap()
    }

    fn note(&mut self, fact: Fact) {
        self.facts.iter_mut().zip([fact]).for_each(|(facts, fact)| facts.push(fact));
    }

    fn schedule(&mut self, delay: Option<Duration>, work: Work) {
        self.scheduled += 1;
        let at = delay.map_or(Tick::NEVER, |delay| later(self.now(), delay));
        self.agenda.insert((at, self.scheduled), work);
    }

    pub fn drive<T>(
        &mut self,
        call: impl FnOnce(&Engine<usize, VirtualClock>, &mut Effects<usize>) -> T,
    ) -> T {
        let mut effects = Effects::new();
        let result = call(&self.engine, &mut effects);
        self.carry_out(effects);
        result
    }

    fn carry_out(&mut self, effects: Effects<usize>) {
        for (caller, outcome) in effects.wakes {
            assert!(matches!(self.callers[caller], Caller::Waiting(_)), "woken twice");
            match &outcome {
                Outcome::Lent(loan) => self.note(Fact::Chosen(caller, loan.handle() as u64)),
                Outcome::Failed(error) => self.note(Fact::Failed(caller, error.clone())),
                _ => {}
            }
            self.callers[caller] = Caller::Woken(outcome);
            self.schedule(Some(self.latency), Work::Wake(caller));
        }
        if effects.nudge.is_some() {
            self.nudges_under_way += 1;
            self.schedule(Some(self.latency), Work::Nudge);
        }
        for job in effects.jobs {
            let (Behaviour(answer, delay), number) = match job.hook() {
                Hook::Reset => self.begin_reset_job(&job),
                hook => self.fake.begin(hook, job.handle() as u64),
            };
            if job.hook() == Hook::Destroy {
                self.replies.remove(&number);
            }
            self.note(Fact::Began(job.hook()));
            self.schedule(delay, Work::Job(job, number, answer));
        }
        if effects.timer_moved {
            self.timer = self.engine.next_tick();
        }
        self.fake.events.extend(effects.events);
    }

    fn perform(&mut self, work: Work) {
        match work {
            Work::Job(job, number, answer) => {
                let hook = job.hook();
                self.fake.end(hook, number, answer);
                if answer == Answer::Passes && matches!(hook, Hook::Create | Hook::Validate) {
                    self.note(Fact::Proved(hook, number));
                }
                if answer == Answer::Passes && hook == Hook::Reset {
                    self.replies.remove(&number);
                }
                let created =
                    Created { handle: number as usize, resets: self.fake.has(Hook::Reset) };
                self.drive(|engine, effects| match hook {
                    Hook::Create => engine.created(job, result(answer).map(|()| created), effects),
                    _ => engine.finished(job, result(answer), effects),
                });
            }
            Work::Reset(caller, returning, answer) => {
                self.fake.end(Hook::Reset, returning.handle() as u64, answer);
                self.note(Fact::Proved(Hook::Reset, returning.handle() as u64));
                let progress = result(answer).map(|()| self.send_reset(returning.handle() as u64));
                let verdict = progress.map_or_else(Verdict::ResetFailed, Verdict::Reset);
                self.returned(caller, returning, verdict);
            }
            Work::Read(caller, loan, was_waited_for) => {
                self.callers[caller] = Caller::Gone;
                if !self.end_reading(caller, loan, was_waited_for, true) {
                    self.ask(caller);
                }
            }
            Work::Wake(caller) => {
                match std::mem::replace(&mut self.callers[caller], Caller::Gone) {
                    Caller::Woken(Outcome::Lent(loan))
                        if !self.accept(caller, loan, true, true) =>
                    {
                        self.ask(caller)
                    }
                    Caller::Woken(Outcome::Lent(_)) | Caller::Gone => {}
                    Caller::Woken(outcome) => self.callers[caller] = Caller::Finished(outcome),
                    other => panic!("woke {other:?}"),
                }
            }
            Work::Nudge => {
                self.nudges_under_way -= 1;
                if std::mem::take(&mut self.claims_since_nudge) >= 8 {
                    self.turn_ends = Some(later(self.now(), Duration::from_micros(250)));
                }
                self.drive(Engine::nudged);
            }
        }
    }

    /// Does the next thing that is due by `limit`, if there is one.
    pub fn step_by(&mut self, limit: Tick) -> bool {
        let work = self.agenda.first_key_value().map_or(Tick::NEVER, |((at, _), _)| *at);
        let at = work.min(self.timer);
        if at > limit {
            return false;
        }
        self.jump_to(at);
        if at == work {
            let (_, work) = self.agenda.pop_first().unwrap();
            self.perform(work);
        } else {
            self.ticks.push(self.now());
            assert!(!self.ticks.ends_with(&[self.now(); 50]), "the timer spins");
            self.drive(Engine::tick);
        }
        true
    }

    /// Moves the clock without running anything, as if the process were frozen.
    pub fn jump_to(&mut self, at: Tick) {
        self.engine.clock().move_to(at);
    }

    fn run_while(&mut self, is_pending: impl Fn(&Self) -> bool) {
        let limit = later(self.now(), secs(3600));
        while is_pending(self) {
            assert!(self.step_by(limit), "it would wait for ever");
        }
    }

    fn new_caller(&mut self, request: Request) -> usize {
        self.callers.push(Caller::Gone);
        self.requests.push(request);
        self.asked_at.push(self.now());
        self.callers.len() - 1
    }

    /// Starts an acquire, and runs nothing else.
    pub fn request(&mut self, request: Request) -> usize {
        let caller = self.new_caller(request);
        self.ask(caller);
        caller
    }

    fn ask(&mut self, caller: usize) {
        loop {
            let (request, mut effects) = (self.requests[caller], Effects::new());
            let answer = match self.engine.claim(&request.borrower) {
                Some(loan) => Ok(Acquired::Lent(loan)),
                None => self.engine.acquire(&request, || caller, &mut effects),
            };
            self.claims_since_nudge += usize::from(self.nudges_under_way > 0);
            if let Ok(Acquired::Queued(ticket)) = answer {
                self.callers[caller] = Caller::Waiting(ticket);
                self.requests[caller].resume = Some(ticket);
            }
            let was_chosen = |(woken, _): &(usize, Outcome)| *woken == caller;
            let is_queued_first = effects.wakes.iter().any(was_chosen);
            if is_queued_first {
                self.note(Fact::Queued(caller));
            }
            self.carry_out(effects);
            match answer {
                Ok(Acquired::Lent(loan)) if !self.accept(caller, loan, false, true) => continue,
                Ok(Acquired::Queued(_)) if !is_queued_first => self.note(Fact::Queued(caller)),
                Ok(_) => {}
                Err(error) => {
                    self.note(Fact::Failed(caller, error.clone()));
                    self.callers[caller] = Caller::Finished(Outcome::Failed(error));
                }
            }
            return;
        }
    }

    /// `None` if the resource is sound.
    fn is_broken(&mut self, number: u64) -> Option<Option<Fault>> {
        self.fake.has(Hook::IsBroken).then_some(())?;
        let (Behaviour(answer, _), _) = self.fake.begin(Hook::IsBroken, number);
        self.fake.end(Hook::IsBroken, number, answer);
        result(answer).err().map(|fault| (answer == Answer::Fails).then_some(fault))
    }

    /// Runs the hooks that a new loan needs. False means that the caller must ask again.
    fn accept(&mut self, caller: usize, loan: Loan, was_waited_for: bool, can_wait: bool) -> bool {
        let number = loan.handle() as u64;
        if !was_waited_for {
            self.note(Fact::Chosen(caller, number));
        }
        if !loan.has_unread_reply() {
            return self.vet(caller, loan, was_waited_for);
        }
        self.begin_reading(number);
        self.end_reading(caller, loan, was_waited_for, can_wait)
    }

    fn vet(&mut self, caller: usize, loan: Loan, was_waited_for: bool) -> bool {
        let number = loan.handle() as u64;
        assert!(!self.replies.contains_key(&number), "lent before its reply was found good");
        if let Some(fault) = self.is_broken(number) {
            self.drive(|engine, effects| engine.reject(loan, fault, effects));
            return false;
        }
        if was_waited_for && self.fake.has(Hook::IsBroken) {
            self.drive(|engine, effects| engine.approve(loan, effects));
        }
        self.note(Fact::Lent(number));
        self.fake.hold(number);
        self.callers[caller] = Caller::Holding(loan);
        true
    }

    pub fn try_as(&mut self, borrower: Borrower) -> Option<usize> {
        let caller = self.new_caller(Request::new(borrower));
        loop {
            let slow = |sim: &mut Self| sim.drive(|it, fx| it.try_acquire(&borrower, fx)).ok()?;
            let loan = self.engine.claim(&borrower).or_else(|| slow(self))?;
            if self.accept(caller, loan, false, false) {
                return Some(caller);
            }
        }
    }

    /// Gives up a wait, even one whose outcome is on its way.
    pub fn cancel(&mut self, caller: usize) {
        match std::mem::replace(&mut self.callers[caller], Caller::Gone) {
            Caller::Waiting(ticket) => {
                assert_eq!(self.drive(|engine, fx| engine.cancel(ticket, fx)), Some(caller));
            }
            Caller::Woken(Outcome::Lent(loan)) => {
                let ticket = self.requests[caller].resume.unwrap();
                assert_eq!(self.drive(|engine, effects| engine.cancel(ticket, effects)), None);
                self.drive(|engine, effects| engine.give_back(loan, effects));
            }
            other => self.callers[caller] = other,
        }
    }

    /// Drops a lease unreleased.
    pub fn abandon(&mut self, caller: usize) {
        if let Caller::Holding(loan) = self.callers[caller] {
            self.fake.forget(loan.handle() as u64);
            self.callers[caller] = Caller::Released(loan);
            assert!(self.drive(|engine, effects| engine.abandon(loan, effects)));
        }
    }

    /// Ends a loan, or tries to end it again, and runs nothing else.
    pub fn release(&mut self, caller: usize, ending: Ending) {
        let (loan, is_current) = match self.callers[caller] {
            Caller::Holding(loan) => (loan, true),
            Caller::Releasing(loan) | Caller::Released(loan) => (loan, false),
            _ => return,
        };
        assert_eq!(loan.is_current(), is_current);
        let number = loan.handle() as u64;
        if is_current {
            self.fake.let_go(number);
            self.callers[caller] = Caller::Released(loan);
            self.note(Fact::Returned(number, ending));
        }
        let released = if ending == Ending::Clean && loan.restore(self.engine.clock()) {
            Released::Done
        } else {
            self.drive(|engine, effects| engine.release(loan, ending, effects))
        };
        assert_eq!(matches!(released, Released::Stale), !is_current);
        let Released::Inspect(returning) = released else { return };
        self.callers[caller] = Caller::Releasing(loan);
        match self.is_broken(number) {
            Some(fault) => self.returned(caller, returning, Verdict::Broken(fault)),
            None if returning.resets() => {
                let (Behaviour(answer, delay), _) = self.fake.begin(Hook::Reset, number);
                self.schedule(delay, Work::Reset(caller, returning, answer));
            }
            None => self.returned(caller, returning, Verdict::Reset(Reset::Done)),
        }
    }

    fn returned(&mut self, caller: usize, returning: Returning, verdict: Verdict) {
        let Caller::Releasing(loan) = self.callers[caller] else { panic!("not releasing") };
        self.callers[caller] = Caller::Released(loan);
        self.drive(|engine, effects| engine.returned(returning, verdict, effects));
    }

    fn watch(
        &mut self,
        call: impl FnOnce(&Engine<usize, VirtualClock>, usize, &mut Effects<usize>) -> Caller,
    ) -> usize {
        let (caller, mut effects) = (self.new_caller(task()), Effects::new());
        self.callers[caller] = call(&self.engine, caller, &mut effects);
        self.carry_out(effects);
        caller
    }

    pub fn start_open(&mut self, timeout: Timeout) -> usize {
        self.watch(|engine, caller, effects| match engine.open(timeout, None, || caller, effects) {
            Ok(ticket) => ticket.map_or(Caller::Finished(Outcome::Opened), Caller::Waiting),
            Err(error) => Caller::Finished(Outcome::Failed(error)),
        })
    }

    pub fn close_for(&mut self, until: CloseWait, timeout: Timeout) -> usize {
        self.watch(|engine, caller, effects| {
            let finished = |report| Caller::Finished(Outcome::Closed(Box::new(report)));
            engine.close(until, timeout, || caller, effects).map_or_else(Caller::Waiting, finished)
        })
    }

    /// Whether something will soon stop running threads from going before the queue.
    pub fn may_overtake(&self) -> bool {
        self.nudges_under_way > 0 || self.turn_ends.is_some_and(|end| self.timer <= end)
    }

    pub fn is_waiting(&self, caller: usize) -> bool {
        matches!(self.callers[caller], Caller::Waiting(_) | Caller::Woken(_) | Caller::Reading)
    }

    pub fn acquire(&mut self) -> (usize, u64) {
        let caller = self.start(Timeout::Default, 0);
        (caller, self.outcome(caller).unwrap())
    }

    pub fn acquire_many(&mut self, count: usize) -> Vec<usize> {
        let callers: Vec<_> = (0..count).map(|_| self.start(Timeout::Never, 0)).collect();
        assert!(callers.iter().all(|&caller| self.outcome(caller).is_ok()));
        callers
    }

    /// Leaves `count` resources idle.
    pub fn warm(&mut self, count: usize) {
        self.acquire_many(count).into_iter().for_each(|it| self.end(it, Ending::Clean, true));
    }

    pub fn end_whole(&mut self) {
        self.latency = Duration::ZERO;
        // A thread cannot be called away from a reply, and may queue again after it.
        self.run_while(|sim| sim.callers.iter().any(|it| matches!(it, Caller::Reading)));
        (0..self.callers.len()).for_each(|caller| self.cancel(caller));
        (0..self.callers.len()).for_each(|caller| self.release(caller, Ending::Clean));
        let is_closed = self.engine.is_closed();
        script::end_whole(self, is_closed);
        assert_eq!(self.timer, Tick::NEVER, "a drained pool keeps its timer");
    }
}

pub fn task() -> Request {
    Request::new(Borrower::task(Site::UNKNOWN))
}

pub fn thread() -> Request {
    Request::new(Borrower::thread(Site::UNKNOWN))
}
