//! Cuts SQL into statements and tokens, as its server would.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Postgres,
    MySql,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A keyword, name or number, in lower case.
    Word(String),
    QuotedName(&'a str),
    /// What stands between a string's quotes, with its escapes as written.
    Text(&'a str),
    Parameter(usize),
    Symbol(char),
}

impl Token<'_> {
    pub fn is(&self, word: &str) -> bool {
        matches!(self, Self::Word(it) if it == word)
    }
}

pub struct Statement<'a> {
    pub text: &'a str,
    pub tokens: Vec<Token<'a>>,
}

impl Statement<'_> {
    /// The words that it begins with.
    pub fn opening(&self) -> Vec<&str> {
        let words = self.tokens.iter().map_while(|token| match token {
            Token::Word(word) => Some(word.as_str()),
            _ => None,
        });
        words.take(4).collect()
    }
}

/// `None` if a quote or comment is left open, or a comment holds code.
pub fn statements(sql: &str, syntax: Syntax) -> Option<Vec<Statement<'_>>> {
    let (mut all, mut tokens, mut span) = (Vec::new(), Vec::new(), 0..0);
    let mut rest = skip_blanks(sql, syntax)?;
    while !(rest.is_empty() && tokens.is_empty()) {
        let (token, after) =
            if rest.is_empty() { (Token::Symbol(';'), rest) } else { token(rest, syntax)? };
        if token != Token::Symbol(';') {
            let start = if tokens.is_empty() { sql.len() - rest.len() } else { span.start };
            span = start..sql.len() - after.len();
            tokens.push(token);
        } else if !tokens.is_empty() {
            all.push(Statement { text: &sql[span.clone()], tokens: std::mem::take(&mut tokens) });
        }
        rest = skip_blanks(after, syntax)?;
    }
    Some(all)
}

fn skip_blanks(mut sql: &str, syntax: Syntax) -> Option<&str> {
    let is_mysql = syntax == Syntax::MySql;
    loop {
        sql = sql.trim_ascii_start();
        let dashes = sql.strip_prefix("--");
        let is_line_comment = dashes.is_some_and(|it| !is_mysql || !it.starts_with(|c| c > ' '));
        if is_line_comment || (is_mysql && sql.starts_with('#')) {
            sql = sql.trim_start_matches(|c| c != '\n' && (is_mysql || c != '\r'));
        } else if is_mysql && (sql.starts_with("/*!") || sql.starts_with("/*M!")) {
            return None;
        } else if let Some(comment) = sql.strip_prefix("/*") {
            sql = if is_mysql { comment.split_once("*/")?.1 } else { skip_nested(comment)? };
        } else {
            return Some(sql);
        }
    }
}

fn skip_nested(comment: &str) -> Option<&str> {
    let (mut depth, mut at) = (1, 0);
    while depth > 0 {
        match comment.as_bytes().get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Some(&comment[at..])
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()
}

fn token(sql: &str, syntax: Syntax) -> Option<(Token<'_>, &str)> {
    let first = sql.chars().next()?;
    let (rest, is_mysql) = (&sql[first.len_utf8()..], syntax == Syntax::MySql);
    let text = |(inside, rest)| (Token::Text(inside), rest);
    match first {
        '\'' | '"' if is_mysql => quoted(rest, first, true).map(text),
        '\'' => quoted(rest, first, false).map(text),
        'e' | 'E' if !is_mysql && rest.starts_with('\'') => {
            quoted(&rest[1..], '\'', true).map(text)
        }
        '"' | '`' => quoted(rest, first, false).map(|(name, rest)| (Token::QuotedName(name), rest)),
        '$' if !is_mysql && rest.starts_with(|c: char| c.is_ascii_digit()) => {
            let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            Some((Token::Parameter(rest[..rest.len() - after.len()].parse().ok()?), after))
        }
        '$' if !is_mysql => {
            let body = rest.trim_start_matches(is_in_word).strip_prefix('$')?;
            body.split_once(&sql[..sql.len() - body.len()]).map(text)
        }
        _ if is_in_word(first) => {
            let (word, rest) =
                sql.split_at(sql.find(|c| !is_in_word(c) && c != '$').unwrap_or(sql.len()));
            Some((Token::Word(word.to_ascii_lowercase()), rest))
        }
        _ => Some((Token::Symbol(first), rest)),
    }
}

/// Splits what follows an opening quote at its closing one.
fn quoted(sql: &str, quote: char, has_backslashes: bool) -> Option<(&str, &str)> {
    let mut chars = sql.char_indices();
    loop {
        let (at, c) = chars.next()?;
        if (c == '\\' && has_backslashes) || (c == quote && sql[at + 1..].starts_with(quote)) {
            chars.next();
        } else if c == quote {
            return Some((&sql[..at], &sql[at + 1..]));
        }
    }
}
