//! The slow path: everything that needs more than one slot, under one mutex.
//!
//! Each file adds the methods for one concern. An event changes what it must, and `settle`
//! then does whatever has become possible, so no event needs to know who is waiting for it.

mod breaker;
mod charter;
mod diagnosis;
mod hot;
mod idle;
mod jobs;
mod lending;
mod lifecycle;
mod outages;
mod polling;
mod resets;
mod resources;
mod returns;
mod step;
mod supply;
mod timer;
mod waiters;

pub(super) use charter::Charter;
pub(super) use step::Step;

use super::ordered::Ordered;
use super::{Clock, Effects, SlotId, Tick};
use crate::options::Limits;
use crate::stats::Stats;
use breaker::Breaker;
use diagnosis::Census;
use resources::Resources;
use std::cell::Cell;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use supply::Supply;
use waiters::Waiters;

pub(super) struct Ledger<W> {
    charter: Arc<Charter>,
    limits: Limits,
    resources: Resources,
    waiters: Waiters<W>,

    /// Slots that callers may move without the ledger, the newest last. Empty while anyone is queued,
    /// unless `overtaking_until` is set.
    hot: Ordered<()>,
    /// Where in `hot` the last search stopped.
    searched_to: SlotId,
    /// The other idle slots, by `trusted_in` and `trusted_at`: if the last needs validating, all do.
    shelf: Ordered<(u64, Tick)>,
    /// Resources whose reset has been sent and its reply not read, the newest last.
    unread: VecDeque<SlotId>,
    /// When a job last began to finish a reset.
    last_reset_job: Tick,
    /// While set, the first waiter has been nudged, and running threads may take what is returned.
    overtaking_until: Option<Tick>,
    /// Counts up from 1 each time that the idle resources become suspect.
    suspicions: u64,
    wall_offset: Option<i64>,
    /// Resources with a serial up to this were retired by `retire_all`.
    retired_through: u64,

    supply: Supply,
    breaker: Breaker,
    last_sound_return: Tick,
    /// Of the running jobs that are not yet overdue, `abort` apart.
    job_deadlines: BTreeSet<(Tick, SlotId)>,
    /// Waiting their turn to be destroyed.
    condemned: VecDeque<SlotId>,

    /// When the driver will next call `tick`.
    next_tick: Tick,
    next_sweep: Tick,
    earliest_sweep: Tick,

    /// Only its totals are kept up, and `acquired` leaves out claims on slots that are still hot.
    totals: Stats,
    /// Undoing a loan lowers `totals.acquired`, but a total that was reported never falls.
    acquired_floor: Cell<u64>,
    census: Option<Census>,
    jitter: fastrand::Rng,
}

impl<W: Clone> Ledger<W> {
    pub fn new(charter: &Arc<Charter>) -> Self {
        // With the process id, since forked children would otherwise all expire and retry in step.
        let seed = || fastrand::u64(..) ^ u64::from(std::process::id());
        Self {
            charter: charter.clone(),
            limits: charter.limits(),
            resources: Resources::default(),
            waiters: Waiters::new(),
            hot: Ordered::new(),
            searched_to: 0,
            shelf: Ordered::new(),
            unread: VecDeque::new(),
            last_reset_job: Tick(0),
            overtaking_until: None,
            suspicions: 1,
            wall_offset: None,
            retired_through: 0,
            supply: Supply::default(),
            breaker: Breaker::new(charter.options.breaker_threshold),
            last_sound_return: Tick(0),
            job_deadlines: BTreeSet::new(),
            condemned: VecDeque::new(),
            next_tick: Tick::NEVER,
            next_sweep: Tick::NEVER,
            earliest_sweep: Tick(0),
            totals: Stats::default(),
            acquired_floor: Cell::new(0),
            census: None,
            jitter: fastrand::Rng::with_seed(charter.seed.unwrap_or_else(seed)),
        }
    }

    /// Applies one event, then whatever follows from it.
    #[inline]
    pub fn apply<T>(
        &mut self,
        clock: &dyn Clock,
        effects: &mut Effects<W>,
        event: impl FnOnce(&mut Self, &mut Step<'_, W>) -> T,
    ) -> T {
        let step = &mut Step::new(clock, effects);
        let result = event(self, step);
        self.settle(step);
        result
    }

    /// Does everything that the last event has made possible.
    #[inline]
    fn settle(&mut self, step: &mut Step<'_, W>) {
        self.serve(step);
        self.supply_for(self.demand(), step);
        if self.breaker.is_open() {
            self.shed(step);
        }
        if !self.condemned.is_empty() {
            self.start_destroys(step);
        }
        if self.waiters.has_watchers() {
            self.answer_watchers(step);
        }
        if self.resources.total() == 0 {
            self.rest(step);
        }
    }

    /// A time to judge ages by.
    #[inline]
    fn latest(&self, step: &mut Step<'_, W>) -> Tick {
        step.latest(self.charter.lag)
    }
}
