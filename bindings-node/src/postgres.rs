//! The PostgreSQL session of `millpond-sql`, for `ts/postgres.ts` to make public.

use millpond::engine::Plain;
use millpond_sql::{
    Config, Error, Postgres, PostgresClient, Session, Setup, Siblings, Step, Transaction,
};
use napi::bindgen_prelude::Either;
use napi_derive::napi;

/// A step, or with the kind `refused` or `unfit`, an error.
#[napi(object, object_from_js = false)]
pub struct StepRow {
    pub kind: &'static str,
    pub text: Option<String>,
}

impl From<Step> for StepRow {
    fn from(step: Step) -> Self {
        let (kind, text) = match step {
            Step::Run(text) => ("run", Some(text)),
            Step::Ask(text) => ("ask", Some(text)),
            Step::Commit => ("commit", None),
            Step::CallSetup => ("callSetup", None),
            Step::ForgetStatements => ("forgetStatements", None),
            Step::ResetConnection => unreachable!("only MySQL has this step"),
        };
        Self { kind, text }
    }
}

impl From<Error> for StepRow {
    fn from(error: Error) -> Self {
        let kind = if matches!(error, Error::Refused(_)) { "refused" } else { "unfit" };
        Self { kind, text: Some(Plain(&error.to_string()).to_string()) }
    }
}

#[napi]
pub struct PostgresSiblings(Siblings);

#[napi]
impl PostgresSiblings {
    #[napi(constructor, catch_unwind)]
    pub fn create() -> Self {
        Self(Siblings::default())
    }
}

#[napi]
pub struct PostgresSession(Postgres);

#[napi]
impl PostgresSession {
    /// `setup` is SQL text, or whether there is a function.
    #[napi(constructor, catch_unwind)]
    pub fn open(
        siblings: &PostgresSiblings,
        setup: Either<String, bool>,
        resets_session: bool,
        announced_pid: i64,
        announced: Vec<(String, String)>,
    ) -> Self {
        let setup = match setup {
            Either::A(text) => Setup::Sql(text),
            Either::B(true) => Setup::Function,
            Either::B(false) => Setup::None,
        };
        let config = Config { setup, resets_session, opt_out: "resetSession: false" };
        let client = PostgresClient { announced_pid, announced, ..PostgresClient::default() };
        let mut session = Postgres::new(config, client, siblings.0.clone());
        session.open(Transaction::None);
        Self(session)
    }

    /// `status` is that of the server's last ReadyForQuery.
    #[napi(catch_unwind)]
    pub fn reset(&mut self, status: String, prepared: Option<u32>) -> Option<StepRow> {
        let transaction = Transaction::from_status(&status);
        self.0.reset(transaction, prepared.map(|count| count as usize)).err().map(Into::into)
    }

    #[napi(catch_unwind)]
    pub fn next_step(&mut self, reply: String) -> Option<StepRow> {
        self.0.next(&reply).map_or_else(|error| Some(error.into()), |step| step.map(Into::into))
    }

    #[napi(catch_unwind)]
    pub fn explain(&self, code: String) -> Option<StepRow> {
        self.0.explain(&code).map(Into::into)
    }

    #[napi(catch_unwind)]
    pub fn note_statement(&mut self, sql: String) {
        self.0.note_statement(sql.as_bytes());
    }

    #[napi(catch_unwind)]
    pub fn note_error(&mut self, code: String) {
        self.0.note_error(&code);
    }

    #[napi(catch_unwind)]
    pub fn is_in_doubt(&self) -> bool {
        self.0.is_in_doubt()
    }

    #[napi(catch_unwind)]
    pub fn is_retired(&self) -> bool {
        self.0.is_retired()
    }
}

/// Whether a login that failed with this SQLSTATE is not worth retrying.
#[napi(catch_unwind)]
pub fn is_permanent_refusal(code: String) -> bool {
    millpond_sql::is_permanent_refusal(&code)
}

/// TypeScript keeps these, which saves it a call for each statement.
#[napi(catch_unwind)]
pub fn tags_that_drop_statements() -> Vec<&'static str> {
    Postgres::TAGS_THAT_DROP_STATEMENTS.into()
}
