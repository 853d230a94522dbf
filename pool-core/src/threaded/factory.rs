//! The user's side of a threaded pool: how resources are made, checked and closed.

use crate::engine::{Clock, CloseInChild, Ending, Fault, Reset, SystemClock, Tick, Verdict};
use crate::event::Event;
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// Any error that a hook may return.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Makes and closes a pool's resources, on the pool's own threads. The optional hooks are set on
/// the [`Builder`](crate::Builder). A hook that panics has failed.
pub trait Factory: Send + Sync + 'static {
    /// What is pooled.
    type Resource: Send + 'static;
    /// How `create` and `destroy` fail. Callers get it as their error's `source`.
    type Error: Into<BoxError>;

    /// Makes one resource.
    fn create(&self, call: &Call) -> Result<Self::Resource, Self::Error>;

    /// Closes one resource. The default drops it.
    fn destroy(&self, resource: Self::Resource, call: &Call) -> Result<(), Self::Error> {
        let _ = (resource, call);
        Ok(())
    }
}

/// A closure is a factory whose resources are closed by dropping them.
impl<R, E, F> Factory for F
where
    F: Fn(&Call) -> Result<R, E> + Send + Sync + 'static,
    R: Send + 'static,
    E: Into<BoxError>,
{
    type Resource = R;
    type Error = E;

    fn create(&self, call: &Call) -> Result<R, E> {
        self(call)
    }
}

/// One run of a hook. A thread cannot be killed, so a hook should pass this deadline to its I/O.
#[derive(Debug)]
pub struct Call(pub(super) Tick);

impl Call {
    /// The time left before the hook counts as stuck; `None` if there is no limit.
    pub fn remaining(&self) -> Option<Duration> {
        self.0.after(SystemClock.now())
    }

    /// When the hook counts as stuck; `None` if there is no limit.
    pub fn deadline(&self) -> Option<Instant> {
        self.remaining().and_then(|left| Instant::now().checked_add(left))
    }

    /// The pool's threads block signals, so as not to take the program's, and a child process would
    /// inherit that and ignore `SIGTERM`. Start one inside `spawn`, which runs with none blocked.
    pub fn with_signals<T>(&self, spawn: impl FnOnce() -> T) -> T {
        crate::platform::with_signals_unblocked(spawn)
    }
}

pub(super) type Check<R, T = ()> = Box<dyn Fn(&mut R, &Call) -> Result<T, BoxError> + Send + Sync>;
pub(super) type Unblock = Box<dyn Fn(&Call) -> Result<(), BoxError> + Send + Sync>;
type Inspect<R, T> = Box<dyn Fn(&R) -> T + Send + Sync>;
type KeepOn<R> = Box<dyn Fn(&dyn Any, &R) -> bool + Send + Sync>;
type Listener = Box<dyn Fn(&Event) + Send + Sync>;

/// The hooks that a pool may do without.
pub(super) struct OptionalHooks<R> {
    pub validate: Option<Check<R>>,
    pub reset: Option<Check<R, Reset>>,
    pub finish_reset: Option<Check<R, Reset>>,
    pub is_broken: Option<Inspect<R, Result<bool, BoxError>>>,
    /// Each says no to an error that is not of its type.
    pub keep_on: Vec<KeepOn<R>>,
    pub abort: Option<Inspect<R, Unblock>>,
    pub close_in_child: Option<Inspect<R, Vec<CloseInChild>>>,
    pub on_event: Option<Listener>,
}

impl<R> OptionalHooks<R> {
    /// Runs `is_broken`. `Err` means that the resource must not be lent.
    #[inline]
    pub fn check_broken(&self, resource: &R) -> Result<(), Option<Fault>> {
        let Some(is_broken) = &self.is_broken else { return Ok(()) };
        // The answer is kept out of the `Result`, since copying that would stall on its one-byte field.
        let mut says_broken = false;
        guarded(|| is_broken(resource).map(|answer| says_broken = answer))?;
        if says_broken { Err(None) } else { Ok(()) }
    }

    /// How a loan ends whose work failed with `error`.
    pub fn ending_after(&self, error: &dyn Any, resource: &R) -> Ending {
        let accepts = || self.keep_on.iter().any(|accepts| accepts(error, resource));
        // The panic hook has already shown a panic, which counts as a no.
        let is_kept = catch_unwind(AssertUnwindSafe(accepts)).unwrap_or(false);
        if is_kept { Ending::Kept } else { Ending::Dirty }
    }

    /// Runs the hooks that a returning resource must pass.
    #[inline(always)]
    pub fn clean(&self, resource: &mut R, call: Call) -> Verdict {
        if let Err(fault) = self.check_broken(resource) {
            return Verdict::Broken(fault);
        }
        guarded(|| self.reset.as_ref().map_or(Ok(Reset::Done), |it| it(resource, &call)))
            .map_or_else(Verdict::ResetFailed, Verdict::Reset)
    }

    /// Whether the reply has come.
    pub fn finish_reset(&self, resource: &mut R, call: &Call) -> Result<bool, Fault> {
        let finish = self.finish_reset.as_ref().expect("only two steps leave a reset unfinished");
        guarded(|| finish(resource, call)).map(|progress| progress == Reset::Done)
    }
}

/// Runs user code, and turns its error or its panic into a fault.
#[inline]
pub(super) fn guarded<T, E: Into<BoxError>>(
    hook: impl FnOnce() -> Result<T, E>,
) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(|| hook().map_err(Fault::raised))).unwrap_or_else(panicked)
}

#[cold]
fn panicked<T>(payload: Box<dyn Any + Send>) -> Result<T, Fault> {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Err(Fault::raised(format!("panicked: {text}")))
}
