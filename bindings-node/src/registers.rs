//! The numbers that pass between TypeScript and Rust in shared arrays, since converting an argument
//! through N-API costs more than a loan does. A test compares the enums with `ts/native.ts`.

use millpond::engine::Ending;
use millpond::tables::STATS;
use napi::bindgen_prelude::{Float64Array, Int32Array};

#[derive(Clone, Copy)]
pub enum Register {
    Pool,
    Slot,
    Waiter,
    Holder,
    Ending,
    HasTimeout,
    Site,
    Resume,
    /// A slot, or an [`Answer`].
    Answer,
    /// An [`Effect`].
    Effect,
    EffectSlot,
    EffectWaiter,
}

/// Users' numbers, which reach the engine unrounded, and then the stats.
#[derive(Clone, Copy)]
pub enum Float {
    Timeout,
    Priority,
    /// The first of the stats, which follow in the order of [`STATS`].
    Stats,
}

#[derive(Clone, Copy)]
pub enum Answer {
    Nothing = -1,
    Queued = -2,
    /// `takeFailure` has the error.
    Failed = -3,
    /// Run `isBroken` and `reset`, then report.
    Inspect = -4,
}

/// What an operation left to be done. Those that a busy pool meets need no second call.
#[derive(Clone, Copy)]
pub enum Effect {
    None,
    Lend,
    Validate,
    FinishReset,
    /// `takeEffects` has them.
    Other,
}

/// By their number in [`Register::Ending`].
pub const ENDINGS: [Ending; 4] =
    [Ending::Clean, Ending::Error, Ending::Interrupted, Ending::Discard];

type Integers = [i32; Register::EffectWaiter as usize + 1];
type Floats = [f64; Float::Stats as usize + STATS.len()];

/// Its arrays are alive, are private to the package, which never detaches them, and are used by one
/// thread, on which JavaScript does not run while Rust does. That makes the pointers safe to follow.
pub struct Registers {
    integers: *mut Integers,
    floats: *mut Floats,
    _arrays: (Int32Array, Float64Array),
}

impl Registers {
    pub fn new(mut arrays: (Int32Array, Float64Array)) -> Option<Self> {
        // SAFETY: see the type's comment.
        let (integers, floats) = unsafe { (arrays.0.as_mut(), arrays.1.as_mut()) };
        let (integers, floats) = (integers.first_chunk_mut()?, floats.first_chunk_mut()?);
        Some(Self { integers, floats, _arrays: arrays })
    }

    #[inline]
    pub fn get(&self, register: Register) -> usize {
        // SAFETY: see the type's comment.
        unsafe { (*self.integers)[register as usize] as u32 as usize }
    }

    #[inline]
    pub fn set(&mut self, register: Register, value: i32) {
        // SAFETY: see the type's comment.
        unsafe { (*self.integers)[register as usize] = value };
    }

    #[inline]
    pub fn float(&self, register: Float) -> f64 {
        // SAFETY: see the type's comment.
        unsafe { (*self.floats)[register as usize] }
    }

    #[inline]
    pub fn set_stats(&mut self, stats: [f64; STATS.len()]) {
        // SAFETY: see the type's comment.
        let floats = unsafe { &mut *self.floats };
        floats[Float::Stats as usize..].copy_from_slice(&stats);
    }
}
