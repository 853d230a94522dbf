//! Performs the operation that is in the registers.

use crate::conversations::{self, call};
use crate::effects;
use crate::host::{Host, Shared};
use crate::pool::{Pool, Stage};
use crate::protocol::{Effect, Float, Operation, Register};
use crate::records::{millis, stat_number};
use millpond::engine::CloseWait::Everything;
use millpond::engine::{
    Conversation, Created, Ending, Fault, News, Released, SystemClock, Verdict,
};
use millpond::{Hook, Reset};

pub fn perform(Host { pools, shared }: &mut Host) {
    let operation = shared.registers.get(Register::Operation);
    let pool = &mut pools[shared.registers.get(Register::Pool)];
    // Every loan needs these two, which are spared the set-up of the large function below.
    let effect = if operation == Operation::Acquire as usize {
        conversations::acquire(shared, pool);
        Effect::None
    } else if operation == Operation::Release as usize {
        release(shared, pool, Ending::Clean)
    } else {
        dispatch(shared, pool, Operation::from_repr(operation).expect("an operation"))
    };
    shared.registers.set(Register::Effect, effect as u32);
    shared.registers.set(Register::HasEffects, effects::are_left(pool).into());
}

#[inline(never)]
fn dispatch(shared: &mut Shared, pool: &mut Pool, operation: Operation) -> Effect {
    use Operation::*;
    let id = shared.registers.get(Register::Conversation);
    let slot = shared.registers.get(Register::Slot);
    match operation {
        Acquire | Release => unreachable!("`perform` does these itself"),
        TryAcquire => call(shared, pool, |it| Conversation::try_borrow(it.borrower)),
        Open => call(shared, pool, |it| Conversation::open(it.timeout)),
        Close => call(shared, pool, |it| Conversation::close(Everything, it.timeout, false)),
        CloseFromHook => call(shared, pool, |it| Conversation::close(Everything, it.timeout, true)),
        AskAgain => conversations::advance(shared, pool, id, News::Ready),
        LoanIsSound => conversations::advance(shared, pool, id, News::Checked(Ok(()))),
        LoanIsBroken => {
            let news = News::Checked(Err(pool.fault.take()));
            conversations::advance(shared, pool, id, news);
        }
        GiveUp => conversations::give_up(shared, pool, id),

        TimeLoan => {
            let held = pool.engine.held(pool.loan(slot));
            *shared.registers.float(Float::DurationMs) = held.map_or(-1.0, millis);
        }
        ReleaseKept => return release(shared, pool, Ending::Kept),
        ReleaseDirty => return release(shared, pool, Ending::Dirty),
        ReleaseInterrupted => return release(shared, pool, Ending::Interrupted),
        Discard => return release(shared, pool, Ending::Discard),
        GiveBackUnused => pool.engine.give_back(pool.loan(slot), &mut pool.effects),
        Abandon => _ = pool.engine.abandon(pool.loan(slot), &mut pool.effects),

        ResetIsPending => {
            hook_ended(pool, slot, operation);
            return effects::take_finish_reset(shared, pool);
        }
        HookPassed | HookFailed | ReturnIsBroken => {
            hook_ended(pool, slot, operation);
            return effects::take_handover(shared, pool);
        }

        TakeEffect => return effects::take_next(shared, pool),
        Observe => pool.engine.set_observed(true),
        Tick => pool.engine.tick(&mut pool.effects),
        BeginClose => pool.engine.begin_close(&mut pool.effects),
        RetireAll => pool.engine.retire_all(&mut pool.effects),
        Stats => {
            let stats = pool.engine.stats().map_values(stat_number);
            shared.registers.floats()[Float::Stats as usize..].copy_from_slice(&stats);
        }
    }
    Effect::None
}

#[inline(always)]
fn release(shared: &mut Shared, pool: &mut Pool, ending: Ending) -> Effect {
    let loan = pool.loan(shared.registers.get(Register::Slot));
    if ending == Ending::Clean && loan.restore(&SystemClock) {
        return Effect::None;
    }
    match pool.engine.release_mut(loan, ending, &mut pool.effects) {
        Released::Inspect(returning) => {
            pool.keep(returning.slot(), Stage::Returning(returning));
            Effect::CheckAndReset
        }
        Released::Done | Released::Stale => effects::take_handover(shared, pool),
    }
}

#[inline(always)]
fn hook_ended(pool: &mut Pool, slot: usize, how: Operation) {
    let stage = pool.take(slot);
    let Pool { engine, effects, fault, resets, .. } = pool;
    let result = match how {
        Operation::HookFailed => Err(fault.take().unwrap_or_else(Fault::refused)),
        _ => Ok(()),
    };
    match stage {
        Stage::Returning(returning) => {
            let verdict = match how {
                Operation::ReturnIsBroken => Verdict::Broken(fault.take()),
                // `finishReset` starts at once as a job, since waiting blocks no thread here.
                Operation::ResetIsPending => Verdict::Reset(Reset::Deferred),
                _ => result.map_or_else(Verdict::ResetFailed, |()| Verdict::Reset(Reset::Done)),
            };
            engine.returned(returning, verdict, effects);
        }
        Stage::Running(job) if job.hook() == Hook::Create => {
            engine.created(job, result.map(|()| Created { handle: 0, resets: *resets }), effects);
        }
        Stage::Running(job) => engine.finished(job, result, effects),
        Stage::Lent(_) | Stage::Absent => panic!("no hook was running"),
    }
}
