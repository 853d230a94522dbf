//! The arrays of numbers that are shared with TypeScript.

use crate::protocol::{Float, Register};
use millpond::tables::STATS;
use napi::bindgen_prelude::{Float64Array, Int32Array};

type Integers = [i32; Register::Count as usize];
type Floats = [f64; Float::Stats as usize + STATS.len()];

pub struct Registers {
    integers: *mut Integers,
    floats: *mut Floats,
    /// These keep the pointers good. They are private to the package, which never detaches them, and
    /// belong to one thread, on which JavaScript does not run while Rust does.
    _arrays: (Int32Array, Float64Array),
}

impl Registers {
    pub fn new(mut integer_array: Int32Array, mut float_array: Float64Array) -> Option<Self> {
        // SAFETY: see `_arrays`.
        let (integers, floats) = unsafe { (integer_array.as_mut(), float_array.as_mut()) };
        let (integers, floats) = (integers.first_chunk_mut()?, floats.first_chunk_mut()?);
        Some(Self { integers, floats, _arrays: (integer_array, float_array) })
    }

    pub fn get(&self, register: Register) -> usize {
        // SAFETY: see `_arrays`.
        unsafe { (*self.integers)[register as usize] as u32 as usize }
    }

    pub fn set(&mut self, register: Register, value: u32) {
        // SAFETY: see `_arrays`.
        unsafe { (*self.integers)[register as usize] = value as i32 };
    }

    pub fn float(&mut self, float: Float) -> &mut f64 {
        &mut self.floats()[float as usize]
    }

    pub fn floats(&mut self) -> &mut Floats {
        // SAFETY: see `_arrays`.
        unsafe { &mut *self.floats }
    }
}
