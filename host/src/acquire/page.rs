//! The memory that a stream's bytes arrive in.
//!
//! The link reads into a page, and every reader decodes from that same page, so no reader costs a
//! copy. A page is only ever appended to, until nobody holds any of its bytes.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;
use std::{io, mem, slice};

use memmap2::{MmapMut, MmapRaw};

use crate::link::MAX_READ_BYTES;

const PAGE_BYTES: usize = 4 * MAX_READ_BYTES;
/// A page is full once it holds more than this.
pub(super) const FULL_PAGE_BYTES: usize = PAGE_BYTES - MAX_READ_BYTES;

/// Mapped, so that unused memory costs nothing and used memory goes back to the system. An
/// allocator would keep it, and a process that restarts its streams would grow.
pub(super) struct Page(Arc<MmapRaw>);

impl Page {
    /// A page that `is_resident` takes no page fault when it is first written.
    pub(super) fn new(is_resident: bool) -> io::Result<Self> {
        let mut memory = MmapMut::map_anon(PAGE_BYTES)?;
        if is_resident {
            memory.fill(0);
        }
        Ok(Self(Arc::new(memory.into())))
    }

    /// Whether every [`Span`] of it has been dropped.
    pub(super) fn is_free(&mut self) -> bool {
        Arc::strong_count(&self.0) == 1 && Arc::get_mut(&mut self.0).is_some()
    }
}

/// Appends to one page at a time.
pub(super) struct PageWriter {
    page: Page,
    /// Every span of the page ends at or before this.
    len: usize,
}

impl PageWriter {
    pub(super) fn new(is_resident: bool) -> io::Result<Self> {
        let page = Page::new(is_resident)?;
        Ok(Self { page, len: 0 })
    }

    /// Makes room for a read, and says whether it could. A full page is swapped for the first free
    /// one of `pool`, so readers that keep up stay within memory that is in the cache.
    pub(super) fn make_room(&mut self, pool: &mut [Page]) -> bool {
        if self.page.is_free() {
            self.len = 0;
        } else if self.len > FULL_PAGE_BYTES {
            let Some(free) = pool.iter_mut().position(Page::is_free) else {
                return false;
            };
            mem::swap(&mut self.page, &mut pool[free]);
            self.len = 0;
        }
        true
    }

    /// Where the next read goes.
    pub(super) fn room(&mut self) -> &mut [u8] {
        let length = MAX_READ_BYTES.min(PAGE_BYTES - self.len);
        // SAFETY: the range is inside the mapping, no span reaches past `len`, and a page has one
        // writer, which is borrowed for as long as the slice lives.
        unsafe { slice::from_raw_parts_mut(self.page.0.as_mut_ptr().add(self.len), length) }
    }

    /// Shares the first `bytes` of the room.
    pub(super) fn commit(&mut self, bytes: usize) -> Span {
        let start = self.len;
        self.len += bytes.min(self.room().len());
        Span {
            memory: self.page.0.clone(),
            range: start..self.len,
        }
    }
}

/// Consecutive bytes of one page, which stay as they are while it lives.
#[derive(Clone)]
pub(crate) struct Span {
    memory: Arc<MmapRaw>,
    range: Range<usize>,
}

impl Span {
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the range was committed, and the writer returns to it only when the page is free.
        unsafe { slice::from_raw_parts(self.memory.as_ptr().add(self.range.start), self.len()) }
    }

    pub(super) fn len(&self) -> usize {
        self.range.len()
    }

    /// Grows by `next` if that follows on in the same page, and says whether it did.
    pub(super) fn absorb(&mut self, next: &Self) -> bool {
        let follows = Arc::ptr_eq(&self.memory, &next.memory) && self.range.end == next.range.start;
        if follows {
            self.range.end = next.range.end;
        }
        follows
    }

    /// At most its last `bytes`.
    pub(super) fn tail(&self, bytes: usize) -> Self {
        Self {
            memory: self.memory.clone(),
            range: self.range.end - bytes.min(self.len())..self.range.end,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(writer: &mut PageWriter, pool: &mut [Page], value: u8) -> Option<Span> {
        writer.make_room(pool).then(|| {
            writer.room().fill(value);
            writer.commit(MAX_READ_BYTES)
        })
    }

    #[test]
    fn a_page_is_written_again_only_when_its_last_span_has_gone() {
        let (mut writer, mut pool) = (PageWriter::new(false).unwrap(), [Page::new(false).unwrap()]);
        let written = (0..).map_while(|value| write(&mut writer, &mut pool, value));
        let mut spans = Vec::from_iter(written);
        assert_eq!(spans.len(), 8);
        spans.drain(..3);
        assert!(write(&mut writer, &mut pool, 8).is_none());
        spans.remove(0);
        spans.extend(write(&mut writer, &mut pool, 8));
        for (span, value) in spans.iter().zip(4..) {
            assert!(span.bytes() == [value; MAX_READ_BYTES]);
        }
        assert_eq!(spans.len(), 5);
    }
}
