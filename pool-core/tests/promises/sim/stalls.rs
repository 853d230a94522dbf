//! Freezing the virtual process, and checking that no hook is charged for that.

use super::{Sim, later};
use crate::fake::ms;
use millpond::engine::{SlotId, Tick};
use std::time::Duration;

impl Sim {
    /// Moves the clock on, though things are due meanwhile.
    pub fn stall(&mut self, time: Duration) {
        self.stalls.push(self.now()..later(self.now(), time));
        self.jump_to(later(self.now(), time));
    }

    /// How long each stall since `began` has lasted.
    pub fn stalls_since(&self, began: Tick) -> impl Iterator<Item = Duration> {
        self.stalls.iter().map(move |stall| stall.end.after(stall.start.max(began)).unwrap())
    }

    pub(super) fn check_hook_had_its_time(&self, slot: SlotId) {
        let times = &self.hook_times[&slot];
        // The start of each stall goes unseen: a fifth of the timeout, and the timer's slack.
        let unseen = times.end.after(times.start).unwrap() / 5 + ms(20);
        let owed = self.stalls_since(times.start).map(|stall| stall.saturating_sub(unseen)).sum();
        assert!(self.now() >= later(times.end, owed), "a hook was charged for a stall");
    }
}
