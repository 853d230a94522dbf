//! How a call tells C that it failed, and how a hook's failure is carried to it.

use crate::pointer::OwnedPointer;
use crate::status::{
    MILLPOND_ACQUIRE_TIMEOUT, MILLPOND_CONFIG_ERROR, MILLPOND_INTERNAL_ERROR, MILLPOND_NOT_READY,
    MILLPOND_NULL_ARGUMENT, MILLPOND_OK, MILLPOND_POOL_CLOSED, MILLPOND_QUEUE_FULL,
    MILLPOND_STALE_LEASE, MILLPOND_UNAVAILABLE, millpond_status,
};
use crate::text;
use millpond::{BoxError, Cause, Error, ErrorKind, PermanentError};
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What a failed hook returned, and what it gave `millpond_call_fail` or `millpond_call_fail_with`.
#[derive(Debug, Default, thiserror::Error)]
#[error("{}", if text.is_empty() { format!("status {status}") } else { text.clone() })]
pub(crate) struct HookError {
    pub status: millpond_status,
    pub text: String,
    pub payload: Option<OwnedPointer>,
    pub is_permanent: bool,
}

impl HookError {
    #[cold]
    pub fn with(status: millpond_status, details: Option<Box<Self>>) -> Self {
        Self { status, ..*details.unwrap_or_default() }
    }

    /// As `create` must give it to the pool.
    pub fn marked(self) -> BoxError {
        if self.is_permanent { PermanentError::new(self).into() } else { self.into() }
    }

    /// The hook's error inside the cause of a pool's error or event, if there is one.
    pub fn within(cause: Option<&Cause>) -> Option<&Self> {
        cause?.downcast_ref()
    }
}

/// Why a call failed. It needs no initialising and no freeing.
#[repr(C)]
pub struct millpond_error {
    /// What the call returned.
    pub status: MaybeUninit<millpond_status>,
    /// What the hook that is to blame returned, or 0.
    pub cause_status: MaybeUninit<millpond_status>,
    /// One line, safe to log, that says what the pool was doing. It includes the cause.
    pub message: MaybeUninit<[c_char; 2048]>,
    /// What the hook that is to blame gave `millpond_call_fail`, unescaped; or empty.
    pub cause: MaybeUninit<[c_char; 512]>,
    /// Room for later versions.
    pub reserved: MaybeUninit<[u64; 8]>,
}

/// Why an exported function failed, before that is written to a `millpond_error`.
pub(crate) enum Failure {
    Pool(Error),
    /// A status with a fixed message.
    Plain(millpond_status, &'static str),
    /// The name of an argument that was NULL.
    Null(&'static str),
}

pub(crate) const NOT_READY: Failure =
    Failure::Plain(MILLPOND_NOT_READY, "no resource is ready yet");

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Pool(error)
    }
}

impl Failure {
    #[cold]
    fn report(self, out: Option<&mut millpond_error>) -> millpond_status {
        let status = match &self {
            Self::Pool(error) => status_of(error.kind()),
            Self::Plain(status, _) => *status,
            Self::Null(_) => MILLPOND_NULL_ARGUMENT,
        };
        let Some(out) = out else { return status };
        let (message, cause) = match &self {
            Self::Pool(error) => (error.message(), HookError::within(error.cause())),
            Self::Plain(_, message) => (*message, None),
            Self::Null(name) => (&*format!("{name} must not be NULL"), None),
        };
        out.status.write(status);
        out.cause_status.write(cause.map_or(MILLPOND_OK, |cause| cause.status));
        text::fill(&mut out.message, message);
        text::fill(&mut out.cause, cause.map_or("", |cause| &cause.text));
        out.reserved.write([0; 8]);
        status
    }
}

fn status_of(kind: ErrorKind) -> millpond_status {
    match kind {
        ErrorKind::AcquireTimeout => MILLPOND_ACQUIRE_TIMEOUT,
        ErrorKind::QueueFull => MILLPOND_QUEUE_FULL,
        ErrorKind::Unavailable => MILLPOND_UNAVAILABLE,
        ErrorKind::PoolClosed => MILLPOND_POOL_CLOSED,
        ErrorKind::StaleLease => MILLPOND_STALE_LEASE,
        ErrorKind::Config => MILLPOND_CONFIG_ERROR,
    }
}

#[inline]
pub(crate) fn required<T>(pointer: Option<T>, name: &'static str) -> Result<T, Failure> {
    pointer.ok_or(Failure::Null(name))
}

/// Runs the body of an exported function, and turns its failure or panic into a status.
#[inline(always)]
pub(crate) fn boundary(
    error: Option<&mut millpond_error>,
    body: impl FnOnce() -> Result<(), Failure>,
) -> millpond_status {
    const BUG: &str = "a bug in millpond; its details went to stderr";
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => MILLPOND_OK,
        Ok(Err(failure)) => failure.report(error),
        Err(_) => Failure::Plain(MILLPOND_INTERNAL_ERROR, BUG).report(error),
    }
}
