//! The newest marks of a device, numbered from 0 in the order in which they were made.

use std::collections::VecDeque;
use std::mem;

use serde::{Deserialize, Serialize};

use crate::signal::Mark;

/// The newest marks stay in memory up to this size, for pre-rolls and for readers that come late.
const KEPT_BYTES: usize = 16 << 20;
/// A page ends with the mark that takes it past this size.
const PAGE_BYTES: usize = 32 << 10;

/// Consecutive marks for an attached process, and the number of the first.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct MarkPage {
    first: u64,
    marks: Vec<Mark>,
}

#[derive(Default)]
pub(super) struct RecentMarks {
    kept: VecDeque<Mark>,
    bytes: usize,
    forgotten: u64,
}

impl RecentMarks {
    /// How many marks there have been, which is the number of the next.
    pub(super) fn count(&self) -> u64 {
        self.forgotten.saturating_add(self.kept.len() as u64)
    }

    pub(super) fn push(&mut self, mark: Mark) {
        self.bytes += size(&mark);
        self.kept.push_back(mark);
        while let Some(oldest) = self.kept.pop_front_if(|_| self.bytes > KEPT_BYTES) {
            self.bytes -= size(&oldest);
            self.forgotten = self.forgotten.saturating_add(1);
        }
    }

    /// The marks from number `cursor` on. It moves `cursor` past them.
    pub(super) fn take_new(&self, cursor: &mut u64) -> Vec<Mark> {
        let (_, new) = self.since(mem::replace(cursor, self.count()));
        new.cloned().collect()
    }

    pub(super) fn page(&self, from: u64) -> MarkPage {
        let (first, rest) = self.since(from);
        let mut bytes = 0;
        let fitting = rest.take_while(|mark| {
            let fits = bytes < PAGE_BYTES;
            bytes += size(mark);
            fits
        });
        MarkPage {
            first,
            marks: fitting.cloned().collect(),
        }
    }

    /// Adds those marks of another process's page that are new here.
    pub(super) fn adopt(&mut self, page: MarkPage) {
        if page.first > self.count() {
            *self = Self {
                forgotten: page.first,
                ..Self::default()
            };
        }
        let known = usize::try_from(self.count() - page.first).unwrap_or(usize::MAX);
        for mark in page.marks.into_iter().skip(known) {
            self.push(mark);
        }
    }

    /// The marks that are kept from number `from` on, and the number of the first.
    fn since(&self, from: u64) -> (u64, impl Iterator<Item = &Mark>) {
        let first = from.clamp(self.forgotten, self.count());
        (first, self.kept.range((first - self.forgotten) as usize..))
    }
}

fn size(mark: &Mark) -> usize {
    size_of::<Mark>() + mark.text.len()
}
