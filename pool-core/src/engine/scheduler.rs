//! Decides what the threads that all of a process's threaded pools share do next. It starts no thread,
//! takes no lock and reads no clock.
//!
//! There is one timer, and up to [`MOST_WORKERS`] workers, among which the pools take turns. A task that
//! has run for [`BLOCKED_AFTER`] is taken to be blocked, and its worker stops counting. So hooks that hang
//! cost a thread each, within their own pool's limits, and cannot starve another pool. The timer only
//! keeps time: a tick may run user code, so it is a task too.
//!
//! A driver keeps one scheduler under a lock. After each change it carries out every
//! [`next_order`](Scheduler::next_order).
//!
//! | Thread | Repeats |
//! |---|---|
//! | a worker | [`arrive`](Scheduler::arrive); [`take`](Scheduler::take) and [`finish`](Scheduler::finish) while there are tasks; [`rest`](Scheduler::rest), sleep, and [`leave`](Scheduler::leave) |
//! | the timer | the orders; [`rest_timer`](Scheduler::rest_timer), and sleep |

use crate::clock::{Span, Tick};
use crate::error::{Cause, Error, ErrorKind};
use crate::text::Plain;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

/// As many as the destroys that one pool runs at once.
const MOST_WORKERS: usize = 64;
/// Workers beyond those that only ticks may use, so that busy workers make no deadline late.
const TICK_WORKERS: usize = 4;
/// This is also the longest that one pool's hung hooks can delay another's.
const BLOCKED_AFTER: Span = Span::millis(50);
/// How long a worker with no task waits for one before it ends.
const LINGER: Duration = Duration::from_secs(1);
/// How long after the system refuses a thread another is asked for.
pub const RETRY_THREAD_AFTER: Duration = Duration::from_millis(50);

/// Tells a process's pools apart; see [`Engine::key`](super::Engine::key).
pub type PoolKey = u64;

/// What the driver must do for the scheduler. `W` is its means to wake one worker.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub enum Order<W> {
    /// Start a thread. If that fails, call [`Scheduler::refused`]; see also [`Scheduler::started`].
    Start(Role),
    /// Wake this resting worker.
    WakeWorker(W),
    /// Wake the timer.
    WakeTimer,
}

/// What a thread is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Role {
    Worker,
    Timer,
}

/// A task that is running. Give it to [`Scheduler::finish`].
#[derive(Debug)]
#[must_use]
pub struct Running {
    pool: PoolKey,
    serial: u64,
    is_tick: bool,
}

/// One pool's share of the work. It exists only while the pool has some.
struct Lane<T> {
    queued: VecDeque<T>,
    /// Its tasks and ticks that are queued or running.
    unfinished: usize,
    deadline: Tick,
}

#[derive(Clone, Copy, PartialEq)]
enum Timer {
    Absent,
    Awake,
    AsleepUntil(Tick),
}

/// The decisions for one process's threads. `T` is a task.
pub struct Scheduler<T, W> {
    lanes: BTreeMap<PoolKey, Lane<T>>,
    /// The pools that have a task queued, in the order of their turns.
    turns: VecDeque<PoolKey>,
    deadlines: BTreeMap<(Tick, PoolKey), T>,
    due_ticks: VecDeque<(PoolKey, T)>,
    /// Ticks that are due or running. Each will most likely set a new deadline.
    unfinished_ticks: usize,
    /// The running tasks that are not blocked, oldest first: when each will be, and its serial.
    unblocked: VecDeque<(Tick, u64)>,
    last_serial: u64,
    /// The last to rest is the first to be woken, so that the surplus ends.
    resting: Vec<W>,
    /// One worker is called at a time, and it calls the next, so quick tasks need few threads.
    is_worker_coming: bool,
    timer: Timer,
    /// For each role whose last thread was refused, when to ask again.
    retry_at: [Option<Tick>; 2],
}

impl<T, W> Default for Scheduler<T, W> {
    fn default() -> Self {
        Self {
            lanes: BTreeMap::new(),
            turns: VecDeque::new(),
            deadlines: BTreeMap::new(),
            due_ticks: VecDeque::new(),
            unfinished_ticks: 0,
            unblocked: VecDeque::new(),
            last_serial: 0,
            resting: Vec::new(),
            is_worker_coming: false,
            timer: Timer::Absent,
            retry_at: [None; 2],
        }
    }
}

/// The pools' side.
impl<T, W> Scheduler<T, W> {
    /// Queues a task behind the pool's others.
    pub fn submit(&mut self, pool: PoolKey, task: T) {
        let lane = self.lane(pool);
        lane.unfinished += 1;
        lane.queued.push_back(task);
        if lane.queued.len() == 1 {
            self.turns.push_back(pool);
        }
    }

    /// Has `tick` run once, at `deadline`, in place of the pool's earlier one. Both may be dropped here.
    pub fn set_deadline(&mut self, pool: PoolKey, deadline: Tick, tick: T) {
        let earlier = std::mem::replace(&mut self.lane(pool).deadline, deadline);
        self.deadlines.remove(&(earlier, pool));
        if deadline != Tick::NEVER {
            self.deadlines.insert((deadline, pool), tick);
        }
        self.remove_if_unused(pool);
    }

    /// Whether one of the pool's tasks is queued or running.
    pub fn is_busy(&self, pool: PoolKey) -> bool {
        self.lanes.get(&pool).is_some_and(|lane| lane.unfinished > 0)
    }

    fn lane(&mut self, pool: PoolKey) -> &mut Lane<T> {
        let new = || Lane { queued: VecDeque::new(), unfinished: 0, deadline: Tick::NEVER };
        self.lanes.entry(pool).or_insert_with(new)
    }

    fn remove_if_unused(&mut self, pool: PoolKey) {
        if !self.is_busy(pool) && self.lane(pool).deadline == Tick::NEVER {
            self.lanes.remove(&pool);
        }
    }
}

/// Starting and waking threads.
impl<T, W> Scheduler<T, W> {
    /// The next thing that the driver must do, until there is none.
    pub fn next_order(&mut self, now: Tick) -> Option<Order<W>> {
        self.catch_up(now);
        for role in [Role::Worker, Role::Timer] {
            if !self.lacks(role) {
                self.retry_at[role as usize] = None;
            }
        }
        let may_start = self.retry_at.map(|retry_at| retry_at.is_none_or(|at| at <= now));
        // With no pool left to serve, the resting workers are woken to end.
        if !self.is_worker_coming && (self.can_start_task() || self.lanes.is_empty()) {
            let start = may_start[Role::Worker as usize] && self.can_start_task();
            let order = self.resting.pop().map(Order::WakeWorker);
            if let Some(order) = order.or(start.then_some(Order::Start(Role::Worker))) {
                self.is_worker_coming = true;
                return Some(order);
            }
        }
        let order = match (self.timer, self.timer_due()) {
            (Timer::Absent, Some(_)) if may_start[Role::Timer as usize] => {
                Order::Start(Role::Timer)
            }
            (Timer::AsleepUntil(until), due) if due.is_none_or(|it| it < until) => Order::WakeTimer,
            _ => return None,
        };
        self.timer = Timer::Awake;
        Some(order)
    }

    /// The system has refused a thread. Whoever waits meanwhile should ask for orders every
    /// [`RETRY_THREAD_AFTER`], in case there is no timer to do so.
    pub fn refused(&mut self, role: Role, now: Tick) {
        self.retry_at[role as usize] = Some(now + Some(RETRY_THREAD_AFTER).into());
        match role {
            Role::Worker => self.is_worker_coming = false,
            Role::Timer => self.timer = Timer::Absent,
        }
    }

    /// A thread has started. This need be said only while one is [lacking](Self::lacks).
    pub fn started(&mut self, role: Role) {
        self.retry_at[role as usize] = None;
    }

    /// Whether work is held up because a thread for `role` was refused.
    pub fn lacks(&self, role: Role) -> bool {
        self.retry_at[role as usize].is_some()
            && match role {
                Role::Worker => self.can_start_task(),
                Role::Timer => self.timer_due().is_some(),
            }
    }

    fn catch_up(&mut self, now: Tick) {
        while self.unblocked.front().is_some_and(|&(blocked_at, _)| blocked_at <= now) {
            self.unblocked.pop_front();
        }
        while let Some(first) = self.deadlines.first_entry().filter(|it| it.key().0 <= now) {
            let ((_, pool), tick) = first.remove_entry();
            let lane = self.lane(pool);
            (lane.deadline, lane.unfinished) = (Tick::NEVER, lane.unfinished + 1);
            self.unfinished_ticks += 1;
            self.due_ticks.push_back((pool, tick));
        }
    }

    fn has_queued_task(&self) -> bool {
        !self.due_ticks.is_empty() || !self.turns.is_empty()
    }

    fn can_start_task(&self) -> bool {
        let extra = if self.due_ticks.is_empty() { 0 } else { TICK_WORKERS };
        self.has_queued_task() && self.unblocked.len() < MOST_WORKERS + extra
    }

    /// When the timer must next wake; `None` if it is not needed.
    fn timer_due(&self) -> Option<Tick> {
        let deadline = self.deadlines.first_key_value().map(|(&(deadline, _), _)| deadline);
        let next_worker = if !self.has_queued_task() || self.is_worker_coming {
            None
        } else if self.can_start_task() {
            self.retry_at[Role::Worker as usize]
        } else {
            self.unblocked.front().map(|&(blocked_at, _)| blocked_at)
        };
        let after_ticks = (self.unfinished_ticks > 0).then_some(Tick::NEVER);
        [deadline, next_worker, after_ticks].into_iter().flatten().min()
    }
}

/// The threads' side.
impl<T, W: PartialEq> Scheduler<T, W> {
    /// A worker that was started or woken is here.
    pub fn arrive(&mut self) {
        self.is_worker_coming = false;
    }

    /// The task that a worker must run now, once it has carried out the orders.
    pub fn take(&mut self, now: Tick) -> Option<(T, Running)> {
        self.catch_up(now);
        self.can_start_task().then_some(())?;
        let is_tick = !self.due_ticks.is_empty();
        let (pool, task) = self.due_ticks.pop_front().or_else(|| self.take_turn())?;
        self.last_serial += 1;
        self.unblocked.push_back((now + BLOCKED_AFTER, self.last_serial));
        Some((task, Running { pool, serial: self.last_serial, is_tick }))
    }

    fn take_turn(&mut self) -> Option<(PoolKey, T)> {
        let pool = self.turns.pop_front()?;
        let queued = &mut self.lane(pool).queued;
        let task = queued.pop_front()?;
        if queued.is_empty() {
            queued.shrink_to_fit();
        } else {
            self.turns.push_back(pool);
        }
        Some((pool, task))
    }

    /// A tick that the timer must run itself, since no worker can be had.
    pub fn take_for_timer(&mut self, now: Tick) -> Option<(T, Running)> {
        (self.lacks(Role::Worker) && !self.due_ticks.is_empty()).then(|| self.take(now))?
    }

    /// A task has ended, and has been dropped.
    pub fn finish(&mut self, running: Running) {
        self.unblocked.retain(|&(_, serial)| serial != running.serial);
        self.unfinished_ticks -= usize::from(running.is_tick);
        self.lane(running.pool).unfinished -= 1;
        self.remove_if_unused(running.pool);
    }

    /// A worker has no task. It must sleep for this long unless it is woken, or with `None` end.
    pub fn rest(&mut self, worker: W) -> Option<Duration> {
        (!self.lanes.is_empty()).then(|| self.resting.push(worker)).map(|()| LINGER)
    }

    /// Whether a worker has yet to be called since it began to rest.
    pub fn is_resting(&self, worker: &W) -> bool {
        self.resting.iter().rev().any(|it| it == worker)
    }

    /// A worker's sleep is over. Returns whether it must end; otherwise it has been called.
    pub fn leave(&mut self, worker: &W) -> bool {
        let place = self.resting.iter().rposition(|it| it == worker);
        place.map(|at| self.resting.remove(at)).is_some()
    }

    /// The timer has carried out the orders. It must sleep until then unless it is woken, or with `None`
    /// end.
    pub fn rest_timer(&mut self) -> Option<Tick> {
        let due = self.timer_due();
        self.timer = due.map_or(Timer::Absent, Timer::AsleepUntil);
        due
    }
}

/// The error for a caller of the pool `name` while a thread is [lacking](Scheduler::lacks). `error` is the
/// timeout that it was about to get; without one, it cannot wait at all.
pub fn blame_refused_thread(name: &str, error: Option<Error>, refusal: Cause) -> Error {
    let why = format!("the system refused a new thread: {}", Plain(&refusal.to_string()));
    match error {
        Some(error) if error.kind() == ErrorKind::AcquireTimeout => Error::new(
            error.kind(),
            format!("{error}; {why}"),
            error.cause().cloned().or(Some(refusal)),
        ),
        Some(error) => error,
        None => {
            let message = format!("pool \"{}\": cannot wait, because {why}", Plain(name));
            Error::new(ErrorKind::Unavailable, message, Some(refusal))
        }
    }
}
