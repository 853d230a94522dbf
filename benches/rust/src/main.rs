//! millpond beside its Rust peers. Prints a row for each case and pool; `BENCH` chooses the cases,
//! and an argument keeps those whose name contains it.

mod load;
mod peers;

use load::{hold, tasks, threads};
use millpond::{Acquire, BoxError, Global};
use peers::{Asyncband, Awaited, Bb8, Blocking, Deadpool, Millpond, Nothing, R2d2};
use std::convert::Infallible;
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::mpsc::{self, TryRecvError::Disconnected, TrySendError};
use std::thread::yield_now;
use std::time::{Duration, Instant};

type Contender<'a> = (&'static str, Box<dyn Fn(Duration) -> f64 + 'a>);

struct Bench {
    rounds: usize,
    length: Duration,
    filter: String,
}

impl Bench {
    /// The contenders take turns, and each keeps its best round.
    fn case<'a>(&self, name: &str, contenders: impl IntoIterator<Item = Contender<'a>>) {
        if !name.contains(&self.filter) {
            return;
        }
        let mut results: Vec<_> = contenders.into_iter().map(|it| (it, f64::INFINITY)).collect();
        for _ in 0..self.rounds {
            results.iter_mut().for_each(|((_, run), best)| *best = best.min(run(self.length)));
        }
        results.iter().for_each(|((pool, _), best)| println!("Rust\t{name}\t{pool}\t{best:.1}"));
    }
}

/// Runs `operation` on a new pool from `make`.
fn on<'a, P: Blocking>(
    count: usize,
    make: impl Fn() -> P + 'a,
    operation: impl Fn(&P) + Sync + 'a,
) -> Contender<'a> {
    let run = move |length| {
        let pool = make();
        threads(count, length, || operation(&pool))
    };
    (P::NAME, Box::new(run))
}

fn blocking<P: Blocking>(count: usize, size: usize) -> Contender<'static> {
    on(count, move || P::sized(size), |pool| drop(black_box(pool.get())))
}

fn holding<P: Blocking>(count: usize, size: usize, time: Duration) -> Contender<'static> {
    on(count, move || P::sized(size), move |pool| drop((pool.get(), hold(time))))
}

fn awaited<P: Awaited>(count: usize, size: usize, yields: bool) -> Contender<'static> {
    (P::NAME, Box::new(move |length| tasks::<P>(count, size, yields, length)))
}

fn async_peers(count: usize, size: usize, yields: bool) -> [Contender<'static>; 3] {
    [awaited::<Asyncband>, awaited::<Deadpool>, awaited::<Bb8>].map(|it| it(count, size, yields))
}

fn everyone(count: usize, size: usize) -> impl Iterator<Item = Contender<'static>> {
    let threaded = [blocking::<Millpond>(count, size), blocking::<R2d2>(count, size)];
    threaded.into_iter().chain(async_peers(count, size, false))
}

fn table(bench: &Bench) {
    bench.case("1 thread", everyone(1, 10));
    bench.case("8 threads, 16 resources", everyone(8, 16));
    bench.case("64 threads, 4 resources", everyone(64, 4));
}

fn forms(bench: &Bench) {
    static GLOBAL: Global<Nothing> = Global::new();
    let (ours, theirs) = (|| <Millpond as Blocking>::sized(10), || R2d2::sized(10));
    let against_get = |name, ours| bench.case(name, [ours, blocking::<R2d2>(1, 10)]);
    let scoped = |pool: &Millpond| drop(pool.with(|it| Ok::<_, BoxError>(black_box(*it))));
    against_get("scoped", on(1, ours, scoped));
    GLOBAL.replace(ours());
    against_get("singleton", on(1, ours, |_| drop(black_box(GLOBAL.acquire()))));
    let timeout = Duration::from_secs(1);
    let timed = |pool: &Millpond| drop(pool.acquire_with(Acquire::new().timeout(timeout)));
    against_get("per-call timeout", on(1, ours, timed));
    let pass = |_: &mut u64, _: &_| Ok::<_, Infallible>(());
    let hooked = || {
        let builder = Millpond::builder(Nothing).reset(pass).validate(pass).is_broken(|_| false);
        builder.build().expect("valid options")
    };
    against_get("reset, is_broken and validate", on(1, hooked, |pool| drop(pool.acquire())));
    let wary = || Millpond::builder(Nothing).validate(pass).validate_after(Duration::ZERO).build();
    let wary = || wary().expect("valid options");
    against_get("validate before every loan", on(1, wary, |pool| drop(pool.acquire())));
    let fifo = || Millpond::builder(Nothing).idle_order(millpond::IdleOrder::Fifo).build();
    against_get("fifo order", on(1, || fifo().expect("valid"), |pool| drop(pool.acquire())));
    bench.case(
        "try_acquire",
        [on(1, ours, |pool| drop(pool.try_acquire())), on(1, theirs, |pool| drop(pool.try_get()))],
    );
    bench.case(
        "stats",
        [
            on(1, ours, |it| _ = black_box(it.stats())),
            on(1, theirs, |it| _ = black_box(it.state())),
        ],
    );
}

fn many_pools<P: Blocking>(count: usize) -> Contender<'static> {
    let run = move |length| {
        let pools: Vec<P> = (0..count).map(|_| P::sized(2)).collect();
        let each = || pools.iter().for_each(|pool| drop(black_box(pool.get())));
        each();
        threads(1, length, each) / count as f64
    };
    (P::NAME, Box::new(run))
}

/// Takes every resource, then returns them all.
fn whole_pool<P: Blocking>(size: usize) -> Contender<'static> {
    let run = move |length| {
        let pool = P::sized(size);
        let all = || drop(black_box(Vec::from_iter((0..size).map(|_| pool.get()))));
        all();
        threads(1, length, all) / size as f64
    };
    (P::NAME, Box::new(run))
}

/// Both ends poll the channel, since sleeping on it would cost ten times what any pool does.
fn released_elsewhere<P: Blocking>() -> Contender<'static> {
    let run = |length| {
        let (pool, (sender, receiver)) = (P::sized(64), mpsc::sync_channel(32));
        let send = move || {
            let mut lease = pool.get();
            while let Err(TrySendError::Full(unsent)) = sender.try_send(lease) {
                lease = unsent;
                yield_now();
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while !matches!(receiver.try_recv().inspect_err(|_| yield_now()), Err(Disconnected))
                {
                }
            });
            threads(1, length, send)
        })
    };
    (P::NAME, Box::new(run))
}

fn shapes(bench: &Bench) {
    for (count, size) in
        [(1, 1), (2, 1), (3, 7), (23, 5), (64, 1), (64, 16), (64, 10_000), (300, 2)]
    {
        bench.case(&format!("{count} on a pool of {size}"), everyone(count, size));
    }
    for (count, size, micros) in [(2, 16, 10), (16, 4, 10), (64, 16, 1000)] {
        let both = [holding::<Millpond>, holding::<R2d2>];
        let name = format!("{count} threads, {size} resources, {micros} µs holds");
        bench.case(&name, both.map(|it| it(count, size, Duration::from_micros(micros))));
    }
    for (count, size) in [(1, 10), (8, 16), (64, 4), (10_000, 16), (100_000, 16)] {
        let yields = count > 1;
        let all = [awaited::<Millpond>(count, size, yields)].into_iter();
        let name =
            format!("{count} tasks, {size} resources{}", if yields { ", yielding" } else { "" });
        bench.case(&name, all.chain(async_peers(count, size, yields)));
    }
    for size in [16, 1000, 10_000] {
        let name = format!("all of {size} resources in turn");
        bench.case(&name, [whole_pool::<Millpond>(size), whole_pool::<R2d2>(size)]);
    }
    for count in [10, 100, 1000] {
        let name = format!("one thread on {count} pools");
        bench.case(&name, [many_pools::<Millpond>(count), many_pools::<R2d2>(count)]);
    }
    let both = [released_elsewhere::<Millpond>(), released_elsewhere::<R2d2>()];
    bench.case("release on another thread", both);
}

/// One run gives all three figures, since the best of several would flatter the tail.
fn saturation<P: Blocking>(bench: &Bench) {
    let name = "64 threads, 4 resources, 100 µs holds";
    if !name.contains(&bench.filter) {
        return;
    }
    let (pool, waits) = (P::sized(4), Mutex::new(Vec::new()));
    let each = threads(64, bench.length * 20, || {
        let began = Instant::now();
        let lease = pool.get();
        let waited = began.elapsed();
        hold(Duration::from_micros(100));
        drop(lease);
        waits.lock().expect("no panic").push(waited.as_nanos() as f64);
    });
    let mut waits = waits.into_inner().expect("no panic");
    waits.sort_by(f64::total_cmp);
    let mean = waits.iter().sum::<f64>() / waits.len() as f64;
    let tail = waits[waits.len() * 999 / 1000];
    for (what, nanos) in [("", each), (": mean wait", mean), (": 99.9th percentile wait", tail)] {
        println!("Rust\t{name}{what}\t{}\t{nanos:.1}", P::NAME);
    }
}

fn main() {
    let mode = std::env::var("BENCH").unwrap_or("table".into());
    let (rounds, millis) = match mode.as_str() {
        "table" => (5, 300),
        "wide" => (3, 120),
        "smoke" => (1, 2),
        _ => panic!("BENCH must be table, wide or smoke"),
    };
    let filter = std::env::args().nth(1).unwrap_or_default();
    let bench = Bench { rounds, length: Duration::from_millis(millis), filter };
    if mode != "wide" {
        table(&bench);
    }
    if mode != "table" {
        forms(&bench);
        shapes(&bench);
        saturation::<Millpond>(&bench);
        saturation::<R2d2>(&bench);
    }
}
