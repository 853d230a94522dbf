//! One pool: its engine, and the engine's tokens that TypeScript knows only by number.

use millpond::Event;
use millpond::engine::{Effects, Engine, Fault, Job, Loan, Outcome, Returning, SlotId};
use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};

/// A conversation's place in the host's table, which is also its name as a waiter.
pub type ConversationId = usize;

/// Why a slot is in TypeScript's hands.
#[derive(Default)]
pub enum Stage {
    #[default]
    Absent,
    Lent(Loan),
    Returning(Returning),
    Running(Job),
}

/// One of the engine's effects, waiting for TypeScript to take it.
pub enum Queued {
    Wake(ConversationId, Outcome),
    Overdue(SlotId),
    Job(Job),
    TimerMoved,
    Event(Event),
    Forget(u32),
}

pub struct Pool {
    pub engine: Engine<ConversationId>,
    pub resets: bool,
    /// The last caller had to wait, so the next would most likely try to claim a resource in vain.
    pub is_busy: bool,
    /// Where the engine puts its effects. They move to `queue` as TypeScript starts to take them.
    pub effects: Effects<ConversationId>,
    pub queue: VecDeque<Queued>,
    /// What a hook has just thrown, for the operation that reports its failure.
    pub fault: Option<Fault>,
    /// The numbers of the thrown values that the engine has dropped.
    pub dropped: Receiver<u32>,
    on_drop: Sender<u32>,
    stages: Vec<Stage>,
}

impl Pool {
    pub fn new(engine: Engine<ConversationId>, resets: bool) -> Self {
        let (effects, queue, stages) = Default::default();
        let (on_drop, dropped) = channel();
        Self {
            engine,
            resets,
            is_busy: false,
            effects,
            queue,
            fault: None,
            dropped,
            on_drop,
            stages,
        }
    }

    #[inline(always)]
    pub fn keep(&mut self, slot: SlotId, stage: Stage) {
        if self.stages.len() <= slot as usize {
            self.stages.resize_with(slot as usize + 1, Stage::default);
        }
        self.stages[slot as usize] = stage;
    }

    pub fn take(&mut self, slot: usize) -> Stage {
        std::mem::take(&mut self.stages[slot])
    }

    pub fn loan(&self, slot: usize) -> Loan {
        let Stage::Lent(loan) = self.stages[slot] else { panic!("slot {slot} is not lent") };
        loan
    }

    pub fn note_thrown(&mut self, id: u32, text: String, is_permanent: bool) {
        let thrown = Thrown { id, text, on_drop: self.on_drop.clone() };
        self.fault = Some(Fault::raised(thrown).permanent(is_permanent));
    }
}

/// Stands for a value that a hook threw. A reference to it from here would hide a cycle through the
/// pool from the garbage collector.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Thrown {
    pub id: u32,
    text: String,
    on_drop: Sender<u32>,
}

impl Drop for Thrown {
    fn drop(&mut self) {
        // This fails only once the pool, and so the value, has gone.
        let _ = self.on_drop.send(self.id);
    }
}
