//! Plays the scenarios that every language shares.

use crate::fake::{FAIL, Fake, HANG, HOOKS, OK, PERMANENT, REFUSE, ms, secs};
use millpond::engine::{Dialect, Options, Value};
use millpond::{Ending, Error, ErrorKind, Hook, Stats, Timeout};
use std::collections::HashMap;
use std::ops::DerefMut;
use std::time::Duration;

/// One way of driving a pool. Callers are numbered as they start.
pub trait Stage {
    fn new(options: Options, fake: Fake) -> Self;
    fn fake(&mut self) -> impl DerefMut<Target = Fake>;
    fn start(&mut self, timeout: Timeout, priority: i32) -> usize;
    /// Waits for a caller's resource, by number.
    fn outcome(&mut self, caller: usize) -> Result<u64, Error>;
    fn try_acquire(&mut self) -> Option<usize>;
    fn end(&mut self, caller: usize, ending: Ending, wait: bool);
    fn scope(&mut self, ending: Ending) -> u64;
    fn open(&mut self) -> Result<(), Error>;
    fn resize(&mut self, max_size: usize);
    fn retire_all(&mut self);
    fn start_close(&mut self, timeout: Timeout) -> usize;
    fn outstanding(&mut self, closer: usize) -> usize;
    fn stats(&mut self) -> Stats;
    fn sleep(&mut self, time: Duration);
    fn lift(&mut self);
}

/// Options written as `name=value ...`, with durations in milliseconds.
pub fn options(text: &str) -> Options {
    let mut options = Options::new(Dialect::C);
    for (name, text) in text.split_whitespace().map(|pair| pair.split_once('=').unwrap()) {
        let word = if text == "none" { Value::Null } else { Value::Text(text) };
        options.set(name, text.parse().map_or(word, Value::Int)).unwrap();
    }
    options
}

pub fn play_all<S: Stage>() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/scenarios");
    let mut played = 0;
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|it| it == "txt") {
            let text = format!("\n{}", std::fs::read_to_string(path).unwrap());
            played += text.split("\nscenario ").skip(1).map(play::<S>).count();
        }
    }
    assert!(played > 0);
}

fn play<S: Stage>(scenario: &str) {
    let (title, body) = scenario.split_once('\n').unwrap();
    println!("scenario {title}");
    let steps: Vec<String> =
        body.lines().filter(|it| !it.starts_with('#')).flat_map(expand).collect();
    let pool = steps.iter().position(|step| step.starts_with("pool")).unwrap();
    let mut fake = Fake::default();
    steps[..pool].iter().for_each(|step| script_hook(&mut fake, &words(step)));
    let stage = S::new(options(&steps[pool]["pool".len()..]), fake);
    let mut player = Player { stage, callers: HashMap::new(), holders: Vec::new(), closed: false };
    for step in &steps[pool + 1..] {
        println!("  {step}");
        player.step(&words(step));
    }
    player.holders.iter().for_each(|&caller| player.stage.end(caller, Ending::Clean, false));
    end_whole(&mut player.stage, player.closed);
}

fn expand(line: &str) -> Vec<String> {
    let repeat = line.strip_prefix("repeat ").map(|rest| rest.split_once(' ').unwrap());
    let (times, line) = repeat.map_or((1, line), |(times, rest)| (times.parse().unwrap(), rest));
    let steps = || line.split(';').map(str::trim).filter(|step| !step.is_empty());
    (1..=times).flat_map(|n: u32| steps().map(move |it| it.replace('$', &n.to_string()))).collect()
}

fn words(step: &str) -> Vec<&str> {
    step.split_whitespace().collect()
}

fn hook_named(name: &str) -> Hook {
    HOOKS.into_iter().find(|hook| hook.name() == name).unwrap()
}

fn script_hook(fake: &mut Fake, words: &[&str]) {
    let ["hook", name, behaviours @ ..] = words else { panic!("not a hook: {words:?}") };
    let behaviours = behaviours.iter().map(|word| match *word {
        "ok" => OK,
        "fail" => FAIL,
        "permanent" => PERMANENT,
        "refuse" => REFUSE,
        "slow" => OK.after(ms(50)),
        "hang" => HANG,
        _ => panic!("unknown behaviour {word}"),
    });
    fake.script(hook_named(name), behaviours);
}

/// With every loan ended: heals the factory, and checks that nothing was lost.
pub fn end_whole(stage: &mut impl Stage, is_closed: bool) {
    stage.fake().heal();
    stage.lift();
    wait_until(stage, "in_use=0 waiting=0 stuck=0");
    if !is_closed {
        let mut holders = Vec::new();
        for _ in 0..stage.stats().max_size + 1000 {
            if holders.len() == stage.stats().max_size {
                break;
            }
            let caller = stage.start(secs(10).into(), 0);
            match stage.outcome(caller) {
                Ok(_) => holders.push(caller),
                Err(error) if error.kind() == ErrorKind::Unavailable => stage.sleep(ms(20)),
                Err(error) => panic!("not whole: {error}"),
            }
        }
        assert_eq!(holders.len(), stage.stats().max_size);
        holders.into_iter().for_each(|caller| stage.end(caller, Ending::Clean, true));
    }
    let closer = stage.start_close(secs(10).into());
    assert_eq!((stage.outstanding(closer), stage.fake().live()), (0, 0));
}

fn counter(stage: &mut impl Stage, name: &str) -> u64 {
    let stats = stage.stats();
    let fake = stage.fake();
    match name {
        "size" => stats.size as u64,
        "idle" => stats.idle as u64,
        "in_use" => stats.in_use as u64,
        "creating" => stats.creating as u64,
        "waiting" => stats.waiting as u64,
        "stuck" => stats.stuck as u64,
        "breaker_open" => stats.breaker_open.into(),
        "acquired" => stats.acquired,
        "waited" => stats.waited,
        "timeouts" => stats.timeouts,
        "created" => stats.created,
        "create_failures" => stats.create_failures,
        "destroyed" => stats.destroyed,
        "leaks" => stats.leaks,
        "live" => fake.live(),
        "peak_live" => fake.peak_live,
        "peak_creating" => fake.peak_creating,
        _ => match name.split_once('.') {
            Some(("calls", hook)) => fake.calls(hook_named(hook)),
            Some(("event", pattern)) => fake.count_events(pattern),
            _ => panic!("unknown counter {name}"),
        },
    }
}

fn unmet(stage: &mut impl Stage, conditions: &str) -> Option<String> {
    conditions.split_whitespace().find_map(|condition| {
        let (left, wanted) = condition.split_once('=').unwrap();
        let wanted: u64 = wanted.parse().unwrap();
        let actual = counter(stage, left.trim_end_matches(['<', '>']));
        let holds = actual == wanted || left.ends_with(if actual < wanted { '<' } else { '>' });
        (!holds).then(|| format!("wanted {condition}, got {actual}; {:?}", stage.stats()))
    })
}

#[track_caller]
pub fn check(stage: &mut impl Stage, conditions: &str) {
    assert_eq!(unmet(stage, conditions), None);
}

#[track_caller]
pub fn wait_until(stage: &mut impl Stage, conditions: &str) {
    for _ in 0..10_000 {
        if unmet(stage, conditions).is_none() {
            return;
        }
        stage.sleep(ms(1));
    }
    check(stage, conditions);
}

struct Player<S> {
    stage: S,
    callers: HashMap<String, usize>,
    holders: Vec<usize>,
    closed: bool,
}

fn pairs<'a>(words: &[&'a str]) -> impl Iterator<Item = (&'a str, &'a str)> {
    words.iter().map(|word| word.split_once('=').unwrap())
}

fn expect_resource(number: u64, expectations: &[&str]) {
    for pair in pairs(expectations) {
        match pair {
            ("resource", wanted) => assert_eq!(number.to_string(), wanted),
            ("above", least) => assert!(number > least.parse().unwrap(), "got {number}"),
            _ => panic!("unknown key {pair:?}"),
        }
    }
}

fn expect_error(error: &Error, kind: &str, expectations: &[&str]) {
    let kind = match kind {
        "timeout" => ErrorKind::AcquireTimeout,
        "queue_full" => ErrorKind::QueueFull,
        "unavailable" => ErrorKind::Unavailable,
        "closed" => ErrorKind::PoolClosed,
        _ => panic!("unknown kind {kind}"),
    };
    assert_eq!(error.kind(), kind, "{error}");
    for (key, wanted) in pairs(expectations) {
        let text = match key {
            "says" => error.to_string(),
            "cause" => std::error::Error::source(error).expect("a cause").to_string(),
            _ => panic!("unknown key {key}"),
        };
        assert!(text.contains(&wanted.replace('+', " ")), "{text}");
    }
}

impl<S: Stage> Player<S> {
    fn step(&mut self, words: &[&str]) {
        let stage = &mut self.stage;
        match *words {
            ["hook", ..] => script_hook(&mut stage.fake(), words),
            ["start" | "start_close", who, ref options @ ..] => {
                let (mut timeout, mut priority) = (Timeout::Default, 0);
                for pair in pairs(options) {
                    match pair {
                        ("timeout_ms", millis) => timeout = ms(millis.parse().unwrap()).into(),
                        ("priority", number) => priority = number.parse().unwrap(),
                        _ => panic!("unknown key {pair:?}"),
                    }
                }
                let closes = words[0] == "start_close";
                self.closed |= closes;
                let caller = if closes {
                    stage.start_close(timeout)
                } else {
                    stage.start(timeout, priority)
                };
                self.callers.insert(who.into(), caller);
            }
            ["got", who, ref expectations @ ..] => {
                expect_resource(stage.outcome(self.callers[who]).unwrap(), expectations);
                self.holders.push(self.callers[who]);
            }
            ["acquire", who, ref expectations @ ..] => {
                self.step(&["start", who]);
                self.step(&[&["got", who], expectations].concat());
            }
            ["failed", who, kind, ref expectations @ ..] => {
                expect_error(&stage.outcome(self.callers[who]).unwrap_err(), kind, expectations);
            }
            ["try", _, "resource=none"] => assert_eq!(stage.try_acquire(), None),
            ["try", who, expectation] => {
                self.callers.insert(who.into(), stage.try_acquire().expect("a resource"));
                self.step(&["got", who, expectation]);
            }
            ["release", who] => stage.end(self.callers[who], Ending::Clean, true),
            ["start_release", who] => stage.end(self.callers[who], Ending::Clean, false),
            ["discard", who] => stage.end(self.callers[who], Ending::Discard, true),
            ["scope", "clean", wanted] => expect_resource(stage.scope(Ending::Clean), &[wanted]),
            ["scope", "error", wanted] => expect_resource(stage.scope(Ending::Error), &[wanted]),
            ["scope", "interrupted", it] => {
                expect_resource(stage.scope(Ending::Interrupted), &[it])
            }
            ["open", "ok"] => stage.open().unwrap(),
            ["open", kind, ref rest @ ..] => expect_error(&stage.open().unwrap_err(), kind, rest),
            ["resize", size] => stage.resize(size.parse().unwrap()),
            ["retire_all"] => stage.retire_all(),
            ["closed", who, wanted] => {
                assert_eq!(format!("outstanding={}", stage.outstanding(self.callers[who])), wanted);
            }
            ["check", ref conditions @ ..] => check(stage, &conditions.join(" ")),
            ["await", ref conditions @ ..] => wait_until(stage, &conditions.join(" ")),
            ["sleep", millis] => stage.sleep(ms(millis.parse().unwrap())),
            ["lift"] => stage.lift(),
            _ => panic!("unknown step {words:?}"),
        }
    }
}
