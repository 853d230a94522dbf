//! Which pools' hooks the calling thread is inside, so that a `close` from one does not wait for itself.

use super::{Clock, Engine, PoolId};
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;

/// No pool has this id.
const UNMARKED: PoolId = PoolId(0);

thread_local! {
    /// A pool whose hook this thread is now inside. Hooks seldom nest, so most marks cost two stores.
    static FIRST: Cell<PoolId> = const { Cell::new(UNMARKED) };
    /// The other marks, each with its greenlet. `try_with` fails only in a thread that is ending.
    static OTHERS: RefCell<Vec<(PoolId, u64)>> = const { RefCell::new(Vec::new()) };
}

/// Marks the calling thread as inside a hook, until it is dropped.
#[must_use = "the mark lasts only until this is dropped"]
pub struct HookMark {
    /// `None` if the mark is in `FIRST`.
    other: Option<(PoolId, u64)>,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl<W: Clone, C: Clock> Engine<W, C> {
    /// The calling thread is about to run one of this pool's hooks. `greenlet` tells apart callers
    /// that share the thread, and is otherwise 0.
    #[inline]
    pub fn enter_hook(&self, greenlet: u64) -> HookMark {
        let other = if greenlet == 0 && FIRST.get() == UNMARKED {
            FIRST.set(self.id());
            None
        } else {
            add_other((self.id(), greenlet));
            Some((self.id(), greenlet))
        };
        HookMark { other, stays_on_its_thread: PhantomData }
    }

    /// Whether the caller is beneath an [`enter_hook`](Self::enter_hook) of this pool's.
    pub fn is_in_hook(&self, greenlet: u64) -> bool {
        (greenlet == 0 && FIRST.get() == self.id())
            || OTHERS.try_with(|marks| marks.borrow().contains(&(self.id(), greenlet))) == Ok(true)
    }
}

impl Drop for HookMark {
    #[inline]
    fn drop(&mut self) {
        match self.other {
            None => FIRST.set(UNMARKED),
            Some(mark) => remove_other(mark),
        }
    }
}

#[cold]
fn add_other(mark: (PoolId, u64)) {
    let _ = OTHERS.try_with(|marks| marks.borrow_mut().push(mark));
}

#[cold]
fn remove_other(mark: (PoolId, u64)) {
    // Greenlets leave in any order.
    let _ = OTHERS.try_with(|marks| {
        let marks = &mut *marks.borrow_mut();
        marks.iter().rposition(|it| *it == mark).map(|at| marks.swap_remove(at))
    });
}
