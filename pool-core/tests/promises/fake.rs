//! A scripted factory's bookkeeping, which panics when the pool breaks a promise to it.

use millpond::{Event, EventKind, Hook, Reset};
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

pub const HOOKS: [Hook; 6] =
    [Hook::Create, Hook::Destroy, Hook::Validate, Hook::Reset, Hook::IsBroken, Hook::Abort];

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Passes,
    Fails,
    FailsPermanently,
    Refuses,
    /// `finish_reset` has used the time that it was given.
    StillWaits,
}

/// An answer, and how long it takes. `None` hangs until it is lifted.
#[derive(Clone, Copy, Debug)]
pub struct Behaviour(pub Answer, pub Option<Duration>);

pub const OK: Behaviour = Behaviour(Answer::Passes, Some(Duration::ZERO));
pub const FAIL: Behaviour = Behaviour(Answer::Fails, Some(Duration::ZERO));
pub const PERMANENT: Behaviour = Behaviour(Answer::FailsPermanently, Some(Duration::ZERO));
pub const REFUSE: Behaviour = Behaviour(Answer::Refuses, Some(Duration::ZERO));
pub const HANG: Behaviour = Behaviour(Answer::Passes, None);

impl Behaviour {
    pub const fn after(self, delay: Duration) -> Self {
        Self(self.0, Some(delay))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("boom")]
pub struct Boom;

#[derive(Default)]
struct Resource {
    held: bool,
    hooks_running: usize,
    aborting: bool,
    destroying: bool,
}

#[derive(Default)]
pub struct Fake {
    scripts: [VecDeque<Behaviour>; 6],
    calls: [u64; 6],
    /// What each `reset` that passes says, and the reply that follows unless that is `Done`.
    pub replies: VecDeque<(Reset, Behaviour)>,
    /// Everything from the start of its create to the end of its destroy.
    live: BTreeMap<u64, Resource>,
    creating: u64,
    pub peak_live: u64,
    pub peak_creating: u64,
    pub events: Vec<Event>,
}

/// The last line of a script repeats.
fn next_of<T: Copy>(script: &mut VecDeque<T>) -> Option<T> {
    if script.len() > 1 { script.pop_front() } else { script.front().copied() }
}

impl Fake {
    pub fn script(&mut self, hook: Hook, behaviours: impl IntoIterator<Item = Behaviour>) {
        self.scripts[hook as usize] = behaviours.into_iter().collect();
    }

    pub fn has(&self, hook: Hook) -> bool {
        !self.scripts[hook as usize].is_empty()
    }

    pub fn heal(&mut self) {
        self.scripts.iter_mut().filter(|it| !it.is_empty()).for_each(|it| *it = [OK].into());
        self.replies.iter_mut().for_each(|(_, reply)| *reply = OK);
    }

    pub fn calls(&self, hook: Hook) -> u64 {
        self.calls[hook as usize]
    }

    pub fn live(&self) -> u64 {
        self.live.len() as u64
    }

    fn resource(&mut self, number: u64) -> &mut Resource {
        self.live.get_mut(&number).unwrap_or_else(|| panic!("resource {number} does not exist"))
    }

    /// Returns what the hook must do, and the resource's number, which `create` chooses.
    pub fn begin(&mut self, hook: Hook, mut number: u64) -> (Behaviour, u64) {
        self.calls[hook as usize] += 1;
        if hook == Hook::Create {
            number = self.calls(hook);
            self.live.insert(number, Resource::default());
            self.creating += 1;
            self.peak_live = self.peak_live.max(self.live());
            self.peak_creating = self.peak_creating.max(self.creating);
        }
        self.enter(hook, number);
        (next_of(&mut self.scripts[hook as usize]).unwrap_or(OK), number)
    }

    pub fn next_reply(&mut self) -> (Reset, Behaviour) {
        next_of(&mut self.replies).unwrap_or((Reset::Done, OK))
    }

    /// Notes that a hook is running, until `end`.
    pub fn enter(&mut self, hook: Hook, number: u64) {
        let resource = self.resource(number);
        assert!(!resource.held, "{hook:?} ran on resource {number} under its holder");
        let may_overlap = hook == Hook::Abort || (resource.aborting && hook != Hook::Destroy);
        let is_alone = resource.hooks_running <= usize::from(may_overlap);
        assert!(is_alone, "{hook:?} ran beside another hook on resource {number}");
        resource.aborting |= hook == Hook::Abort;
        assert!(!resource.destroying, "{hook:?} ran on resource {number} after its destroy began");
        resource.destroying = hook == Hook::Destroy;
        resource.hooks_running += 1;
    }

    pub fn end(&mut self, hook: Hook, number: u64, answer: Answer) {
        self.resource(number).hooks_running -= 1;
        self.creating -= u64::from(hook == Hook::Create);
        if hook == Hook::Destroy || (hook == Hook::Create && answer != Answer::Passes) {
            self.forget(number);
        }
    }

    pub fn forget(&mut self, number: u64) {
        self.live.remove(&number);
    }

    pub fn hold(&mut self, number: u64) {
        let resource = self.resource(number);
        assert!(!resource.held, "resource {number} was lent twice at once");
        assert_eq!(resource.hooks_running, 0, "resource {number} was lent under a hook");
        resource.held = true;
    }

    pub fn let_go(&mut self, number: u64) {
        self.resource(number).held = false;
    }

    /// How many events match `KIND`, `destroy.REASON` or `hook_failure.HOOK`.
    pub fn count_events(&self, pattern: &str) -> u64 {
        let (kind, detail) = pattern.split_once('.').unzip();
        let matches = |event: &&Event| {
            let own_detail = match event.kind {
                EventKind::Destroy(reason) => reason.name(),
                EventKind::HookFailure(hook) => hook.name(),
                _ => "",
            };
            event.kind.name() == kind.unwrap_or(pattern) && detail.is_none_or(|it| it == own_detail)
        };
        self.events.iter().filter(matches).count() as u64
    }
}
