//! What observers are told: exactly, on the virtual clock, and then through `Pool` and `Global`.

use crate::fake::{Boom, Fake, OK, REFUSE, ms, secs};
use crate::script::{Stage, options};
use crate::sim::{Caller, Sim, task};
use millpond::{Acquire, BoxError, Call, Ending, Event, Global, Hook, Observer, Pool, WeakPool};
use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

fn held(sim: &Sim, caller: usize) -> Option<Duration> {
    let (Caller::Holding(loan) | Caller::Released(loan)) = sim.callers[caller] else { panic!() };
    sim.engine.held(loan)
}

#[test]
fn a_wait_includes_its_retries_and_a_hold_starts_when_the_caller_has_the_loan() {
    let micros = Duration::from_micros;
    let mut fake = Fake::default();
    fake.script(Hook::Create, [OK.after(micros(1300))]);
    fake.script(Hook::IsBroken, [OK, OK, REFUSE, OK]);
    let mut sim = Sim::seeded(options("max_size=1"), fake, ms(4), 1);
    sim.engine.set_observed(true);
    sim.warm(1);

    sim.latency = micros(70);
    let (caller, number) = sim.acquire();
    assert_eq!((number, sim.conversations[caller].waited()), (2, Some(micros(1370))));
    sim.sleep(micros(123));
    assert_eq!(held(&sim, caller), Some(micros(123)));
    sim.release(caller, Ending::Clean);
    assert_eq!(held(&sim, caller), None);
}

#[test]
fn only_loans_that_are_asked_for_while_observed_are_timed() {
    let mut sim = Sim::with("", &[]);
    sim.warm(2);
    let (before, _) = sim.acquire();
    sim.engine.set_observed(true);
    assert!(sim.engine.claim(&task().borrower).is_none());
    let (during, _) = sim.acquire();
    sim.engine.set_observed(false);
    let (after, _) = sim.acquire();
    sim.sleep(ms(3));

    let callers = [before, during, after];
    assert_eq!(callers.map(|it| sim.conversations[it].waited()), [None, Some(ms(0)), None]);
    assert_eq!(callers.map(|it| held(&sim, it)), [None, Some(ms(3)), None]);
    sim.release(during, Ending::Clean);
    let claimed = sim.engine.claim(&task().borrower).expect("the fast path is back");
    assert_eq!(sim.engine.held(claimed), None);
    assert!(claimed.restore(sim.engine.clock()));
}

type Unit = fn(&Call) -> Result<(), Boom>;

fn builder() -> millpond::Builder<Unit> {
    Pool::builder((|_| Ok(())) as Unit).max_size(1)
}

#[derive(Default)]
struct Log {
    waits: Mutex<Vec<Duration>>,
    holds: Mutex<Vec<Duration>>,
    events: Mutex<Vec<&'static str>>,
}

impl Log {
    fn counts(&self) -> (usize, usize) {
        (self.waits.lock().unwrap().len(), self.holds.lock().unwrap().len())
    }
}

impl Observer for Log {
    fn on_acquire(&self, waited: Duration) {
        self.waits.lock().unwrap().push(waited);
    }

    fn on_release(&self, held: Duration) {
        self.holds.lock().unwrap().push(held);
    }

    fn on_event(&self, event: &Event) {
        self.events.lock().unwrap().push(event.kind.name());
    }
}

#[tokio::test]
async fn every_way_to_borrow_and_to_return_is_told_once() {
    for builder in [builder(), builder().is_broken(|()| false).reset(|(), _| Ok::<_, Boom>(()))] {
        let (pool, log) = (builder.build().unwrap(), Arc::new(Log::default()));
        pool.acquire().unwrap().release();
        pool.observe(log.clone());

        let lease = pool.try_acquire().unwrap().unwrap();
        assert!(pool.try_acquire().unwrap().is_none());
        assert!(pool.acquire_with(Acquire::new().timeout(ms(0))).is_err());
        assert_eq!(log.counts(), (1, 0));
        drop(lease);
        pool.acquire_async().await.unwrap().discard();
        pool.acquire().unwrap().end(Ending::Interrupted);
        assert!(pool.with(|()| Err::<(), BoxError>(Boom.into())).is_err());
        assert_eq!(log.counts(), (4, 4));

        pool.close();
        let events = log.events.lock().unwrap();
        assert!(["timeout", "create", "destroy"].iter().all(|kind| events.contains(kind)));
    }
}

#[test]
fn a_hold_leaves_out_the_reset() {
    let reset = |(): &mut (), _: &Call| {
        thread::sleep(ms(20));
        Ok::<_, Boom>(())
    };
    let (pool, log) = (builder().reset(reset).build().unwrap(), Arc::new(Log::default()));
    pool.observe(log.clone());
    let began = Instant::now();
    let lease = pool.acquire().unwrap();
    thread::sleep(ms(5));
    drop(lease);
    let (waited, held) = (log.waits.lock().unwrap()[0], log.holds.lock().unwrap()[0]);
    assert!(held >= ms(5) && waited + held + ms(20) <= began.elapsed(), "{waited:?} {held:?}");
}

#[test]
fn an_observer_that_panics_disturbs_neither_the_pool_nor_the_others() {
    struct Panics;
    impl Observer for Panics {
        fn on_acquire(&self, _: Duration) {
            resume_unwind(Box::new("in on_acquire"));
        }
        fn on_release(&self, _: Duration) {
            resume_unwind(Box::new("in on_release"));
        }
        fn on_event(&self, _: &Event) {
            resume_unwind(Box::new("in on_event"));
        }
    }
    let (pool, log) = (builder().build().unwrap(), Arc::new(Log::default()));
    pool.observe(Panics);
    pool.observe(log.clone());
    (0..2).for_each(|_| pool.acquire().unwrap().release());
    assert_eq!((pool.close().outstanding, pool.stats().created, log.counts()), (0, 1, (2, 2)));
    assert_eq!(log.events.lock().unwrap().len(), 2);
}

#[test]
fn an_observer_that_closes_its_pool_does_not_wait_for_its_own_loan() {
    struct Closes(WeakPool<Unit>);
    impl Observer for Closes {
        fn on_acquire(&self, _: Duration) {
            self.0.upgrade().unwrap().close_within(None);
        }
    }
    let pool = builder().build().unwrap();
    pool.observe(Closes(pool.downgrade()));
    assert!(pool.acquire().is_ok() && pool.is_closed());
}

#[test]
fn a_stopped_observer_is_dropped_when_its_last_call_ends() {
    struct Blocks(SyncSender<()>, Mutex<Receiver<()>>);
    impl Observer for Blocks {
        fn on_acquire(&self, _: Duration) {
            self.0.send(()).unwrap();
            self.1.lock().unwrap().recv().unwrap();
        }
    }
    let ((enter, entered), (leave, may_leave)) = (sync_channel(1), sync_channel(1));
    let (pool, observer) = (builder().build().unwrap(), Arc::new(Blocks(enter, may_leave.into())));
    pool.open().unwrap();
    let alive = Arc::downgrade(&observer);
    let observation = pool.observe(observer);
    thread::scope(|scope| {
        scope.spawn(|| pool.acquire().unwrap().release());
        entered.recv_timeout(secs(30)).unwrap();
        observation.stop();
        let outlived_stop = alive.strong_count() > 0;
        leave.send(()).unwrap();
        assert!(outlived_stop);
    });
    pool.close();
    assert_eq!(alive.strong_count(), 0);
    observation.stop();
}

#[test]
fn the_fast_path_returns_once_every_observer_has_stopped() {
    let (pool, log) = (builder().build().unwrap(), Arc::new(Log::default()));
    // A pause of the thread can make any one claim fail.
    let claims = || {
        (0..50).any(|_| {
            pool.acquire().unwrap().release();
            pool.claim_at(millpond::engine::Site::UNKNOWN, || ()).is_ok()
        })
    };
    let [first, second] = [(); 2].map(|()| pool.observe(log.clone()));
    first.stop();
    assert!(!claims());
    second.stop();
    assert!(claims());
    assert_eq!(log.counts(), (50, 50));
}

#[test]
fn observers_follow_the_singleton_until_they_are_stopped() {
    let (global, log) = (Global::new(), Arc::new(Log::default()));
    assert!(global.observe(log.clone()).is_err());
    global.configure(builder().build().unwrap()).unwrap();
    let observation = global.observe(log.clone()).unwrap();

    let from_old = global.acquire().unwrap();
    global.replace(builder().build().unwrap());
    global.acquire().unwrap().release();
    drop(from_old);
    assert_eq!(log.counts(), (2, 2));

    global.close().unwrap();
    global.configure(builder().build().unwrap()).unwrap();
    global.acquire().unwrap().release();
    observation.stop();
    global.acquire().unwrap().release();
    assert_eq!(log.counts(), (3, 3));
}
