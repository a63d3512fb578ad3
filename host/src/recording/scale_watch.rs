//! Looks for the half-scale fault in the first samples that a recorder reads.

use std::io::{self, Write};

use crate::acquire::{HalfScale, Layout, ScaleCheck};
use crate::store::host_decoder;
use crate::stream::{Decoder, Event};

/// A check's scratch memory is as large as one block.
const BLOCK_FRAMES: usize = 32;

#[derive(Default)]
pub(super) struct ScaleWatch {
    running: Option<(Decoder<Box<[u8]>>, ScaleCheck)>,
    pub(super) found: Option<HalfScale>,
}

impl ScaleWatch {
    pub(super) fn new(layout: &Layout) -> Self {
        Self {
            running: Some((host_decoder(), ScaleCheck::new(layout))),
            found: None,
        }
    }

    /// A writer to `out` that shows this watch what passes.
    pub(super) fn before(&mut self, out: impl Write) -> impl Write {
        Watched(self, out)
    }

    /// Judges by the frames so far.
    pub(super) fn conclude(&mut self) {
        if let Some((_, check)) = self.running.take() {
            self.found = check.half_scale();
        }
    }

    fn look_at(&mut self, mut bytes: &[u8]) {
        let Some((decoder, check)) = &mut self.running else {
            return;
        };
        while let Some(event) = decoder.decode(&mut bytes, BLOCK_FRAMES) {
            if let Event::Frames(block) = event {
                check.add(&block);
            }
        }
        if check.has_enough() {
            self.conclude();
        }
    }
}

struct Watched<'a, W>(&'a mut ScaleWatch, W);

impl<W: Write> Write for Watched<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1
            .write(bytes)
            .inspect(|&count| self.0.look_at(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}
