//! The virtual driver as a stage for scripts: each call runs the agenda until it has its answer.

use super::{Caller, Sim, later, thread};
use crate::fake::Fake;
use crate::script::{self, Stage};
use millpond::engine::{CloseWait, Engine, Options, Outcome, Request, Tick, Value};
use millpond::{Ending, Error, Stats, Timeout};
use std::ops::DerefMut;
use std::time::Duration;

impl Stage for Sim {
    fn new(options: Options, fake: Fake) -> Self {
        Self::seeded(options, fake, Duration::ZERO, 1)
    }

    fn fake(&mut self) -> impl DerefMut<Target = Fake> {
        &mut self.fake
    }

    fn start(&mut self, timeout: Timeout, priority: i32) -> usize {
        self.request(Request { timeout, priority, ..thread() })
    }

    fn outcome(&mut self, caller: usize) -> Result<u64, Error> {
        self.run_while(|sim| sim.is_waiting(caller));
        match &self.callers[caller] {
            Caller::Holding(loan) => Ok(loan.handle() as u64),
            Caller::Finished(Outcome::Opened) => Ok(0),
            Caller::Finished(Outcome::Failed(error)) => Err(error.clone()),
            other => panic!("no outcome: {other:?}"),
        }
    }

    fn try_acquire(&mut self) -> Option<usize> {
        self.try_as(thread().borrower)
    }

    fn end(&mut self, caller: usize, ending: Ending, wait: bool) {
        self.release(caller, ending);
        self.run_while(|sim| wait && matches!(sim.callers[caller], Caller::Releasing(_)));
    }

    fn scope(&mut self, ending: Ending) -> u64 {
        let (caller, number) = self.acquire();
        self.end(caller, ending, true);
        number
    }

    fn open(&mut self) -> Result<(), Error> {
        let caller = self.start_open(Timeout::Default);
        self.outcome(caller).map(drop)
    }

    fn resize(&mut self, max_size: usize) {
        let max_size = Some(Value::Int(max_size as i128));
        self.drive(|engine, effects| engine.resize(max_size, None, effects)).unwrap();
    }

    fn retire_all(&mut self) {
        self.drive(Engine::retire_all);
    }

    fn start_close(&mut self, timeout: Timeout) -> usize {
        self.close_for(CloseWait::Everything, timeout)
    }

    fn outstanding(&mut self, closer: usize) -> usize {
        self.run_while(|sim| sim.is_waiting(closer));
        let Caller::Finished(Outcome::Closed(report)) = &self.callers[closer] else { panic!() };
        assert_eq!(report.outstanding, report.resources.len());
        report.outstanding
    }

    fn stats(&mut self) -> Stats {
        self.engine.stats()
    }

    fn sleep(&mut self, time: Duration) {
        let until = later(self.now(), time);
        while self.step_by(until) {}
        self.jump_to(until);
    }

    fn lift(&mut self) {
        self.lift_replies();
        for work in self.agenda.split_off(&(Tick::NEVER, 0)).into_values() {
            self.schedule(Some(Duration::ZERO), work);
        }
    }
}

/// Every test ends by checking that its pool is whole.
impl Drop for Sim {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.facts = None;
            self.end_whole();
        }
    }
}

#[test]
fn shared_scenarios_pass_on_the_virtual_clock() {
    script::play_all::<Sim>();
}
