//! What the database adapters of every language say to their servers, and what the answers mean.
//!
//! A [`Session`] does no I/O. An adapter starts a conversation with [`open`](Session::open) or
//! [`reset`](Session::reset), and then carries out each [`Step`] that [`next`](Session::next) gives:
//!
//! ```text
//! session.reset(transaction, prepared);
//! let mut reply = String::new();
//! while let Some(step) = session.next(&reply)? {
//!     reply = carry_out(step)?;
//! }
//! ```

mod lexer;
mod logins;
mod mysql;
mod postgres;
mod reads;
mod siblings;

pub use logins::is_permanent_refusal;
pub use mysql::MySql;
pub use postgres::{Postgres, PostgresClient};
pub use siblings::Siblings;

/// What every loan must find on its session.
#[derive(Clone, Debug, Default)]
pub enum Setup {
    /// Nothing but what `connect` set.
    #[default]
    None,
    /// The effect of these statements.
    Sql(String),
    /// The effect of the user's function, which [`Step::CallSetup`] asks for.
    Function,
}

/// The user's choices for a pool's sessions.
#[derive(Clone, Debug)]
pub struct Config {
    /// Applied after each wipe, or only once if there are none.
    pub setup: Setup,
    /// Whether a return wipes the session, or only rolls back.
    pub resets_session: bool,
    /// How a user of this language turns that off, such as `reset_session=False`.
    pub opt_out: &'static str,
}

/// The state of a connection's transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Transaction {
    None,
    Open,
    Failed,
}

impl Transaction {
    /// From the letter in PostgreSQL's ReadyForQuery message.
    pub fn from_status(letter: &str) -> Self {
        match letter {
            "I" => Self::None,
            "T" => Self::Open,
            _ => Self::Failed,
        }
    }
}

/// Something for the adapter to do. Its reply is empty unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Send this text as one simple query, beginning no transaction for it. A driver that gives
    /// [`PostgresClient::shows_only_last_tag`] replies with that tag.
    Run(String),
    /// The same, and reply with the first value of the first row that comes.
    Ask(String),
    /// Commit through the driver, if a transaction is open.
    Commit,
    /// Call the user's `setup` function.
    CallSetup,
    /// Make the driver forget the statements that it has prepared.
    ForgetStatements,
    /// Send MySQL's `COM_RESET_CONNECTION`.
    ResetConnection,
}

/// Why a connection cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user must change something, and the message says what.
    #[error("{0}")]
    Refused(String),
    /// The connection has to retire.
    #[error("{0}")]
    Unfit(&'static str),
}

/// One connection's session on its server.
pub trait Session: Send + Sync {
    /// Takes note of SQL that `connect` ran, so that no wipe undoes it, or refuses it. `parameters` has
    /// those of `$1`, `$2` and so on that are text.
    fn hear(&mut self, sql: &str, parameters: &[Option<String>]) -> Result<(), Error>;

    /// Begins the conversation that readies a new connection.
    fn open(&mut self, transaction: Transaction);

    /// Begins the conversation that follows a loan. A driver that prepares statements by itself says
    /// how many it has.
    fn reset(&mut self, transaction: Transaction, prepared: Option<usize>) -> Result<(), Error>;

    /// Takes the reply to the last step, and gives the next; `None` once the session is ready.
    fn next(&mut self, reply: &str) -> Result<Option<Step>, Error>;

    /// If the conversation that has just begun is one query in ASCII, which has only to succeed, gives
    /// that in place of [`next`](Self::next). The usual reset is so, and this is the cheapest way through it.
    fn take_lone_query(&mut self) -> Option<String> {
        None
    }

    /// Whether no more steps are planned. A reply can still lead to some.
    fn is_last_step(&self) -> bool;

    /// The last step failed with this SQLSTATE, or MySQL error number. Gives a better error, if any.
    fn explain(&self, code: &str) -> Option<Error>;

    /// A borrower sent this SQL. A driver that tells of all that it sends gets a cheaper reset after
    /// loans that ran only plain reads and writes; one that tells of none loses nothing else.
    fn note_statement(&mut self, _sql: &[u8]) {}

    /// A borrower's statement failed with this SQLSTATE, or MySQL error number.
    fn note_error(&mut self, code: &str);

    /// Whether the coming reset may retire other connections, so that its releaser should wait for it.
    fn is_in_doubt(&self) -> bool;

    /// Whether what another connection found out has made this one useless.
    fn is_retired(&self) -> bool;

    /// Whether every loan listens to this channel, so that its notifications are no one borrower's.
    fn listens_to(&self, _channel: &str) -> bool {
        false
    }

    /// Whether a pooler such as PgBouncer stands between. Known once `open` has ended.
    fn is_behind_pooler(&self) -> bool {
        false
    }
}

impl Error {
    fn unrepeatable(statement: &str) -> Self {
        const LONGEST_QUOTE: usize = 300;
        let quoted: String = statement.chars().take(LONGEST_QUOTE).collect();
        Self::Refused(format!(
            "connect ran a statement whose effect a session reset might undo: {quoted}; move it to \
             setup, which is applied after each reset, or run it outside the pool if once is enough"
        ))
    }

    fn reset_rejected(config: &Config, code: &str) -> Self {
        Self::Refused(format!(
            "the server rejected the session reset (error {code}); pass {} to only roll back",
            config.opt_out
        ))
    }

    fn garbled() -> Self {
        Self::Unfit("the server's answer to the session reset made no sense")
    }
}

fn from_hex(digits: &str) -> Result<String, Error> {
    hex::decode(digits).ok().and_then(|it| String::from_utf8(it).ok()).ok_or_else(Error::garbled)
}
