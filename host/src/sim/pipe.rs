//! One stream of the device: when its frames are made, which fit its buffer, and their bytes.
//!
//! The buffer holds only frame numbers. Bytes are made when the host reads them, so a deep buffer
//! costs no memory and a frame that is dropped costs no time.

use std::collections::VecDeque;
use std::ops::Range;

use super::faults::FrameFaults;
use super::grid::Grid;
use super::render::{Content, MAX_FRAME_BYTES, Renderer, corrupt};
use super::truth::{Truth, mix};
use crate::frame::{Cadence, Flags, Header};

/// The simulator's own account of one run of one stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Run {
    /// The `run_id` in its frames.
    pub run_id: u16,
    /// The time of frame 0, before the 48-bit wrap.
    pub first_tick: u64,
    /// The cadence of frame 0, once it has been timed.
    #[serde(skip)]
    pub cadence: Option<Cadence>,
    /// All frames that the board has made, dropped ones included.
    pub made: u64,
    /// The frames that were dropped, on request or because the buffer was full.
    pub dropped: u64,
    /// The frames that the host read, or began to. The rest wait, or were flushed by a stop.
    pub sent: u64,
    /// The sent frames that were damaged on request.
    pub corrupted: u64,
}

/// What the board's registers ask of a running stream.
#[derive(Clone, Copy, PartialEq)]
pub struct Production {
    pub content: Content,
    pub cadence: Cadence,
    /// An engine left running by another host yields one frame in twenty, and flags nothing.
    pub thinned: bool,
}

impl Production {
    fn skips(&self, faults: &FrameFaults, frame: u64) -> bool {
        faults.drops(frame) || self.thinned && !frame.is_multiple_of(20)
    }
}

/// Frames that found room in the buffer, with the ones dropped on request still among them.
struct Stretch {
    frames: Range<u64>,
    grid: Grid,
    production: Production,
}

/// A running stream. Clearing its run bit drops it, with all that it still holds.
pub struct Pipe {
    pub run: Run,
    pub overrun: bool,
    header: Header,
    depth: u64,
    frames_left: u64,
    grid: Option<Grid>,
    stretches: VecDeque<Stretch>,
    queued_bytes: u64,
    last_sent: Option<(u64, Cadence)>,
    renderer: Option<Renderer>,
    /// The frame that a read ended in, and its unread part.
    split: Box<[u8; MAX_FRAME_BYTES]>,
    split_rest: Range<usize>,
}

impl Pipe {
    /// `header` holds the fields that the whole run shares. A `burst` of 0 is unbounded.
    pub fn new(header: Header, depth: Option<u64>, burst: u32) -> Self {
        Self {
            run: Run {
                run_id: header.run_id,
                ..Run::default()
            },
            overrun: false,
            header,
            depth: depth.unwrap_or(u64::MAX),
            frames_left: if burst == 0 { u64::MAX } else { burst.into() },
            grid: None,
            stretches: VecDeque::new(),
            queued_bytes: 0,
            last_sent: None,
            renderer: None,
            split: Box::new([0; _]),
            split_rest: 0..0,
        }
    }

    pub fn readable_bytes(&self) -> u64 {
        self.queued_bytes.min(self.depth)
    }

    /// Makes the frames due by `tick`. A stream with nothing to produce is silent.
    pub fn advance(&mut self, tick: u64, production: Option<Production>, faults: &FrameFaults) {
        let Some(production) = production else {
            self.grid = None;
            return;
        };
        let grid = self.retime(tick, production, faults);
        let (first, due) = (self.run.made, grid.frames_due(tick));
        let frame_bytes = production.content.frame_bytes() as u64;
        // A frame that has begun waits for room, and those behind it are lost. So the link carries
        // only whole frames, and a full buffer each time.
        while self.run.made < due && self.frames_left > 0 && self.queued_bytes < self.depth {
            if production.skips(faults, self.run.made) {
                self.run.dropped += 1;
                self.overrun |= !production.thinned;
            } else {
                self.queued_bytes += frame_bytes;
                self.frames_left -= 1;
            }
            self.run.made += 1;
        }
        self.enqueue(first..self.run.made, grid, production);
        if self.run.made < due && self.frames_left > 0 {
            self.run.dropped += due - self.run.made;
            self.run.made = due;
            self.overrun = true;
        }
    }

    fn retime(&mut self, tick: u64, production: Production, faults: &FrameFaults) -> Grid {
        let first_tick = match (self.grid, production.content) {
            (Some(grid), _) if grid.cadence == production.cadence => return grid,
            (Some(grid), _) => grid.tick(self.run.made),
            // Every third digital frame falls on a whole tick.
            (None, Content::Digital { .. }) => {
                tick.next_multiple_of(production.cadence.tick_num().into())
            }
            // The first samples come one to two periods late, differently on every run.
            (None, Content::Samples { .. }) => {
                let (num, den) = (production.cadence.tick_num(), production.cadence.tick_den());
                let period = u64::from(num.div_ceil(den.into()));
                tick + period + mix(faults.seed ^ tick, self.run.run_id.into()) % (period - 1)
            }
        };
        if self.run.made == 0 {
            self.run.first_tick = first_tick;
            self.run.cadence = Some(production.cadence);
        }
        *self.grid.insert(Grid {
            first_frame: self.run.made,
            first_tick,
            cadence: production.cadence,
        })
    }

    fn enqueue(&mut self, frames: Range<u64>, grid: Grid, production: Production) {
        match self.stretches.back_mut() {
            _ if frames.is_empty() => {}
            Some(last)
                if (last.frames.end, last.grid, last.production)
                    == (frames.start, grid, production) =>
            {
                last.frames.end = frames.end;
            }
            _ => self.stretches.push_back(Stretch {
                frames,
                grid,
                production,
            }),
        }
    }

    /// Moves readable bytes to the start of `out`, and counts them.
    pub fn read(&mut self, out: &mut [u8], truth: &Truth, faults: &FrameFaults) -> usize {
        let length = self.readable_bytes().min(out.len() as u64) as usize;
        self.queued_bytes -= length as u64;
        let mut filled = self.take_split(&mut out[..length]);
        while filled < length {
            filled += self.next_frame(&mut out[filled..length], truth, faults);
        }
        length
    }

    fn take_split(&mut self, out: &mut [u8]) -> usize {
        let length = self.split_rest.len().min(out.len());
        out[..length].copy_from_slice(&self.split[self.split_rest.start..][..length]);
        self.split_rest.start += length;
        length
    }

    /// Writes as much of the next queued frame as fits.
    fn next_frame(&mut self, out: &mut [u8], truth: &Truth, faults: &FrameFaults) -> usize {
        let (frame, grid, production) = loop {
            let stretch = self
                .stretches
                .front_mut()
                .expect("queued bytes have a stretch");
            match stretch
                .frames
                .find(|&frame| !stretch.production.skips(faults, frame))
            {
                Some(frame) => break (frame, stretch.grid, stretch.production),
                None => drop(self.stretches.pop_front()),
            }
        };
        let header = Header {
            timestamp: faults.timestamp(frame, grid.tick(frame)),
            flags: self.flags(frame, production),
            ..self.header
        };
        self.last_sent = Some((frame, production.cadence));
        self.run.sent += 1;

        let length = production.content.frame_bytes();
        let fits = length <= out.len();
        let target = if fits {
            &mut out[..length]
        } else {
            &mut self.split[..length]
        };
        self.renderer
            .take_if(|renderer| renderer.content() != production.content);
        let renderer = self
            .renderer
            .get_or_insert_with(|| Renderer::new(production.content));
        renderer.render(truth, frame, grid, &header, target);
        if faults.corrupts(frame) {
            corrupt(target, mix(faults.seed, !frame));
            self.run.corrupted += 1;
        }
        if fits {
            return length;
        }
        self.split_rest = 0..length;
        self.take_split(out)
    }

    fn flags(&self, frame: u64, production: Production) -> Flags {
        let (mut flags, expected) = match self.last_sent {
            None => (Flags::FIRST_OF_RUN, 0),
            Some((last, cadence)) if cadence != production.cadence => (Flags::RATE_EVENT, last + 1),
            Some((last, _)) => (Flags::NONE, last + 1),
        };
        if frame != expected && !production.thinned {
            flags = flags | Flags::WORDS_DROPPED;
        }
        flags
    }
}
