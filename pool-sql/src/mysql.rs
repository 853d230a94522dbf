//! A MySQL or MariaDB session. A reset is the protocol's own, and then the setup again.

use crate::lexer::{Statement, Syntax, Token, statements};
use crate::reads::is_harmless;
use crate::siblings::Sibling;
use crate::{Config, Error, Session, Setup, Siblings, Step, Transaction, from_hex};
use std::collections::VecDeque;

/// Whether the server is read-only, and what the protocol's reset leaves alone or gets wrong. Servers
/// with no roles skip the comments, and `LIMIT` overrides `sql_select_limit`.
const ASK_PLACE: &str = "SELECT CONCAT_WS(' ', @@global.read_only, \
    IFNULL(HEX(CONVERT(DATABASE() USING utf8mb4)), ''), @@collation_database, \
    IFNULL(HEX(CONCAT('' /*!80000 , CURRENT_ROLE() */ /*M!100005 , CURRENT_ROLE() */)), '')) LIMIT 1";

/// What the driver chose as it logged in, and the `init_connect` that the server ran for this user. The
/// protocol's reset undoes both.
const ASK_LOGIN: &str = "SELECT CONCAT('SET character_set_client=', @@character_set_client, \
    ',character_set_results=', IFNULL(@@character_set_results, 'NULL'), \
    ',collation_connection=', @@collation_connection, ',autocommit=', @@autocommit, ';', \
    IF(EXISTS(SELECT 1 FROM information_schema.user_privileges \
    WHERE privilege_type IN ('SUPER', 'CONNECTION_ADMIN', 'CONNECTION ADMIN') \
    AND HEX(REPLACE(grantee, '''', '')) = HEX(CURRENT_USER())), '', HEX(@@global.init_connect))) LIMIT 1";

#[derive(Default)]
struct Place {
    is_writable: bool,
    database: String,
    collation: String,
    role: String,
}

/// What the reply to a step is for.
#[derive(Clone, Copy)]
enum Purpose {
    Nothing,
    Login,
    FirstWipe,
    Baseline,
    Place,
}

/// The session of a MySQL or MariaDB connection.
pub struct MySql {
    config: Config,
    sibling: Sibling,
    /// The statements that follow a wipe: those of the login.
    login: Vec<String>,
    /// And then those of `connect`, then the setup's.
    restoration: Vec<String>,
    place: Place,
    agenda: VecDeque<(Step, Purpose)>,
    awaited: Purpose,
}

impl MySql {
    /// The session of a new connection.
    pub fn new(config: Config, siblings: Siblings) -> Self {
        let (login, restoration, place, agenda) = Default::default();
        let sibling = Sibling::new(siblings);
        Self { config, sibling, login, restoration, place, agenda, awaited: Purpose::Nothing }
    }

    fn plan(&mut self, step: Step) {
        self.agenda.push_back((step, Purpose::Nothing));
    }

    fn ask_place(&mut self, purpose: Purpose) {
        self.agenda.push_back((Step::Ask(ASK_PLACE.into()), purpose));
    }

    fn plan_wipe(&mut self, purpose: Purpose) {
        self.agenda.push_back((Step::ResetConnection, purpose));
        self.agenda.extend(self.login.iter().map(|it| (Step::Run(it.clone()), Purpose::Nothing)));
        self.ask_place(Purpose::Place);
    }

    fn finish_opening(&mut self, reply: &str) -> Result<(), Error> {
        let (drivers_choices, init_connect) = reply.split_once(';').ok_or_else(Error::garbled)?;
        let init_connect = from_hex(init_connect)?;
        // Whatever else it does, such as logging the login, is meant to happen once.
        let all = statements(&init_connect, Syntax::MySql).unwrap_or_default();
        let settings = all.iter().filter(|it| must_repeat(it) == Some(true)).map(|it| it.text);
        self.login = settings.chain([drivers_choices]).map(String::from).collect();
        self.plan_wipe(Purpose::FirstWipe);
        self.plan_setup();
        self.ask_place(Purpose::Baseline);
        Ok(())
    }

    fn plan_setup(&mut self) {
        let statements =
            self.restoration.iter().map(|it| (Step::Run(it.clone()), Purpose::Nothing));
        self.agenda.extend(statements);
        if matches!(self.config.setup, Setup::Function) {
            self.plan(Step::CallSetup);
        }
        if !matches!(self.config.setup, Setup::None) {
            self.plan(Step::Commit);
        }
    }

    fn return_to_place(&mut self, found: Place) -> Result<(), Error> {
        self.sibling.judge(found.is_writable)?;
        let Place { database, collation, role, .. } = &self.place;
        let has_moved = (&found.database, &found.collation) != (database, collation);
        if !self.config.resets_session {
            Ok(())
        } else if found.role != *role || (database.is_empty() && !found.database.is_empty()) {
            Err(Error::Unfit("a borrower changed the connection's role or database"))
        } else {
            if has_moved && !database.is_empty() {
                let step = Step::Run(format!("USE `{}`", database.replace('`', "``")));
                self.agenda.push_front((step, Purpose::Nothing));
            }
            Ok(())
        }
    }
}

impl Session for MySql {
    fn hear(&mut self, sql: &str, _: &[Option<String>]) -> Result<(), Error> {
        for statement in statements(sql, Syntax::MySql).ok_or_else(|| Error::unrepeatable(sql))? {
            if must_repeat(&statement).ok_or_else(|| Error::unrepeatable(statement.text))? {
                self.restoration.push(statement.text.into());
            }
        }
        Ok(())
    }

    fn open(&mut self, _: Transaction) {
        if let Setup::Sql(text) = &self.config.setup {
            // The server takes one statement at a time, unless its client asked for more.
            match statements(text, Syntax::MySql) {
                Some(all) => self.restoration.extend(all.iter().map(|it| String::from(it.text))),
                None => self.restoration.push(text.clone()),
            }
        }
        if self.config.resets_session {
            self.ask_place(Purpose::Baseline);
            self.agenda.push_back((Step::Ask(ASK_LOGIN.into()), Purpose::Login));
        } else {
            self.plan_setup();
            self.ask_place(Purpose::Baseline);
        }
    }

    fn reset(&mut self, transaction: Transaction, _: Option<usize>) -> Result<(), Error> {
        if self.config.resets_session {
            self.plan_wipe(Purpose::Nothing);
            self.plan_setup();
            return Ok(());
        }
        if transaction != Transaction::None {
            self.plan(Step::Run("ROLLBACK".into()));
        }
        if self.is_in_doubt() {
            self.ask_place(Purpose::Place);
        }
        Ok(())
    }

    fn next(&mut self, reply: &str) -> Result<Option<Step>, Error> {
        match std::mem::replace(&mut self.awaited, Purpose::Nothing) {
            Purpose::Nothing | Purpose::FirstWipe => {}
            Purpose::Baseline => {
                self.place = read_place(reply)?;
                self.sibling.note_birth(self.place.is_writable);
            }
            Purpose::Login => self.finish_opening(reply)?,
            Purpose::Place => self.return_to_place(read_place(reply)?)?,
        }
        let Some((step, purpose)) = self.agenda.pop_front() else { return Ok(None) };
        self.awaited = purpose;
        Ok(Some(step))
    }

    fn is_last_step(&self) -> bool {
        self.agenda.is_empty()
    }

    fn explain(&self, code: &str) -> Option<Error> {
        // From 2000 to 2999 the errors are the client's own, such as a lost connection.
        let is_servers = code.parse().is_ok_and(|it: u32| matches!(it, 1000..2000 | 3000..));
        (is_servers && matches!(self.awaited, Purpose::FirstWipe))
            .then(|| Error::reset_rejected(&self.config, code))
    }

    fn note_error(&mut self, code: &str) {
        // ER_OPTION_PREVENTS_STATEMENT and ER_READ_ONLY_MODE, whose SQLSTATE is only HY000.
        if matches!(code, "1290" | "1836") {
            self.sibling.note_read_only_error();
        }
    }

    fn is_in_doubt(&self) -> bool {
        self.sibling.saw_read_only_error
    }

    fn is_retired(&self) -> bool {
        self.sibling.is_retired()
    }
}

fn read_place(reply: &str) -> Result<Place, Error> {
    let [read_only, database, collation, role] = reply.split(' ').collect::<Vec<_>>()[..] else {
        return Err(Error::garbled());
    };
    Ok(Place {
        is_writable: matches!(read_only, "0" | "OFF"),
        database: from_hex(database)?,
        collation: collation.into(),
        role: role.into(),
    })
}

/// Whether a statement of `connect` must run again after each wipe; `None` if that would not be safe.
fn must_repeat(statement: &Statement<'_>) -> Option<bool> {
    let tokens = &statement.tokens;
    let beyond_session = ["global", "persist", "persist_only"];
    let assigns = tokens.windows(2).any(|it| it == [Token::Symbol(':'), Token::Symbol('=')]);
    // A global may be read, as in `SET sql_mode = @@global.sql_mode`, but not assigned.
    let targets = tokens[1..]
        .split(|it| *it == Token::Symbol(','))
        .flat_map(|assignment| assignment.iter().take_while(|it| **it != Token::Symbol('=')));
    match statement.opening()[..] {
        ["set", "password" | "default" | "statement" | "transaction", ..] => None,
        ["set", ..] => {
            let is_local =
                !targets.into_iter().any(|it| beyond_session.iter().any(|word| it.is(word)));
            (is_local && is_harmless(tokens, "")).then_some(true)
        }
        ["prepare" | "deallocate", ..] => Some(true),
        // The database is put back anyway.
        ["use" | "show" | "describe" | "begin" | "commit" | "rollback", ..]
        | ["start", "transaction", ..] => Some(false),
        ["select" | "with" | "do", ..] | [] => is_harmless(tokens, "").then_some(assigns),
        _ => None,
    }
}
