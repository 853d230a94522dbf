//! A borrowed resource, and the ways in which its loan ends.

use super::driver::Pooled;
use super::factory::{Call, Factory};
use crate::Error;
use crate::engine::{Ending, Engine, Fault, Loan, Reset, Returning, Route, SystemClock, Verdict};
use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

/// The sole right to one resource. Dropping it releases the resource, or discards it if the thread
/// is unwinding. It may outlive its pool and move between threads.
#[must_use = "dropping a lease releases it at once"]
pub struct Lease<F: Factory> {
    loan: Loan,
    /// `Send` and `Sync` as the resource is, and invariant in it.
    owns: PhantomData<&'static mut F::Resource>,
}

impl<F: Factory> Lease<F> {
    /// # Safety
    /// `loan` is current, comes from a pool of `F`, and has no other owner.
    #[inline]
    pub(super) unsafe fn new(loan: Loan) -> Self {
        Self { loan, owns: PhantomData }
    }

    #[inline]
    pub(super) fn pooled(&self) -> &Pooled<F> {
        // SAFETY: the loan is current for as long as this lease exists, or else it was inherited, and
        // a child frees nothing that it inherited.
        unsafe { &*Pooled::at(self.loan.handle()) }
    }

    /// What the pool's `is_broken` says: `Err` if the resource must not be lent.
    #[inline]
    pub(super) fn check_broken(&self) -> Result<(), Option<Fault>> {
        let pooled = self.pooled();
        let _in_hook = pooled.driver.engine.enter_hook(0);
        // SAFETY: the loan gives exclusive access, and `self` is borrowed, so nothing writes.
        pooled.driver.hooks.check_broken(unsafe { &*pooled.resource.get() })
    }

    /// The resource. Fails only in a forked child, where it belongs to the parent; dereferencing the
    /// lease panics there.
    #[inline]
    pub fn resource(&mut self) -> Result<&mut F::Resource, Error> {
        if self.loan.is_inherited() { Err(Error::stale_lease()) } else { Ok(self) }
    }

    /// Returns the resource to the pool, after its `is_broken` and `reset`.
    #[inline]
    pub fn release(self) {
        self.end(Ending::Clean);
    }

    /// Has the resource destroyed, and makes its idle siblings suspect.
    pub fn discard(self) {
        self.end(Ending::Discard);
    }

    /// Ends the loan as a scope of your own would.
    #[inline]
    pub fn end(self, ending: Ending) {
        // SAFETY: the loan is from a pool of `F`, and this lease's borrows have ended.
        unsafe { Self::end_raw(self.into_raw(), ending) };
    }

    /// Ends the loan as [`with`](crate::Pool::with) does when its body fails with `error`.
    pub fn fail<E: 'static>(self, error: &E) {
        // SAFETY: the loan is from a pool of `F`, and this lease's borrows have ended.
        unsafe { Self::fail_raw(self.into_raw(), error) };
    }

    /// Gives up the guard but not the loan, for a binding that keeps leases as plain data.
    #[inline]
    pub fn into_raw(self) -> Loan {
        ManuallyDrop::new(self).loan
    }

    /// Ends a loan from [`into_raw`](Self::into_raw). If it is stale, which is safe even once its pool
    /// has gone, nothing changes and the result is false.
    ///
    /// # Safety
    /// `loan` came from a `Lease<F>`, and its resource is no longer in use.
    #[inline]
    pub unsafe fn end_raw(loan: Loan, ending: Ending) -> bool {
        // SAFETY: as the caller promises.
        (ending == Ending::Clean && loan.restore(&SystemClock))
            || unsafe { end::<F>(loan, move |_| ending) }
    }

    /// As [`end_raw`](Self::end_raw), with the ending that `keep_on` chooses for `error`.
    ///
    /// # Safety
    /// As for `end_raw`.
    #[cold]
    pub unsafe fn fail_raw(loan: Loan, error: &dyn Any) -> bool {
        let ask_keep_on = |returning: &Returning| {
            // SAFETY: the loan was seized, so the box is alive and nobody else touches the resource.
            let (driver, resource) = unsafe {
                let pooled = &*Pooled::<F>::at(returning.handle());
                (&pooled.driver, &*pooled.resource.get())
            };
            let _in_hook = driver.engine.enter_hook(0);
            driver.hooks.ending_after(error, resource)
        };
        // SAFETY: as the caller promises.
        unsafe { end::<F>(loan, ask_keep_on) }
    }

    #[inline]
    fn pointer(&self) -> *mut F::Resource {
        assert!(!self.loan.is_inherited(), "{}", Error::stale_lease());
        self.pooled().resource.get()
    }
}

/// # Safety
/// As for [`Lease::end_raw`].
#[inline(never)]
unsafe fn end<F: Factory>(loan: Loan, choose: impl FnOnce(&Returning) -> Ending) -> bool {
    let held = loan.held(&SystemClock);
    let Some(returning) = loan.seize(&SystemClock) else { return false };
    let ending = choose(&returning);
    let pooled = Pooled::<F>::at(returning.handle());
    // SAFETY: we won `seize`, so the box and its pool live until the engine has the resource back.
    // Each use that can outlast that moment takes a count of its own.
    let driver = unsafe { &(*pooled).driver };
    let to_observers = held.map(|held| (driver.clone(), held));
    match Engine::<()>::route(returning, ending) {
        Route::Back(returning) => {
            driver.clone().drive(|engine, fx| engine.take_back(returning, ending, fx))
        }
        Route::ToHooks(mut returning) => {
            // SAFETY: we won `seize`, so nobody else touches the resource.
            let resource = unsafe { &mut *(*pooled).resource.get() };
            let in_hook = driver.engine.enter_hook(0);
            let verdict =
                driver.hooks.clean(resource, Call(driver.engine.reset_deadline(&returning)));
            drop(in_hook);
            if let Verdict::Reset(Reset::Done) = verdict {
                // A timed loan's slot is never hot, so this leaves no observer untold.
                let Err(cold) = returning.restore(&SystemClock) else { return true };
                returning = cold;
            }
            driver.clone().drive(|engine, effects| engine.returned(returning, verdict, effects));
        }
    }
    if let Some((driver, held)) = to_observers {
        driver.observers.tell(&driver.engine, |observer| observer.on_release(held));
    }
    true
}

impl<F: Factory> Drop for Lease<F> {
    #[inline]
    fn drop(&mut self) {
        let ending = if std::thread::panicking() { Ending::Interrupted } else { Ending::Clean };
        // SAFETY: the loan is from a pool of `F`, and this lease's borrows have ended.
        unsafe { Self::end_raw(self.loan, ending) };
    }
}

impl<F: Factory> Deref for Lease<F> {
    type Target = F::Resource;

    #[inline]
    fn deref(&self) -> &F::Resource {
        // SAFETY: the loan gives exclusive access, which `self` passes on by Rust's own rules.
        unsafe { &*self.pointer() }
    }
}

impl<F: Factory> DerefMut for Lease<F> {
    #[inline]
    fn deref_mut(&mut self) -> &mut F::Resource {
        // SAFETY: as for `deref`.
        unsafe { &mut *self.pointer() }
    }
}

impl<F: Factory> fmt::Debug for Lease<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pool = self.pooled().driver.engine.options().name();
        f.debug_struct("Lease").field("pool", &pool).finish_non_exhaustive()
    }
}

/// A lease inside `with`. Dropped before its body has finished, it discards the resource.
pub(super) struct Scope<F: Factory>(ManuallyDrop<Lease<F>>);

impl<F: Factory> Scope<F> {
    #[inline]
    pub fn new(lease: Lease<F>) -> Self {
        Self(ManuallyDrop::new(lease))
    }

    #[inline]
    pub fn resource(&mut self) -> &mut F::Resource {
        &mut self.0
    }

    #[inline]
    pub fn finish<T, E: 'static>(self, result: Result<T, E>) -> Result<T, E> {
        let lease = ManuallyDrop::new(self);
        // SAFETY: the loan is from a pool of `F`, and the body's borrow has ended.
        unsafe {
            match &result {
                Ok(_) => Lease::<F>::end_raw(lease.0.loan, Ending::Clean),
                Err(error) => Lease::<F>::fail_raw(lease.0.loan, error),
            }
        };
        result
    }
}

impl<F: Factory> Drop for Scope<F> {
    fn drop(&mut self) {
        // SAFETY: as in `finish`.
        unsafe { Lease::<F>::end_raw(self.0.loan, Ending::Interrupted) };
    }
}
