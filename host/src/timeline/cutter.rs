//! Cuts one stream into stretches of evenly spaced frames, and keeps the time across them.

use std::collections::HashMap;

use super::{Break, MAX_GAP_TICKS};
use crate::frame::{Cadence, Flags, Frame, LaneId, Section, ticks_between};
use crate::stream::Block;

/// The ticks in so many periods, rounded down.
pub(super) fn ticks_in(cadence: Cadence, periods: u64) -> i64 {
    let ticks = u128::from(periods) * u128::from(cadence.tick_num());
    i64::try_from(ticks / u128::from(cadence.tick_den())).unwrap_or(i64::MAX)
}

/// The tick of `timestamp` on the timebase of a nearby tick.
pub(super) fn tick_near(near: i64, timestamp: u64) -> i64 {
    near.saturating_add(ticks_between(near as u64, timestamp))
}

/// One run's timebase.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    pub index: usize,
    pub run_id: u16,
    /// How many earlier runs had this `run_id`, as when captures are joined.
    pub lap: usize,
    pub first_tick: i64,
    /// The ticks from the stream's first frame to `first_tick`.
    start: i64,
}

impl Clock {
    /// The ticks from the stream's first frame to `tick`.
    pub(super) fn elapsed(&self, tick: i64) -> i64 {
        (self.start).saturating_add(tick.saturating_sub(self.first_tick))
    }

    /// The inverse of [`Self::elapsed`].
    pub(super) fn tick(&self, elapsed: i64) -> i64 {
        (self.first_tick).saturating_add(elapsed.saturating_sub(self.start))
    }
}

/// A copy of a frame, with its place in time and in its file.
#[derive(Default)]
pub(super) struct Mark {
    pub tick: i64,
    /// The offset just past the frame.
    pub end: u64,
    bytes: Vec<u8>,
}

impl Mark {
    /// Marks the last frame of `block`, on the timebase of a nearby tick.
    pub(super) fn set(&mut self, block: &Block, near: i64) {
        self.tick = tick_near(near, block.last().timestamp());
        self.end = block.offset() + block.bytes().len() as u64;
        block.last().bytes().clone_into(&mut self.bytes);
    }

    pub(super) fn frame(&self) -> Frame<'_> {
        Frame::parse(&self.bytes).expect("a mark is set from a verified frame before it is read")
    }
}

/// Frames of one run, rate and set of lanes, in order and without a long gap.
pub(super) struct Stretch {
    pub clock: Clock,
    pub cadence: Cadence,
    pub lanes: Vec<LaneId>,
    pub first_tick: i64,
    pub first_offset: u64,
    /// The frames so far, lost ones included.
    pub frames: u64,
    pub last: Mark,
    /// The latest tick that a later frame has borne out. Any one timestamp may be wild.
    pub proven_tick: Option<i64>,
}

impl Stretch {
    /// How many of its frames, however many it gets, lie before `tick`.
    pub(super) fn frames_before(&self, tick: i64) -> u64 {
        let ticks = u128::try_from(tick.saturating_sub(self.first_tick)).unwrap_or(0);
        let scaled = ticks * u128::from(self.cadence.tick_den());
        u64::try_from(scaled.div_ceil(self.cadence.tick_num().into())).unwrap_or(u64::MAX)
    }

    /// Takes in a block that follows `lost` frames.
    pub(super) fn extend(&mut self, lost: u64, block: &Block) {
        let before = self.last.tick;
        self.last.set(block, before);
        if let Some(index) = block.len().checked_sub(2) {
            let frame = block.split_at(index).1.map(|rest| rest.first());
            self.proven_tick = frame.map(|frame| tick_near(before, frame.timestamp()));
        } else if self.frames > 0 {
            self.proven_tick = Some(before);
        }
        self.frames = (self.frames.saturating_add(lost)).saturating_add(block.len() as u64);
    }

    /// Goes on from a later frame of the same run, found by a seek.
    pub(super) fn resume(&mut self, mark: Mark) {
        let periods = self.cadence.periods(mark.tick.abs_diff(self.first_tick));
        self.frames = periods.saturating_add(1);
        self.proven_tick = Some(self.last.tick);
        self.last = mark;
    }
}

/// How a frame relates to the stretch before it.
#[derive(Clone, Copy, Default)]
pub(super) struct Join {
    /// The frames missing in between, where the timestamps can tell.
    pub lost: u64,
    /// Why it cannot be part of that stretch.
    pub cut: Option<Break>,
}

/// The end of the last stretch that was more than one stray frame.
#[derive(Clone, Copy)]
struct Settled {
    clock: Clock,
    proven_tick: i64,
    end_tick: i64,
}

impl Settled {
    fn leads_to(&self, frame: &Frame) -> bool {
        frame.header().run_id == self.clock.run_id
            && tick_near(self.proven_tick, frame.timestamp()) > self.proven_tick
    }
}

#[derive(Default)]
pub(super) struct Cutter {
    pub stretch: Option<Stretch>,
    settled: Option<Settled>,
    laps: HashMap<u16, usize>,
}

impl Cutter {
    pub(super) fn join(&self, frame: &Frame, section: &Section) -> Join {
        let Some(stretch) = &self.stretch else {
            return Join::default();
        };
        let header = frame.header();
        let ticks = ticks_between(stretch.last.tick as u64, header.timestamp);
        let periods = stretch.cadence.periods(ticks.max(0).unsigned_abs());
        let back_from_a_stray = stretch.proven_tick.is_none()
            && (self.settled)
                .is_some_and(|old| old.clock.index != stretch.clock.index && old.leads_to(frame));
        let (lost, cut) = if header.run_id != stretch.clock.run_id
            || header.flags.contains(Flags::FIRST_OF_RUN)
        {
            (0, Some(Break::NewRun))
        } else if section.cadence() != stretch.cadence {
            (0, Some(Break::Rate))
        } else if periods == 0 || back_from_a_stray {
            (0, Some(Break::Disorder))
        } else if !section.lane_ids().eq(stretch.lanes.iter().copied()) {
            (periods - 1, Some(Break::Lanes))
        } else {
            let missing = ticks_in(stretch.cadence, periods - 1);
            (
                periods - 1,
                (missing > MAX_GAP_TICKS).then_some(Break::LongGap),
            )
        };
        Join { lost, cut }
    }

    /// The stretch that `block` goes into: a new one if `cut`, or if it is the first.
    pub(super) fn stretch_for(
        &mut self,
        block: &Block,
        section: &Section,
        cut: bool,
    ) -> &mut Stretch {
        if let Some(ended) = self.stretch.take_if(|_| cut) {
            self.settle(&ended);
        }
        self.stretch.get_or_insert_with(|| {
            let frame = block.first();
            let (clock, first_tick) = match self.settled {
                Some(old) if old.leads_to(&frame) => {
                    (old.clock, tick_near(old.proven_tick, frame.timestamp()))
                }
                old => {
                    let run_id = frame.header().run_id;
                    let clock = Clock {
                        index: old.map_or(0, |old| old.clock.index + 1),
                        run_id,
                        lap: self.laps.get(&run_id).copied().unwrap_or(0),
                        first_tick: frame.timestamp() as i64,
                        start: old.map_or(0, |old| old.clock.elapsed(old.end_tick)),
                    };
                    (clock, clock.first_tick)
                }
            };
            Stretch {
                clock,
                cadence: section.cadence(),
                lanes: section.lane_ids().collect(),
                first_tick,
                first_offset: block.offset(),
                frames: 0,
                last: Mark {
                    tick: first_tick,
                    ..Mark::default()
                },
                proven_tick: None,
            }
        })
    }

    fn settle(&mut self, ended: &Stretch) {
        let clock = ended.clock;
        if ended.proven_tick.is_some() {
            self.laps.insert(clock.run_id, clock.lap + 1);
        } else if self
            .settled
            .is_some_and(|old| old.clock.run_id == clock.run_id)
        {
            return;
        }
        self.settled = Some(Settled {
            clock,
            proven_tick: ended.proven_tick.unwrap_or(ended.first_tick),
            end_tick: (ended.first_tick).saturating_add(ticks_in(ended.cadence, ended.frames)),
        });
    }
}
