//! A setter for each row of the core's table of options. The engine judges the values, and
//! `make generate` declares the setters in the header.

use crate::config::{millpond_config, set_option};
use crate::numbers::number;
use crate::status::millpond_status;
use crate::text;
use millpond::Error;
use millpond::engine::{Dialect, Options, Value};
use std::ffi::c_char;

/// Which idle resource is lent next.
pub type millpond_idle_order = i32;

/// Lend a recently used resource, so that the surplus ages out.
pub const MILLPOND_IDLE_RECENT: millpond_idle_order = 0;
/// Lend the resource that has been idle longest, so that use is spread evenly.
pub const MILLPOND_IDLE_FIFO: millpond_idle_order = 1;

fn set_number(options: &mut Options, name: &str, value: i64) -> Result<(), Error> {
    options.set(name, number(value))
}

/// # Safety
/// `text` is null or a C string.
unsafe fn set_text(options: &mut Options, name: &str, text: *const c_char) -> Result<(), Error> {
    // SAFETY: as the caller promises.
    let value = match unsafe { text::borrow(text) } {
        Some(text) => text.to_str().map_or(Value::Other("text that is not UTF-8"), Value::Text),
        None => Value::Other("NULL"),
    };
    options.set(name, value)
}

fn set_order(options: &mut Options, name: &str, order: millpond_idle_order) -> Result<(), Error> {
    const ALLOWED: &str = "MILLPOND_IDLE_RECENT or MILLPOND_IDLE_FIFO";
    match order {
        MILLPOND_IDLE_RECENT => options.set(name, Value::Text("recent")),
        MILLPOND_IDLE_FIFO => options.set(name, Value::Text("fifo")),
        _ => Err(Dialect::C.refuse(name, number(order.into()), ALLOWED)),
    }
}

/// Exports `millpond_config_set_NAME` for one option, by its kind.
macro_rules! setter {
    (Text $name:ident) => {
        setter!($name, "", *const c_char, set_text);
    };
    (Order $name:ident) => {
        setter!($name, "", millpond_idle_order, set_order);
    };
    (Time $name:ident) => {
        setter!($name, "_ms", i64, set_number);
    };
    ($size_or_limit:ident $name:ident) => {
        setter!($name, "", i64, set_number);
    };
    ($name:ident, $unit:literal, $type:ty, $set:ident) => {
        #[unsafe(export_name = concat!("millpond_config_set_", stringify!($name), $unit))]
        unsafe extern "C" fn $name(
            config: Option<&mut millpond_config>,
            value: $type,
        ) -> millpond_status {
            let name = concat!(stringify!($name), $unit);
            let set: unsafe fn(&mut Options, &str, $type) -> Result<(), Error> = $set;
            // SAFETY: the header's contract.
            set_option(config, name, |options| unsafe { set(options, name, value) })
        }
    };
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $default:expr, $kind:ident $rule:tt;)*) => {
        $(setter!($kind $name);)*
    };
}

millpond::option_table!(setters);
