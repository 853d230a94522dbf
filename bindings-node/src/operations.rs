//! The engine's events, each read from the registers and answered in them.

use crate::host::Host;
use crate::pool::{Stage, WaiterId};
use crate::registers::{Answer, ENDINGS, Float, Register};
use crate::reports::millis;
use millpond::engine::{
    Acquired, Borrower, CloseWait, Created, Dialect, Ending, Fault, Outcome, Released, Request,
    Site, SystemClock, Ticket, Timeout, Value, Verdict,
};
use millpond::tables::StatValue;
use millpond::{Error, Hook, Reset};

/// A slot, or an [`Answer`].
pub type Reply = Result<i32, Error>;

const NOTHING: Reply = Ok(Answer::Nothing as i32);

impl Host {
    #[inline]
    fn pool_index(&self) -> usize {
        self.registers.get(Register::Pool)
    }

    #[inline]
    fn waiter(&self) -> WaiterId {
        self.registers.get(Register::Waiter) as WaiterId
    }

    #[inline]
    fn borrower(&self, site: Site) -> Borrower {
        match self.registers.get(Register::Holder) {
            0 => Borrower::task(site),
            holder => Borrower::task(site).known_as(holder as u64),
        }
    }

    #[inline]
    fn timeout(&self) -> Result<Timeout, Error> {
        if self.registers.get(Register::HasTimeout) == 0 {
            return Ok(Timeout::Default);
        }
        Dialect::Node.timeout(Value::Float(self.registers.float(Float::Timeout)))
    }

    /// The waiter's last ticket, if it is asking again.
    #[inline]
    fn resumed(&self) -> Option<Ticket> {
        let resumes = self.registers.get(Register::Resume) != 0;
        if resumes { self.ticket(self.waiter() as usize) } else { None }
    }

    #[inline]
    fn queue(&mut self, ticket: Ticket) -> Reply {
        self.keep_ticket(self.waiter() as usize, ticket);
        Ok(Answer::Queued as i32)
    }

    /// For a wait that was over as soon as it began.
    fn queue_with(&mut self, outcome: Outcome) -> Reply {
        self.effects.wakes.push((self.waiter(), outcome));
        Ok(Answer::Queued as i32)
    }

    #[inline(always)]
    fn request(&mut self, request: &Request) -> Reply {
        let index = self.pool_index();
        let pool = &mut self.pools[index];
        if !pool.is_busy
            && let Some(loan) = pool.engine.claim(&request.borrower)
        {
            return Ok(pool.lend(loan) as i32);
        }
        self.ask_ledger(index, request)
    }

    #[inline(never)]
    fn ask_ledger(&mut self, index: usize, request: &Request) -> Reply {
        let waiter = self.waiter();
        let pool = &mut self.pools[index];
        let acquired = pool.engine.acquire_mut(request, || waiter, &mut self.effects)?;
        pool.is_busy = matches!(acquired, Acquired::Queued(_));
        match acquired {
            Acquired::Lent(loan) => Ok(pool.lend(loan) as i32),
            Acquired::Queued(ticket) => self.queue(ticket),
        }
    }

    #[inline]
    pub fn acquire(&mut self) -> Reply {
        self.request(&Request::new(self.borrower(Site::UNKNOWN)))
    }

    #[inline]
    pub fn acquire_with(&mut self) -> Reply {
        let priority = self.registers.float(Float::Priority);
        self.request(&Request {
            borrower: self.borrower(self.site(self.registers.get(Register::Site))),
            timeout: self.timeout()?,
            priority: if priority == 0.0 {
                0
            } else {
                Dialect::Node.priority(Value::Float(priority))?
            },
            resume: self.resumed(),
        })
    }

    #[inline]
    pub fn try_acquire(&mut self) -> Reply {
        let borrower = self.borrower(self.site(self.registers.get(Register::Site)));
        let index = self.pool_index();
        let pool = &mut self.pools[index];
        let loan = match pool.engine.claim(&borrower) {
            None => pool.engine.try_acquire(&borrower, &mut self.effects)?,
            claimed => claimed,
        };
        loan.map_or(NOTHING, |loan| Ok(pool.lend(loan) as i32))
    }

    pub fn cancel(&mut self) -> Reply {
        if let Some(ticket) = self.ticket(self.waiter() as usize) {
            self.pools[self.pool_index()].engine.cancel(ticket, &mut self.effects);
        }
        NOTHING
    }

    pub fn approve(&mut self) -> Reply {
        let pool = &self.pools[self.pool_index()];
        pool.engine.approve(pool.loan(self.registers.get(Register::Slot)), &mut self.effects);
        NOTHING
    }

    pub fn give_back(&mut self) -> Reply {
        let pool = &self.pools[self.pool_index()];
        pool.engine.give_back(pool.loan(self.registers.get(Register::Slot)), &mut self.effects);
        NOTHING
    }

    #[inline]
    pub fn release(&mut self) -> Reply {
        let index = self.pool_index();
        let pool = &mut self.pools[index];
        let loan = pool.loan(self.registers.get(Register::Slot));
        let ending = ENDINGS[self.registers.get(Register::Ending)];
        if ending == Ending::Clean && loan.restore(&SystemClock) {
            return NOTHING;
        }
        match pool.engine.release_mut(loan, ending, &mut self.effects) {
            Released::Inspect(returning) => {
                pool.keep(returning.slot(), Stage::Returning(returning));
                Ok(Answer::Inspect as i32)
            }
            Released::Done | Released::Stale => NOTHING,
        }
    }

    /// Whatever hooks were running on the slot have succeeded.
    #[inline]
    pub fn pass(&mut self) -> Reply {
        let index = self.pool_index();
        let (pool, effects) = (&mut self.pools[index], &mut self.effects);
        match pool.take(self.registers.get(Register::Slot)) {
            Stage::Returning(returning) => {
                pool.engine.returned(returning, Verdict::Reset(Reset::Done), effects)
            }
            Stage::Running(job) if job.hook() == Hook::Create => {
                pool.engine.created(job, Ok(Created { handle: 0, resets: pool.resets }), effects);
            }
            Stage::Running(job) => pool.engine.finished(job, Ok(()), effects),
            Stage::Lent(_) | Stage::Absent => panic!("no hook was running"),
        }
        NOTHING
    }

    /// `reset` has left the rest to `finishReset`. That runs at once, since waiting blocks nothing here.
    #[inline]
    pub fn defer(&mut self) -> Reply {
        let index = self.pool_index();
        let pool = &mut self.pools[index];
        let Stage::Returning(returning) = pool.take(self.registers.get(Register::Slot)) else {
            panic!("no reset was running")
        };
        pool.engine.returned(returning, Verdict::Reset(Reset::Deferred), &mut self.effects);
        NOTHING
    }

    /// A hook on the slot has thrown, or with no `fault`, has turned the resource down.
    pub fn fail(&mut self, by_is_broken: bool, fault: Option<Fault>) {
        let index = self.pool_index();
        let (pool, effects) = (&mut self.pools[index], &mut self.effects);
        let or_refused = |fault: Option<Fault>| fault.unwrap_or_else(Fault::refused);
        match pool.take(self.registers.get(Register::Slot)) {
            Stage::Lent(loan) => pool.engine.reject(loan, fault, effects),
            Stage::Returning(returning) if by_is_broken => {
                pool.engine.returned(returning, Verdict::Broken(fault), effects);
            }
            Stage::Returning(returning) => {
                pool.engine.returned(returning, Verdict::ResetFailed(or_refused(fault)), effects);
            }
            Stage::Running(job) if job.hook() == Hook::Create => {
                pool.engine.created(job, Err(or_refused(fault)), effects);
            }
            Stage::Running(job) => pool.engine.finished(job, Err(or_refused(fault)), effects),
            Stage::Absent => panic!("no hook was running"),
        }
    }

    pub fn tick(&mut self) -> Reply {
        self.pools[self.pool_index()].engine.tick(&mut self.effects);
        NOTHING
    }

    pub fn open(&mut self) -> Reply {
        let (timeout, resume, waiter) = (self.timeout()?, self.resumed(), self.waiter());
        let engine = &self.pools[self.pool_index()].engine;
        match engine.open(timeout, resume, || waiter, &mut self.effects)? {
            Some(ticket) => self.queue(ticket),
            None => self.queue_with(Outcome::Opened),
        }
    }

    pub fn close(&mut self) -> Reply {
        let (waiter, timeout) = (self.waiter(), self.timeout()?);
        let engine = &self.pools[self.pool_index()].engine;
        match engine.close(CloseWait::Everything, timeout, || waiter, &mut self.effects) {
            Ok(report) => self.queue_with(Outcome::Closed(report.into())),
            Err(ticket) => self.queue(ticket),
        }
    }

    pub fn begin_close(&mut self) -> Reply {
        self.pools[self.pool_index()].engine.begin_close(&mut self.effects);
        NOTHING
    }

    pub fn retire_all(&mut self) -> Reply {
        self.pools[self.pool_index()].engine.retire_all(&mut self.effects);
        NOTHING
    }

    pub fn stats(&mut self) -> Reply {
        let stats = self.pools[self.pool_index()].engine.stats();
        self.registers.set_stats(stats.values().map(|value| match value {
            StatValue::Count(count) => count as f64,
            StatValue::Flag(flag) => flag.into(),
            StatValue::Time(time) => millis(time),
        }));
        NOTHING
    }
}
