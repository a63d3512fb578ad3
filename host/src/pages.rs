//! Buffers that suit the CPU's pages.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};

pub(crate) const PAGE_BYTES: usize = 4096;

/// A buffer that begins on a page. On some processors the kernel then copies several times faster.
#[derive(Default)]
pub(crate) struct PageAligned<T> {
    memory: Vec<T>,
    start: usize,
}

impl<T: Copy + Default> PageAligned<T> {
    /// Makes it at least so long. It keeps its first values, as many as `kept`.
    pub(crate) fn grow(&mut self, length: usize, kept: usize) {
        if length <= self.len() {
            return;
        }
        // Fresh zeros cost nothing until they are used, so there is room to spare.
        let memory = vec![T::default(); length + length / 4 + PAGE_BYTES / size_of::<T>()];
        prefer_large_pages(&memory);
        let start = memory.as_ptr().addr().wrapping_neg() % PAGE_BYTES / size_of::<T>();
        let old = std::mem::replace(self, Self { memory, start });
        self[..kept].copy_from_slice(&old[..kept]);
    }
}

impl<T> Deref for PageAligned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.memory[self.start..]
    }
}

impl<T> DerefMut for PageAligned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.memory[self.start..]
    }
}

/// Asks for large pages for all of a buffer's capacity. It helps only before that is first used.
///
/// Work on 1,024 channels can touch a page for each, which is more than a CPU keeps addresses for.
pub(crate) fn prefer_large_pages<T>(buffer: &Vec<T>) {
    #[cfg(target_os = "linux")]
    {
        const LARGE_PAGE: usize = 2 << 20;
        let start = buffer.as_ptr().cast::<u8>();
        let lead = start.addr().next_multiple_of(LARGE_PAGE) - start.addr();
        let bytes = (buffer.capacity() * size_of::<T>()).saturating_sub(lead);
        if bytes >= LARGE_PAGE {
            let (first, len) = (start.wrapping_add(lead), bytes / LARGE_PAGE * LARGE_PAGE);
            // SAFETY: the range lies in the buffer, and this advice changes none of its bytes.
            unsafe { libc::madvise(first.cast_mut().cast(), len, libc::MADV_HUGEPAGE) };
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = buffer;
}
