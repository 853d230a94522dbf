//! A PostgreSQL session. A reset rolls back, wipes and applies the setup again, mostly in one flight.

mod heard;
mod sql;
mod statements;

use crate::lexer::{self, Syntax};
use crate::siblings::Sibling;
use crate::{Config, Error, Session, Setup, Siblings, Step, Transaction, from_hex};
use heard::{Heard, controls_transaction};
use statements::{Finding, Lookout, is_plain};
use std::collections::VecDeque;

/// What a driver knows of a new connection, and what it can do.
#[derive(Clone, Debug, Default)]
pub struct PostgresClient {
    /// The process id that came with the login. A pooler makes one up.
    pub announced_pid: i64,
    /// The settings that the server has reported, among [`Postgres::ANNOUNCED`]. Others are ignored.
    pub announced: Vec<(String, String)>,
    /// The driver shows no rows of a script, and its users hold prepared statements of their own.
    pub shows_only_last_tag: bool,
}

/// What the reply to a step is for.
#[derive(Clone, Copy)]
enum Purpose {
    Nothing,
    LastingWrites,
    Probe,
    FirstWipe,
    Baseline,
    Birth,
    /// With how many statements the driver has, and which the step drops.
    Finding(usize, Drops),
    Doubt,
}

/// Which prepared statements a reset drops.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Drops {
    None,
    SqlStatements,
    All,
}

/// The session of a PostgreSQL connection.
pub struct Postgres {
    config: Config,
    client: PostgresClient,
    sibling: Sibling,
    heard: Heard,
    lookout: Lookout,
    is_behind_pooler: bool,
    /// What follows a wipe: the settings of `connect`, then the setup's text.
    restoration: String,
    /// Whether that means the same in a flight that began with a borrower's settings.
    restoration_can_follow: bool,
    channels: Vec<String>,
    /// `None` until the driver tells of a statement of this loan's.
    was_loan_plain: Option<bool>,
    saw_stale_statement: bool,
    agenda: VecDeque<(Step, Purpose)>,
    awaited: Purpose,
}

impl Postgres {
    /// The names that [`PostgresClient::announced`] should have, as the server spells them.
    pub const ANNOUNCED: [&str; 8] = sql::SET_BY_POOLERS;

    /// The command tags after which a session has no prepared statements.
    pub const TAGS_THAT_DROP_STATEMENTS: [&str; 2] = ["DISCARD ALL", "DEALLOCATE ALL"];

    /// The session of a new connection.
    pub fn new(config: Config, client: PostgresClient, siblings: Siblings) -> Self {
        Self {
            config,
            client,
            sibling: Sibling::new(siblings),
            heard: Heard::default(),
            lookout: Lookout::default(),
            is_behind_pooler: false,
            restoration: String::new(),
            restoration_can_follow: true,
            channels: Vec::new(),
            was_loan_plain: None,
            saw_stale_statement: false,
            agenda: VecDeque::new(),
            awaited: Purpose::Nothing,
        }
    }

    fn plan(&mut self, step: Step) {
        self.agenda.push_back((step, Purpose::Nothing));
    }

    fn finish_opening(&mut self, probe: &str) -> Result<(), Error> {
        let (pid, mut settings) = sql::read_probe(probe)?;
        self.is_behind_pooler = pid != self.client.announced_pid;
        let (mut restoration, mut users_text) = (Vec::new(), Vec::new());
        if self.config.resets_session {
            if self.is_behind_pooler {
                sql::add_set_by_pooler(&mut settings, std::mem::take(&mut self.client.announced));
            }
            restoration.extend(sql::make_settings(settings));
            users_text.append(&mut self.heard.repeated);
            let (look, deallocation) =
                (self.lookout.query(true), self.deallocation(Drops::SqlStatements));
            let wipe = format!("{look};CLOSE ALL;{}{deallocation}", sql::WIPE);
            self.agenda.push_back((Step::Run(wipe), Purpose::FirstWipe));
        }
        if let Setup::Sql(text) = &self.config.setup {
            users_text.push(text.clone());
        }
        self.restoration_can_follow = users_text.iter().all(|it| can_follow_a_wipe(it));
        self.restoration = [restoration, users_text].concat().join(";");
        self.plan_setup(false);
        self.agenda.push_back(if self.config.resets_session {
            (Step::Ask(sql::baseline(&self.lookout.columns(true))), Purpose::Baseline)
        } else {
            (ask_if_read_only(), Purpose::Birth)
        });
        Ok(())
    }

    fn deallocation(&self, drops: Drops) -> String {
        if drops == Drops::All && !self.client.shows_only_last_tag {
            ";DEALLOCATE ALL".into()
        } else if drops != Drops::None || self.lookout.setup_prepares {
            format!(";{}", sql::DEALLOCATE_SQL_STATEMENTS)
        } else {
            String::new()
        }
    }

    fn plan_setup(&mut self, is_text_sent: bool) {
        if !is_text_sent && !self.restoration.is_empty() {
            self.plan(Step::Run(self.restoration.clone()));
        }
        let is_function = matches!(self.config.setup, Setup::Function);
        if is_function {
            self.plan(Step::CallSetup);
        }
        // Either may have left a transaction open, which a borrower could roll back.
        if is_function || !self.restoration_can_follow {
            self.plan(Step::Commit);
        }
    }

    /// With `prepared`, the reset first looks whether that many of the driver's statements are sound.
    fn plan_wipe(&mut self, transaction: Transaction, drops: Drops, prepared: Option<usize>) {
        let rollback = if transaction == Transaction::None { "" } else { "ROLLBACK; " };
        let setup = if self.restoration_can_follow { &self.restoration[..] } else { "" };
        let (unlock, deallocation) = (sql::UNLOCK, self.deallocation(drops));
        let rest = [sql::WIPE, &deallocation, ";", setup].concat();
        let step = match prepared {
            None => Step::Run([rollback, "SELECT ", unlock, ";CLOSE ALL;", &rest].concat()),
            Some(prepared) if self.client.shows_only_last_tag => {
                let (fill, count) = self.lookout.cursor(prepared);
                Step::Run(format!("{rollback}SELECT {unlock};CLOSE ALL;{fill};{rest}\n;{count}"))
            }
            Some(_) => {
                let look = self.lookout.query(drops == Drops::None);
                // An open transaction still shows the path that it set.
                Step::Ask(match transaction {
                    Transaction::Open => format!("{look};{rollback}CLOSE ALL;{rest}"),
                    _ => format!("{rollback}{look};CLOSE ALL;{rest}"),
                })
            }
        };
        let purpose = prepared.map_or(Purpose::Nothing, |it| Purpose::Finding(it, drops));
        self.agenda.push_back((step, purpose));
        self.plan_setup(self.restoration_can_follow);
    }

    fn act_on_finding(
        &mut self,
        reply: &str,
        prepared: usize,
        dropped: Drops,
    ) -> Result<(), Error> {
        let finding = if self.client.shows_only_last_tag {
            self.lookout.read_tag(reply)?
        } else {
            self.lookout.read(reply, prepared)?
        };
        if finding == Finding::OtherPath {
            self.sibling.distrust_statements();
        }
        if finding != Finding::Nothing && dropped != Drops::All {
            // From the start again, since the setup's own statements go too.
            self.agenda.clear();
            if finding == Finding::SqlStatements {
                self.plan_wipe(Transaction::None, Drops::SqlStatements, None);
            } else {
                self.plan(Step::ForgetStatements);
                self.plan_wipe(Transaction::None, Drops::All, None);
            }
        }
        Ok(())
    }
}

impl Session for Postgres {
    fn hear(&mut self, sql: &str, parameters: &[Option<String>]) -> Result<(), Error> {
        self.heard.hear(sql, parameters)
    }

    fn open(&mut self, transaction: Transaction) {
        // A rollback would undo the SET of a `connect` that does not commit.
        if transaction != Transaction::None {
            let step = Step::Ask(sql::HAS_LASTING_WRITES.into());
            self.agenda.push_back((step, Purpose::LastingWrites));
            self.plan(Step::Commit);
        }
        let probe = if self.config.resets_session {
            sql::probe(self.heard.settings.iter(), self.client.announced_pid)
        } else {
            sql::BACKEND_PID.into()
        };
        self.agenda.push_back((Step::Ask(probe), Purpose::Probe));
    }

    fn reset(&mut self, transaction: Transaction, prepared: Option<usize>) -> Result<(), Error> {
        let resets_session = self.config.resets_session;
        if std::mem::take(&mut self.saw_stale_statement)
            && prepared.map_or(!resets_session, |count| count > 0)
        {
            return Err(Error::Unfit("a prepared statement has gone stale"));
        }
        if !resets_session {
            if transaction != Transaction::None {
                self.plan(Step::Run("ROLLBACK".into()));
            }
            return Ok(());
        }
        let is_direct = !self.is_behind_pooler;
        let drops = match prepared {
            None => Drops::All,
            Some(1..) if self.sibling.take_wary_reset() => {
                self.plan(Step::ForgetStatements);
                Drops::All
            }
            // With nothing to spare, dropping all is cheaper than looking for a borrower's.
            Some(0) if is_direct && !self.client.shows_only_last_tag => Drops::All,
            Some(_) => Drops::None,
        };
        // A pooler keeps a client's statements on whichever server connections it likes.
        let expected =
            prepared.map(|count| if is_direct && drops == Drops::None { count } else { 0 });
        let needs_look = self.was_loan_plain.take() != Some(true);
        self.plan_wipe(transaction, drops, expected.filter(|_| needs_look));
        Ok(())
    }

    fn next(&mut self, reply: &str) -> Result<Option<Step>, Error> {
        match std::mem::replace(&mut self.awaited, Purpose::Nothing) {
            Purpose::LastingWrites if reply == "true" => {
                let advice = "connect wrote to the database and did not commit; commit in connect";
                return Err(Error::Refused(advice.into()));
            }
            Purpose::Nothing | Purpose::LastingWrites | Purpose::FirstWipe => {}
            Purpose::Probe => self.finish_opening(reply)?,
            Purpose::Baseline => {
                let [is_read_only, channels, columns] = sql::fields(reply)?;
                self.sibling.note_birth(is_read_only == "off");
                self.channels =
                    channels.split_terminator(',').map(from_hex).collect::<Result<_, _>>()?;
                self.lookout.learn(columns)?;
            }
            Purpose::Birth => self.sibling.note_birth(reply == "off"),
            Purpose::Finding(prepared, dropped) => self.act_on_finding(reply, prepared, dropped)?,
            Purpose::Doubt => self.sibling.judge(reply == "off")?,
        }
        let doubt =
            || self.sibling.saw_read_only_error.then(|| (ask_if_read_only(), Purpose::Doubt));
        let Some((step, purpose)) = self.agenda.pop_front().or_else(doubt) else { return Ok(None) };
        self.awaited = purpose;
        Ok(Some(step))
    }

    fn take_lone_query(&mut self) -> Option<String> {
        let is_lone = self.agenda.len() == 1 && !self.is_in_doubt();
        let (Step::Run(text), Purpose::Nothing) = self.agenda.front_mut()? else { return None };
        let text = (is_lone && text.is_ascii()).then(|| std::mem::take(text))?;
        self.agenda.clear();
        Some(text)
    }

    fn is_last_step(&self) -> bool {
        self.agenda.is_empty()
    }

    fn explain(&self, code: &str) -> Option<Error> {
        // Lost connections, deadlocks, a lack of resources and shutdowns say nothing of the reset.
        let is_passing = ["08", "40", "53", "57", "58"].iter().any(|class| code.starts_with(class));
        let is_reset =
            matches!(self.awaited, Purpose::Probe | Purpose::FirstWipe | Purpose::Baseline);
        (is_reset && self.config.resets_session && !is_passing)
            .then(|| Error::reset_rejected(&self.config, code))
    }

    fn note_statement(&mut self, sql: &[u8]) {
        self.was_loan_plain = Some(self.was_loan_plain != Some(false) && is_plain(sql));
    }

    fn note_error(&mut self, code: &str) {
        match code {
            // read_only_sql_transaction
            "25006" => self.sibling.note_read_only_error(),
            // feature_not_supported, as for a plan whose columns changed; invalid_sql_statement_name
            "0A000" | "26000" => {
                self.saw_stale_statement = true;
                self.sibling.distrust_statements();
            }
            _ => {}
        }
    }

    fn is_in_doubt(&self) -> bool {
        self.sibling.saw_read_only_error
    }

    fn is_retired(&self) -> bool {
        self.sibling.is_retired()
    }

    fn listens_to(&self, channel: &str) -> bool {
        self.channels.iter().any(|it| it == channel)
    }

    fn is_behind_pooler(&self) -> bool {
        self.is_behind_pooler
    }
}

fn ask_if_read_only() -> Step {
    Step::Ask(format!("SELECT {}", sql::IS_READ_ONLY))
}

/// The server reads a whole flight with the encoding and quoting mode that the borrower left, and runs it
/// as one transaction.
fn can_follow_a_wipe(sql: &str) -> bool {
    let all = lexer::statements(sql, Syntax::Postgres);
    sql.is_ascii()
        && !sql.contains('\\')
        && all.is_some_and(|it| !it.iter().any(controls_transaction))
}
