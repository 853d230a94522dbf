//! What the statements of `connect` mean for a PostgreSQL session.
//!
//! PostgreSQL cannot list custom settings, so their names are taken from the statements. The values
//! are then read from the server, which makes them right whatever was computed or rolled back.

use crate::Error;
use crate::lexer::{Statement, Syntax, Token, statements};
use crate::reads::is_harmless;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Heard {
    /// The names of the settings that were made, in lower case.
    pub settings: BTreeSet<String>,
    /// Statements that are run again after each wipe.
    pub repeated: Vec<String>,
}

impl Heard {
    pub fn hear(&mut self, sql: &str, parameters: &[Option<String>]) -> Result<(), Error> {
        let all = statements(sql, Syntax::Postgres).ok_or_else(|| Error::unrepeatable(sql))?;
        all.iter().try_for_each(|statement| {
            self.note(statement, parameters).ok_or_else(|| Error::unrepeatable(statement.text))
        })
    }

    fn note(&mut self, statement: &Statement<'_>, parameters: &[Option<String>]) -> Option<()> {
        match statement.opening()[..] {
            ["set", "local" | "transaction" | "constraints", ..] | ["reset", ..] => {}
            ["set", "session", "characteristics", ..] => {
                self.settings.extend(statement.tokens.iter().filter_map(transaction_default));
            }
            ["set", "session", "authorization", ..] => {
                self.settings.insert("session_authorization".into());
            }
            ["set", "session", ..] => self.note_setting(&statement.tokens[2..])?,
            ["set", ..] => self.note_setting(&statement.tokens[1..])?,
            ["prepare", "transaction"] => return None,
            ["listen" | "unlisten" | "prepare" | "deallocate", ..] => {
                self.repeated.push(statement.text.into());
            }
            ["discard", "all"] => self.repeated.clear(),
            // A library stays loaded.
            ["show" | "load", ..] => {}
            _ if controls_transaction(statement) => {}
            ["select" | "with" | "values" | "table", ..] | [] => {
                is_harmless(&statement.tokens, "set_config").then_some(())?;
                self.note_set_config_calls(&statement.tokens, parameters)?;
            }
            _ => return None,
        }
        Some(())
    }

    /// `tokens` are those after `SET`.
    fn note_setting(&mut self, tokens: &[Token<'_>]) -> Option<()> {
        let (first, second) = (part_of_name(tokens.first()?)?, tokens.get(1));
        let second_is = |word| second.is_some_and(|it| it.is(word));
        let is_dotted = second == Some(&Token::Symbol('.'));
        let mut name = match first.as_str() {
            "session" if second_is("authorization") => "session_authorization".into(),
            "time" if second_is("zone") => "timezone".into(),
            "xml" if second_is("option") => "xmloption".into(),
            "names" if !is_dotted => "client_encoding".into(),
            "schema" if !is_dotted => "search_path".into(),
            // A name in Unicode escapes would be misread.
            _ if tokens.contains(&Token::Symbol('&')) => return None,
            _ => first,
        };
        for pair in tokens[1..].chunks(2).take_while(|it| it[0] == Token::Symbol('.')) {
            name = format!("{name}.{}", part_of_name(pair.get(1)?)?);
        }
        self.settings.insert(name);
        Some(())
    }

    /// Fails unless each call's first argument is one plain string or parameter.
    fn note_set_config_calls(
        &mut self,
        tokens: &[Token<'_>],
        parameters: &[Option<String>],
    ) -> Option<()> {
        use Token::{Parameter, Symbol, Text, Word};
        for call in tokens.split(|token| token.is("set_config")).skip(1) {
            let name = match call {
                [Symbol('('), name, Symbol(','), ..]
                | [Symbol('('), name, Symbol(':'), Symbol(':'), Word(_), Symbol(','), ..] => name,
                _ => return None,
            };
            let name = match name {
                Text(text) if !text.contains(['\\', '\'']) => text,
                Parameter(number) => parameters.get(number.checked_sub(1)?)?.as_deref()?,
                _ => return None,
            };
            self.settings.insert(name.to_ascii_lowercase());
        }
        Some(())
    }
}

/// The setting that this word of `SET SESSION CHARACTERISTICS` makes.
fn transaction_default(token: &Token<'_>) -> Option<String> {
    let modes = [
        ("isolation", "isolation"),
        ("only", "read_only"),
        ("write", "read_only"),
        ("deferrable", "deferrable"),
    ];
    modes
        .iter()
        .find(|(word, _)| token.is(word))
        .map(|(_, mode)| format!("default_transaction_{mode}"))
}

fn part_of_name(token: &Token<'_>) -> Option<String> {
    match token {
        Token::Word(word) => Some(word.clone()),
        Token::QuotedName(name) => Some(name.to_ascii_lowercase()),
        _ => None,
    }
}

pub fn controls_transaction(statement: &Statement<'_>) -> bool {
    let words = ["begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release"];
    words.iter().any(|word| statement.tokens[0].is(word))
}
