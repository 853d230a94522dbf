//! What callers are told when the pool cannot serve them, and what hooks tell the pool.

use crate::text::Plain;
use std::fmt;
use std::sync::Arc;

/// A hook's own error, shared between everyone who is told of it.
pub type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Nothing became free before the deadline.
    AcquireTimeout,
    /// `max_waiters` callers were already waiting.
    QueueFull,
    /// Creates keep failing, and the breaker is open.
    Unavailable,
    /// The pool was closed.
    PoolClosed,
    /// The lease was released, or inherited through a fork.
    StaleLease,
    /// A bad option, or misuse.
    Config,
}

/// A failed call. Its message says what the pool was doing, and its `source` is the factory's own
/// error where one is to blame.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    cause: Option<Cause>,
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// This is written by hand, since a derived `source` would be the `Arc`, which does not downcast to the hook's type.
impl std::error::Error for Details {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: String, cause: Option<Cause>) -> Self {
        Self(Box::new(Details { kind, message, cause }))
    }

    /// A [`ErrorKind::Config`] error, for misuse that only one host can commit.
    pub fn config(message: impl AsRef<str>) -> Self {
        Self::new(ErrorKind::Config, Plain(message.as_ref()).to_string(), None)
    }

    /// The error for using a lease that is no longer current.
    pub fn stale_lease() -> Self {
        let message = "this lease was already released, or was inherited through a fork; \
                       acquire a new one";
        Self::new(ErrorKind::StaleLease, message.into(), None)
    }

    /// Why the call failed.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// One line of plain text.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The factory's own error, where one is to blame.
    pub fn cause(&self) -> Option<&Cause> {
        self.0.cause.as_ref()
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        use std::io::ErrorKind::{Other, TimedOut};
        Self::new(if error.kind() == ErrorKind::AcquireTimeout { TimedOut } else { Other }, error)
    }
}

/// Wraps an error of `create` that trying again will not mend, such as a wrong password. The pool opens
/// its breaker at once and seldom retries. Callers get the wrapped error as their error's `source`.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct PermanentError(Box<dyn std::error::Error + Send + Sync>);

impl PermanentError {
    /// Marks `cause`. Return this as it is: the pool does not look for it inside another error.
    pub fn new(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(cause.into())
    }
}

/// How a hook failed. The text is rendered up front, so that no user code runs under the pool's lock.
#[derive(Clone, Debug)]
pub struct Fault {
    pub(crate) text: String,
    pub(crate) cause: Option<Cause>,
    pub(crate) is_permanent: bool,
    pub(crate) is_unanswered: bool,
}

impl Fault {
    /// A hook raised `cause`, which may be a [`PermanentError`].
    pub fn raised(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let cause = match cause.into().downcast::<PermanentError>() {
            Ok(marked) => return Self::raised(marked.0).permanent(true),
            Err(cause) => Cause::from(cause),
        };
        let described = Self::said(cause.to_string().trim_end());
        Self { cause: Some(cause), ..described }
    }

    /// Says whether trying again is in vain. Only a fault of `create` is asked.
    pub fn permanent(self, is_permanent: bool) -> Self {
        Self { is_permanent, ..self }
    }

    /// `validate` or `reset` answered no, without raising.
    pub fn refused() -> Self {
        Self::said("it rejected the resource")
    }

    /// `finish_reset` used all the time of its job, and is still waiting.
    pub fn unanswered() -> Self {
        Self { is_unanswered: true, ..Self::said("its reply did not come in time") }
    }

    /// A failure that has only a description.
    pub fn said(text: &str) -> Self {
        Self {
            text: Plain(text).to_string(),
            cause: None,
            is_permanent: false,
            is_unanswered: false,
        }
    }
}
