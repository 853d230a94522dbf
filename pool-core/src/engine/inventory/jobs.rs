//! The deadlines of the running hooks, and the destroys that are waiting to start.

use crate::clock::Tick;
use crate::engine::effects::Job;
use crate::engine::slots::SlotId;
use crate::engine::step::Step;
use crate::event::Hook;
use std::collections::{BTreeSet, VecDeque};

/// Closing a huge pool must not start a thread for every resource.
const MOST_DESTROYS: usize = 64;

#[derive(Default)]
pub struct Jobs {
    /// The deadlines of the running jobs that are not yet overdue. An `abort` has none.
    deadlines: BTreeSet<(Tick, SlotId)>,
    to_destroy: VecDeque<SlotId>,
    last_reset_began: Tick,
}

impl Jobs {
    pub fn start<W>(&mut self, job: Job, step: &mut Step<'_, W>) {
        if job.hook == Hook::Reset {
            self.last_reset_began = step.now();
        }
        if job.hook != Hook::Abort {
            self.deadlines.insert((job.deadline, job.slot()));
            step.timer.tick_by(job.deadline);
        }
        step.effects.jobs.push(job);
    }

    /// Returns whether the job ended in time.
    pub fn end(&mut self, job: &Job) -> bool {
        self.deadlines.remove(&(job.deadline, job.slot()))
    }

    /// The earliest deadline, and whose it is.
    pub fn first(&self) -> Option<(Tick, SlotId)> {
        self.deadlines.first().copied()
    }

    pub fn take_first(&mut self) -> Option<SlotId> {
        self.deadlines.pop_first().map(|(_, id)| id)
    }

    pub fn last_reset_began(&self) -> Tick {
        self.last_reset_began
    }

    pub fn queue_destroy(&mut self, id: SlotId) {
        self.to_destroy.push_back(id);
    }

    #[inline]
    pub fn has_queued_destroys(&self) -> bool {
        !self.to_destroy.is_empty()
    }

    /// The next resource to destroy, unless too many destroys are `running`.
    #[inline]
    pub fn next_destroy(&mut self, running: usize) -> Option<SlotId> {
        (running < MOST_DESTROYS).then(|| self.to_destroy.pop_front())?
    }
}
