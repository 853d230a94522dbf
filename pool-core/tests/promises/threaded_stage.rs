//! The scripted factory behind a real `Pool`, with a thread for each caller.

use crate::fake::{Answer, Behaviour, Boom, Fake};
use crate::script::{self, Stage};
use millpond::engine::{Loan, Options};
use millpond::{
    Acquire, BoxError, Builder, Call, Ending, Error, Factory, Hook, Lease, PermanentError, Pool,
    Stats, Timeout,
};
use std::ops::DerefMut;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, RwLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

#[derive(Clone)]
pub struct Scripted(Arc<(Mutex<Fake>, Mutex<u64>, Condvar)>);

impl Scripted {
    pub fn new(fake: Fake) -> Self {
        Self(Arc::new((fake.into(), 0.into(), Condvar::new())))
    }

    /// A broken promise panics inside a hook, where the pool catches it; the poison brings it out.
    pub fn fake(&self) -> MutexGuard<'_, Fake> {
        self.0.0.lock().expect("the fake factory saw a broken promise")
    }

    fn run(&self, hook: Hook, number: u64) -> (Answer, u64) {
        let (_, lifts, lifted) = &*self.0;
        let lifts = lifts.lock().unwrap();
        let (Behaviour(answer, delay), number) = self.fake().begin(hook, number);
        let seen = *lifts;
        drop(lifted.wait_while(lifts, |lifts| delay.is_none() && *lifts == seen));
        thread::sleep(delay.unwrap_or_default());
        self.fake().end(hook, number, answer);
        (answer, number)
    }

    fn attempt(&self, hook: Hook, number: u64) -> Result<u64, BoxError> {
        match self.run(hook, number) {
            (Answer::Passes, number) => Ok(number),
            (Answer::FailsPermanently, _) => Err(PermanentError::new(Boom).into()),
            _ => Err(Boom.into()),
        }
    }

    pub fn lift(&self) {
        *self.0.1.lock().unwrap() += 1;
        self.0.2.notify_all();
    }

    pub fn pool(&self, options: Options) -> Pool<Self> {
        let [events, validate, reset, is_broken, abort] = std::array::from_fn(|_| self.clone());
        let mut builder = Builder::with_options(self.clone(), options)
            .on_event(move |event| events.fake().events.push(event.clone()));
        if self.fake().has(Hook::Validate) {
            builder =
                builder.validate(move |it, _| validate.attempt(Hook::Validate, *it).map(drop));
        }
        if self.fake().has(Hook::Reset) {
            builder = builder.reset(move |it, _| reset.attempt(Hook::Reset, *it).map(drop));
            // In the scenarios, a scope's error is one that a `reset` mends.
            builder = builder.keep_on(|error: &BoxError, _| error.is::<Boom>());
        }
        if self.fake().has(Hook::IsBroken) {
            builder = builder.try_is_broken(move |it| match is_broken.run(Hook::IsBroken, *it).0 {
                Answer::Fails => Err(Boom.into()),
                answer => Ok(answer == Answer::Refuses),
            });
        }
        if self.fake().has(Hook::Abort) {
            builder = builder.abort(move |&number| {
                let abort = abort.clone();
                move |_: &Call| abort.attempt(Hook::Abort, number).map(drop)
            });
        }
        builder.build().unwrap()
    }
}

impl Factory for Scripted {
    type Resource = u64;
    type Error = BoxError;

    fn create(&self, _: &Call) -> Result<u64, BoxError> {
        self.attempt(Hook::Create, 0)
    }

    fn destroy(&self, number: u64, _: &Call) -> Result<(), BoxError> {
        self.attempt(Hook::Destroy, number).map(drop)
    }
}

type Held = Result<(Loan, u64), Error>;

pub struct Threads {
    pub pool: Pool<Scripted>,
    pub factory: Scripted,
    /// Write-locked by the caller's thread until it has its outcome.
    callers: Vec<Arc<RwLock<Option<Held>>>>,
    closers: Vec<Option<JoinHandle<usize>>>,
}

impl Threads {
    pub fn with(options: &str, hooks: &[(Hook, &[Behaviour])]) -> Self {
        let mut fake = Fake::default();
        hooks.iter().for_each(|(hook, script)| fake.script(*hook, script.iter().copied()));
        Self::new(script::options(options), fake)
    }

    fn held(&self, caller: usize) -> Held {
        self.callers[caller].read().unwrap().clone().unwrap()
    }
}

fn hold(factory: &Scripted, lease: Lease<Scripted>) -> (Loan, u64) {
    let number = *lease;
    factory.fake().hold(number);
    (lease.into_raw(), number)
}

impl Stage for Threads {
    fn new(options: Options, fake: Fake) -> Self {
        let factory = Scripted::new(fake);
        Self { pool: factory.pool(options), factory, callers: Vec::new(), closers: Vec::new() }
    }

    fn fake(&mut self) -> impl DerefMut<Target = Fake> {
        self.factory.fake()
    }

    fn start(&mut self, timeout: Timeout, priority: i32) -> usize {
        let (pool, factory) = (self.pool.clone(), self.factory.clone());
        let (outcome, (started, has_started)) = (Arc::default(), std::sync::mpsc::channel());
        self.callers.push(Arc::clone(&outcome));
        thread::spawn(move || {
            let mut outcome = outcome.write().unwrap();
            started.send(()).unwrap();
            let lease = pool.acquire_with(Acquire::new().timeout(timeout).priority(priority));
            *outcome = Some(lease.map(|lease| hold(&factory, lease)));
        });
        has_started.recv().unwrap();
        self.callers.len() - 1
    }

    fn outcome(&mut self, caller: usize) -> Result<u64, Error> {
        self.held(caller).map(|(_, number)| number)
    }

    fn try_acquire(&mut self) -> Option<usize> {
        let held = hold(&self.factory, self.pool.try_acquire().unwrap()?);
        self.callers.push(Arc::new(Some(Ok(held)).into()));
        Some(self.callers.len() - 1)
    }

    fn end(&mut self, caller: usize, ending: Ending, wait: bool) {
        let (loan, number) = self.held(caller).unwrap();
        let is_current = loan.is_current();
        if is_current {
            self.factory.fake().let_go(number);
        }
        // SAFETY: the loan came from a lease of this factory, whose resource was only copied.
        let end =
            move || assert_eq!(unsafe { Lease::<Scripted>::end_raw(loan, ending) }, is_current);
        if wait {
            return end();
        }
        thread::spawn(end);
        while loan.is_current() {
            thread::yield_now();
        }
    }

    fn scope(&mut self, ending: Ending) -> u64 {
        let mut seen = 0;
        let body = |number: &mut u64| -> Result<(), BoxError> {
            seen = *number;
            match ending {
                Ending::Clean => Ok(()),
                Ending::Interrupted => resume_unwind(Box::new(())),
                _ => Err(Boom.into()),
            }
        };
        let result = catch_unwind(AssertUnwindSafe(|| self.pool.with(body)));
        assert_eq!(matches!(result, Ok(Ok(()))), ending == Ending::Clean);
        seen
    }

    fn open(&mut self) -> Result<(), Error> {
        self.pool.open()
    }

    fn resize(&mut self, max_size: usize) {
        self.pool.resize(max_size).unwrap();
    }

    fn retire_all(&mut self) {
        self.pool.retire_all();
    }

    fn start_close(&mut self, timeout: Timeout) -> usize {
        let pool = self.pool.clone();
        self.closers.push(Some(thread::spawn(move || pool.close_within(timeout).outstanding)));
        self.closers.len() - 1
    }

    fn outstanding(&mut self, closer: usize) -> usize {
        self.closers[closer].take().unwrap().join().unwrap()
    }

    fn stats(&mut self) -> Stats {
        self.pool.stats()
    }

    fn sleep(&mut self, time: Duration) {
        thread::sleep(time);
    }

    fn lift(&mut self) {
        self.factory.lift();
    }
}

#[test]
fn shared_scenarios_pass_on_real_threads() {
    script::play_all::<Threads>();
}
