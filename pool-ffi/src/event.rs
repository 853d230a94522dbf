//! Tells C what happened, or stderr if nobody listens.

use crate::call::{HookError, Opaque, millpond_free_fn};
use crate::stats::millis;
use crate::text::Lent;
use millpond::{Event, EventKind};
use std::ffi::{c_char, c_void};

/// What happened.
pub type millpond_event_kind = i32;

/// A resource was made, in `duration_ms`.
pub const MILLPOND_EVENT_CREATE: millpond_event_kind = 0;
/// A resource was destroyed, for `reason`.
pub const MILLPOND_EVENT_DESTROY: millpond_event_kind = 1;
/// `hook` failed, or ran past its timeout.
pub const MILLPOND_EVENT_HOOK_FAILURE: millpond_event_kind = 2;
/// A caller's deadline passed.
pub const MILLPOND_EVENT_TIMEOUT: millpond_event_kind = 3;
/// A loan from `site` has lasted `duration_ms`, which is past `warn_leak_after_ms`.
pub const MILLPOND_EVENT_LEAK: millpond_event_kind = 4;
/// Callers now fail at once.
pub const MILLPOND_EVENT_BREAKER_OPEN: millpond_event_kind = 5;
/// Creates work again.
pub const MILLPOND_EVENT_BREAKER_CLOSE: millpond_event_kind = 6;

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

pub(crate) fn listener(
    on_event: millpond_event_fn,
    user: Opaque,
    pool_name: &str,
) -> impl Fn(&Event) + use<> {
    let pool_name = Lent::new(pool_name);
    move |event| match on_event {
        // SAFETY: the header's contract.
        Some(tell) => show(event, &pool_name, |event| unsafe { tell({ user }.0, event) }),
        None if event.is_warning => warn(event),
        None => {}
    }
}

/// One `write`, and not Rust's stderr, whose lock a forked child could inherit held.
fn warn(event: &Event) {
    let line = format!("millpond: {event}\n");
    // SAFETY: the buffer is valid for its length.
    unsafe { libc::write(2, line.as_ptr().cast(), line.len() as _) };
}

fn show(event: &Event, pool_name: &Lent, tell: impl FnOnce(&millpond_event)) {
    let (mut reason, mut hook, mut site, mut duration) = Default::default();
    let kind = match &event.kind {
        EventKind::Create(took) => {
            duration = *took;
            MILLPOND_EVENT_CREATE
        }
        EventKind::Destroy(why) => {
            reason = Some(why.name());
            MILLPOND_EVENT_DESTROY
        }
        EventKind::HookFailure(which) => {
            hook = Some(which.name());
            MILLPOND_EVENT_HOOK_FAILURE
        }
        EventKind::Timeout => MILLPOND_EVENT_TIMEOUT,
        EventKind::Leak(holder) => {
            (site, duration) = (holder.site.as_deref(), holder.held_for);
            MILLPOND_EVENT_LEAK
        }
        EventKind::BreakerOpen => MILLPOND_EVENT_BREAKER_OPEN,
        EventKind::BreakerClose => MILLPOND_EVENT_BREAKER_CLOSE,
    };
    let failure = HookError::within(event.cause.as_ref());
    let cause = failure.map(|failure| &*failure.text);
    let [kind_name, message, reason, hook, site, cause] =
        [Some(event.kind.name()), Some(&*event.message), reason, hook, site, cause].map(Lent::new);
    let payload = failure.and_then(|failure| failure.payload.as_ref());
    tell(&millpond_event {
        kind,
        is_warning: event.is_warning,
        kind_name: kind_name.as_ptr(),
        pool_name: pool_name.as_ptr(),
        message: message.as_ptr(),
        reason: reason.as_ptr(),
        hook: hook.as_ptr(),
        site: site.as_ptr(),
        duration_ms: millis(duration),
        cause: cause.as_ptr(),
        payload: payload.map(|payload| payload.pointer).unwrap_or_default().0,
        free_payload: payload.and_then(|payload| payload.free),
    });
}
