//! What the PostgreSQL sessions of one pool share, and how each begins.

use crate::call::millpond_call;
use crate::error::required;
use crate::session::{millpond_session, within_hook};
use crate::status::millpond_status;
use crate::text;
use millpond_sql::{Config, Postgres, PostgresClient, Session, Setup, Siblings, Transaction};
use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;

/// What the PostgreSQL sessions of one pool share. With it your hooks reset a session, and judge its
/// errors, as millpond's adapters for other languages do. The functions do no I/O: they give you SQL
/// to send. examples/c/postgres_pool.c has the hooks for libpq.
pub struct millpond_postgres {
    setup_sql: Option<CString>,
    keep_session: bool,
    siblings: Siblings,
}

/// The value that the server has reported for a setting, as from `PQparameterStatus`; or NULL.
pub type millpond_setting_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, name: *const c_char) -> *const c_char>;

/// Never NULL. The effect of `setup_sql`, which may be NULL, holds for every loan. With `keep_session`
/// a reset only rolls back, and `setup_sql` runs once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_postgres_new(
    setup_sql: *const c_char,
    keep_session: bool,
) -> Box<millpond_postgres> {
    // SAFETY: the header's contract.
    let setup_sql = unsafe { text::borrow(setup_sql) }.map(CString::from);
    Box::new(millpond_postgres { setup_sql, keep_session, siblings: Siblings::default() })
}

/// Sessions that were opened from it are not affected. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn millpond_postgres_free(postgres: Option<Box<millpond_postgres>>) {
    drop(postgres);
}

/// For `create`: makes the session of a connection that has just logged in and run nothing, and begins
/// the conversation that readies it. `backend_pid` is the one that came with the login, and `setting`
/// is called only before this returns. Free `*session`, which is NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_postgres_open(
    postgres: Option<&millpond_postgres>,
    call: Option<&mut millpond_call>,
    backend_pid: i32,
    setting: millpond_setting_fn,
    context: *mut c_void,
    session: Option<&mut MaybeUninit<*mut millpond_session>>,
) -> millpond_status {
    within_hook(call, || {
        let out = required(session, "session")?.write(std::ptr::null_mut());
        let (postgres, setting) = (required(postgres, "postgres")?, required(setting, "setting")?);
        let mut client = PostgresClient { announced_pid: backend_pid.into(), ..Default::default() };
        for name in Postgres::ANNOUNCED {
            // SAFETY: the header's contract. The value is copied before the next call.
            let value = unsafe { text::borrow(setting(context, text::CText::new(name).as_ptr())) };
            if let Some(value) = value {
                client.announced.push((name.into(), utf8(value, name)?));
            }
        }
        let setup_sql = postgres.setup_sql.as_deref().map(|sql| utf8(sql, "setup_sql"));
        let config = Config {
            setup: setup_sql.transpose()?.map_or(Setup::None, Setup::Sql),
            resets_session: !postgres.keep_session,
            opt_out: "keep_session",
        };
        let mut opened = Postgres::new(config, client, postgres.siblings.clone());
        opened.open(Transaction::None);
        *out = Box::into_raw(Box::new(millpond_session::new(opened)));
        Ok(())
    })
}

fn utf8(text: &CStr, name: &str) -> Result<String, millpond_sql::Error> {
    let refuse = |_| millpond_sql::Error::Refused(format!("{name} must be UTF-8"));
    text.to_str().map(String::from).map_err(refuse)
}
