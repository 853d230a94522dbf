//! A driver on a virtual clock: hooks, wake-ups and the timer are entries in one agenda.

mod replies;
mod stage;
mod stalls;

use crate::fake::{Answer, Behaviour, Boom, Fake, secs};
use crate::script::{self, Stage};
use millpond::engine::{
    Borrower, Clock, CloseWait, Conversation, Created, Effects, Engine, Fault, Hooks, Job, Loan,
    News, Next, Options, Outcome, Released, Request, Returning, Site, SlotId, Tick, Ticket,
    Verdict,
};
use millpond::{Ending, Error, Hook, PermanentError, Reset, Timeout};
use replies::Reply;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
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
    /// A caller's wait for a reply ends.
    Read(usize, Loan),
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
    /// This create failed, and said not to retry.
    FailedPermanently(u64),
    FoundBroken,
    /// A resource was made, validated or reset.
    Proved(Hook, u64),
    Returned(u64, Ending),
}

pub struct Sim {
    pub engine: Engine<usize, VirtualClock>,
    pub fake: Fake,
    pub callers: Vec<Caller>,
    /// What each caller asked for, with the ticket of its last wait.
    pub requests: Vec<Request>,
    pub conversations: Vec<Conversation>,
    /// Whether each caller wants a loan, and so joins the queue when it waits.
    pub borrows: Vec<bool>,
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
    /// When each slot's last timed hook began, and its deadline.
    hook_times: BTreeMap<SlotId, Range<Tick>>,
    stalls: Vec<Range<Tick>>,
}

fn result(answer: Answer) -> Result<(), Fault> {
    match answer {
        Answer::Passes => Ok(()),
        Answer::Fails => Err(Fault::raised(Boom)),
        Answer::FailsPermanently => Err(Fault::raised(PermanentError::new(Boom))),
        Answer::StillWaits => Err(Fault::unanswered()),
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
            conversations: Vec::new(),
            borrows: Vec::new(),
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
            hook_times: BTreeMap::new(),
            stalls: Vec::new(),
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
        effects.overdue.iter().for_each(|&slot| self.check_hook_had_its_time(slot));
        for job in effects.jobs {
            if job.hook() != Hook::Abort {
                self.hook_times.insert(job.slot(), self.now()..job.deadline());
            }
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
                if answer == Answer::FailsPermanently && hook == Hook::Create {
                    self.note(Fact::FailedPermanently(number));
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
            Work::Read(caller, loan) => {
                let reply = self.end_reading(caller, loan);
                self.converse(caller, reply);
            }
            Work::Wake(caller) => {
                match std::mem::replace(&mut self.callers[caller], Caller::Gone) {
                    Caller::Woken(outcome) => self.converse(caller, News::Woke(outcome)),
                    Caller::Gone => {}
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

    /// Begins a call, and runs nothing else.
    fn begin(&mut self, conversation: Conversation, request: Request, borrows: bool) -> usize {
        let caller = self.callers.len();
        self.callers.push(Caller::Gone);
        self.requests.push(request);
        self.conversations.push(conversation);
        self.borrows.push(borrows);
        self.asked_at.push(self.now());
        let claimed = borrows.then(|| self.engine.claim(&request.borrower)).flatten();
        self.converse(caller, claimed.map_or(News::Ready, News::Claimed));
        caller
    }

    /// Starts an acquire, and runs nothing else.
    pub fn request(&mut self, request: Request) -> usize {
        self.begin(Conversation::borrow(request), request, true)
    }

    /// Does as the engine says, until the call is over or must wait.
    fn converse(&mut self, caller: usize, mut news: News) {
        loop {
            let is_asking = matches!(news, News::Ready | News::Claimed(_));
            let mut effects = Effects::new();
            let next =
                self.conversations[caller].advance(&self.engine, news, || caller, &mut effects);
            self.claims_since_nudge += usize::from(is_asking && self.nudges_under_way > 0);
            self.callers[caller] = Caller::Gone;
            if let Next::Wait(ticket) = next {
                self.callers[caller] = Caller::Waiting(ticket);
                self.requests[caller].resume = Some(ticket);
            }
            let is_queued_first =
                self.borrows[caller] && effects.wakes.iter().any(|(woken, _)| *woken == caller);
            if is_queued_first {
                self.note(Fact::Queued(caller));
            }
            self.carry_out(effects);
            if let Next::FinishReset(loan, _) | Next::CheckBroken(loan) | Next::Lend(loan) = next
                && is_asking
            {
                self.note(Fact::Chosen(caller, loan.handle() as u64));
            }
            news = match next {
                Next::Wait(_) if is_queued_first || !self.borrows[caller] => return,
                Next::Wait(_) => return self.note(Fact::Queued(caller)),
                Next::FinishReset(loan, Duration::ZERO) => {
                    self.begin_reading(loan.handle() as u64);
                    self.end_reading(caller, loan)
                }
                Next::FinishReset(loan, patience) => {
                    return self.await_reply(caller, loan, patience);
                }
                Next::CheckBroken(loan) => {
                    News::Checked(self.is_broken(loan.handle() as u64).map_or(Ok(()), Err))
                }
                Next::AskAgain => News::Ready,
                Next::Lend(loan) => return self.hold(caller, loan),
                Next::Done => return self.callers[caller] = Caller::Finished(Outcome::Opened),
                Next::Closed(it) => {
                    return self.callers[caller] = Caller::Finished(Outcome::Closed(it));
                }
                Next::Fail(error) => {
                    if is_asking {
                        self.note(Fact::Failed(caller, error.clone()));
                    }
                    return self.callers[caller] = Caller::Finished(Outcome::Failed(error));
                }
            };
        }
    }

    /// `None` if the resource is sound.
    fn is_broken(&mut self, number: u64) -> Option<Option<Fault>> {
        self.fake.has(Hook::IsBroken).then_some(())?;
        let (Behaviour(answer, _), _) = self.fake.begin(Hook::IsBroken, number);
        self.fake.end(Hook::IsBroken, number, answer);
        let fault = result(answer).err()?;
        self.note(Fact::FoundBroken);
        Some((answer != Answer::Refuses).then_some(fault))
    }

    fn hold(&mut self, caller: usize, loan: Loan) {
        let number = loan.handle() as u64;
        assert!(!self.replies.contains_key(&number), "lent before its reply was found good");
        let expected = self.engine.is_observed().then(|| self.since(self.asked_at[caller]));
        assert_eq!(self.conversations[caller].waited(), expected);
        self.note(Fact::Lent(number));
        self.fake.hold(number);
        self.callers[caller] = Caller::Holding(loan);
    }

    pub fn try_as(&mut self, borrower: Borrower) -> Option<usize> {
        let caller = self.begin(Conversation::try_borrow(borrower), Request::new(borrower), true);
        matches!(self.callers[caller], Caller::Holding(_)).then_some(caller)
    }

    /// Gives up a wait, even one whose outcome is on its way.
    pub fn cancel(&mut self, caller: usize) {
        let mut conversation = self.conversations[caller];
        match std::mem::replace(&mut self.callers[caller], Caller::Gone) {
            Caller::Waiting(_) => {
                assert!(self.drive(|engine, fx| conversation.give_up(engine, fx)))
            }
            Caller::Woken(Outcome::Lent(loan)) => {
                assert!(!self.drive(|engine, effects| conversation.give_up(engine, effects)));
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
                let deadline = self.engine.reset_deadline(&returning);
                self.hook_times.insert(returning.slot(), self.now()..deadline);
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

    pub fn start_open(&mut self, timeout: Timeout) -> usize {
        self.begin(Conversation::open(timeout), task(), false)
    }

    pub fn close_for(&mut self, until: CloseWait, timeout: Timeout) -> usize {
        self.begin(Conversation::close(until, timeout, false), task(), false)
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
