//! What a pool reports about itself.

use crate::error::{boundary, millpond_error, required};
use crate::handle::{millpond_pool, resolve};
use crate::numbers::millis;
use crate::status::millpond_status;
use crate::text::CText;
use millpond::engine::{Dialect, Value};
use millpond::tables::{StatValue, in_c_order};
use millpond::{ResourceInfo, ResourceState};
use std::ffi::{c_char, c_void};
use std::ptr::NonNull;

/// `make generate` declares the fields in the header. Each is a `uint64_t` or a `double`.
pub struct millpond_stats;

/// The bits of one field of `millpond_stats`.
fn field(value: StatValue) -> u64 {
    match value {
        StatValue::Count(count) => count,
        StatValue::Flag(flag) => flag.into(),
        StatValue::Time(time) => millis(time).to_bits(),
    }
}

/// The size of `millpond_stats` in the first release, whose binaries still pass it.
const SMALLEST_STATS: usize = 144;
/// Beyond this, a `stats_size` is taken for garbage.
const LARGEST_STATS: usize = 4096;

/// Fills `*stats`. Pass `sizeof(millpond_stats)`: fields that this library is too old for are zeroed,
/// and those that your header is too old for are left out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_pool_stats(
    pool: *const millpond_pool,
    stats: *mut millpond_stats,
    stats_size: usize,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    boundary(error, || {
        let out = required(NonNull::new(stats), "stats")?.as_ptr().cast::<u8>();
        if !(SMALLEST_STATS..=LARGEST_STATS).contains(&stats_size) {
            let given = Value::Int(stats_size as i128);
            return Err(Dialect::C.refuse("stats_size", given, "sizeof(millpond_stats)").into());
        }
        // SAFETY: the header's contract.
        let pool = required(unsafe { pool.as_ref() }, "pool")?;
        let mut fields = pool.current.stats()?.map_values(field);
        in_c_order(&mut fields);
        let known = stats_size.min(size_of_val(&fields));
        // SAFETY: `out` has `stats_size` bytes, by the header's contract, and `fields` has `known`.
        unsafe {
            out.copy_from_nonoverlapping(fields.as_ptr().cast(), known);
            out.add(known).write_bytes(0, stats_size - known);
        }
        Ok(())
    })
}

/// What a resource is doing.
pub type millpond_state = i32;

/// Its `create` is running.
pub const MILLPOND_STATE_CREATING: millpond_state = 0;
/// It is waiting for a borrower.
pub const MILLPOND_STATE_IDLE: millpond_state = 1;
/// It is lent.
pub const MILLPOND_STATE_IN_USE: millpond_state = 2;
/// Its `validate` is running.
pub const MILLPOND_STATE_VALIDATING: millpond_state = 3;
/// Its `reset` is running.
pub const MILLPOND_STATE_RESETTING: millpond_state = 4;
/// Its `destroy` is running.
pub const MILLPOND_STATE_DESTROYING: millpond_state = 5;
/// One of its hooks is past its timeout.
pub const MILLPOND_STATE_STUCK: millpond_state = 6;

/// One row of a snapshot.
#[repr(C)]
pub struct millpond_resource_info {
    /// Counts up from 1 as creates begin. Events name resources by it.
    pub id: u64,
    /// One of `MILLPOND_STATE_*`.
    pub state: millpond_state,
    /// The same as a stable word, such as "in_use".
    pub state_name: *const c_char,
    /// The time since it was made, or since its create began.
    pub age_ms: f64,
    /// The time since it was last lent or returned; -1 before its first loan.
    pub last_use_ms: f64,
    /// Loans so far, the current one included.
    pub uses: u64,
    /// How long ago its loan began; -1 if it is not lent.
    pub held_for_ms: f64,
    /// Where it was borrowed, as "file:line"; NULL if it is not lent, or that was not recorded.
    pub site: *const c_char,
}

/// Is shown one row of a snapshot.
pub type millpond_visit_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, row: *const millpond_resource_info)>;

fn show(row: &ResourceInfo, visit: impl FnOnce(&millpond_resource_info)) {
    let state_name = CText::new(row.state.name());
    let site = CText::new(row.holder.as_ref().and_then(|holder| holder.site.as_deref()));
    visit(&millpond_resource_info {
        id: row.id,
        state: match row.state {
            ResourceState::Creating => MILLPOND_STATE_CREATING,
            ResourceState::Idle => MILLPOND_STATE_IDLE,
            ResourceState::InUse => MILLPOND_STATE_IN_USE,
            ResourceState::Validating => MILLPOND_STATE_VALIDATING,
            ResourceState::Resetting => MILLPOND_STATE_RESETTING,
            ResourceState::Destroying => MILLPOND_STATE_DESTROYING,
            ResourceState::Stuck => MILLPOND_STATE_STUCK,
        },
        state_name: state_name.as_ptr(),
        age_ms: millis(row.age),
        last_use_ms: row.last_use.map_or(-1.0, millis),
        uses: row.uses,
        held_for_ms: row.holder.as_ref().map_or(-1.0, |holder| millis(holder.held_for)),
        site: site.as_ptr(),
    });
}

/// Calls `visit` on this thread for each resource, oldest first. All rows are from one moment.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn millpond_pool_snapshot(
    pool: *const millpond_pool,
    visit: millpond_visit_fn,
    context: *mut c_void,
    error: Option<&mut millpond_error>,
) -> millpond_status {
    boundary(error, || {
        let visit = required(visit, "visit")?;
        // SAFETY: the header's contract.
        let rows = unsafe { resolve(pool) }?.snapshot();
        // SAFETY: the header's contract.
        rows.iter().for_each(|row| show(row, |row| unsafe { visit(context, row) }));
        Ok(())
    })
}
