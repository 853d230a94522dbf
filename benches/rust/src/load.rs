//! Runs one operation from many threads or tasks for a fixed time, so that they truly overlap.

use crate::peers::Awaited;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

const WARMING: u8 = 0;
const TIMING: u8 = 1;
const OVER: u8 = 2;

#[derive(Clone, Default)]
struct Phase(Arc<AtomicU8>);

impl Phase {
    /// Returns how long the timed phase really lasted.
    fn conduct(&self, length: Duration) -> Duration {
        thread::sleep(length / 4);
        let began = Instant::now();
        self.0.store(TIMING, Relaxed);
        thread::sleep(length);
        self.0.store(OVER, Relaxed);
        began.elapsed()
    }

    /// Counts an operation that has just ended; false once the run is over.
    #[inline]
    fn count(&self, operations: &mut u64) -> bool {
        let phase = self.0.load(Relaxed);
        *operations += u64::from(phase != WARMING && phase != OVER);
        phase != OVER
    }
}

fn nanos_each(elapsed: Duration, operations: u64) -> f64 {
    elapsed.as_nanos() as f64 / operations.max(1) as f64
}

/// Wall time over all operations.
pub fn threads(count: usize, length: Duration, operation: impl Fn() + Sync) -> f64 {
    let phase = Phase::default();
    thread::scope(|scope| {
        let worker = || {
            let mut operations = 0;
            while phase.count(&mut operations) {
                operation();
            }
            operations
        };
        let workers: Vec<_> = (0..count).map(|_| scope.spawn(worker)).collect();
        let elapsed = phase.conduct(length);
        nanos_each(elapsed, workers.into_iter().map(|it| it.join().expect("no panic")).sum())
    })
}

/// As `threads`, on tokio with a thread for each core.
pub fn tasks<P: Awaited>(count: usize, size: usize, yields: bool, length: Duration) -> f64 {
    let runtime = tokio::runtime::Runtime::new().expect("a runtime");
    let (pool, phase) = (runtime.block_on(P::sized(size)), Phase::default());
    let worker = |_| {
        let (pool, phase) = (pool.clone(), phase.clone());
        runtime.spawn(async move {
            let mut operations = 0;
            while phase.count(&mut operations) {
                let lease = black_box(pool.get().await);
                if yields {
                    tokio::task::yield_now().await;
                }
                drop(lease);
            }
            operations
        })
    };
    let workers: Vec<_> = (0..count).map(worker).collect();
    // A crowd takes a while to queue up.
    thread::sleep(Duration::from_micros(3) * count as u32);
    let elapsed = phase.conduct(length);
    nanos_each(elapsed, workers.into_iter().map(|it| runtime.block_on(it).expect("no panic")).sum())
}

/// Short holds compute; long ones sleep, as a query does.
pub fn hold(time: Duration) {
    if time >= Duration::from_micros(100) {
        return thread::sleep(time);
    }
    let began = Instant::now();
    while began.elapsed() < time {}
}
