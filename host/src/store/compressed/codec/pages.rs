//! Large buffers on large pages. Turning frames into rows touches a page for each of 1,024 channels,
//! and that is more small pages than a CPU keeps the addresses of.
#![allow(unsafe_code)]

/// Asks for large pages for all of a buffer's capacity. It helps only before that is first used.
pub fn prefer_large_pages<T>(buffer: &Vec<T>) {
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
