//! Safe ways to run Python code from Rust, and to share state between its threads.
//!
//! Before 3.14, an exiting interpreter ends each daemon thread with `pthread_exit`, whose unwinding
//! aborts the process at the first Rust frame. Calls made here park the thread instead, as 3.14 does.

use pyo3::prelude::*;
use pyo3::types::{PyString, PyWeakrefReference};
use pyo3::{PyClass, PyTraverseError, PyVisit, ffi};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::null_mut;

pub type Any<'py> = Bound<'py, PyAny>;
type Object = *mut ffi::PyObject;

// PyO3 declares these as `extern "C"`, which promises that they never unwind.
#[cfg_attr(windows, link(name = "python3", kind = "raw-dylib"))]
unsafe extern "C-unwind" {
    fn PyObject_CallFunctionObjArgs(callable: Object, ...) -> Object;
    fn PyObject_CallMethodObjArgs(object: Object, name: Object, ...) -> Object;
    fn Py_DecRef(object: Object);
}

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

fn padded<const N: usize>(args: [&Any<'_>; N]) -> [Object; 3] {
    const { assert!(N <= 3) };
    std::array::from_fn(|index| args.get(index).map_or(null_mut(), |arg| arg.as_ptr()))
}

/// `callable(*args)`.
pub fn call<'py, const N: usize>(callable: &Any<'py>, args: [&Any<'py>; N]) -> PyResult<Any<'py>> {
    let ([a, b, c], end) = (padded(args), null_mut::<()>());
    // SAFETY: the arguments are live and end with a null, and the result is a new reference or null.
    unsafe {
        let result =
            park_if_exiting(|| PyObject_CallFunctionObjArgs(callable.as_ptr(), a, b, c, end));
        Bound::from_owned_ptr_or_err(callable.py(), result)
    }
}

/// `object.name(*args)`.
pub fn call_method<'py, const N: usize>(
    object: &Any<'py>,
    name: &Bound<'py, PyString>,
    args: [&Any<'py>; N],
) -> PyResult<Any<'py>> {
    let ([a, b, c], name, end) = (padded(args), name.as_ptr(), null_mut::<()>());
    // SAFETY: as in `call`.
    unsafe {
        let result =
            park_if_exiting(|| PyObject_CallMethodObjArgs(object.as_ptr(), name, a, b, c, end));
        Bound::from_owned_ptr_or_err(object.py(), result)
    }
}

/// Runs `body`, which allocates Python objects but calls no Python code. Before 3.12 an allocation can
/// start a collection, which would run `__del__` methods beneath a frame of PyO3's that cannot park.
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

/// Whether the interpreter is exiting, and so will run no other thread.
pub fn is_finalizing() -> bool {
    // SAFETY: it has no preconditions.
    unsafe { ffi::Py_IsInitialized() == 0 }
}

/// A new object, made without starting a collection.
pub fn allocate<T: PyClass>(py: Python<'_>, value: T) -> PyResult<Bound<'_, T>>
where
    PyClassInitializer<T>: From<T>,
{
    without_collecting(py, || Bound::new(py, value))
}

/// A weak reference, which gives `object` or `None` when it is called.
pub fn weak(object: &Any<'_>) -> PyResult<Strong> {
    without_collecting(object.py(), || Ok(PyWeakrefReference::new(object)?.into_any().into()))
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

/// An owned reference. Unlike a `Py`, it can be dropped safely when that runs a `__del__`.
pub struct Strong<T = PyAny>(ManuallyDrop<Py<T>>);

impl<T> Strong<T> {
    pub fn share(&self, py: Python<'_>) -> Self {
        Self(ManuallyDrop::new(self.0.clone_ref(py)))
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&*self.0)
    }
}

impl<T> From<Bound<'_, T>> for Strong<T> {
    fn from(object: Bound<'_, T>) -> Self {
        Self(ManuallyDrop::new(object.unbind()))
    }
}

impl<T> Deref for Strong<T> {
    type Target = Py<T>;

    fn deref(&self) -> &Py<T> {
        &self.0
    }
}

impl<T> Drop for Strong<T> {
    fn drop(&mut self) {
        // SAFETY: this crate runs only on attached threads, and we own the reference.
        park_if_exiting(|| unsafe { Py_DecRef(self.0.as_ptr()) });
    }
}

#[cfg(Py_GIL_DISABLED)]
type Cell<T> = std::sync::Mutex<T>;
#[cfg(not(Py_GIL_DISABLED))]
type Cell<T> = std::cell::RefCell<T>;

/// Shared state. The GIL guards it where there is one, and otherwise a mutex does. Python stops its
/// other threads only while they run Python code, so neither a collection nor a fork finds it locked.
#[derive(Default)]
pub struct Exclusive<T>(Cell<T>);

// SAFETY: this crate runs only with the GIL held, and `with` runs no Python code that could release it.
#[cfg(not(Py_GIL_DISABLED))]
unsafe impl<T: Send> Sync for Exclusive<T> {}

impl<T> Exclusive<T> {
    pub const fn new(value: T) -> Self {
        Self(Cell::new(value))
    }

    /// `body` must not run Python code, nor allocate or drop a Python object.
    pub fn with<R>(&self, body: impl FnOnce(&mut T) -> R) -> R {
        #[cfg(Py_GIL_DISABLED)]
        let mut value = self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        #[cfg(not(Py_GIL_DISABLED))]
        let mut value = self.0.borrow_mut();
        body(&mut value)
    }

    pub fn replace(&self, value: T) -> T {
        self.with(|current| std::mem::replace(current, value))
    }
}
