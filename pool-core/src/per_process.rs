//! State that a forked child replaces instead of inheriting.

use crate::platform::{fork_depth, watch_forks};
use once_cell::race::OnceBox;

/// Holds one `T` for each process. A lock inside an inherited `T` may be held for ever, and its
/// sockets belong to the parent, so a child neither reads nor drops it.
pub struct PerProcess<T> {
    depth: u16,
    /// This is `None` only while dropping.
    value: Option<T>,
    child: OnceBox<Self>,
}

impl<T> PerProcess<T> {
    /// Starts with this process's value.
    pub fn new(value: T) -> Self {
        watch_forks();
        Self { depth: fork_depth(), value: Some(value), child: OnceBox::new() }
    }

    /// This process's value. After a fork `fresh` makes it; if threads race, one result is kept.
    #[inline]
    pub fn get(&self, fresh: impl FnOnce() -> T) -> &T {
        match &self.value {
            Some(value) if self.depth == fork_depth() => value,
            _ => self.get_in_child(fresh),
        }
    }

    /// The value that this was made with, if this is still that process.
    #[inline]
    pub(crate) fn original_mut(&mut self) -> Option<&mut T> {
        self.value.as_mut().filter(|_| self.depth == fork_depth())
    }

    #[cold]
    fn get_in_child(&self, fresh: impl FnOnce() -> T) -> &T {
        let mut last = self;
        while let Some(child) = last.child.get() {
            last = child;
        }
        if last.depth != fork_depth() {
            last = last.child.get_or_init(|| Box::new(Self::new(fresh())));
        }
        last.value.as_ref().expect("present until dropped")
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.depth != fork_depth() {
            std::mem::forget(self.value.take());
        }
    }
}
