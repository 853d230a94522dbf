//! Carries out the engine's effects with threads, and owns the resources behind its handles.
//!
//! A handle is the address of a boxed [`Pooled`]. It is freed only by the `destroy` job, so it is valid
//! for whoever has a current loan, a returning resource or a job. The engine gives out at most one of
//! those at a time, which makes access to the resource exclusive. The one overlap is `abort`, which
//! touches only its own field, and which the engine lets end before it starts `destroy`.

use super::factory::{Call, Factory, OptionalHooks, Unblock, guarded};
use super::observer::Observers;
use super::sleep::{Sleeper, Waiter};
use super::workers::Workers;
use crate::engine::{
    Backlog, CloseInChild, Created, Effects, Engine, Fault, Hooks, Job, Options, PerProcess,
};
use crate::{Error, Event, Hook};
use std::cell::UnsafeCell;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A resource, with the pool that it keeps alive. Because of that, a loan needs no reference count.
/// It is aligned so that two threads' resources never share a cache line.
#[repr(align(64))]
pub(super) struct Pooled<F: Factory> {
    pub resource: UnsafeCell<F::Resource>,
    pub driver: Arc<Driver<F>>,
    abort: Option<Unblock>,
    descriptors: Box<[CloseInChild]>,
}

impl<F: Factory> Pooled<F> {
    #[inline]
    pub fn at(handle: usize) -> *mut Self {
        std::ptr::with_exposed_provenance_mut(handle)
    }
}

/// It is aligned so that the count of its `Arc` is not on a cache line that every loan reads.
#[repr(align(64))]
pub(super) struct Driver<F: Factory> {
    pub engine: Engine<Waiter>,
    pub hooks: OptionalHooks<F::Resource>,
    pub observers: Observers,
    factory: F,
    locks: PerProcess<Locks>,
}

/// No user code runs under either.
#[derive(Default)]
struct Locks {
    /// Held from reading the engine's next tick until it is set, so that an older one cannot win.
    timer: Mutex<()>,
    backlog: Mutex<Backlog>,
}

impl<F: Factory> Driver<F> {
    pub fn new(
        factory: F,
        hooks: OptionalHooks<F::Resource>,
        options: Options,
    ) -> Result<Self, Error> {
        let present = Hooks {
            validate: hooks.validate.is_some(),
            is_broken: hooks.is_broken.is_some(),
            abort: hooks.abort.is_some(),
            garbage_collected: false,
        };
        let engine = Engine::new(options, present)?;
        Ok(Self {
            engine,
            hooks,
            observers: Observers::default(),
            factory,
            locks: PerProcess::new(Locks::default()),
        })
    }

    /// Tells the engine something, and carries out what it answers.
    #[inline]
    pub fn drive<T>(
        self: &Arc<Self>,
        call: impl FnOnce(&Engine<Waiter>, &mut Effects<Waiter>) -> T,
    ) -> T {
        let mut effects = Effects::new();
        let result = call(&self.engine, &mut effects);
        if !effects.wakes.is_empty() || effects.nudge.is_some() || effects.has_more_than_wakes() {
            self.carry_out(effects);
        } else {
            // It is empty and has allocated nothing, and dropping it would cost a tenth of the call.
            std::mem::forget(effects);
        }
        result
    }

    fn carry_out(self: &Arc<Self>, mut effects: Effects<Waiter>) {
        self.engine.deliver(&mut effects, Sleeper::wake);
        for job in effects.jobs {
            let driver = self.clone();
            Workers::shared().submit(self.engine.key(), Box::new(move || driver.run(job)));
        }
        if effects.timer_moved {
            self.move_timer();
        }
        effects.events.iter().for_each(|event| self.tell(event));
    }

    fn move_timer(self: &Arc<Self>) {
        let driver = Arc::downgrade(self);
        let tick = Box::new(move || driver.upgrade().iter().for_each(Self::tick));
        let in_order = lock(&self.locks().timer);
        Workers::shared().set_deadline(self.engine.key(), self.engine.next_tick(), tick, in_order);
    }

    fn tick(self: &Arc<Self>) {
        // Waking a task, or dropping a hook's error, runs user code here too.
        let _in_hook = self.engine.enter_hook(0);
        self.drive_on_worker(Engine::tick);
    }

    /// As [`drive`](Self::drive), but its events wait their turn in the backlog.
    fn drive_on_worker(self: &Arc<Self>, call: impl FnOnce(&Engine<Waiter>, &mut Effects<Waiter>)) {
        let mut effects = Effects::new();
        call(&self.engine, &mut effects);
        self.engine.deliver(&mut effects, Sleeper::wake);
        let mut events = std::mem::take(&mut effects.events);
        self.carry_out(effects);
        let backlog = || lock(&self.locks().backlog);
        if !events.is_empty() && backlog().add(&mut events) {
            std::iter::from_fn(|| backlog().take()).for_each(|event| self.tell(&event));
        }
    }

    fn locks(&self) -> &Locks {
        self.locks.get(Locks::default)
    }

    fn tell(&self, event: &Event) {
        let _in_hook = self.engine.enter_hook(0);
        // The panic hook has already shown a listener's panic, and the pool's work must go on.
        let _ = guarded(|| {
            match &self.hooks.on_event {
                Some(listener) => listener(event),
                None if event.is_warning => log::warn!(target: "millpond", "{event}"),
                None => log::debug!(target: "millpond", "{event}"),
            }
            Ok::<(), Infallible>(())
        });
        self.observers.tell(&self.engine, |observer| observer.on_event(event));
    }

    fn run(self: Arc<Self>, job: Job) {
        let _in_hook = self.engine.enter_hook(0);
        let (call, pooled) = (Call(job.deadline()), Pooled::<F>::at(job.handle()));
        let result = match job.hook() {
            Hook::Create => {
                let created = self.create(&call);
                return self
                    .drive_on_worker(|engine, effects| engine.created(job, created, effects));
            }
            Hook::Validate => {
                // SAFETY: the job gives exclusive access to the resource; see the module's comment.
                let resource = unsafe { &mut *(*pooled).resource.get() };
                guarded(|| self.hooks.validate.iter().try_for_each(|hook| hook(resource, &call)))
            }
            // `reset` itself runs on the releasing thread, so this job is `finish_reset`.
            Hook::Reset => {
                // SAFETY: as for `validate`.
                let resource = unsafe { &mut *(*pooled).resource.get() };
                let has_reply = self.hooks.finish_reset(resource, &call);
                has_reply.and_then(|it| it.then_some(()).ok_or_else(Fault::unanswered))
            }
            Hook::Abort => {
                // SAFETY: the box outlives this job, and nothing writes to this field.
                let abort = unsafe { &(*pooled).abort };
                guarded(|| abort.iter().try_for_each(|abort| abort(&call)))
            }
            _ => {
                // SAFETY: `destroy` is the last job for its handle, and nothing runs beside it.
                let pooled = unsafe { Box::from_raw(pooled) };
                guarded(|| {
                    // A child that is forked while `destroy` runs must still close its copies.
                    let Pooled { resource, descriptors: _until_destroyed, .. } = *pooled;
                    self.factory.destroy(resource.into_inner(), &call)
                })
            }
        };
        self.drive_on_worker(|engine, effects| engine.finished(job, result, effects));
    }

    fn create(self: &Arc<Self>, call: &Call) -> Result<Created, Fault> {
        let resource = guarded(|| self.factory.create(call))?;
        let prepare = || {
            let descriptors = self.hooks.close_in_child.as_ref().map(|hook| hook(&resource));
            let abort = self.hooks.abort.as_ref().map(|hook| hook(&resource));
            Ok::<_, Infallible>((abort, descriptors.unwrap_or_default().into()))
        };
        match guarded(prepare) {
            Ok((abort, descriptors)) => {
                let pooled =
                    Pooled { resource: resource.into(), driver: self.clone(), abort, descriptors };
                let handle = Box::into_raw(Box::new(pooled)).expose_provenance();
                Ok(Created { handle, resets: self.hooks.reset.is_some() })
            }
            Err(fault) => guarded(|| self.factory.destroy(resource, call)).and(Err(fault)),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
