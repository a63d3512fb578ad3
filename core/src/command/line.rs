//! Gathers console input into lines, as a device does.

use core::fmt;

use super::MAX_LINE_BYTES;

/// A line was longer than [`MAX_LINE_BYTES`], and all of it was dropped: what fits could be
/// another request than the one that was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct LineTooLong;

/// Turns the bytes that a host pushes into lines for [`Request::parse`](super::Request::parse).
#[derive(Clone, Debug)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct LineAssembler {
    bytes: [u8; MAX_LINE_BYTES - 1],
    /// Exceeds the length of `bytes` if the line is too long.
    len: usize,
}

impl LineAssembler {
    /// An assembler at the start of a line.
    pub const fn new() -> Self {
        Self {
            bytes: [0; _],
            len: 0,
        }
    }

    /// Takes one byte, and gives the line that it ends, without the CR or LF. Empty lines are
    /// passed over, so CR LF ends one line.
    pub fn push(&mut self, byte: u8) -> Option<Result<&[u8], LineTooLong>> {
        if !matches!(byte, b'\r' | b'\n') {
            if let Some(slot) = self.bytes.get_mut(self.len) {
                *slot = byte;
            }
            self.len = self.len.saturating_add(1);
            return None;
        }
        let len = core::mem::take(&mut self.len);
        (len > 0).then(|| self.bytes.get(..len).ok_or(LineTooLong))
    }
}

impl Default for LineAssembler {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Display for LineTooLong {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a line of more than {MAX_LINE_BYTES} bytes was dropped")
    }
}

impl core::error::Error for LineTooLong {}
