//! Descriptors that a forked child lets go of, so that it does not keep its parent's connections open.
//!
//! The child does so as it is forked, when another thread may have been holding any lock or using any
//! resource. So it takes no lock, allocates nothing and runs no user code. It walks a list that only grows.

use crate::per_process::PerProcess;
use crate::platform::{ForkHandler, disconnect, file_id, fork_depth};
use once_cell::race::OnceBox;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

const VACANT: i32 = -1;

/// The newest entry. The others follow it.
static NEWEST: AtomicPtr<Entry> = AtomicPtr::new(std::ptr::null_mut());

struct Entry {
    /// Storing this publishes `file`.
    descriptor: AtomicI32,
    file: [AtomicU64; 2],
    older: Option<&'static Entry>,
}

/// Until this is dropped, each forked child closes its copy of one descriptor, and sends nothing on it.
///
/// The child's number for it is left open on `/dev/null`, so that a stale use of it can reach no other
/// file. If the number has come to mean another file by then, it is left alone.
pub struct CloseInChild {
    entry: &'static Entry,
    process: u16,
}

impl CloseInChild {
    /// `None` if the descriptor is not open, or the system cannot fork.
    pub fn new(descriptor: i32) -> Option<Self> {
        static HANDLER: ForkHandler = ForkHandler::new(close_all);
        let file = file_id(descriptor)?;
        HANDLER.install();
        let entry = vacant_entry();
        entry.file.iter().zip(file).for_each(|(part, value)| part.store(value, Relaxed));
        entry.descriptor.store(descriptor, Release);
        Some(Self { entry, process: fork_depth() })
    }
}

impl Drop for CloseInChild {
    fn drop(&mut self) {
        if self.process == fork_depth() {
            self.entry.descriptor.store(VACANT, Release);
            vacant_entries().push(self.entry);
        }
    }
}

/// This lock also orders the additions to the list.
fn vacant_entries() -> MutexGuard<'static, Vec<&'static Entry>> {
    static ENTRIES: OnceBox<PerProcess<Mutex<Vec<&'static Entry>>>> = OnceBox::new();
    let entries = ENTRIES.get_or_init(|| Box::new(PerProcess::new(Mutex::default())));
    entries.get(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
}

fn vacant_entry() -> &'static Entry {
    let mut vacant = vacant_entries();
    vacant.pop().unwrap_or_else(|| {
        let entry = Entry { descriptor: VACANT.into(), file: Default::default(), older: newest() };
        let entry: &'static Entry = Box::leak(Box::new(entry));
        NEWEST.store(std::ptr::from_ref(entry).cast_mut(), Release);
        entry
    })
}

fn newest() -> Option<&'static Entry> {
    // SAFETY: it is null or a leaked entry, which was whole before it was stored.
    unsafe { NEWEST.load(Acquire).as_ref() }
}

extern "C" fn close_all() {
    for entry in std::iter::successors(newest(), |entry| entry.older) {
        let descriptor = entry.descriptor.load(Acquire);
        let file = entry.file.each_ref().map(|part| part.load(Relaxed));
        if descriptor != VACANT && file_id(descriptor) == Some(file) {
            disconnect(descriptor);
        }
    }
    // The child starts a list of its own.
    NEWEST.store(std::ptr::null_mut(), Relaxed);
}
