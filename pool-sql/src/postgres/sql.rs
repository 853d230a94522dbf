//! The text that is sent to PostgreSQL. It is all ASCII and names its schema, so that no borrower's
//! encoding, quoting mode or search path can change its meaning.

use crate::{Error, from_hex};
use std::collections::BTreeMap;

/// What `DISCARD ALL` does, but for the advisory locks, the prepared statements and their plans.
/// Unlike that, it can share a flight with other statements. `CLOSE ALL` must come before it.
pub const WIPE: &str = "RESET ALL;SET SESSION AUTHORIZATION DEFAULT;RESET ROLE;\
    UNLISTEN *;DISCARD SEQUENCES;DISCARD TEMP";
pub const UNLOCK: &str = "pg_catalog.pg_advisory_unlock_all()";
/// Spares the statements that the driver has prepared through the protocol.
pub const DEALLOCATE_SQL_STATEMENTS: &str = "DO $$DECLARE n pg_catalog.text; BEGIN \
    FOR n IN SELECT name FROM pg_catalog.pg_prepared_statement() WHERE from_sql \
    LOOP EXECUTE pg_catalog.format('DEALLOCATE %I', n); END LOOP; END$$";

pub const BACKEND_PID: &str = "SELECT pg_catalog.pg_backend_pid()::text";
pub const IS_READ_ONLY: &str = "pg_catalog.current_setting('transaction_read_only')";
/// Temporary tables take a transaction id too, and do not count.
pub const HAS_LASTING_WRITES: &str = "SELECT (pg_catalog.txid_current_if_assigned() IS NOT NULL \
    AND (pg_catalog.pg_my_temp_schema() = 0 OR EXISTS (\
    SELECT FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class ON oid = relation \
    WHERE pid = pg_catalog.pg_backend_pid() AND mode <> 'AccessShareLock' \
    AND relpersistence <> 't')))::text";

/// PgBouncer makes these on each server connection for whichever client has it, if it tracks them. It
/// would take the values that a wipe leaves for the client's new choice.
pub const SET_BY_POOLERS: [&str; 8] = [
    "application_name",
    "client_encoding",
    "DateStyle",
    "default_transaction_read_only",
    "IntervalStyle",
    "search_path",
    "standard_conforming_strings",
    "TimeZone",
];

pub fn add_set_by_pooler(
    settings: &mut BTreeMap<String, String>,
    announced: Vec<(String, String)>,
) {
    for (name, value) in announced {
        // Saying so again would defeat an operator who later turns the server read-only.
        let is_writable = name == "default_transaction_read_only" && value == "off";
        if SET_BY_POOLERS.contains(&name.as_str()) && !is_writable {
            settings.entry(name.to_ascii_lowercase()).or_insert(value);
        }
    }
}

pub fn literal(text: &str) -> String {
    let escaped = text.chars().map(|c| match u32::from(c) {
        code @ ..0x80 => format!("\\x{code:02x}"),
        code => format!("\\U{code:08x}"),
    });
    format!("E'{}'", escaped.collect::<String>())
}

fn in_hex(expression: &str) -> String {
    format!("pg_catalog.encode(pg_catalog.convert_to({expression}, 'UTF8'), 'hex')")
}

/// Asks for the server's process id, the settings of these names, and the others that the session has
/// made if that process is `announced_pid`. Otherwise they may be another client's.
pub fn probe<'a>(names: impl Iterator<Item = &'a String>, announced_pid: i64) -> String {
    let names: Vec<_> = names.map(|name| literal(name)).collect();
    let (name, value) = (in_hex("name"), in_hex("pg_catalog.current_setting(name, true)"));
    format!(
        "SELECT pg_catalog.concat_ws(' ', pg_catalog.pg_backend_pid(), (\
        SELECT pg_catalog.string_agg({name} || '=' || {value}, ' ') FROM (\
        SELECT pg_catalog.unnest(ARRAY[{}]::text[]) UNION SELECT pg_catalog.lower(name) \
        FROM pg_catalog.pg_settings WHERE source = 'session' \
        AND pg_catalog.pg_backend_pid() = {announced_pid}) AS names (name)))",
        names.join(",")
    )
}

/// The process id and the settings.
pub fn read_probe(reply: &str) -> Result<(i64, BTreeMap<String, String>), Error> {
    let mut words = reply.split(' ');
    let pid = words.next().and_then(|it| it.parse().ok()).ok_or_else(Error::garbled)?;
    let settings = words.map(|pair| {
        let (name, value) = pair.split_once('=').ok_or_else(Error::garbled)?;
        Ok((from_hex(name)?, from_hex(value)?))
    });
    Ok((pid, settings.collect::<Result<_, _>>()?))
}

/// Asks whether the session is read-only, which channels it listens to, and for `columns`.
pub fn baseline(columns: &str) -> String {
    let (name, names) = (in_hex("name"), "pg_catalog.pg_listening_channels() name");
    let channels = format!("(SELECT pg_catalog.string_agg({name}, ',') FROM {names})");
    format!("SELECT pg_catalog.concat({IS_READ_ONLY},' ',{channels},' ',{columns})")
}

pub fn fields<const N: usize>(reply: &str) -> Result<[&str; N], Error> {
    reply.splitn(N, ' ').collect::<Vec<_>>().try_into().map_err(|_| Error::garbled())
}

/// The statements that make these settings.
pub fn make_settings(settings: BTreeMap<String, String>) -> impl Iterator<Item = String> {
    let of_one_transaction =
        ["transaction_isolation", "transaction_read_only", "transaction_deferrable", "seed"];
    let mut settings: Vec<_> = settings.into_iter().collect();
    settings.retain(|(name, _)| !of_one_transaction.contains(&name.as_str()));
    // These come last, since they may take away the right to make the others.
    settings.sort_by_key(|(name, _)| {
        ["session_authorization", "role"].iter().position(|it| it == name)
    });
    settings.into_iter().map(|(name, value)| {
        // SET is the quicker, but it would quote a list of names as one name.
        let is_list = ["_path", "_tablespaces", "_libraries"].iter().any(|it| name.ends_with(it));
        if is_list || !name.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c)) {
            format!("SELECT pg_catalog.set_config({},{},false)", literal(&name), literal(&value))
        } else {
            format!("SET \"{name}\"={}", literal(&value))
        }
    })
}
