//! Telling a statement that only reads from one that may do more. In doubt, it may do more.

use crate::lexer::Token;

/// Keywords that a parenthesis may follow, and built-in functions that leave a session as it is.
const HARMLESS: &str = "all and any array as between by case cast conflict distinct else exists filter from \
    in join lateral like materialized not on or over row select set some then union using values \
    when where returning except intersect having limit offset \
    abs array_agg array_length array_to_string avg bool_and bool_or btrim cardinality char_length \
    coalesce concat concat_ws convert count decode encode extract format generate_series \
    generate_subscripts greatest if ifnull least left length lower max md5 min nullif quote_ident \
    quote_literal regexp_replace repeat replace right round split_part string_agg string_to_array \
    substr substring sum to_char to_json to_jsonb trim unnest upper \
    json_array_elements_text json_each_text jsonb_array_elements_text jsonb_each_text \
    charset clock_timestamp collation connection_id current_database current_role current_schema \
    current_schemas current_setting current_user database format_type has_schema_privilege \
    has_table_privilege inet_client_addr inet_server_addr inet_server_port now pg_backend_pid \
    pg_has_role pg_is_in_recovery pg_postmaster_start_time pg_sleep pg_type_is_visible pg_typeof \
    schema sleep to_regclass to_regnamespace to_regproc to_regrole to_regtype user version";

const WRITES: [&str; 5] = ["into", "insert", "update", "delete", "merge"];

/// Whether these tokens write nothing, and call only harmless functions or `also`.
pub fn is_harmless(tokens: &[Token<'_>], also: &str) -> bool {
    !tokens.iter().any(|token| WRITES.iter().any(|word| token.is(word)))
        && calls_only_harmless(tokens, also)
}

pub fn calls_only_harmless(tokens: &[Token<'_>], also: &str) -> bool {
    let is_known = |name: &str| name == also || HARMLESS.split(' ').any(|it| it == name);
    let mut calls = (1..tokens.len()).filter(|&at| tokens[at] == Token::Symbol('('));
    calls.all(|at| match &tokens[..at] {
        // A type's size, or the columns of an alias or of a table that is written to.
        [.., Token::Symbol(':'), Token::Symbol(':'), _] => true,
        [.., before, _] if before.is("as") || before.is("into") => true,
        [.., before, _, Token::Symbol('.'), _] if before.is("into") => true,
        [.., schema, Token::Symbol('.'), Token::Word(name)] => {
            schema.is("pg_catalog") && is_known(name)
        }
        [.., Token::Word(name)] => is_known(name),
        before => !matches!(before, [.., Token::QuotedName(_)]),
    })
}
