//! Gives TypeScript a pool's effects, one at a time.

use crate::conversations;
use crate::host::Shared;
use crate::pool::{Pool, Queued, Stage};
use crate::protocol::{Effect, Float, Register};
use crate::records::millis;
use millpond::Hook;
use millpond::engine::{Clock, Job, Outcome, SystemClock};

pub fn are_left(pool: &Pool) -> bool {
    !pool.queue.is_empty() || !pool.effects.wakes.is_empty() || pool.effects.has_more_than_wakes()
}

/// If the one wake that is due lends a resource, advances that waiter's conversation, and leaves its next
/// step in the registers. That saves a busy pool a second call.
#[inline(always)]
pub fn take_handover(shared: &mut Shared, pool: &mut Pool) -> Effect {
    let &[(id, Outcome::Lent(loan))] = pool.effects.wakes.as_slice() else { return Effect::None };
    if !pool.queue.is_empty() {
        return Effect::None;
    }
    // A loan needs no drop, and `clear` would not know that.
    std::mem::forget(pool.effects.wakes.pop());
    conversations::hand_over(shared, pool, id, loan);
    Effect::Wake
}

/// Takes the `finishReset` that a pending reset has just caused, which saves each such loan a call.
pub fn take_finish_reset(shared: &mut Shared, pool: &mut Pool) -> Effect {
    let job = pool.effects.jobs.pop_if(|job| job.hook() == Hook::Reset);
    job.map_or(Effect::None, |job| start_job(shared, pool, job))
}

#[inline(never)]
pub fn take_next(shared: &mut Shared, pool: &mut Pool) -> Effect {
    fill_queue(pool);
    let effect = pool.queue.pop_front().map_or(Effect::None, |next| describe(shared, pool, next));
    // Last, since the effect may have been the engine's last use of a thrown value.
    pool.queue.extend(pool.dropped.try_iter().map(Queued::Forget));
    effect
}

fn fill_queue(Pool { effects, queue, .. }: &mut Pool) {
    queue.extend(effects.wakes.drain(..).map(|(id, outcome)| Queued::Wake(id, outcome)));
    queue.extend(effects.overdue.drain(..).map(Queued::Overdue));
    queue.extend(effects.jobs.drain(..).map(Queued::Job));
    queue.extend(std::mem::take(&mut effects.timer_moved).then_some(Queued::TimerMoved));
    queue.extend(effects.events.drain(..).map(Queued::Event));
    effects.drop_errors();
}

fn describe(shared: &mut Shared, pool: &mut Pool, effect: Queued) -> Effect {
    match effect {
        Queued::Wake(id, outcome) => {
            conversations::wake(shared, pool, id, outcome);
            Effect::Wake
        }
        Queued::Overdue(slot) => {
            shared.registers.set(Register::Slot, slot);
            Effect::Overdue
        }
        Queued::Job(job) => start_job(shared, pool, job),
        Queued::TimerMoved => {
            let delay = pool.engine.next_tick().after(SystemClock.now());
            *shared.registers.float(Float::DurationMs) = delay.map_or(f64::INFINITY, millis);
            Effect::SetTimer
        }
        Queued::Event(event) => {
            shared.event = Some(event.into());
            Effect::Event
        }
        Queued::Forget(id) => {
            shared.registers.set(Register::Thrown, id);
            Effect::Forget
        }
    }
}

fn start_job(shared: &mut Shared, pool: &mut Pool, job: Job) -> Effect {
    let (hook, slot) = (job.hook(), job.slot());
    shared.registers.set(Register::Slot, slot);
    pool.keep(slot, Stage::Running(job));
    match hook {
        Hook::Create => Effect::Create,
        Hook::Validate => Effect::Validate,
        Hook::Reset => Effect::FinishReset,
        Hook::Destroy => Effect::Destroy,
        _ => unreachable!("there is no job for {hook:?} here"),
    }
}
