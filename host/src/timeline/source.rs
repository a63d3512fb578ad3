//! Reads one stream, and skips ahead within a run without reading what lies between.

use super::cutter::{Mark, ticks_in};
use crate::frame::{Flags, Frame};
use crate::recording::{InputError, Reader};
use crate::stream::Event;

/// Reading on is cheaper than seeking by less than this.
const LEAST_SKIP_BYTES: u64 = 256 << 10;

pub(super) struct Source {
    pub reader: Reader,
    /// A second reader of the same file. A pipe has none.
    prober: Option<Reader>,
    /// Whatever stopped the last skip lies before this offset.
    next_try: u64,
}

impl Source {
    pub(super) fn new(reader: Reader, prober: Option<Reader>) -> Self {
        Self {
            reader,
            prober,
            next_try: 0,
        }
    }

    pub(super) fn rewind(&mut self, offset: u64) -> Result<(), InputError> {
        self.next_try = 0;
        self.reader.seek(offset)
    }

    /// Moves to just after a later frame of the run of `from`, close to but before `tick`, and
    /// returns that frame. It stops short at damage or another run: read on, and call it again.
    pub(super) fn skip(&mut self, from: &Mark, tick: i64) -> Result<Option<Mark>, InputError> {
        let worth_trying = from.tick < tick && from.end >= self.next_try;
        let Some(prober) = self.prober.as_mut().filter(|_| worth_trying) else {
            return Ok(None);
        };
        let mut reached: Option<Mark> = None;
        let (mut stride, mut widening) = (LEAST_SKIP_BYTES, true);
        while stride >= LEAST_SKIP_BYTES {
            let found = probe(prober, reached.as_ref().unwrap_or(from), stride)?;
            let found = found.filter(|mark| mark.tick < tick);
            widening &= found.is_some();
            stride = if widening { stride * 2 } else { stride / 2 };
            reached = found.or(reached);
        }
        self.next_try = reached.as_ref().unwrap_or(from).end + 2 * LEAST_SKIP_BYTES;
        if let Some(mark) = &reached {
            self.reader.seek(mark.end)?;
        }
        Ok(reached)
    }
}

/// The first frame that lies `stride` bytes or more after `from`, if it goes on from it.
fn probe(prober: &mut Reader, from: &Mark, stride: u64) -> Result<Option<Mark>, InputError> {
    if prober.size().is_none_or(|size| from.end + stride >= size) {
        return Ok(None);
    }
    prober.seek(from.end + stride)?;
    while let Some(event) = prober.next_event(1)? {
        if let Event::Frames(block) = event {
            let mut found = Mark::default();
            found.set(&block, from.tick);
            return Ok(goes_on(from, &found).then_some(found));
        }
    }
    Ok(None)
}

/// Whether two frames are alike, and the time between them is enough for the bytes between them.
/// If it is not, time has gone back somewhere.
fn goes_on(from: &Mark, to: &Mark) -> bool {
    let (old, new) = (from.frame(), to.frame());
    let frames = (to.end - from.end) / old.bytes().len() as u64;
    let least = old
        .cadence()
        .map_or(i64::MAX, |cadence| ticks_in(cadence, frames));
    // The slack allows for a timebase that runs a little slower than the sampling clock.
    to.tick.saturating_sub(from.tick) >= (least - least / 1000).max(1)
        && old.header().run_id == new.header().run_id
        && !new.header().flags.contains(Flags::FIRST_OF_RUN)
        && alike(&old, &new)
}

fn alike(old: &Frame, new: &Frame) -> bool {
    old.sections().len() == new.sections().len()
        && old.sections().zip(new.sections()).all(|(old, new)| {
            (old.kind(), old.rows(), old.element_bits(), old.cadence())
                == (new.kind(), new.rows(), new.element_bits(), new.cadence())
                && old.lane_ids().eq(new.lane_ids())
        })
}
