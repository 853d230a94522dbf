//! Operations on the whole pool: open, resize, retire, observe and close.

use super::Ledger;
use crate::clock::{Span, Timeout};
use crate::engine::effects::Outcome;
use crate::engine::inventory::State;
use crate::engine::queue::Goal;
use crate::engine::request::{CloseWait, Ticket};
use crate::engine::step::Step;
use crate::error::Error;
use crate::stats::CloseReport;

const CLOSE_TIMEOUT: Span = Span::secs(30);
const CLOSE_WAITS: [CloseWait; 3] = [CloseWait::Everything, CloseWait::Hooks, CloseWait::Destroys];

impl<W: Clone> Ledger<W> {
    pub fn open(
        &mut self,
        timeout: Timeout,
        resume: Option<Ticket>,
        name: impl FnOnce() -> W,
        step: &mut Step<'_, W>,
    ) -> Result<Option<Ticket>, Error> {
        if self.config().is_closed() {
            return Err(self.reporter.closed());
        }
        if self.inventory.is_opened() {
            return Ok(None);
        }
        if !self.queue.has_open() {
            self.supply.promise_attempt();
        }
        let timeout = resume.map_or(timeout, |earlier| earlier.deadline.after(step.now()).into());
        let timeout = timeout.or(self.config().options.acquire_timeout);
        Ok(Some(self.queue.wait_for_open_or_close(name(), Goal::Open, timeout, step)))
    }

    pub fn resize(
        &mut self,
        min_size: Option<usize>,
        max_size: Option<usize>,
        step: &mut Step<'_, W>,
    ) -> Result<(), Error> {
        if self.config().is_closed() {
            return Err(self.reporter.closed());
        }
        self.inventory.resize(min_size, max_size)?;
        self.sweep(step);
        Ok(())
    }

    pub fn retire_all(&mut self, step: &mut Step<'_, W>) {
        self.inventory.mark_all_for_retirement();
        self.supply.retry_at_once(&self.inventory, step.now());
        self.sweep(step);
    }

    pub fn set_observed(&mut self, is_observed: bool) {
        self.config().set_observed(is_observed);
        if is_observed {
            self.idle.cool_all(&mut self.inventory.resources);
        }
    }

    pub fn begin_close(&mut self, step: &mut Step<'_, W>) {
        self.config().close();
        let error = self.reporter.closed();
        while let Some(id) = self.queue.first().or(self.queue.waiting_for(Goal::Open)) {
            self.queue.wake(id, Outcome::Failed(error.clone()), step);
        }
        self.sweep(step);
    }

    pub fn close(
        &mut self,
        until: CloseWait,
        timeout: Timeout,
        name: impl FnOnce() -> W,
        step: &mut Step<'_, W>,
    ) -> Result<CloseReport, Ticket> {
        self.begin_close(step);
        if self.has_drained(until) {
            return Ok(self.close_report(step.now()));
        }
        let timeout = timeout.or(CLOSE_TIMEOUT);
        Err(self.queue.wait_for_open_or_close(name(), Goal::Close(until), timeout, step))
    }

    /// Wakes each caller of `open` or `close` whose wait is over.
    #[inline(never)]
    pub(super) fn answer_open_and_close(&mut self, step: &mut Step<'_, W>) {
        while let Some(id) = self.queue.waiting_for(Goal::Open) {
            let breaker = self.supply.breaker();
            if self.inventory.is_opened() {
                self.queue.wake(id, Outcome::Opened, step);
            } else if breaker.is_open()
                && self.inventory.resources.undecided() == 0
                && !self.supply.owes_attempt(&self.inventory)
            {
                self.queue.wake(id, Outcome::Failed(self.reporter.unavailable(breaker)), step);
            } else {
                break;
            }
        }
        for until in CLOSE_WAITS {
            while self.has_drained(until)
                && let Some(id) = self.queue.waiting_for(Goal::Close(until))
            {
                let report = self.close_report(step.now());
                self.queue.wake(id, Outcome::Closed(report.into()), step);
            }
        }
    }

    fn has_drained(&self, until: CloseWait) -> bool {
        let resources = &self.inventory.resources;
        match until {
            CloseWait::Everything => resources.total() == 0,
            CloseWait::Hooks => resources.unstuck() == resources.count(State::Lent),
            CloseWait::Destroys => resources.retiring() + resources.resetting() == 0,
        }
    }
}
