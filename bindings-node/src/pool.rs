//! One pool: its engine, and the engine's tokens that TypeScript knows only by slot.

use millpond::engine::{Engine, Fault, Job, Loan, Returning, SlotId};
use std::sync::mpsc::{Receiver, Sender, channel};

/// TypeScript's number for a wait.
pub type WaiterId = u32;

/// Why a slot is in TypeScript's hands.
#[derive(Default)]
pub enum Stage {
    #[default]
    Absent,
    Lent(Loan),
    Returning(Returning),
    Running(Job),
}

pub struct Pool {
    pub engine: Engine<WaiterId>,
    pub resets: bool,
    /// The last caller had to wait, so the next would most likely try the fast path in vain.
    pub is_busy: bool,
    stages: Vec<Stage>,
    forgotten: (Sender<u32>, Receiver<u32>),
}

impl Pool {
    pub fn new(engine: Engine<WaiterId>, resets: bool) -> Self {
        Self { engine, resets, is_busy: false, stages: Vec::new(), forgotten: channel() }
    }

    #[inline]
    pub fn keep(&mut self, slot: SlotId, stage: Stage) -> SlotId {
        if self.stages.len() <= slot as usize {
            self.grow_to(slot);
        }
        self.stages[slot as usize] = stage;
        slot
    }

    #[cold]
    fn grow_to(&mut self, slot: SlotId) {
        self.stages.resize_with(slot as usize + 1, Stage::default);
    }

    #[inline]
    pub fn lend(&mut self, loan: Loan) -> SlotId {
        self.keep(loan.slot(), Stage::Lent(loan))
    }

    #[inline]
    pub fn take(&mut self, slot: usize) -> Stage {
        std::mem::take(&mut self.stages[slot])
    }

    #[inline]
    pub fn loan(&self, slot: usize) -> Loan {
        let Stage::Lent(loan) = self.stages[slot] else { panic!("slot {slot} is not lent") };
        loan
    }

    pub fn fault(&self, id: u32, text: String) -> Fault {
        Fault::raised(Thrown { id, text, forgotten: self.forgotten.0.clone() })
    }

    /// The thrown values that the engine has let go of since this was last asked.
    pub fn forgotten(&self) -> Vec<u32> {
        self.forgotten.1.try_iter().collect()
    }
}

/// Stands for a value that a hook threw. A reference to it from here would hide a cycle through the
/// pool from the garbage collector.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Thrown {
    pub id: u32,
    text: String,
    forgotten: Sender<u32>,
}

impl Drop for Thrown {
    fn drop(&mut self) {
        // This fails only once the pool, and so the value, has gone.
        let _ = self.forgotten.send(self.id);
    }
}
