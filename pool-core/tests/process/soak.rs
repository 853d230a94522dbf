//! Everything going wrong at once, for `SOAK_SECONDS`.

use crate::probes::{BYTES, eventually, in_child, pool_threads};
use millpond::{Acquire, Call, Ending, Factory, Pool, Reset};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};
use std::{process, thread};

static CREATED: AtomicU64 = AtomicU64::new(0);
static DESTROYED: AtomicU64 = AtomicU64::new(0);
static DESTROYED_IN_USE: AtomicBool = AtomicBool::new(false);
const HOOK_TIMEOUT: Duration = Duration::from_millis(20);

struct Resource {
    pid: u32,
    in_use: AtomicBool,
    /// When the reply to its last reset comes, until that has been read.
    reply_at: Option<Instant>,
}

/// One call in `odds` fails, dawdles or outlasts its timeout.
fn mood(odds: u32) -> Result<(), &'static str> {
    match fastrand::u32(..3 * odds) {
        0 => return Err("out of sorts"),
        1 => thread::sleep(HOOK_TIMEOUT / 5),
        2 => thread::sleep(HOOK_TIMEOUT * 3),
        _ => {}
    }
    Ok(())
}

struct Moody;

impl Factory for Moody {
    type Resource = Resource;
    type Error = &'static str;

    fn create(&self, _: &Call) -> Result<Resource, &'static str> {
        mood(5)?;
        CREATED.fetch_add(1, SeqCst);
        Ok(Resource { pid: process::id(), in_use: false.into(), reply_at: None })
    }

    fn destroy(&self, resource: Resource, _: &Call) -> Result<(), &'static str> {
        DESTROYED_IN_USE.fetch_or(resource.in_use.load(SeqCst), SeqCst);
        DESTROYED.fetch_add(1, SeqCst);
        mood(10)
    }
}

fn start_reset(resource: &mut Resource, _: &Call) -> Result<Reset, &'static str> {
    mood(500)?;
    let progress = [Reset::Done, Reset::Deferred].get(fastrand::usize(..6));
    let progress = progress.copied().unwrap_or(Reset::Pending);
    let delay = match fastrand::u32(..500) {
        0 => HOOK_TIMEOUT * 3,
        _ => Duration::from_micros(fastrand::u64(..300)),
    };
    resource.reply_at = (progress != Reset::Done).then(|| Instant::now() + delay);
    Ok(progress)
}

fn finish_reset(resource: &mut Resource, call: &Call) -> Result<Reset, &'static str> {
    let wait = resource.reply_at.ok_or("no reset was sent")? - Instant::now();
    let left = call.remaining().expect("there is a hook_timeout");
    thread::sleep(wait.min(left));
    if wait > left {
        return Ok(Reset::Pending);
    }
    mood(500)?;
    resource.reply_at = None;
    Ok(Reset::Done)
}

fn borrow(pool: &Pool<Moody>) {
    if fastrand::u32(..10) == 0 {
        let _cancelled = pin!(pool.acquire_async()).poll(&mut Context::from_waker(Waker::noop()));
    }
    let timeout = Duration::from_millis(fastrand::u64(..30));
    let Ok(lease) = pool.acquire_with(Acquire::new().timeout(timeout)) else {
        return thread::sleep(Duration::from_millis(1));
    };
    assert!(lease.pid == process::id() && !lease.in_use.swap(true, SeqCst), "a wrong loan");
    assert!(lease.reply_at.is_none(), "lent before its reply was found good");
    thread::sleep(Duration::from_micros(fastrand::u64(..3) * 100));
    lease.in_use.store(false, SeqCst);
    let bad = [Ending::Error, Ending::Interrupted, Ending::Discard];
    lease.end(bad.get(fastrand::usize(..300)).copied().unwrap_or(Ending::Clean));
}

pub fn a_long_bad_day_loses_nothing() {
    let seconds = std::env::var("SOAK_SECONDS").map_or(3, |it| it.parse().unwrap());
    let pool = Pool::builder(Moody)
        .min_size(1)
        .create_timeout(HOOK_TIMEOUT)
        .hook_timeout(HOOK_TIMEOUT)
        .max_lifetime(Duration::from_millis(500))
        .validate(|_, _| mood(10))
        .reset_in_two_steps(start_reset, finish_reset)
        .is_broken(|_| fastrand::u32(..2000) == 0)
        .build()
        .unwrap();
    let (began, length) = (Instant::now(), Duration::from_secs(seconds));
    let (mut bytes, mut most_threads) = (Vec::with_capacity(seconds as usize * 10), 0);
    thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| {
                while began.elapsed() < length {
                    borrow(&pool);
                }
            });
        }
        while began.elapsed() < length {
            thread::sleep(Duration::from_millis(100));
            pool.resize(fastrand::usize(1..=8)).unwrap();
            bytes.push(BYTES.load(SeqCst));
            most_threads = most_threads.max(pool_threads().len());
            in_child(|| eventually(|| pool.acquire().is_ok_and(|it| it.pid == process::id())));
        }
    });
    assert_eq!(pool.close().outstanding, 0);
    eventually(|| pool_threads().is_empty());

    let (stats, growth) = (pool.stats(), bytes[bytes.len() - 1] - bytes[bytes.len() / 3]);
    println!(
        "  {} loans, {} resources, {} forks, at most {most_threads} threads, {growth:+} bytes",
        stats.acquired,
        stats.created,
        bytes.len()
    );
    assert_eq!([CREATED.load(SeqCst), DESTROYED.load(SeqCst)], [stats.created; 2]);
    assert!(!DESTROYED_IN_USE.load(SeqCst) && stats.acquired > 100);
    assert!(growth < 64 << 10 && most_threads < 40);
}
