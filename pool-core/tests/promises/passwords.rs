//! Passwords stay out of the pool's own text.

use millpond::engine::{Dialect, Options, Plain, Value};
use millpond::{Call, Pool};
use std::error::Error;
use std::sync::mpsc;

#[test]
fn a_password_is_masked_however_it_is_written() {
    for (form, password) in [
        ("bad URL postgres://app:§@db:5432/shop here", "s3cret"),
        ("postgres://app:§@db/shop", "p@ss/w:rd#?é"),
        ("redis://:§@one,redis://me@corp:§@two", "s3cret"),
        ("postgres://db/shop?user=app&password=§&sslmode=require", "s3cret"),
        ("postgres://app:§@db?sslpassword=§", "s3cret"),
        ("host=db password=§ user=app", r"a&b;c\ d"),
        ("host=db password = '§' user=app", r"it\'s a secret"),
        ("PASSWORD=\"§\" user=app", "say \"\"it\"\" twice"),
        (r"'host=db password=\'§\' user=app'", "two words"),
        ("password='§", "never closed"),
        ("PGPASSWORD=§", "s3cret"),
        ("Server=db;Password=§;User=app", "two words"),
        ("DSN=db;PWD={§};UID=app", "a;b"),
        ("{'user': 'app', 'password': '§'}", "s3cret"),
        ("{ user: 'app', passwd: \"§\" }", "s3cret"),
    ] {
        assert_eq!(Plain(&form.replace('§', password)).to_string(), form.replace('§', "***"));
    }
}

#[test]
fn text_with_no_password_is_left_alone() {
    for text in [
        "password authentication failed for user \"app\"",
        "Access denied for user 'app'@'db' (using password: YES)",
        "postgres://app@db:5432/shop, or write to admin@example.com",
        "https://example.com/a:b@c",
        "password_file=/etc/secret é=é password=",
    ] {
        assert_eq!(Plain(text).to_string(), text);
    }
}

#[test]
fn a_password_is_masked_before_long_text_is_cut() {
    let text = format!("{} postgres://app:s3cret-and-more@db", "x".repeat(978));
    assert!(Plain(&text).to_string().ends_with("app:***@db"));
}

#[test]
fn errors_and_events_mask_a_password_and_the_cause_keeps_it() {
    const URL: &str = "postgres://app:s3cret@db/shop";
    let (events, heard) = mpsc::channel();
    let pool = Pool::builder(|_: &Call| Err::<(), _>(format!("cannot reach {URL}")))
        .name(URL)
        .on_event(move |event| _ = events.send(event.to_string()))
        .build()
        .unwrap();
    let error = pool.acquire().unwrap_err();
    assert!(error.source().unwrap().to_string().ends_with(URL));

    let refusal = |name, value| Options::new(Dialect::Python).set(name, value).unwrap_err();
    let misuses = [
        refusal("max_size", Value::Text(URL)),
        refusal("max_size", Value::Other(URL)),
        refusal(URL, Value::Int(1)),
        Dialect::Python.bad_hook("create", Some(Value::Text(URL))),
    ];
    let messages = misuses.iter().chain([&error]).map(ToString::to_string);
    for message in messages.chain([heard.recv().unwrap()]) {
        assert!(message.contains("app:***@db") && !message.contains("s3cret"), "{message}");
    }
}
