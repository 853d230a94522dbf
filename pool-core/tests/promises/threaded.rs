//! What only real threads can show: unwinding, re-entry, blocking hooks and leases that travel.

use crate::fake::{Boom, FAIL, OK, REFUSE, ms, secs};
use crate::script::{Stage, check, end_whole, wait_until};
use crate::threaded_stage::Threads;
use millpond::{Acquire, BoxError, Call, ErrorKind, Factory, Hook, Pool, Reason, Reset, WeakPool};
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread;

pub fn counting() -> impl Factory<Resource = u64> {
    let last = AtomicU64::new(0);
    move |_: &Call| Ok::<_, Boom>(last.fetch_add(1, SeqCst) + 1)
}

#[test]
fn the_holder_that_times_out_is_told_so_with_its_line() {
    let pool = Pool::builder(counting()).max_size(1).build().unwrap();
    for _slow_path_then_fast in 0..2 {
        let (_held, line) = (pool.acquire().unwrap(), line!());
        let ask = || pool.acquire_with(Acquire::new().timeout(ms(20))).unwrap_err().to_string();
        let own = ask();
        assert!(own.contains(&format!("{}:{line}): reuse", file!())), "{own}");
        assert!(!thread::scope(|scope| scope.spawn(ask).join().unwrap()).contains("itself"));
    }
}

#[test]
fn threads_taking_turns_do_not_each_keep_a_resource_alive() {
    let pool = Pool::builder(counting()).idle_timeout(secs(1)).build().unwrap();
    let (all_hold, turn) = (std::sync::Barrier::new(10), Mutex::new(()));
    thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| {
                drop((pool.acquire().unwrap(), all_hold.wait()));
                for _ in 0..6 {
                    let my_turn = turn.lock().unwrap();
                    thread::sleep(ms(40));
                    drop((pool.acquire().unwrap(), my_turn));
                    all_hold.wait();
                }
            });
        }
    });
    assert!(pool.stats().size <= 2, "{:?}", pool.stats());
}

#[test]
fn unwinding_discards_the_resource() {
    let pool = Pool::builder(counting()).reset(|_, _| Ok::<_, Boom>(())).build().unwrap();
    let in_guard = || {
        let _lease = pool.acquire().unwrap();
        panic!("in a guard");
    };
    assert!(catch_unwind(AssertUnwindSafe(in_guard)).is_err());
    let in_scope = || pool.with(|_| -> Result<(), BoxError> { panic!("in a scope") });
    assert!(catch_unwind(AssertUnwindSafe(in_scope)).is_err());
    assert_eq!(*pool.acquire().unwrap(), 3);
}

#[test]
fn any_error_discards_the_resource_as_dirty() {
    let (reasons, reported) = mpsc::channel();
    let pool = Pool::builder(counting())
        .reset(|_, _| Ok::<_, Boom>(()))
        .on_event(move |event| _ = event.kind.details().reason.map(|it| reasons.send(*it)))
        .build()
        .unwrap();
    for (kind, next) in [(io::ErrorKind::NotFound, 2), (io::ErrorKind::TimedOut, 3)] {
        assert!(pool.with(|_| Err::<(), io::Error>(kind.into())).is_err());
        assert_eq!(*pool.acquire().unwrap(), next);
        assert_eq!(reported.recv_timeout(secs(10)), Ok(Reason::Dirty));
    }
}

#[tokio::test]
async fn keep_on_keeps_what_it_accepts_with_or_without_a_reset() {
    for has_reset in [false, true] {
        let resets = Arc::new(AtomicU64::new(0));
        let count = resets.clone();
        let mut builder = Pool::builder(counting())
            .keep_on(|error: &io::Error, _| error.kind() == io::ErrorKind::NotFound)
            .keep_on(|error: &BoxError, &number| error.is::<Boom>() && number == 1)
            .keep_on(|_: &&str, _| panic!("keep_on"));
        if has_reset {
            builder = builder.reset(move |_, _| Ok::<_, Boom>(_ = count.fetch_add(1, SeqCst)));
        }
        let pool = builder.build().unwrap();
        assert!(pool.with(|_| Err::<(), io::Error>(io::ErrorKind::NotFound.into())).is_err());
        assert!(pool.with_async(async |_| Err::<(), BoxError>(Boom.into())).await.is_err());
        assert_eq!(resets.load(SeqCst), if has_reset { 2 } else { 0 });
        assert_eq!(*pool.acquire().unwrap(), 1);

        assert!(pool.with(|_| Err::<(), io::Error>(io::ErrorKind::TimedOut.into())).is_err());
        assert!(pool.with(|_| Err::<(), BoxError>(Boom.into())).is_err());
        pool.acquire().unwrap().fail(&Boom);
        pool.acquire().unwrap().fail(&"its predicate panics");
        assert_eq!(*pool.acquire().unwrap(), 5);
    }
}

#[test]
fn a_resource_that_is_kept_after_an_error_is_checked_before_its_next_loan() {
    let builder = || Pool::builder(counting()).keep_on(|_: &Boom, _| true);
    let validate = |number: &mut u64, _: &Call| if *number == 1 { Err(Boom) } else { Ok(()) };
    let pool = builder().validate(validate).validate_after(None).build().unwrap();
    pool.acquire().unwrap().fail(&Boom);
    assert_eq!(*pool.acquire().unwrap(), 2);

    let pool = builder().is_broken(|&number| number == 0).build().unwrap();
    let mut lease = pool.acquire().unwrap();
    *lease = 0;
    lease.fail(&Boom);
    assert_eq!(pool.stats().idle, 0);
}

#[test]
fn close_from_a_hook_on_the_callers_thread_does_not_wait_for_itself() {
    // The first loan is waited for and the second is claimed, which are different paths.
    for (hook, call) in [
        ("is_broken", 0),
        ("is_broken", 1),
        ("is_broken", 2),
        ("reset", 0),
        ("finish_reset", 0),
        ("keep_on", 0),
        ("on_event", 1),
    ] {
        let own = Arc::new(OnceLock::<WeakPool<_>>::new());
        let ((report, reported), calls) = (mpsc::channel(), Arc::new(AtomicU64::new(0)));
        let run = |name| {
            let (own, report, calls) = (own.clone(), report.clone(), calls.clone());
            move || {
                if name == hook && calls.fetch_add(1, SeqCst) == call {
                    let pool: Pool<_> = own.get().unwrap().upgrade().unwrap();
                    report.send(pool.close_within(None).outstanding).unwrap();
                }
            }
        };
        let [is_broken, reset, finish, keep_on, on_event] =
            ["is_broken", "reset", "finish_reset", "keep_on", "on_event"].map(run);
        // A reset that fails is an event on the releasing thread, which then holds a second lease.
        let progress = if hook == "finish_reset" { Reset::Pending } else { Reset::Done };
        let progress = (hook != "on_event").then_some(progress);
        let pool = Pool::builder(counting())
            .max_size(if hook == "on_event" { 2 } else { 1 })
            .is_broken(move |_| {
                is_broken();
                false
            })
            .reset_in_two_steps(
                move |_, _| progress.ok_or(Boom).inspect(|_| reset()),
                move |_, _| Ok(Reset::Done).inspect(|_| finish()),
            )
            .keep_on(move |_: &BoxError, _| {
                keep_on();
                true
            })
            .on_event(move |event| _ = (event.kind.name() == "hook_failure").then(&on_event))
            .build()
            .unwrap();
        assert!(own.set(pool.downgrade()).is_ok());
        thread::spawn(move || {
            drop(pool.acquire());
            let second = Acquire::new().timeout((hook != "on_event").then_some(ms(0)));
            pool.with(|_| Ok::<_, BoxError>(pool.acquire_with(second).map(drop)?))
        });
        assert!(matches!(reported.recv_timeout(secs(10)), Ok(1..)), "{hook} {call}");
    }
}

#[test]
fn a_hook_still_waits_for_another_pool_that_it_closes() {
    let (report, reported) = mpsc::channel();
    let reset = move |_: &mut u64, _: &Call| {
        let other = Pool::new(counting());
        let lease = other.acquire().unwrap();
        thread::spawn(move || drop((thread::sleep(ms(20)), lease)));
        report.send(other.close().outstanding)
    };
    Pool::builder(counting()).reset(reset).build().unwrap().acquire().unwrap().release();
    assert_eq!(reported.recv(), Ok(0));
}

#[test]
fn a_hook_that_closes_its_own_pool_does_not_wait_for_itself() {
    let (own, (report, reported)) = (Arc::new(OnceLock::<WeakPool<_>>::new()), mpsc::channel());
    let handle = own.clone();
    let validate = move |_: &mut u64, _: &Call| {
        report.send(own.get().unwrap().upgrade().unwrap().close_within(None).outstanding)
    };
    let pool = Pool::builder(counting()).validate_after(ms(0)).validate(validate).build().unwrap();
    assert!(handle.set(pool.downgrade()).is_ok());
    assert_eq!(pool.acquire().unwrap_err().kind(), ErrorKind::PoolClosed);
    assert_eq!(reported.recv_timeout(secs(10)), Ok(1));
}

#[test]
fn a_process_started_by_a_hook_can_be_given_its_signals() {
    let mut command = std::process::Command::new("grep");
    command.args(["SigBlk", "/proc/self/status"]);
    let command = Mutex::new(command);
    let pool = Pool::new(move |call: &Call| call.with_signals(|| command.lock().unwrap().output()));
    assert_eq!(pool.acquire().unwrap().stdout, b"SigBlk:\t0000000000000000\n");
}

struct Panicky(AtomicU64);

impl Factory for Panicky {
    type Resource = u64;
    type Error = Boom;

    fn create(&self, _: &Call) -> Result<u64, Boom> {
        let number = self.0.fetch_add(1, SeqCst);
        assert_ne!(number, 0, "create");
        Ok(number)
    }

    fn destroy(&self, _: u64, _: &Call) -> Result<(), Boom> {
        panic!("destroy")
    }
}

#[test]
fn a_panic_in_any_hook_is_that_hooks_failure() {
    let (failures, reported) = mpsc::channel();
    let panic_on = |number: u64| {
        move |it: &mut u64, _: &Call| {
            if *it == number { panic!("{number}") } else { Ok::<_, Boom>(()) }
        }
    };
    let pool = Pool::builder(Panicky(0.into()))
        .validate_after(ms(0))
        .validate(panic_on(1))
        .is_broken(|&number| number == 2 && panic!("is_broken"))
        .reset(panic_on(3))
        .on_event(move |event| {
            if event.message.contains("failed: panicked: ") {
                failures.send(event.message.split(' ').nth(2).unwrap().to_owned()).unwrap();
            }
            panic!("on_event");
        })
        .build()
        .unwrap();
    assert_eq!(*pool.acquire().unwrap(), 3);
    assert_eq!(pool.close().outstanding, 0);
    drop(pool);
    let mut hooks: Vec<_> = reported.iter().collect();
    hooks.sort();
    assert_eq!(hooks.join(" "), "create destroy destroy destroy is_broken reset validate");
}

struct Nosy(Arc<OnceLock<WeakPool<Nosy>>>, Arc<AtomicU64>);

impl Nosy {
    fn meddler(&self) -> impl Fn() + use<> {
        let (pool, calls) = (self.0.clone(), self.1.clone());
        move || {
            if let Some(pool) = pool.get().and_then(WeakPool::upgrade) {
                let _ = (pool.stats(), pool.snapshot(), pool.resize(5));
                calls.fetch_add(1, SeqCst);
            }
        }
    }
}

impl Factory for Nosy {
    type Resource = ();
    type Error = Boom;

    fn create(&self, _: &Call) -> Result<(), Boom> {
        self.meddler()();
        Ok(())
    }

    fn destroy(&self, (): (), call: &Call) -> Result<(), Boom> {
        self.create(call)
    }
}

#[test]
fn every_hook_may_call_the_pool() {
    let nosy = Nosy(Arc::default(), Arc::default());
    let (handle, calls) = (nosy.0.clone(), nosy.1.clone());
    let [validate, reset, is_broken, on_event] = [(); 4].map(|()| nosy.meddler());
    let pool = Pool::builder(nosy)
        .validate_after(ms(0))
        .validate(move |(), _| Ok::<_, Boom>(()).inspect(|()| validate()))
        .reset(move |(), _| Ok::<_, Boom>(()).inspect(|()| reset()))
        .is_broken(move |()| Some(()).inspect(|()| is_broken()).is_none())
        .on_event(move |_| on_event())
        .build()
        .unwrap();
    assert!(handle.set(pool.downgrade()).is_ok());
    pool.acquire().unwrap().release();
    assert_eq!(pool.close().outstanding, 0);
    assert!(calls.load(SeqCst) >= 6);
}

#[test]
fn abort_unblocks_a_hook_that_waits_on_a_silent_socket() {
    let pool = Pool::builder(|_: &Call| UnixStream::pair())
        .hook_timeout(ms(50))
        .reset(|(socket, _), call| {
            assert!(call.remaining().unwrap() <= ms(50) && call.deadline().is_some());
            socket.read_exact(&mut [0])
        })
        .abort(|(socket, _)| {
            let socket = socket.try_clone().unwrap();
            move |_: &Call| socket.shutdown(Shutdown::Both)
        })
        .build()
        .unwrap();
    pool.acquire().unwrap().release();
    assert_eq!(pool.close().outstanding, 0);
    assert_eq!(pool.stats().destroyed, 1);
}

#[test]
fn a_lease_outlives_its_pool_and_is_destroyed_on_another_thread() {
    let resource = Arc::new(());
    let template = Arc::downgrade(&resource);
    let pool = Pool::new(move |_: &Call| template.upgrade().ok_or(Boom));
    let (lease, idle) = (pool.acquire().unwrap(), pool.acquire().unwrap());
    drop((idle, pool));
    thread::spawn(move || assert!(Arc::strong_count(&lease) >= 2)).join().unwrap();
    let is_destroyed = |_| {
        thread::sleep(ms(1));
        Arc::strong_count(&resource) == 1
    };
    assert!((0..10_000).any(is_destroyed));
}

#[tokio::test]
async fn a_listener_that_blocks_makes_no_waiter_late() {
    let (unblock, blocked) = mpsc::channel::<()>();
    let blocked = Mutex::new(blocked);
    let pool = Pool::builder(counting())
        .max_size(1)
        .warn_leak_after(ms(1))
        .on_event(move |event| _ = event.is_warning.then(|| blocked.lock().unwrap().recv()))
        .build()
        .unwrap();
    let _held = pool.acquire().unwrap();
    while pool.stats().leaks == 0 {
        thread::sleep(ms(1));
    }
    let error = pool.acquire_async_with(Acquire::new().timeout(ms(10))).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AcquireTimeout);
    drop(unblock);
}

#[test]
fn many_threads_and_a_fickle_factory_break_no_promise() {
    let options = "max_size=4 hook_timeout_ms=15 create_timeout_ms=15 max_lifetime_ms=80";
    let hooks =
        [Hook::Validate, Hook::Reset, Hook::IsBroken, Hook::Abort].map(|it| (it, &[OK][..]));
    let mut stage = Threads::with(options, &hooks);
    let (pool, factory) = (stage.pool.clone(), stage.factory.clone());
    let began = std::time::Instant::now();
    let borrow = || {
        while began.elapsed() < secs(2) {
            let timeout = ms(fastrand::u64(..20));
            let Ok(lease) = pool.acquire_with(Acquire::new().timeout(timeout)) else {
                thread::sleep(ms(1));
                continue;
            };
            factory.fake().hold(*lease);
            thread::yield_now();
            factory.fake().let_go(*lease);
            if fastrand::u32(..500) == 0 { lease.discard() } else { lease.release() }
        }
    };
    thread::scope(|scope| {
        (0..16).for_each(|_| drop(scope.spawn(borrow)));
        while began.elapsed() < secs(2) {
            let mood = fastrand::choice([FAIL, REFUSE, OK.after(ms(3)), OK.after(ms(30))]).unwrap();
            stage.fake().script(fastrand::choice(crate::fake::HOOKS).unwrap(), [mood, OK]);
            stage.fake().events.clear();
            stage.resize(fastrand::usize(1..8));
            thread::sleep(ms(10));
        }
    });
    stage.fake().heal();
    wait_until(&mut stage, "stuck=0 creating=0");
    check(&mut stage, "acquired>=100 peak_live<=14");
    end_whole(&mut stage, false);
}
