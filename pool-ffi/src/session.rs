//! One database connection's session: the SQL that C must send for it, and what its errors mean.

use crate::call::millpond_call;
use crate::error::{Failure, boundary, required};
use crate::status::millpond_status;
use crate::text::{self, CText};
use millpond_sql::{Session, Step, Transaction};
use std::ffi::c_char;
use std::mem::MaybeUninit;

/// One connection's session. Like the connection, it is for one thread at a time. Each function that
/// takes a `call`, which may be NULL, says through it why it failed, so that a hook can return the
/// status as it is. After a failure the connection must retire.
pub struct millpond_session {
    inner: Box<dyn Session>,
    /// The text of the last step, and whether its reply is wanted.
    step: (CText, bool),
}

impl millpond_session {
    pub(crate) fn new(session: impl Session + 'static) -> Self {
        Self { inner: Box::new(session), step: (CText::new(None), false) }
    }

    fn advance(&mut self, reply: &str, in_transaction: bool) -> Result<(), millpond_sql::Error> {
        let mut reply = if self.step.1 { reply } else { "" };
        self.step = loop {
            match self.inner.next(std::mem::take(&mut reply))? {
                None => break (CText::new(None), false),
                Some(Step::Run(sql)) => break (CText::new(&*sql), false),
                Some(Step::Ask(sql)) => break (CText::new(&*sql), true),
                Some(Step::Commit) if in_transaction => break (CText::new("COMMIT"), false),
                Some(Step::Commit | Step::ForgetStatements) => {}
                Some(other) => unreachable!("C has no use for {other:?}"),
            }
        };
        Ok(())
    }
}

/// Why a function that is meant for a hook failed.
pub(crate) enum SessionFailure {
    Misuse(Failure),
    Session(millpond_sql::Error),
}

impl From<Failure> for SessionFailure {
    fn from(failure: Failure) -> Self {
        Self::Misuse(failure)
    }
}

impl From<millpond_sql::Error> for SessionFailure {
    fn from(error: millpond_sql::Error) -> Self {
        Self::Session(error)
    }
}

/// Runs the body of an exported function that a hook calls. A session's error fails that hook's `call`.
pub(crate) fn within_hook(
    call: Option<&mut millpond_call>,
    body: impl FnOnce() -> Result<(), SessionFailure>,
) -> millpond_status {
    let mut refusal = None;
    let status = boundary(None, || {
        match body() {
            Ok(()) => {}
            Err(SessionFailure::Session(error)) => refusal = Some(error),
            Err(SessionFailure::Misuse(failure)) => return Err(failure),
        }
        Ok(())
    });
    refusal.map_or(status, |error| millpond_call::fail(call, error.to_string()))
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_session_free(session: Option<Box<millpond_session>>) {
    drop(session);
}

/// For `reset`: begins the conversation that follows a loan. `in_transaction` says whether a
/// transaction is open or has failed.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_session_reset(
    session: Option<&mut millpond_session>,
    call: Option<&mut millpond_call>,
    in_transaction: bool,
) -> millpond_status {
    // C does not say whether the transaction has failed. The reset for a failed one suits both.
    let transaction = if in_transaction { Transaction::Failed } else { Transaction::None };
    within_hook(call, || Ok(required(session, "session")?.inner.reset(transaction, None)?))
}

/// Gives in `*sql` the conversation's next step, to be sent as one simple query; or NULL once the
/// session is ready. The session owns that text, until this is called again. `reply` is the first value
/// of the first row that the last step returned, or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_session_next(
    session: Option<&mut millpond_session>,
    call: Option<&mut millpond_call>,
    reply: *const c_char,
    in_transaction: bool,
    sql: Option<&mut MaybeUninit<*const c_char>>,
) -> millpond_status {
    within_hook(call, || {
        let sql = required(sql, "sql")?.write(std::ptr::null());
        let session = required(session, "session")?;
        // SAFETY: the header's contract.
        session.advance(&unsafe { text::read(reply) }, in_transaction)?;
        *sql = session.step.0.as_ptr();
        Ok(())
    })
}

/// The last step failed, so this fails `call` with the server's `message`, after advice if there is
/// some. `sqlstate` and `message` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_session_fail(
    session: Option<&millpond_session>,
    call: Option<&mut millpond_call>,
    sqlstate: *const c_char,
    message: *const c_char,
) -> millpond_status {
    // SAFETY: the header's contract.
    let (code, message) = unsafe { (text::read(sqlstate), text::read(message)) };
    match session.filter(|_| !code.is_empty()).and_then(|it| it.inner.explain(&code)) {
        Some(advice) => millpond_call::fail(call, format!("{advice}; {message}")),
        None => millpond_call::fail(call, message),
    }
}

/// Tells the session of the SQLSTATE with which a borrower's statement failed. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_session_note_error(
    session: Option<&mut millpond_session>,
    sqlstate: *const c_char,
) {
    if let Some(session) = session {
        // SAFETY: the header's contract.
        session.inner.note_error(&unsafe { text::read(sqlstate) });
    }
}

/// Whether no step is planned after the one that was last given. If one is, `reset` should return
/// `MILLPOND_RESET_DEFERRED`. False for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_session_is_last_step(session: Option<&millpond_session>) -> bool {
    session.is_some_and(|it| it.inner.is_last_step())
}

/// Whether this reset may show other connections to be useless, as after a failover. If so, `reset`
/// should finish the conversation itself. False for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_session_is_in_doubt(session: Option<&millpond_session>) -> bool {
    session.is_some_and(|it| it.inner.is_in_doubt())
}

/// For `is_broken`: whether another connection's reset has shown this one to be useless. True for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_session_is_retired(session: Option<&millpond_session>) -> bool {
    session.is_none_or(|it| it.inner.is_retired())
}
