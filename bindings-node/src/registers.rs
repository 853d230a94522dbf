//! The numbers that pass between TypeScript and Rust in one shared array, since converting an argument
//! through N-API costs more than a loan does. `ts/native.ts` has the other side of each enum.

use napi::bindgen_prelude::Float64Array;

#[derive(Clone, Copy)]
pub enum Register {
    Pool,
    Slot,
    Waiter,
    Holder,
    Ending,
    HasTimeout,
    Timeout,
    Priority,
    Site,
    Resume,
    /// A slot, or an [`Answer`].
    Answer,
    /// An [`Effect`].
    Effect,
    EffectSlot,
    EffectWaiter,
    /// The first of [`STATS`] numbers.
    Stats,
}

pub const STATS: usize = 18;
const LENGTH: usize = Register::Stats as usize + STATS;

#[derive(Clone, Copy)]
pub enum Answer {
    Nothing = -1,
    Queued = -2,
    /// `takeFailure` has the error.
    Failed = -3,
    /// Run `isBroken` and `reset`, then report.
    Inspect = -4,
}

/// What an operation left to be done. The two that a busy pool meets need no second call.
#[derive(Clone, Copy)]
pub enum Effect {
    None,
    Lend,
    Validate,
    /// `takeEffects` has them.
    Other,
}

pub struct Registers {
    cells: *mut [f64; LENGTH],
    _keeps_cells_alive: Float64Array,
}

impl Registers {
    pub fn new(mut array: Float64Array) -> Option<Self> {
        // SAFETY: JavaScript does not run while Rust does, so nothing else touches the array now.
        let cells = std::ptr::from_mut(unsafe { array.as_mut() }.first_chunk_mut()?);
        Some(Self { cells, _keeps_cells_alive: array })
    }

    #[inline]
    pub fn get(&self, register: Register) -> f64 {
        // SAFETY: the array is alive, is private to the package, which never detaches it, and is used
        // by this thread alone.
        unsafe { (*self.cells)[register as usize] }
    }

    #[inline]
    pub fn index(&self, register: Register) -> usize {
        self.get(register) as u32 as usize
    }

    #[inline]
    fn cells(&mut self) -> &mut [f64; LENGTH] {
        // SAFETY: as in `get`.
        unsafe { &mut *self.cells }
    }

    #[inline]
    pub fn set(&mut self, register: Register, value: impl Into<f64>) {
        self.cells()[register as usize] = value.into();
    }

    pub fn set_stats(&mut self, stats: [f64; STATS]) {
        self.cells()[Register::Stats as usize..].copy_from_slice(&stats);
    }
}
