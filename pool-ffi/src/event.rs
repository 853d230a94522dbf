//! Tells C what happened, or stderr if nobody listens.

use crate::error::HookError;
use crate::numbers::millis;
use crate::pointer::{UserPointer, millpond_free_fn};
use crate::text::CText;
use millpond::Event;
use millpond::tables::EVENT_KINDS;
use std::ffi::{c_char, c_void};

/// What happened.
pub type millpond_event_kind = i32;

/// Something that an operator may want to know. A field that does not apply is NULL or 0.
#[repr(C)]
pub struct millpond_event {
    /// One of `MILLPOND_EVENT_*`.
    pub kind: millpond_event_kind,
    /// Whether this would have gone to stderr without an `on_event`.
    pub is_warning: bool,
    /// `kind` as a stable word, such as "hook_failure".
    pub kind_name: *const c_char,
    /// The pool's name, unescaped.
    pub pool_name: *const c_char,
    /// One line, safe to log, that names the pool.
    pub message: *const c_char,
    /// Why a resource was destroyed, as a stable word such as "idle_timeout".
    pub reason: *const c_char,
    /// Which hook failed, such as "validate".
    pub hook: *const c_char,
    /// Where a leaked resource was borrowed, as "file:line".
    pub site: *const c_char,
    /// How long a create took, or a leaked loan has lasted.
    pub duration_ms: f64,
    /// What the failed hook gave `millpond_call_fail`, unescaped.
    pub cause: *const c_char,
    /// What the failed hook gave `millpond_call_fail_with`.
    pub payload: *mut c_void,
    /// What came with `payload`. Do not call it: it only tells you the type.
    pub free_payload: millpond_free_fn,
}

/// Is told of each event, on whichever thread caused it.
pub type millpond_event_fn =
    Option<unsafe extern "C-unwind" fn(user: *mut c_void, event: *const millpond_event)>;

/// The listener of a pool whose config has this `on_event`, which may be null.
pub(crate) fn listener(on_event: millpond_event_fn, user: UserPointer) -> impl Fn(&Event) {
    move |event| {
        if on_event.is_none() && event.is_warning {
            warn(event);
        }
        send(event, on_event, user);
    }
}

/// Writes one line to stderr. It avoids Rust's `stderr`, whose lock a forked child could find held.
fn warn(event: &Event) {
    let line = format!("millpond: {event}\n");
    // SAFETY: the buffer is valid for its length.
    unsafe { libc::write(2, line.as_ptr().cast(), line.len() as _) };
}

/// Calls `on_event`, unless it is null, with the event as C sees it.
pub(crate) fn send(event: &Event, on_event: millpond_event_fn, user: UserPointer) {
    let Some(on_event) = on_event else { return };
    let pool_name = CText::new(&*event.pool);
    let kind = EVENT_KINDS.iter().position(|row| row.name == event.kind.name());
    let details = event.kind.details();
    let reason = details.reason.map(|reason| reason.name());
    let hook = details.hook.map(|hook| hook.name());
    let site = details.holder.and_then(|holder| holder.site.as_deref());
    let duration = details.duration.or(details.holder.map(|holder| &holder.held_for));
    let failure = HookError::within(event.cause.as_ref());
    let cause = failure.map(|failure| &*failure.text);
    let [kind_name, message, reason, hook, site, cause] =
        [Some(event.kind.name()), Some(&*event.message), reason, hook, site, cause].map(CText::new);
    let payload = failure.and_then(|failure| failure.payload.as_ref());
    let event = millpond_event {
        kind: kind.expect("the table has every kind") as millpond_event_kind,
        is_warning: event.is_warning,
        kind_name: kind_name.as_ptr(),
        pool_name: pool_name.as_ptr(),
        message: message.as_ptr(),
        reason: reason.as_ptr(),
        hook: hook.as_ptr(),
        site: site.as_ptr(),
        duration_ms: duration.copied().map_or(0.0, millis),
        cause: cause.as_ptr(),
        payload: payload.map(|payload| payload.pointer).unwrap_or_default().0,
        free_payload: payload.and_then(|payload| payload.free),
    };
    // SAFETY: the header's contract. The event's text outlives the call.
    unsafe { on_event(user.0, &event) };
}
