//! Safe ways to run Python code from Rust, and to share state between its threads.
//!
//! Before 3.14, an exiting interpreter ends each daemon thread with `pthread_exit`, whose unwinding
//! aborts the process at the first Rust frame. Calls made here park the thread instead, as 3.14 does.

use pyo3::prelude::*;
use pyo3::types::PyString;
use pyo3::{PyClass, PyTraverseError, PyVisit, ffi};
use std::hint::black_box;
use std::mem::{ManuallyDrop, transmute};
use std::ops::Deref;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

type Object = *mut ffi::PyObject;
type Call = unsafe extern "C-unwind" fn(Object, ...) -> Object;
type CallMethod = unsafe extern "C-unwind" fn(Object, Object, ...) -> Object;
type DecRef = unsafe extern "C-unwind" fn(Object);

#[inline(always)]
fn park_if_exiting<T>(python: impl FnOnce() -> T) -> T {
    struct Park;
    impl Drop for Park {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }
    let park = Park;
    let result = python();
    std::mem::forget(park);
    result
}

#[inline(always)]
fn padded<const N: usize>(args: [&Bound<'_, PyAny>; N]) -> [Object; 3] {
    const { assert!(N <= 3) };
    std::array::from_fn(|index| args.get(index).map_or(null_mut(), |arg| arg.as_ptr()))
}

/// `callable(*args)`.
#[inline]
pub fn call<'py, const N: usize>(
    callable: &Bound<'py, PyAny>,
    args: [&Bound<'py, PyAny>; N],
) -> PyResult<Bound<'py, PyAny>> {
    let [a, b, c] = padded(args);
    // SAFETY: the two ABIs differ only in allowing unwinding, and `black_box` keeps the optimiser from
    // seeing the declaration that forbids it. The arguments are live and end with a null.
    unsafe {
        let function: Call = transmute(black_box(ffi::PyObject_CallFunctionObjArgs as *const ()));
        let result = park_if_exiting(|| function(callable.as_ptr(), a, b, c, null_mut::<()>()));
        Bound::from_owned_ptr_or_err(callable.py(), result)
    }
}

/// `object.name(*args)`.
#[inline]
pub fn call_method<'py, const N: usize>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
    args: [&Bound<'py, PyAny>; N],
) -> PyResult<Bound<'py, PyAny>> {
    let ([a, b, c], name) = (padded(args), name.as_ptr());
    // SAFETY: as in `call`.
    unsafe {
        let function: CallMethod =
            transmute(black_box(ffi::PyObject_CallMethodObjArgs as *const ()));
        let result = park_if_exiting(|| function(object.as_ptr(), name, a, b, c, null_mut::<()>()));
        Bound::from_owned_ptr_or_err(object.py(), result)
    }
}

/// Runs `body`, which calls no Python code. Before 3.12 an allocation can start a collection, and
/// so any `__del__`, beneath a frame that cannot park.
#[inline]
pub fn without_collecting<T>(_attached: Python<'_>, body: impl FnOnce() -> T) -> T {
    // SAFETY: we hold the GIL throughout, so no other thread sees the change.
    let was_enabled = !cfg!(Py_GIL_DISABLED) && unsafe { ffi::PyGC_Disable() } != 0;
    let result = body();
    if was_enabled {
        // SAFETY: as above.
        unsafe { ffi::PyGC_Enable() };
    }
    result
}

/// A new object, made without starting a collection.
#[inline]
pub fn allocate<T: PyClass>(py: Python<'_>, value: T) -> PyResult<Bound<'_, T>>
where
    PyClassInitializer<T>: From<T>,
{
    without_collecting(py, || Bound::new(py, value))
}

/// Runs the body of a `Drop`, which may interrupt any Python code, even as that raises an exception.
#[cold]
pub fn finalize(body: impl FnOnce(Python<'_>) -> PyResult<()>) {
    let (mut kind, mut value, mut traceback) = (null_mut(), null_mut(), null_mut());
    // SAFETY: this crate runs only on attached threads, and restores the references that it fetched.
    #[allow(deprecated)]
    unsafe {
        ffi::PyErr_Fetch(&mut kind, &mut value, &mut traceback);
        // It fails only when the driver is itself being collected, and so has nobody to tell.
        let _ = body(Python::assume_attached());
        ffi::PyErr_Restore(kind, value, traceback);
    }
}

/// A reference that may be the last, so that dropping it can run a `__del__`.
pub struct Strong<T = PyAny>(ManuallyDrop<Py<T>>);

impl<T> Strong<T> {
    #[inline]
    pub fn share(&self, py: Python<'_>) -> Self {
        Self(ManuallyDrop::new(self.0.clone_ref(py)))
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&*self.0)
    }
}

impl<T> From<Bound<'_, T>> for Strong<T> {
    #[inline]
    fn from(object: Bound<'_, T>) -> Self {
        Self(ManuallyDrop::new(object.unbind()))
    }
}

impl<T> Deref for Strong<T> {
    type Target = Py<T>;

    #[inline]
    fn deref(&self) -> &Py<T> {
        &self.0
    }
}

impl<T> Drop for Strong<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: as in `call`. This crate runs only on attached threads, and we own the reference.
        unsafe {
            let function: DecRef = transmute(black_box(ffi::Py_DecRef as *const ()));
            park_if_exiting(|| function(self.0.as_ptr()));
        }
    }
}

/// Python stops its other threads only while they run Python code, so neither a collection nor a fork
/// ever finds one of these locks held.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// State that the GIL guards for free, where there is one.
#[derive(Default)]
pub struct Exclusive<T>(
    #[cfg(Py_GIL_DISABLED)] Mutex<T>,
    #[cfg(not(Py_GIL_DISABLED))] std::cell::RefCell<T>,
);

// SAFETY: this crate runs only with the GIL held, and `with` runs no Python code that could release it.
#[cfg(not(Py_GIL_DISABLED))]
unsafe impl<T: Send> Sync for Exclusive<T> {}

impl<T> Exclusive<T> {
    #[inline]
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    /// `body` must not run Python code, nor allocate or drop a Python object.
    #[inline]
    pub fn with<R>(&self, body: impl FnOnce(&mut T) -> R) -> R {
        #[cfg(Py_GIL_DISABLED)]
        let mut value = lock(&self.0);
        #[cfg(not(Py_GIL_DISABLED))]
        let mut value = self.0.borrow_mut();
        body(&mut value)
    }

    #[inline]
    pub fn replace(&self, value: T) -> T {
        self.with(|current| std::mem::replace(current, value))
    }
}
