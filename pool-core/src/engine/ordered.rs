//! A priority queue of small ids that costs O(1) when keys arrive in order, as they nearly always do.

use std::collections::BTreeSet;

const END: u32 = u32::MAX;
/// An id whose `prev` is this is in the tree of stragglers, and not in the run.
const STRAGGLER: u32 = u32::MAX - 1;

#[derive(Clone, Copy)]
struct Link<K> {
    key: K,
    prev: u32,
    next: u32,
}

/// Ids whose keys arrived in order form a linked run; the others go to a tree.
pub(super) struct Ordered<K> {
    links: Vec<Link<K>>,
    head: u32,
    tail: u32,
    /// Where in the run the last search ended.
    cursor: u32,
    stragglers: BTreeSet<(K, u32)>,
    len: usize,
}

impl<K: Copy + Ord> Ordered<K> {
    pub fn new() -> Self {
        Self {
            links: Vec::new(),
            head: END,
            tail: END,
            cursor: END,
            stragglers: BTreeSet::new(),
            len: 0,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn key(&self, id: u32) -> K {
        self.links[id as usize].key
    }

    /// `id` must not be in the queue.
    #[inline(always)]
    pub fn insert(&mut self, id: u32, key: K) {
        let mut link = Link { key, prev: self.tail, next: END };
        if self.links.len() <= id as usize {
            self.grow(id, link);
        }
        match self.links.get_mut(self.tail as usize) {
            Some(tail) if key < tail.key => {
                link.prev = STRAGGLER;
                self.insert_straggler(id, key);
            }
            Some(tail) => (tail.next, self.tail) = (id, id),
            None => (self.head, self.tail) = (id, id),
        }
        self.links[id as usize] = link;
        self.len += 1;
    }

    #[inline(never)]
    fn insert_straggler(&mut self, id: u32, key: K) {
        self.stragglers.insert((key, id));
    }

    #[inline(never)]
    fn remove_straggler(&mut self, id: u32, key: K) {
        self.stragglers.remove(&(key, id));
    }

    #[cold]
    fn grow(&mut self, id: u32, filler: Link<K>) {
        let len = id as usize + growth(id as usize);
        self.links.reserve_exact(len - self.links.len());
        self.links.resize(len, filler);
    }

    /// `id` must be in the queue.
    #[inline(always)]
    pub fn remove(&mut self, id: u32) {
        let Link { key, prev, next } = self.links[id as usize];
        self.len -= 1;
        if prev == STRAGGLER {
            return self.remove_straggler(id, key);
        }
        if self.cursor == id {
            self.cursor = prev;
        }
        *self.links.get_mut(prev as usize).map_or(&mut self.head, |link| &mut link.next) = next;
        *self.links.get_mut(next as usize).map_or(&mut self.tail, |link| &mut link.prev) = prev;
    }

    #[inline(always)]
    pub fn first(&self) -> Option<u32> {
        let head = self.links.get(self.head as usize).map(|link| (link.key, self.head));
        if self.stragglers.is_empty() {
            return head.map(|(_, id)| id);
        }
        self.first_with_stragglers(head)
    }

    #[inline(never)]
    fn first_with_stragglers(&self, head: Option<(K, u32)>) -> Option<u32> {
        head.into_iter().chain(self.stragglers.first().copied()).min().map(|(_, id)| id)
    }

    /// The ids whose keys arrived in order, from the first.
    #[inline]
    pub fn run(&self) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(self.head).filter(|&id| id != END), |&id| self.after(id))
    }

    /// `id` must be in the run.
    #[inline]
    pub fn after(&self, id: u32) -> Option<u32> {
        Some(self.links[id as usize].next).filter(|&next| next != END)
    }

    #[inline]
    pub fn last(&self) -> Option<u32> {
        let tail = self.links.get(self.tail as usize).map(|link| (link.key, self.tail));
        tail.max(self.stragglers.last().copied()).map(|(_, id)| id)
    }
}

/// Searches. Each starts where the last one ended, so they are cheap while the bound moves slowly.
impl<K: Copy + Ord> Ordered<K> {
    /// The last id whose key is at most `bound`.
    pub fn last_up_to(&mut self, bound: K) -> Option<u32> {
        let last = self.seek(bound);
        let in_run = self.links.get(last as usize).map(|link| (link.key, last));
        in_run.max(self.stragglers.range(..=(bound, END)).next_back().copied()).map(|(_, id)| id)
    }

    /// The first id whose key is over `bound`.
    pub fn first_after(&mut self, bound: K) -> Option<u32> {
        let last = self.seek(bound);
        let next = self.links.get(last as usize).map_or(self.head, |link| link.next);
        let in_run = self.links.get(next as usize).map(|link| (link.key, next));
        let straggler = self.stragglers.range((bound, END)..).next().copied();
        in_run.into_iter().chain(straggler).min().map(|(_, id)| id)
    }

    /// The last id in the run whose key is at most `bound`, or `END`.
    fn seek(&mut self, bound: K) -> u32 {
        let link = |id: u32| self.links.get(id as usize);
        if link(self.tail).is_none_or(|tail| tail.key <= bound) {
            return self.tail;
        }
        while let Some(over) = link(self.cursor).filter(|it| it.key > bound) {
            self.cursor = over.prev;
        }
        loop {
            let next = link(self.cursor).map_or(self.head, |it| it.next);
            if link(next).is_none_or(|it| it.key > bound) {
                return self.cursor;
            }
            self.cursor = next;
        }
    }
}

/// Tables grow by an eighth, not by doubling, to keep the memory per entry near its size.
pub(super) fn growth(len: usize) -> usize {
    len / 8 + 4
}
