//! Interleavings of the fast path with the ledger, under loom's model of weak memory. Each
//! resource is a loom cell, so any two unordered uses of one fail the model.
#![cfg(millpond_loom)]

use loom::cell::UnsafeCell;
use loom::thread;
use millpond::Ending;
use millpond::engine::{
    Borrower, Clock, Conversation, Created, Dialect, Effects, Engine, Hooks, Loan, News, Next,
    Options, Outcome, Released, Request, Site, Tick, Value, Verdict,
};
use millpond::{Hook, Stats};
use std::rc::Rc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// The harness's own state is in `std` types, which loom does not see: they order nothing.
struct ManualClock(AtomicU64);

impl Clock for ManualClock {
    fn now(&self) -> Tick {
        Tick(self.0.load(Relaxed))
    }
}

const DESTROYED: u32 = u32::MAX;
const THREAD: fn() -> Borrower = || Borrower::thread(Site::UNKNOWN);
const TASK: fn() -> Borrower = || Borrower::task(Site::UNKNOWN);

struct World {
    engine: Engine<(), ManualClock>,
    resources: [UnsafeCell<u32>; 4],
    created: AtomicUsize,
    resets: bool,
    granted: Mutex<Vec<Loan>>,
    nudges: AtomicUsize,
}

impl World {
    fn new(max_size: i128, resets: bool) -> Rc<Self> {
        let mut options = Options::new(Dialect::Rust);
        options.set("max_size", Value::Int(max_size)).unwrap();
        let clock = ManualClock(1.into());
        Rc::new(Self {
            engine: Engine::with_clock(options, Hooks::default(), clock, Some(1)).unwrap(),
            resources: std::array::from_fn(|_| UnsafeCell::new(0)),
            created: 0.into(),
            resets,
            granted: Mutex::default(),
            nudges: 0.into(),
        })
    }

    fn drive<T>(&self, call: impl FnOnce(&Engine<(), ManualClock>, &mut Effects<()>) -> T) -> T {
        let mut effects = Effects::new();
        let result = call(&self.engine, &mut effects);
        self.carry_out(effects);
        result
    }

    fn carry_out(&self, effects: Effects<()>) {
        for ((), outcome) in effects.wakes {
            if let Outcome::Lent(loan) = outcome {
                self.touch(loan.handle(), 1);
                self.granted.lock().unwrap().push(loan);
            }
        }
        self.nudges.fetch_add(effects.nudge.iter().count(), Relaxed);
        for job in effects.jobs {
            if job.hook() == Hook::Create {
                let handle = self.created.fetch_add(1, Relaxed);
                let created = Created { handle, resets: self.resets };
                self.drive(|engine, effects| engine.created(job, Ok(created), effects));
            } else {
                self.touch(job.handle(), DESTROYED);
                self.drive(|engine, effects| engine.finished(job, Ok(()), effects));
            }
        }
    }

    fn touch(&self, handle: usize, mark: u32) {
        // SAFETY: loom fails the model if this races with another access.
        let before = self.resources[handle].with_mut(|it| unsafe { it.replace(mark) });
        assert_ne!(before, DESTROYED, "used after its destroy");
    }

    fn ask(&self, call: &mut Conversation) -> Next {
        self.drive(|engine, effects| call.advance(engine, News::Ready, || (), effects))
    }

    /// Gives a loan, or the call that is waiting for one, or nothing if the pool is closed.
    fn acquire(&self, borrower: Borrower) -> Option<Result<Loan, Box<Conversation>>> {
        let mut call = Box::new(Conversation::borrow(Request::new(borrower)));
        match self.engine.claim(&borrower).map_or_else(|| self.ask(&mut call), Next::Lend) {
            Next::Lend(loan) => Some(Ok(loan).inspect(|loan| self.touch(loan.handle(), 1))),
            Next::Wait(_) => Some(Err(call)),
            _ => None,
        }
    }

    /// Acquires while no other thread runs.
    fn hold(&self) -> Loan {
        self.acquire(THREAD())
            .unwrap()
            .unwrap_or_else(|_| self.granted.lock().unwrap().pop().unwrap())
    }

    /// A loan that came by the fast path, and can leave by it.
    fn hold_hot(&self) -> Loan {
        self.release(self.hold());
        self.engine.claim(&THREAD()).unwrap()
    }

    fn release(&self, loan: Loan) -> bool {
        if loan.restore(self.engine.clock()) {
            return true;
        }
        match self.drive(|engine, effects| engine.release(loan, Ending::Clean, effects)) {
            Released::Stale => return false,
            Released::Done => {}
            Released::Inspect(returning) => {
                self.touch(returning.handle(), 2);
                self.drive(|engine, effects| {
                    engine.returned(returning, Verdict::Reset(millpond::Reset::Done), effects)
                });
            }
        }
        true
    }

    fn use_and_release(&self, loan: Loan) {
        self.touch(loan.handle(), 1);
        assert!(self.release(loan));
    }

    /// Returns whether it was served without queueing.
    fn borrow_once(&self, borrower: Borrower) -> bool {
        self.acquire(borrower).and_then(Result::ok).map(|loan| self.use_and_release(loan)).is_some()
    }

    /// Lets everyone who was woken run, then checks that nobody is left and nothing is lost.
    fn finish(&self) -> Stats {
        loop {
            let granted = self.granted.lock().unwrap().pop();
            match granted {
                Some(loan) => self.use_and_release(loan),
                None if self.nudges.swap(0, Relaxed) > 0 => self.drive(Engine::nudged),
                None => break,
            }
        }
        let stats = self.engine.stats();
        assert_eq!((stats.waiting, stats.in_use, stats.idle), (0, 0, stats.size));
        assert!(stats.size <= stats.max_size);
        self.drive(Engine::begin_close);
        assert_eq!(self.engine.stats().destroyed, self.created.load(Relaxed) as u64);
        stats
    }
}

/// Runs a model with and without a `reset`, which takes the release through another step.
fn model(max_size: i128, body: fn(&Rc<World>)) {
    for resets in [false, true] {
        let mut models = loom::model::Builder::new();
        // `LOOM_MAX_PREEMPTIONS` overrides it.
        models.preemption_bound.get_or_insert(3);
        models.check(move || body(&World::new(max_size, resets)));
    }
}

fn beside<T: Send + 'static>(
    world: &Rc<World>,
    other: impl FnOnce(&World) -> T + Send + 'static,
    own: impl FnOnce(),
) -> T {
    let world = world.clone();
    let thread = thread::spawn(move || other(&world));
    own();
    thread.join().unwrap()
}

#[test]
fn release_against_a_new_waiter() {
    fn against(world: &Rc<World>, borrower: fn() -> Borrower) {
        let loan = world.hold_hot();
        beside(world, move |it| it.borrow_once(borrower()), || world.use_and_release(loan));
        assert_eq!(world.finish().acquired, 3);
    }
    model(1, |world| against(world, THREAD));
    model(1, |world| against(world, TASK));
}

#[test]
fn two_threads_pass_one_slot_between_them() {
    model(1, |world| {
        world.release(world.hold());
        let (ready, is_ready) = loom::sync::mpsc::channel();
        let other = move |world: &World| {
            // A first loan leaves it a hint, so that both threads then try the fast path.
            world.release(world.hold());
            ready.send(()).unwrap();
            world.borrow_once(THREAD())
        };
        beside(world, other, || _ = (is_ready.recv(), world.borrow_once(THREAD())));
        assert_eq!(world.finish().created, 1);
    });
}

#[test]
fn a_claim_against_the_ledger_heating_its_slot() {
    model(1, |world| {
        world.release(world.hold());
        world.drive(|engine, fx| engine.resize(None, None, fx)).unwrap();
        // Cooled and lent by the ledger, so it returns that way; and this thread has a hint to it.
        let Next::Lend(loan) = world.ask(&mut Conversation::try_borrow(THREAD())) else { panic!() };
        let release = move |world: &World| world.use_and_release(loan);
        beside(world, release, || {
            thread::yield_now();
            world.borrow_once(THREAD());
        });
        assert_eq!(world.finish().acquired, 3);
    });
}

#[test]
fn a_search_against_a_claim() {
    model(1, |world| {
        world.release(world.hold());
        // The other thread has no hint, so the ledger finds it the slot.
        beside(world, |it| it.borrow_once(THREAD()), || _ = world.borrow_once(THREAD()));
        assert_eq!(world.finish().acquired, 3);
    });
}

#[test]
fn overtaking_against_the_nudged_waiter() {
    model(1, |world| {
        let loan = world.hold();
        assert!(world.acquire(THREAD()).unwrap().is_err());
        world.release(loan);
        assert_eq!(world.nudges.swap(0, Relaxed), 1);
        beside(world, |it| it.drive(Engine::nudged), || _ = world.borrow_once(THREAD()));
        assert_eq!(world.finish().acquired, 3);
    });
}

#[test]
fn cancel_against_hand_over() {
    model(1, |world| {
        let loan = world.hold_hot();
        let [mut call, _] = [(); 2].map(|()| world.acquire(TASK()).unwrap().unwrap_err());
        let cancel = move |world: &World| world.drive(|engine, fx| call.give_up(engine, fx));
        if !beside(world, cancel, || world.use_and_release(loan)) {
            let unwanted = world.granted.lock().unwrap().pop().unwrap();
            world.drive(|engine, effects| engine.give_back(unwanted, effects));
        }
        assert_eq!(world.finish().acquired, 3);
    });
}

#[test]
fn acquire_against_expiry() {
    model(1, |world| {
        world.release(world.hold());
        let expire = |world: &World| {
            world.engine.clock().0.store(3_600_000_000_000, Relaxed);
            world.drive(Engine::tick);
        };
        beside(world, expire, || _ = world.borrow_once(THREAD()));
        assert_eq!(world.finish().acquired, 2);
    });
}

#[test]
fn acquire_against_close() {
    model(1, |world| {
        world.release(world.hold());
        beside(world, |it| it.drive(Engine::begin_close), || _ = world.borrow_once(THREAD()));
        assert_eq!(world.finish().size, 0);
    });
}

#[test]
fn acquire_against_a_shrinking_resize() {
    model(2, |world| {
        let (first, second) = (world.hold(), world.hold());
        assert!(world.release(second));
        let shrink =
            |it: &World| it.drive(|engine, fx| engine.resize(Some(Value::Int(1)), None, fx));
        let borrow = || _ = (world.borrow_once(THREAD()), world.use_and_release(first));
        beside(world, shrink, borrow).unwrap();
        assert_eq!(world.finish().size, 1);
    });
}

#[test]
fn two_releases_of_one_lease() {
    model(1, |world| {
        let (loan, mut won, mut next) = (world.hold_hot(), false, None);
        let release_and_borrow = || {
            won = world.release(loan);
            next = world.acquire(THREAD()).unwrap().ok();
        };
        assert_ne!(beside(world, move |it| it.release(loan), release_and_borrow), won);
        next.into_iter().for_each(|loan| world.use_and_release(loan));
        assert_eq!(world.finish().acquired, 3);
    });
}
