//! Which pools' hooks the calling thread is inside, so that a `close` from one does not wait for itself.

use super::{Clock, Engine, PoolId};
use std::cell::RefCell;
use std::marker::PhantomData;

thread_local! {
    /// Each pool, and greenlet, for which this thread is now inside a hook.
    static MARKS: RefCell<Vec<(PoolId, u64)>> = const { RefCell::new(Vec::new()) };
}

/// Marks the calling thread as inside a hook, until it is dropped.
#[must_use = "the mark lasts only until this is dropped"]
pub struct HookMark((PoolId, u64), PhantomData<*const ()>);

// `try_with` fails only in a thread that is ending, which then goes unmarked.
impl<W: Clone, C: Clock> Engine<W, C> {
    /// The calling thread is about to run one of this pool's hooks. `greenlet` tells apart callers
    /// that share the thread, and is otherwise 0.
    #[inline]
    pub fn enter_hook(&self, greenlet: u64) -> HookMark {
        let mark = (self.id(), greenlet);
        let _ = MARKS.try_with(|marks| marks.borrow_mut().push(mark));
        HookMark(mark, PhantomData)
    }

    /// Whether the caller is beneath an [`enter_hook`](Self::enter_hook) of this pool's.
    pub fn is_in_hook(&self, greenlet: u64) -> bool {
        MARKS.try_with(|marks| marks.borrow().contains(&(self.id(), greenlet))) == Ok(true)
    }
}

impl Drop for HookMark {
    #[inline]
    fn drop(&mut self) {
        // Greenlets leave in any order.
        let _ = MARKS.try_with(|marks| {
            let marks = &mut *marks.borrow_mut();
            marks.iter().rposition(|mark| *mark == self.0).map(|at| marks.swap_remove(at))
        });
    }
}
