//! The figures and messages that describe the whole pool.

use super::Ledger;
use crate::clock::Tick;
use crate::engine::inventory::State;
use crate::engine::queue::{Goal, WaiterId};
use crate::engine::step::Step;
use crate::error::Error;
use crate::stats::{CloseReport, ResourceInfo, Stats};
use crate::text::Roughly;

/// `stats` must read each hot slot, so it cools all but this many, and the next call is cheap.
const MOST_HOT_SLOTS_READ: usize = 16;

impl<W: Clone> Ledger<W> {
    pub fn stats(&mut self) -> Stats {
        self.idle.cool_beyond(MOST_HOT_SLOTS_READ, &mut self.inventory.resources);
        self.read_stats()
    }

    fn read_stats(&self) -> Stats {
        let (resources, limits) = (&self.inventory.resources, self.inventory.limits());
        let (hot_idle, claims) = self.idle.hot_idle_and_claims(resources);
        let (waited, wait_time) = self.queue.totals();
        Stats {
            size: resources.unstuck() - resources.count(State::Creating),
            idle: resources.count(State::Idle) + hot_idle + resources.resetting(),
            in_use: resources.count(State::Lent) + resources.count(State::Hot) - hot_idle,
            creating: resources.count(State::Creating),
            waiting: self.queue.borrowers(),
            stuck: resources.stuck(),
            breaker_open: self.supply.breaker().is_open(),
            min_size: limits.min_size,
            max_size: limits.max_size,
            max_idle: limits.max_idle.min(limits.max_size),
            waited,
            wait_time,
            ..self.reporter.totals(resources.loans() + claims)
        }
    }

    pub fn snapshot(&self, now: Tick) -> Vec<ResourceInfo> {
        let mut rows: Vec<_> =
            self.inventory.resources.iter().map(|(_, it)| it.describe(now)).collect();
        rows.sort_unstable_by_key(|row| row.id);
        rows
    }

    pub(super) fn close_report(&self, now: Tick) -> CloseReport {
        CloseReport { outstanding: self.inventory.resources.total(), resources: self.snapshot(now) }
    }

    /// What the pool's resources are doing, for an error's message.
    #[cold]
    pub(super) fn describe_counts(&self) -> String {
        let (stats, resources) = (self.read_stats(), &self.inventory.resources);
        let mut text =
            format!("{} of {} in use, {} waiting", stats.in_use, stats.max_size, stats.waiting);
        for (count, label) in [
            (stats.creating, "being created"),
            (resources.resetting(), "being reset"),
            (resources.count(State::Validating), "being validated"),
            (resources.retiring(), "being destroyed"),
            (stats.stuck, "stuck in a hook"),
        ] {
            if count > 0 {
                text += &format!(", {count} {label}");
            }
        }
        text
    }

    /// Reports the timeout of a waiter that is still queued, once `holders` has been refreshed.
    pub(super) fn timed_out(&mut self, id: WaiterId, step: &mut Step<'_, W>) -> Error {
        let (now, waiter) = (step.now(), self.queue.get(id));
        let lack = if waiter.goal == Goal::Loan { "nothing free" } else { "not open" };
        let waited = Roughly((now - self.queue.asked_at(id)).into());
        let holders = self.holders.describe(&waiter.borrower, &self.inventory.resources, now);
        let text = format!("{lack} after {waited} ({}){holders}", self.describe_counts());
        self.reporter.timed_out(text, self.supply.breaker(), step)
    }
}
