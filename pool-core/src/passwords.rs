//! Finds the passwords in users' text. Where the end of one is in doubt, it hides too much.

use std::borrow::Cow;
use std::ops::Range;

const MASK: &str = "***";
/// A longer key that ends in one of these counts too, as `sslpassword` and `PGPASSWORD` do.
const KEYS: [&str; 3] = ["password", "passwd", "pwd"];

/// `text` with each password replaced by asterisks.
pub(crate) fn mask_passwords(text: &str) -> Cow<'_, str> {
    let (mut masked, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices([':', '=']) {
        if at >= copied
            && let Some(password) = in_url(text, at).or_else(|| after_key(text, at))
        {
            masked.extend([&text[copied..password.start], MASK]);
            copied = password.end;
        }
    }
    if copied == 0 { text.into() } else { (masked + &text[copied..]).into() }
}

/// The password in `scheme://user:password@host`, if the scheme's colon is `at`. It runs to the URL's
/// last `@`, since a password with an unescaped `@` or `/` is just what makes a driver quote its URL.
fn in_url(text: &str, at: usize) -> Option<Range<usize>> {
    let rest = text[at..].strip_prefix("://")?;
    let url = rest.split("://").next()?.split(char::is_whitespace).next()?;
    let (user, password) = url.rsplit_once('@')?.0.split_once(':')?;
    let start = text.len() - rest.len() + user.len() + 1;
    (!user.contains(['/', '?', ';'])).then_some(start..start + password.len())
}

/// The value in `password=value`, or in a printed object's `password: 'value'`, if the sign is `at`.
fn after_key(text: &str, at: usize) -> Option<Range<usize>> {
    let key = text[..at].trim_end().trim_end_matches(['\'', '"', '\\']);
    let ends_in = |word: &str| {
        let tail = key.len().checked_sub(word.len()).and_then(|from| key.get(from..));
        tail.is_some_and(|tail| tail.eq_ignore_ascii_case(word))
    };
    KEYS.into_iter().any(ends_in).then_some(())?;
    let value = text[at + 1..].trim_start();
    let start = text.len() - value.len();

    // The quotes are escaped if the whole string has itself been quoted.
    let quotes = [("'", "'"), ("\"", "\""), ("\\'", "\\'"), ("\\\"", "\\\""), ("{", "}")];
    if let Some((open, close)) = quotes.into_iter().find(|(open, _)| value.starts_with(open)) {
        let start = start + open.len();
        return Some(start..start + quoted_length(&text[start..], close));
    }
    // A colon before a bare word is prose, as in MySQL's "(using password: YES)".
    text[at..].starts_with('=').then_some(())?;
    let before_key = key.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
    let length = match before_key.chars().next_back() {
        Some('?' | '&') => value.find(|c: char| c == '&' || c.is_whitespace()),
        Some(';') => value.find([';', '\n']),
        _ => find_unescaped(value, |rest| rest.starts_with(char::is_whitespace)),
    };
    Some(start..start + length.unwrap_or(value.len())).filter(|it| !it.is_empty())
}

/// How much of `text` comes before the closing quote. A doubled quote does not close it.
fn quoted_length(text: &str, close: &str) -> usize {
    let mut from = 0;
    while let Some(found) = find_unescaped(&text[from..], |rest| rest.starts_with(close)) {
        from += found + close.len();
        if !text[from..].starts_with(close) {
            return from - close.len();
        }
        from += close.len();
    }
    text.len()
}

/// The first place in `text` that `is_end` accepts, and that no backslash protects.
fn find_unescaped(text: &str, is_end: impl Fn(&str) -> bool) -> Option<usize> {
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        if is_end(&text[at..]) {
            return Some(at);
        }
        if c == '\\' {
            chars.next();
        }
    }
    None
}
