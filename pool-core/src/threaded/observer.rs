//! Observers: who is told of a pool's loans and events, and until when.

use super::factory::guarded;
use super::sleep::Waiter;
use crate::engine::Engine;
use crate::event::Event;
use arc_swap::{ArcSwap, ArcSwapOption};
use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// Is told what a pool does, for metrics and tracing; see [`Pool::observe`](crate::Pool::observe).
///
/// Calls come from many threads at once, with no lock held. One that panics changes nothing in the pool.
#[allow(unused_variables)]
pub trait Observer: Send + Sync + 'static {
    /// A call to acquire has got its resource, after this long. It runs in the borrower's thread or task.
    fn on_acquire(&self, waited: Duration) {}

    /// A loan has ended in any way, after this long. It runs on the thread that ended it, once the pool
    /// has the resource back. The time leaves out `reset`.
    fn on_release(&self, held: Duration) {}

    /// Gets every event, as [`Builder::on_event`](crate::Builder::on_event) does.
    fn on_event(&self, event: &Event) {}
}

/// Lets the caller keep a handle to its observer.
impl<T: Observer + ?Sized> Observer for Arc<T> {
    fn on_acquire(&self, waited: Duration) {
        T::on_acquire(self, waited);
    }

    fn on_release(&self, held: Duration) {
        T::on_release(self, held);
    }

    fn on_event(&self, event: &Event) {
        T::on_event(self, event);
    }
}

/// The means to stop one observer. Dropping this leaves it observing.
#[derive(Clone)]
pub struct Observation(Weak<Registration>);

impl Observation {
    /// Stops the observer, and drops it as soon as the calls to it that are running have ended.
    pub fn stop(&self) {
        if let Some(registration) = self.0.upgrade() {
            registration.0.store(None);
        }
    }
}

impl fmt::Debug for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observation").finish_non_exhaustive()
    }
}

/// An observer, until it is stopped. A replaced singleton shares these with its successor.
pub(super) struct Registration(ArcSwapOption<Box<dyn Observer>>);

impl Registration {
    pub fn new(observer: impl Observer) -> (Arc<Self>, Observation) {
        let registration =
            Arc::new(Self(ArcSwapOption::from_pointee(Box::new(observer) as Box<_>)));
        let observation = Observation(Arc::downgrade(&registration));
        (registration, observation)
    }

    fn is_stopped(&self) -> bool {
        self.0.load().is_none()
    }
}

/// One pool's observers. The list is lock-free, since a forked child could inherit a lock that is held.
#[derive(Default)]
pub(super) struct Observers(ArcSwap<Vec<Arc<Registration>>>);

impl Observers {
    pub fn all(&self) -> Arc<Vec<Arc<Registration>>> {
        self.0.load_full()
    }

    /// Adds those that are new and forgets the stopped. The engine is observed while any are left.
    pub fn update(&self, added: &[Arc<Registration>], engine: &Engine<Waiter>) {
        self.0.rcu(|list| {
            let new = added.iter().filter(|new| !list.iter().any(|old| Arc::ptr_eq(old, new)));
            list.iter().chain(new).filter(|it| !it.is_stopped()).cloned().collect::<Vec<_>>()
        });
        // If threads race, whichever sets the flag last sets it again until it matches the list.
        loop {
            let is_observed = !self.0.load().is_empty();
            engine.set_observed(is_observed);
            if is_observed != self.0.load().is_empty() {
                return;
            }
        }
    }

    pub fn tell(&self, engine: &Engine<Waiter>, call: impl Fn(&dyn Observer)) {
        if !engine.is_observed() {
            return;
        }
        // An observer that closes the pool must not wait for the loan that it is being told of.
        let _in_hook = engine.enter_hook(0);
        let list = self.all();
        for registration in list.iter() {
            // The panic hook has already shown an observer's panic, and the pool's work must go on.
            let _ = guarded(|| {
                registration.0.load().iter().for_each(|observer| call(observer.as_ref().as_ref()));
                Ok::<(), Infallible>(())
            });
        }
        if list.iter().any(|it| it.is_stopped()) {
            self.update(&[], engine);
        }
    }
}
