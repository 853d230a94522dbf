//! The events that one pool's background work has caused, on their way to its listeners. One worker at a
//! time tells them, so a slow listener holds up one thread however many events there are.

use crate::event::Event;
use std::collections::VecDeque;

/// A listener that hangs must not use up the memory. These take some 20 MB.
const MOST_EVENTS: usize = 100_000;

/// Events that have yet to be told, in order.
#[derive(Default)]
pub struct Backlog {
    events: VecDeque<Event>,
    is_being_told: bool,
    dropped: u64,
}

impl Backlog {
    /// Takes as many of `events` as there is room for, and leaves the rest to be dropped with no lock
    /// held. Returns whether the caller must now tell each that [`take`](Self::take) gives.
    pub fn add(&mut self, events: &mut Vec<Event>) -> bool {
        let room = MOST_EVENTS - self.events.len();
        self.events.extend(events.drain(..room.min(events.len())));
        self.dropped += events.len() as u64;
        !std::mem::replace(&mut self.is_being_told, true)
    }

    /// The next event to tell. With `None`, the caller's turn is over.
    pub fn take(&mut self) -> Option<Event> {
        let Some(mut event) = self.events.pop_front() else {
            *self = Self::default();
            return None;
        };
        if let dropped @ 1.. = std::mem::take(&mut self.dropped) {
            event.message +=
                &format!("; {dropped} later events were dropped, since a listener is slow");
            event.is_warning = true;
        }
        Some(event)
    }
}
