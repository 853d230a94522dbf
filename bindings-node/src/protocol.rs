//! What TypeScript and the addon say to each other for each loan.
//!
//! A `#[napi]` function costs as much as a whole loan, and more for each argument. So TypeScript writes an
//! [`Operation`] and its inputs to shared arrays, the [`Register`]s, calls one function that has no
//! arguments, and reads the answer from the same arrays.

use napi_derive::napi;

/// The places in the shared array of integers.
#[napi]
pub enum Register {
    Operation,
    Pool,
    Slot,
    Conversation,
    /// Who is borrowing. 0 is unknown.
    Holder,
    /// Whether the next two, `Float.TimeoutMs` and `Float.Priority` were written.
    HasOptions,
    Site,
    HasTimeout,
    /// The answer to an operation on a conversation.
    Next,
    /// The answer to any other operation: an effect that TypeScript must carry out at once.
    Effect,
    /// The number of a value that a hook threw.
    Thrown,
    /// Whether `TakeEffect` has anything to give.
    HasEffects,
    /// How many registers there are.
    Count,
}

/// The places in the shared array of floats. Users' numbers are among them, to reach the engine unrounded.
#[napi]
pub enum Float {
    TimeoutMs,
    Priority,
    /// The timer's delay, or the length of a wait or a loan. It is negative if nobody timed that.
    DurationMs,
    /// The first of the stats, which follow in the order of the core's table.
    Stats,
}

/// What TypeScript asks of a pool, or tells it.
#[napi]
#[derive(strum::FromRepr)]
pub enum Operation {
    // These begin a conversation.
    Acquire,
    TryAcquire,
    Open,
    Close,
    CloseFromHook,
    // These go on with one.
    AskAgain,
    LoanIsSound,
    LoanIsBroken,
    GiveUp,
    // These are for the loan of a slot.
    TimeLoan,
    Release,
    ReleaseKept,
    ReleaseDirty,
    ReleaseInterrupted,
    Discard,
    GiveBackUnused,
    Abandon,
    // These say how the hooks on a slot ended.
    HookPassed,
    HookFailed,
    ResetIsPending,
    ReturnIsBroken,
    // These are for the whole pool.
    TakeEffect,
    Observe,
    Tick,
    BeginClose,
    RetireAll,
    Stats,
}

/// What a conversation needs next: the core's `Next`, with its loan in `Register.Slot`.
#[napi]
pub enum Next {
    Wait,
    CheckBroken,
    AskAgain,
    /// In an observed pool, `Float.DurationMs` is the time waited.
    Lend,
    Done,
    /// `takeReport` has the report.
    Closed,
    /// `takeFailure` has the error.
    Fail,
}

/// Something that TypeScript must do for a pool. Hooks are for the resource in `Register.Slot`.
#[napi]
pub enum Effect {
    None,
    /// The wait of `Register.Conversation` is over, and `Register.Next` says what follows.
    Wake,
    /// Run `isBroken` and then `reset`.
    CheckAndReset,
    Create,
    Validate,
    FinishReset,
    Destroy,
    /// The running hook is past its timeout.
    Overdue,
    /// Tick after `Float.DurationMs`, which may be infinite.
    SetTimer,
    /// `takeEvent` has an event for the listeners.
    Event,
    /// The engine has finished with the thrown value in `Register.Thrown`.
    Forget,
}
