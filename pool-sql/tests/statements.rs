//! What a session makes of SQL text. What it sends is tested against real servers, through the adapters.

use millpond_sql::{
    Config, MySql, Postgres, PostgresClient, Session, Setup, Siblings, Step, Transaction,
};

fn config() -> Config {
    Config { setup: Setup::None, resets_session: true, opt_out: "reset_session=False" }
}

fn postgres() -> Postgres {
    Postgres::new(config(), PostgresClient::default(), Siblings::default())
}

fn next_text(session: &mut impl Session, reply: &str) -> String {
    match session.next(reply).unwrap() {
        Some(Step::Run(sql) | Step::Ask(sql)) => sql,
        other => panic!("not SQL: {other:?}"),
    }
}

fn escaped(text: &str) -> String {
    format!("E'{}'", text.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>())
}

#[test]
fn the_names_of_connects_settings_are_asked_for() {
    for (sql, name) in [
        ("SET Search_Path TO a, b", "search_path"),
        ("/* a /* nested; */ comment */ set session \"App\".tenant = ';'", "app.tenant"),
        ("select $x$ ; drop $$ $x$; set time zone 'UTC' -- ; drop", "timezone"),
        ("select E'\\'; drop', 'it''s'; set schema 'a'", "search_path"),
        ("set schema.version = 3", "schema.version"),
        ("set session authorization 'reader'", "session_authorization"),
        ("set role reader", "role"),
        ("set session characteristics as transaction read only", "default_transaction_read_only"),
        ("select set_config('a.b', 'c', false), set_config($2::text, $1, false)", "given.name"),
    ] {
        let mut session = postgres();
        session.hear(sql, &[None, Some("Given.Name".into())]).unwrap();
        session.open(Transaction::None);
        assert!(next_text(&mut session, "").contains(&escaped(name)), "{sql}");
    }
}

#[test]
fn what_might_do_more_than_read_or_set_is_refused() {
    for sql in [
        "select enter()",
        "select app.lower('a')",
        "select \"lower\"('a')",
        "select distinct on (1) enter()",
        "select 1 into temp mine",
        "with gone as (delete from t returning 1) select 1",
        "select set_config('app.' || 'a', 'b', false)",
        "select set_config($1, 'b', false)",
        "select set_config(E'app\\x2ea', 'b', false)",
        "set U&\"app.\\0061\" = 1",
        "call enter()",
        "select 'left open",
        "select 1 /* left open",
        "select $tag$ left open",
        "set",
    ] {
        let refusal = postgres().hear(sql, &[None]).expect_err(sql).to_string();
        assert!(refusal.contains(sql) && refusal.contains("setup"), "{refusal}");
    }
}

#[test]
fn mysql_statements_are_read_by_mysqls_rules() {
    let hear = |sql| MySql::new(config(), Siblings::default()).hear(sql, &[]).is_ok();
    let kept = [
        "set @a = 'it\\'s; drop', @b = \"; drop\" # ; drop",
        "set sql_mode = concat(@@global.sql_mode, ',ANSI')",
        "set session transaction isolation level serializable",
        "select `a;b` from t",
        "use shop",
    ];
    let refused = [
        "set global max_connections = 1",
        "set @a = 1, @@global.max_connections = 1",
        "set password = 'a'",
        "select 1 /*! , enter() */",
        "select 1--enter()",
        "lock tables t read",
    ];
    assert_eq!((kept.map(hear), refused.map(hear)), ([true; 5], [false; 6]));
}

#[test]
fn only_a_loan_of_plain_reads_and_writes_is_spared_the_look_at_its_statements() {
    let looks_after = |statements: &[&str]| {
        let mut session = postgres();
        statements.iter().for_each(|sql| session.note_statement(sql.as_bytes()));
        session.reset(Transaction::None, Some(1)).unwrap();
        next_text(&mut session, "").contains("pg_prepared_statement()")
    };
    let write = "insert into shop.t (a) values (lower($1)) on conflict (a) do nothing";
    assert!(!looks_after(&["begin", "select count(*) from t", write, "commit"]));
    assert!(looks_after(&[]));
    for sql in [
        "select 1; prepare a as select 1",
        "set search_path = a",
        "select set_config('search_path', 'a', false)",
        "update pg_settings set setting = 'a' where name = 'search_path'",
        "select enter()",
        "select 1 into temp t",
        "do $$ begin end $$",
    ] {
        assert!(looks_after(&["select 1", sql, "select 1"]), "{sql}");
    }
}

#[test]
fn a_huge_statement_is_read_in_one_pass_and_quoted_in_part() {
    let sql = format!("select {} enter()", "lower('é'), ".repeat(200_000));
    assert!(postgres().hear(&sql, &[]).unwrap_err().to_string().len() < 1000);
}
