//! Options are refused with their name, their value and what is allowed.

use crate::fake::{Fake, HANG};
use crate::script::{Stage, check};
use crate::sim::{Sim, task};
use millpond::engine::{Dialect, Engine, Hooks, Options, Value};
use millpond::{Call, ErrorKind, Hook, Pool, Timeout};
use std::time::Duration;

fn refusal(dialect: Dialect, name: &str, value: Value<'_>) -> String {
    let error = Options::new(dialect).set(name, value).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    error.to_string()
}

#[test]
fn bad_sizes_are_refused() {
    for (value, shown) in [
        (Value::Text("10"), "\"10\""),
        (Value::Other("True"), "True"),
        (Value::Int(0), "0"),
        (Value::Int(-1), "-1"),
        (Value::Int(1_000_001), "1000001"),
        (Value::Float(1.5), "1.5"),
        (Value::Float(10.0), "10.0"),
        (Value::Float(f64::NAN), "nan (NaN)"),
        (Value::Null, "None"),
    ] {
        assert_eq!(
            refusal(Dialect::Python, "max_size", value),
            format!("max_size must be a whole number from 1 to 1000000; got {shown}")
        );
    }
}

#[test]
fn each_language_is_answered_in_its_own_words() {
    assert_eq!(
        refusal(Dialect::Node, "idleTimeoutMs", Value::Float(-1.0)),
        "idleTimeoutMs must be a number of milliseconds, above 0, or null for no limit; got -1"
    );
    assert_eq!(
        refusal(Dialect::Python, "acquire_timeout", Value::Text("5")),
        "acquire_timeout must be a number of seconds or a timedelta, 0 or more, or None for no \
         limit; got \"5\""
    );
    assert_eq!(
        refusal(Dialect::C, "max_uses", Value::Int(0)),
        "max_uses must be a whole number, 1 or more, or MILLPOND_NO_LIMIT for no limit; got 0"
    );
    assert!(refusal(Dialect::Node, "maxSize", Value::Float(1.5)).ends_with("got 1.5"));
    assert!(refusal(Dialect::Node, "hookTimeoutMs", Value::Float(f64::NAN)).ends_with("got NaN"));
    assert!(
        refusal(Dialect::Rust, "hook_timeout", Value::Duration(Duration::ZERO)).ends_with("0ns")
    );
    assert!(refusal(Dialect::C, "idle_order", Value::Text("lifo")).contains("\"fifo\""));
    assert!(refusal(Dialect::C, "name", Value::Text("")).contains("1 to 256 bytes"));
}

#[test]
fn a_misspelling_is_answered_with_the_nearest_name() {
    for (dialect, given, meant) in [
        (Dialect::Python, "max_sise", "max_size"),
        (Dialect::Python, "maxSize", "max_size"),
        (Dialect::Python, "idle_timout", "idle_timeout"),
        (Dialect::Python, "valdate", "validate"),
        (Dialect::Python, "timeout", "acquire_timeout"),
        (Dialect::Node, "max", "maxSize"),
        (Dialect::Node, "max_size", "maxSize"),
        (Dialect::Node, "acquireTimeoutMillis", "acquireTimeoutMs"),
        (Dialect::Node, "idleTimeout", "idleTimeoutMs"),
        (Dialect::Node, "traceBorrow", "traceBorrows"),
    ] {
        assert_eq!(
            refusal(dialect, given, Value::Int(1)),
            format!("unknown option \"{given}\"; did you mean {meant}?")
        );
    }
}

#[test]
fn another_pools_name_is_answered_with_ours() {
    for (dialect, given, meant) in [
        (Dialect::Python, "pool_size", "max_size"),
        (Dialect::Python, "max_connections", "max_size"),
        (Dialect::Python, "pool_timeout", "acquire_timeout"),
        (Dialect::Python, "pool_recycle", "max_lifetime"),
        (Dialect::Python, "min_idle", "min_size"),
        (Dialect::Python, "max_waiting", "max_waiters"),
        (Dialect::Python, "max_inactive_connection_lifetime", "idle_timeout"),
        (Dialect::Node, "connectionTimeoutMillis", "acquireTimeoutMs"),
        (Dialect::Node, "connectionLimit", "maxSize"),
        (Dialect::Node, "maxLifetimeSeconds", "maxLifetimeMs"),
        (Dialect::Node, "testOnBorrow", "validate"),
    ] {
        let message = refusal(dialect, given, Value::Int(1));
        assert!(message.ends_with(&format!("; did you mean {meant}?")), "{message}");
    }
}

#[test]
fn a_name_with_no_sure_match_gets_the_list_of_names() {
    for given in ["host", "max_overflow", "connect_timeout", "statement_timeout", "mix_size", ""] {
        let message = refusal(Dialect::Python, given, Value::Int(1));
        let start = format!("unknown option \"{given}\"; the options are ");
        let names = Vec::from_iter(message.strip_prefix(&start).expect(&message).split(", "));
        assert!(Options::names(Dialect::Python).all(|name| names.contains(&&*name)));
        assert!(names.contains(&"finish_reset"));
    }
    let of_one_call = Dialect::Node.unknown("max", ["timeoutMs", "priority"]);
    assert!(of_one_call.message().ends_with("the options are timeoutMs, priority"));
}

#[test]
fn a_refused_value_changes_nothing() {
    let mut options = Options::new(Dialect::Python);
    assert!(options.set("max_creating", Value::Int(0)).is_err());
    assert_eq!(Sim::new(options, Fake::default()).acquire().1, 1);
}

#[test]
fn contradictions_name_both_options() {
    let builder = || Pool::builder(|_: &Call| Ok::<u8, String>(0)).min_size(11);
    let message = |builder: millpond::Builder<_>| builder.build().unwrap_err().to_string();
    assert_eq!(message(builder()), "min_size must be at most max_size, which is 10; got 11");
    assert_eq!(
        message(builder().max_size(20).max_idle(5)),
        "min_size must be at most max_idle, which is 5; got 11"
    );
    let pool = builder().max_size(11).build().unwrap();
    assert_eq!(pool.resize(3).unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(pool.resize(0).unwrap_err().kind(), ErrorKind::Config);
    assert_eq!((pool.stats().min_size, pool.stats().max_size), (11, 11));
    pool.resize_between(0, 3).unwrap();
    assert_eq!((pool.stats().min_size, pool.stats().max_size), (0, 3));
}

#[test]
fn each_option_works_alone_at_its_extremes() {
    let extremes = [0, 1, 10, 1_000_000, i64::MAX.into()].map(Value::Int);
    let mut worked = 0;
    for name in Options::names(Dialect::Python).filter(|name| name != "acquire_timeout") {
        for value in extremes.into_iter().chain([Value::Null, Value::Float(f64::INFINITY)]) {
            let mut options = Options::new(Dialect::Python);
            let is_valid = options.set(&name, value).is_ok()
                && Engine::<()>::new(options.clone(), Hooks::default()).is_ok();
            if is_valid {
                let mut sim = Sim::new(options, Fake::default());
                assert_eq!(sim.acquire().1, 1, "{name} = {value:?}");
                sim.start_close(Timeout::Never);
                worked += 1;
            }
        }
    }
    assert!(worked > 70);
}

#[test]
fn derived_defaults_follow_resize() {
    let mut sim = Sim::with("", &[(Hook::Create, &[HANG])]);
    for _ in 0..100 {
        sim.request(task());
    }
    check(&mut sim, "creating=4");
    sim.resize(100);
    check(&mut sim, "creating=25");
}

#[test]
fn per_call_values_are_checked_too() {
    let millis = |millis| Timeout::After(Duration::from_millis(millis));
    assert_eq!(Dialect::Python.timeout(Value::Float(0.25)).unwrap(), millis(250));
    assert_eq!(Dialect::Node.timeout(Value::Float(250.0)).unwrap(), millis(250));
    assert_eq!(Dialect::Node.timeout(Value::Null).unwrap(), Timeout::Never);
    assert!(
        Dialect::Node.timeout(Value::Float(-1.0)).unwrap_err().message().starts_with("timeoutMs")
    );
    assert_eq!(Dialect::Node.priority(Value::Float(-3.0)).unwrap(), -3);
    assert!(Dialect::Python.priority(Value::Int(1 << 31)).is_err());
}

#[test]
fn the_manual_lists_every_option_stat_and_event() {
    let manual = include_str!("../../../docs/options.md");
    for name in Options::names(Dialect::Rust) {
        assert!(manual.contains(&format!("| `{name}` |")), "{name}");
    }
    let lists = |heading: &str, name: &str| {
        let section = manual.split("\n## ").find(|it| it.starts_with(heading)).unwrap();
        let mut first_cells = section.lines().filter_map(|line| line.split('|').nth(1));
        first_cells.any(|cell| cell.contains(&format!("`{name}`")))
    };
    for stat in millpond::tables::STATS {
        assert!(lists("Stats", stat.name), "{}", stat.name);
    }
    for kind in millpond::tables::EVENT_KINDS {
        assert!(lists("Events", kind.name), "{}", kind.name);
    }
}
