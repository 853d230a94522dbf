//! Whether a driver's prepared statements can outlive a loan.
//!
//! One fails for ever once a table's name comes to mean a table with other columns. So each reset looks,
//! before it wipes, for another search path and for temporary tables. That look costs the server more
//! than the wipe, so it is left out after a loan whose statements could not have made either.

use super::heard::controls_transaction;
use super::sql::{UNLOCK, fields, literal};
use crate::Error;
use crate::lexer::{Statement, Syntax, Token, statements};
use crate::reads::calls_only_harmless;

const PATH: &str = "pg_catalog.current_schemas(false)";
const ALL_PREPARED: &str = "pg_catalog.pg_prepared_statement()";

/// What a loan left behind, by the worst that was seen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Finding {
    Nothing,
    /// It ran `PREPARE`.
    SqlStatements,
    /// The driver's statements are gone, or may read temporary tables that are.
    StaleStatements,
    OtherPath,
}

/// Whether `sql` only reads and writes rows, with no function of the user's that could do more.
pub fn is_plain(sql: &[u8]) -> bool {
    // Past this, reading it would cost more than the look.
    const LONGEST_READ: usize = 2000;
    let text = str::from_utf8(sql).ok().filter(|_| sql.len() <= LONGEST_READ);
    let all = text.and_then(|text| statements(text, Syntax::Postgres));
    all.is_some_and(|all| all.iter().all(|it| controls_transaction(it) || touches_only_rows(it)))
}

fn touches_only_rows(Statement { tokens, .. }: &Statement<'_>) -> bool {
    let verbs = ["select", "insert", "update", "delete", "merge", "with", "values", "show"];
    let makes_table =
        |it: &[Token<'_>]| it[1].is("into") && !(it[0].is("insert") || it[0].is("merge"));
    verbs.iter().any(|verb| tokens[0].is(verb))
        // An update of this view is a SET.
        && !tokens.iter().any(|token| token.is("pg_settings"))
        && !tokens.windows(2).any(makes_table)
        && calls_only_harmless(tokens, "")
}

#[derive(Default)]
pub struct Lookout {
    /// As the setup leaves them.
    path: String,
    setup_makes_temporaries: bool,
    pub setup_prepares: bool,
    /// A session keeps this schema once it has had one, so from then on its contents must be looked for.
    has_temporary_schema: bool,
}

impl Lookout {
    /// An expression that is 0 unless the loan left temporary objects.
    fn temporaries(&self) -> &'static str {
        if self.setup_makes_temporaries {
            "0"
        } else if self.has_temporary_schema {
            "EXISTS(SELECT FROM pg_catalog.pg_depend \
            WHERE refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass \
            AND refobjid = pg_catalog.pg_my_temp_schema())::pg_catalog.int4"
        } else {
            "pg_catalog.pg_my_temp_schema()"
        }
    }

    /// Arguments for `concat`.
    pub fn columns(&self, lists_statements: bool) -> String {
        let list = format!("ARRAY(SELECT from_sql FROM {ALL_PREPARED})");
        let statements = if lists_statements { &list } else { "''" };
        format!("{statements},' ',{},' ',{PATH}", self.temporaries())
    }

    /// Takes the [`columns`](Self::columns) as the setup leaves them.
    pub fn learn(&mut self, reply: &str) -> Result<(), Error> {
        let [statements, temporaries, path] = fields(reply)?;
        self.path = path.into();
        self.setup_prepares = statements.contains('t');
        self.setup_makes_temporaries = temporaries != "0";
        Ok(())
    }

    /// Asks for what [`read`](Self::read) takes. It frees the advisory locks too, to save a `SELECT`.
    pub fn query(&self, lists_statements: bool) -> String {
        format!("SELECT pg_catalog.concat({},{UNLOCK})", self.columns(lists_statements))
    }

    /// The driver believes that it has at least `prepared` statements.
    pub fn read(&mut self, reply: &str, prepared: usize) -> Result<Finding, Error> {
        let [statements, temporaries, path] = fields(reply)?;
        self.has_temporary_schema |= temporaries != "0";
        Ok(if path != self.path {
            Finding::OtherPath
        } else if temporaries != "0" || statements.matches('f').count() < prepared {
            Finding::StaleStatements
        } else if statements.contains('t') && !self.setup_prepares {
            Finding::SqlStatements
        } else {
            Finding::Nothing
        })
    }

    /// The same look, for a driver that shows no rows of a script. The finding is the length of a
    /// cursor, which the first text fills before the wipe and the second counts in its command tag.
    pub fn cursor(&self, prepared: usize) -> (String, &'static str) {
        let (path, temporaries) = (literal(&self.path), self.temporaries());
        let fill = format!(
            "DECLARE millpond CURSOR FOR SELECT pg_catalog.generate_series(0, CASE \
            WHEN {PATH}::pg_catalog.text <> {path} THEN 3 \
            WHEN {temporaries} <> 0 OR pg_catalog.count(*) < {prepared} THEN 2 \
            WHEN pg_catalog.bool_or(from_sql) THEN 1 ELSE 0 END) FROM {ALL_PREPARED};MOVE millpond"
        );
        (fill, "MOVE ALL millpond")
    }

    pub fn read_tag(&mut self, tag: &str) -> Result<Finding, Error> {
        let finding = match tag {
            "MOVE 0" => Finding::Nothing,
            "MOVE 1" if self.setup_prepares => Finding::Nothing,
            "MOVE 1" => Finding::SqlStatements,
            "MOVE 2" => Finding::StaleStatements,
            "MOVE 3" => Finding::OtherPath,
            _ => return Err(Error::garbled()),
        };
        self.has_temporary_schema |= finding == Finding::StaleStatements;
        Ok(finding)
    }
}
