//! How users' text and durations appear in messages.

use crate::passwords::mask_passwords;
use std::fmt::{self, Display, Write};
use std::time::Duration;

const LONGEST_QUOTE: usize = 1000;

/// Shows users' text on one line, with its passwords masked, and unable to forge a log entry or steer a
/// terminal. Whatever a message quotes goes through this.
pub struct Plain<'a>(pub &'a str);

impl Display for Plain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = mask_passwords(self.0);
        let mut chars = text.chars();
        for c in chars.by_ref().take(LONGEST_QUOTE) {
            let breaks_or_reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || breaks_or_reorders {
                write!(f, "{}", c.escape_default())?;
            } else {
                f.write_char(c)?;
            }
        }
        chars.next().map_or(Ok(()), |_| f.write_str("..."))
    }
}

/// A duration at the precision that a reader wants.
pub(crate) struct Roughly(pub Duration);

impl Display for Roughly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_millis() {
            millis @ ..1000 => write!(f, "{millis} ms"),
            1000..10_000 => write!(f, "{:.1} s", self.0.as_secs_f64()),
            _ => write!(f, "{} s", self.0.as_secs()),
        }
    }
}
