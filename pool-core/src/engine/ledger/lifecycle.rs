//! Operations on the whole pool: open, resize, retire and close.

use super::resources::State;
use super::waiters::{Goal, Waiter};
use super::{Ledger, Step};
use crate::engine::{Borrower, CloseWait, Outcome, Site, Span, Ticket, Timeout};
use crate::error::Error;
use crate::stats::CloseReport;

const CLOSE_TIMEOUT: Span = Span::secs(30);
const CLOSE_WAITS: [CloseWait; 3] = [CloseWait::Everything, CloseWait::Hooks, CloseWait::Destroys];

impl<W: Clone> Ledger<W> {
    fn watch(&mut self, goal: Goal, name: W, timeout: Span, step: &mut Step<'_, W>) -> Ticket {
        let since = step.now();
        let waiter = Waiter::new(name, goal, Borrower::task(Site::UNKNOWN), since);
        self.tick_by(since + timeout, step);
        self.waiters.insert(waiter, 0, since, since + timeout)
    }

    pub fn open(
        &mut self,
        timeout: Timeout,
        resume: Option<Ticket>,
        name: impl FnOnce() -> W,
        step: &mut Step<'_, W>,
    ) -> Result<Option<Ticket>, Error> {
        if self.charter.is_closed() {
            return Err(self.closed());
        }
        let timeout = resume.map_or(timeout, |earlier| earlier.deadline.after(step.now()).into());
        let timeout = timeout.or(self.charter.options.acquire_timeout);
        Ok((!self.is_opened()).then(|| self.watch(Goal::Open, name(), timeout, step)))
    }

    fn is_opened(&self) -> bool {
        self.resources.live() >= self.size_to_open() + self.supply.on_trial
    }

    pub(super) fn size_to_open(&self) -> usize {
        self.limits.min_size.max(1)
    }

    pub(super) fn answer_watchers(&mut self, step: &mut Step<'_, W>) {
        while let Some(index) = self.waiters.watching(Goal::Open) {
            if self.is_opened() {
                step.effects.wakes.push((self.waiters.remove(index).name, Outcome::Opened));
            } else if self.breaker.is_open() && self.attempts() == 0 {
                self.fail(index, self.unavailable(), step);
            } else {
                break;
            }
        }
        for until in CLOSE_WAITS {
            while self.has_drained(until)
                && let Some(index) = self.waiters.watching(Goal::Close(until))
            {
                let outcome = Outcome::Closed(self.close_report(step).into());
                step.effects.wakes.push((self.waiters.remove(index).name, outcome));
            }
        }
    }

    pub fn resize(
        &mut self,
        min_size: Option<usize>,
        max_size: Option<usize>,
        step: &mut Step<'_, W>,
    ) -> Result<(), Error> {
        if self.charter.is_closed() {
            return Err(self.closed());
        }
        let min_size = min_size.unwrap_or(self.limits.min_size);
        self.limits =
            self.charter.options.limits(min_size, max_size.unwrap_or(self.limits.max_size))?;
        self.charter.keep(self.limits);
        self.sweep(step);
        Ok(())
    }

    pub fn retire_all(&mut self, step: &mut Step<'_, W>) {
        self.retired_through = self.resources.last_serial();
        self.supply.stop_counting_beyond(0);
        // Whatever made creates fail may be what the caller has just put right.
        self.breaker.start_round(step.now());
        self.sweep(step);
    }

    pub fn begin_close(&mut self, step: &mut Step<'_, W>) {
        self.charter.close();
        let error = self.closed();
        while let Some(index) = self.waiters.first().or(self.waiters.watching(Goal::Open)) {
            self.fail(index, error.clone(), step);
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
            return Ok(self.close_report(step));
        }
        Err(self.watch(Goal::Close(until), name(), timeout.or(CLOSE_TIMEOUT), step))
    }

    fn has_drained(&self, until: CloseWait) -> bool {
        let resources = &self.resources;
        match until {
            CloseWait::Everything => resources.total() == 0,
            CloseWait::Hooks => resources.unstuck() == resources.count(State::Lent),
            CloseWait::Destroys => resources.retiring() + resources.resetting() == 0,
        }
    }

    pub(super) fn close_report(&self, step: &mut Step<'_, W>) -> CloseReport {
        CloseReport { outstanding: self.resources.total(), resources: self.snapshot(step.now()) }
    }
}
