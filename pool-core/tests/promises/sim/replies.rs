//! The virtual driver's `finish_reset`, on a borrower's thread or as a job.

use super::{Caller, Fact, Sim, Work, later, result};
use crate::fake::{Answer, Behaviour, ms};
use millpond::engine::{Job, Loan, News, Tick};
use millpond::{Hook, Reset};
use std::time::Duration;

/// The reply to a reset that has been sent.
#[derive(Debug)]
pub struct Reply {
    pub sent_at: Tick,
    comes_at: Tick,
    answer: Answer,
    /// A borrower or a job is reading it, or has found it bad.
    pub has_reader: bool,
}

impl Sim {
    /// What a `reset` that has passed says.
    pub(super) fn send_reset(&mut self, number: u64) -> Reset {
        let (progress, Behaviour(answer, delay)) = self.fake.next_reply();
        if progress != Reset::Done {
            let sent_at = self.now();
            let comes_at = delay.map_or(Tick::NEVER, |delay| later(sent_at, delay));
            self.replies.insert(number, Reply { sent_at, comes_at, answer, has_reader: false });
        }
        progress
    }

    fn reply(&mut self, number: u64) -> &mut Reply {
        self.replies.get_mut(&number).expect("finish_reset ran with no reset to finish")
    }

    pub(super) fn begin_reading(&mut self, number: u64) {
        self.fake.enter(Hook::Reset, number);
        self.reply(number).has_reader = true;
    }

    pub(super) fn begin_reset_job(&mut self, job: &Job) -> (Behaviour, u64) {
        let number = job.handle() as u64;
        self.reset_jobs += 1;
        self.begin_reading(number);
        let Reply { comes_at, answer, .. } = *self.reply(number);
        let gives_up = self.keeps_deadlines && job.deadline() < comes_at;
        let (answer, ends_at) =
            if gives_up { (Answer::StillWaits, job.deadline()) } else { (answer, comes_at) };
        (Behaviour(answer, ends_at.after(self.now())), number)
    }

    /// `finish_reset` returns to a borrower.
    pub(super) fn end_reading(&mut self, caller: usize, loan: Loan) -> News {
        let number = loan.handle() as u64;
        let Reply { comes_at, answer, .. } = *self.reply(number);
        self.fake.end(Hook::Reset, number, answer);
        let has_come = comes_at <= self.now();
        if !has_come {
            self.note(Fact::FoundNoReply(caller));
        } else if answer == Answer::Passes {
            self.replies.remove(&number);
        }
        News::Reply(if has_come { result(answer).map(|()| true) } else { Ok(false) })
    }

    /// A borrower has been told to wait for the reply itself.
    pub(super) fn await_reply(&mut self, caller: usize, loan: Loan, patience: Duration) {
        let (number, now) = (loan.handle() as u64, self.now());
        let deadline = self.conversations[caller].deadline().expect("its time is running");
        assert!(patience <= ms(10) && later(now, patience) <= deadline, "told to wait too long");
        self.begin_reading(number);
        self.callers[caller] = Caller::Reading;
        let wait = self.reply(number).comes_at.min(later(now, patience)).after(now);
        self.schedule(wait, Work::Read(caller, loan));
    }

    /// Lets the replies come that never would have.
    pub(super) fn lift_replies(&mut self) {
        let now = self.now();
        for reply in self.replies.values_mut().filter(|it| it.comes_at == Tick::NEVER) {
            reply.comes_at = now;
        }
    }
}
