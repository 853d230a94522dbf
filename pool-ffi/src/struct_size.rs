//! Reads a caller's struct that begins with its own size, so that later versions can add fields.

use millpond::Error;
use millpond::engine::{Dialect, Value};

/// Beyond this, a `struct_size` is taken for garbage.
const LARGEST: usize = 1024;

/// Gives the struct if its size is acceptable. A newer header's struct is accepted only if the fields
/// that this library lacks are all zero. When a struct grows, every size that was ever released must stay
/// acceptable. `name` is the argument's, and `allowed` says what the size should have been.
///
/// # Safety
/// `T` begins with a `usize`. `given` points to as many bytes as that says, if it is plausible, and they
/// outlive the result.
pub(crate) unsafe fn checked<'a, T>(
    given: *const T,
    name: &str,
    allowed: &str,
) -> Result<&'a T, Error> {
    let known = size_of::<T>();
    // SAFETY: as the caller promises.
    let size = unsafe { given.cast::<usize>().read() };
    if !(known..=LARGEST).contains(&size) {
        return Err(Dialect::C.refuse("struct_size", Value::Int(size as i128), allowed));
    }
    // SAFETY: as the caller promises.
    let unknown = unsafe { std::slice::from_raw_parts(given.add(1).cast::<u8>(), size - known) };
    if unknown.iter().any(|&byte| byte != 0) {
        return Err(Error::config(format!(
            "{name} has a field set that needs a newer libmillpond"
        )));
    }
    // SAFETY: its size shows that the whole struct is there.
    Ok(unsafe { &*given })
}
