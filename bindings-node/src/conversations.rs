//! Passes between TypeScript and the core's `Conversation`, which steers each call that may have to wait.
//!
//! The functions are inlined so that each operation keeps only its own part of the conversation.

use crate::host::Shared;
use crate::pool::{ConversationId, Pool, Stage};
use crate::protocol::{Float, Next, Register};
use crate::records::millis;
use millpond::Error;
use millpond::engine::{
    self, Borrower, Conversation, Dialect, Loan, News, Outcome, Request, Site, Value,
};

/// Begins `acquire`. A resource that can be claimed, and that no hook must check, needs no conversation.
#[inline(always)]
pub fn acquire(shared: &mut Shared, pool: &mut Pool) {
    let Some(request) = read_request(shared) else { return };
    let claimed = if pool.is_busy { None } else { pool.engine.claim(&request.borrower) };
    match claimed {
        None => {
            let id = insert(shared, Conversation::borrow(request));
            let Pool { engine, effects, .. } = pool;
            let next = shared.conversations[id].begin_borrow_mut(engine, || id, effects);
            pool.is_busy = matches!(next, engine::Next::Wait(_));
            pass_on(shared, pool, id, next);
        }
        Some(loan) if pool.engine.hooks().is_broken => {
            let id = insert(shared, Conversation::borrow(request));
            advance(shared, pool, id, News::Claimed(loan));
        }
        Some(loan) => lend(shared, pool, loan),
    }
}

/// Begins any other call.
#[inline(never)]
pub fn call(shared: &mut Shared, pool: &mut Pool, make: fn(Request) -> Conversation) {
    let Some(request) = read_request(shared) else { return };
    let id = insert(shared, make(request));
    advance(shared, pool, id, News::Ready);
}

/// If the call's options are bad, this answers with the error.
#[inline(always)]
fn read_request(shared: &mut Shared) -> Option<Request> {
    let mut request = match shared.registers.get(Register::HasOptions) {
        0 => Request::new(Borrower::task(Site::UNKNOWN)),
        _ => read_options(shared).map_err(|error| fail(shared, error)).ok()?,
    };
    if let holder @ 1.. = shared.registers.get(Register::Holder) {
        request.borrower = request.borrower.known_as(holder as u64);
    }
    Some(request)
}

#[inline(always)]
fn read_options(shared: &mut Shared) -> Result<Request, Error> {
    let site = shared.site(shared.registers.get(Register::Site));
    let (mut request, registers) = (Request::new(Borrower::task(site)), &mut shared.registers);
    if registers.get(Register::HasTimeout) != 0 {
        request.timeout =
            Dialect::Node.timeout(Value::Float(*registers.float(Float::TimeoutMs)))?;
    }
    if *registers.float(Float::Priority) != 0.0 {
        request.priority =
            Dialect::Node.priority(Value::Float(*registers.float(Float::Priority)))?;
    }
    Ok(request)
}

#[inline(always)]
fn insert(shared: &mut Shared, conversation: Conversation) -> ConversationId {
    let id = shared.vacant.pop().unwrap_or(shared.conversations.len());
    match shared.conversations.get_mut(id) {
        Some(place) => *place = conversation,
        None => shared.conversations.push(conversation),
    }
    id
}

/// Ends a wait with a loan. As with a claim, the conversation has no more to say unless a hook must check
/// the loan or an observer time it.
#[inline(always)]
pub fn hand_over(shared: &mut Shared, pool: &mut Pool, id: ConversationId, loan: Loan) {
    if pool.engine.hooks().is_broken || pool.engine.is_observed() {
        return wake(shared, pool, id, Outcome::Lent(loan));
    }
    shared.registers.set(Register::Conversation, id as u32);
    shared.vacant.push(id);
    lend(shared, pool, loan);
}

#[inline(never)]
pub fn wake(shared: &mut Shared, pool: &mut Pool, id: ConversationId, outcome: Outcome) {
    advance(shared, pool, id, News::Woke(outcome));
}

/// Gives a conversation its news, and puts what it needs next in the registers.
#[inline(always)]
pub fn advance(shared: &mut Shared, pool: &mut Pool, id: ConversationId, news: News) {
    let next = shared.conversations[id].advance(&pool.engine, news, || id, &mut pool.effects);
    pass_on(shared, pool, id, next);
}

#[inline(always)]
fn pass_on(shared: &mut Shared, pool: &mut Pool, id: ConversationId, next: engine::Next) {
    shared.registers.set(Register::Conversation, id as u32);
    match next {
        engine::Next::Wait(_) => return answer(shared, Next::Wait),
        engine::Next::AskAgain => return answer(shared, Next::AskAgain),
        engine::Next::CheckBroken(loan) => {
            shared.registers.set(Register::Slot, loan.slot());
            return answer(shared, Next::CheckBroken);
        }
        engine::Next::FinishReset(..) => unreachable!("here `finishReset` is always a job"),
        engine::Next::Lend(loan) => {
            if pool.engine.is_observed() {
                let waited = shared.conversations[id].waited();
                *shared.registers.float(Float::DurationMs) = waited.map_or(-1.0, millis);
            }
            lend(shared, pool, loan);
        }
        engine::Next::Done => answer(shared, Next::Done),
        engine::Next::Closed(report) => {
            shared.report = Some((*report).into());
            answer(shared, Next::Closed);
        }
        engine::Next::Fail(error) => fail(shared, error),
    }
    shared.vacant.push(id);
}

/// Ends a call whose caller has gone, unless its wake is already among the effects: it must wait for that.
pub fn give_up(shared: &mut Shared, pool: &mut Pool, id: ConversationId) {
    let conversation = &mut shared.conversations[id];
    if conversation.is_under_way() && !conversation.give_up(&pool.engine, &mut pool.effects) {
        return answer(shared, Next::Wait);
    }
    shared.vacant.push(id);
    answer(shared, Next::Done);
}

#[inline(always)]
fn lend(shared: &mut Shared, pool: &mut Pool, loan: Loan) {
    shared.registers.set(Register::Slot, loan.slot());
    pool.keep(loan.slot(), Stage::Lent(loan));
    answer(shared, Next::Lend);
}

fn fail(shared: &mut Shared, error: Error) {
    shared.failure = Some(error.into());
    answer(shared, Next::Fail);
}

fn answer(shared: &mut Shared, next: Next) {
    shared.registers.set(Register::Next, next as u32);
}
