//! The part of the simulation's referee that watches whom the breaker fails, and how often it retries.

use crate::fake::{ms, secs};
use crate::script::Stage;
use crate::sim::{Caller, Fact, Sim, later};
use millpond::engine::Tick;
use millpond::{ErrorKind, Hook, Stats};

#[derive(Default)]
pub struct BreakerReferee {
    /// A hook has failed a resource since the last was made, so loans may be dead too.
    pub has_doubt: bool,
    has_failed_permanently: bool,
    /// The latest caller, if it came alone to an open breaker and no create has begun since.
    lone_caller: Option<usize>,
    /// The latest create's number, when it began, and how many had failed by then.
    last_create: Option<(u64, Tick, u64)>,
    no_create_before: Tick,
}

impl BreakerReferee {
    pub fn before_request(&mut self, sim: &mut Sim) {
        let is_alone = !(0..sim.callers.len()).any(|caller| sim.is_waiting(caller));
        self.lone_caller = (is_alone && sim.stats().breaker_open).then_some(sim.callers.len());
    }

    pub fn retired_all(&mut self) {
        (self.last_create, self.no_create_before) = (None, Tick(0));
    }

    /// The latest time for a retry that callers are waiting for.
    pub fn retry_due(&self, now: Tick) -> Tick {
        later(now, if self.has_failed_permanently { secs(1) } else { ms(250) })
    }

    pub fn judge(&mut self, fact: &Fact, sim: &mut Sim) {
        let now = sim.now();
        match *fact {
            Fact::Began(Hook::Create) => {
                assert!(now >= self.no_create_before, "a permanent failure was retried too soon");
                let failures = sim.stats().create_failures;
                self.last_create = Some((sim.fake.calls(Hook::Create), now, failures));
                self.lone_caller = None;
            }
            Fact::FailedPermanently(number) => {
                self.has_failed_permanently = true;
                // A failure sets no pause if it comes after its timeout, or after another of its round.
                // A resource that exists may yet pass its trial, which ends the pause.
                let Stats { create_failures: failures, size, .. } = sim.stats();
                if let Some((latest, began, earlier_failures)) = self.last_create
                    && (latest, earlier_failures + 1) == (number, failures)
                    && sim.since(began) < ms(50)
                    && size == 0
                {
                    self.no_create_before = later(now, secs(1));
                }
            }
            Fact::FoundBroken => self.has_doubt = true,
            // Each of these may show that creates work again.
            Fact::Proved(..) | Fact::Lent(_) | Fact::Returned(..) => {
                self.has_doubt &= !matches!(fact, Fact::Proved(Hook::Create, _));
                self.no_create_before = Tick(0);
            }
            Fact::Failed(caller, ref error)
                if error.kind() == ErrorKind::Unavailable && sim.borrows[caller] =>
            {
                let has_loans = sim.callers.iter().any(|it| matches!(it, Caller::Holding(_)));
                assert!(self.has_doubt || !has_loans, "failed while a loan could serve it");
                let was_alone = self.lone_caller == Some(caller) && caller + 1 == sim.callers.len();
                assert!(!was_alone || sim.stats().stuck > 0, "failed with no attempt of its own");
            }
            _ => {}
        }
    }
}
