//! The state machine that gives each frame of one stream its place in time.
//!
//! A frame that is on time passes straight through, in the caller's memory. Any other, and the
//! first of a segment, is copied and held with those after it until it can be judged:
//!
//! ```text
//! push 0 to 16  gives nothing; now `pop` gives 0 to 16, as samples 0 to 16
//! push 17 18    gives 17 18 at once
//! push 900      gives nothing, and `pop` has nothing yet
//! push 20       gives nothing; now `pop` gives 900 as sample 19 with a bad timestamp, and then 20
//! push 21 22    gives 21 22 at once
//! ```

use std::collections::VecDeque;
use std::mem;

use super::filler::Allowance;
use super::jump::{Doubt, MAX_JUDGED_FRAMES, missing_frames};
use super::place::{Damage, Fault, Place};
use crate::contract::Stream;
use crate::frame::{Flags, Frame, Header, TIMESTAMP_MODULUS, ticks_between};
use crate::signal::{Break, Layout, Segment, ticks_in};
use crate::stream::{Block, Continuity, Event};

/// Judges the segments, gaps, damage and false timestamps of one stream. It does no I/O.
///
/// Give it each event of a decoder with [`push`](Self::push), and empty it with
/// [`pop`](Self::pop) after each. A segment's first timestamp, or a jump in time, is believed
/// only if the frames after it confirm it. So up to 32 frames wait there, and otherwise none do.
pub struct Timeline {
    /// The layouts of the newest frame that was placed, and of the newest that was pushed.
    layout: Layout,
    pushed_layout: Layout,
    /// The newest frame's segment, with its counts so far.
    segment: Option<Segment>,
    /// The tick of the newest frame whose timestamp was true, and the count of false ones since.
    believed_tick: i64,
    disbelieved: u64,
    allowance: Allowance,
    /// Where the last usable frame ends, and what is wrong with the bytes since then.
    sound_end: u64,
    fault: Option<Fault>,
    /// Damage that the next frame will report.
    damage: Option<Damage>,
    held: VecDeque<Held>,
    /// The place of the first held frame, once it is judged.
    judged: Option<Place>,
    /// The buffers of frames that were held. The last is that of the frame popped last.
    spare: Vec<Vec<u8>>,
    has_ended: bool,
}

/// A copy of a frame that waits to be judged.
struct Held {
    bytes: Vec<u8>,
    header: Header,
    /// Its layout, if that is not the one before.
    layout: Option<Layout>,
    /// Its run or its layout differs from the frame before, so it begins a segment.
    is_unrelated: bool,
    /// What is known of its place already.
    place: Place,
}

impl Timeline {
    /// A timeline for the frames of `stream`. Frames that hold nothing of it are passed over.
    pub fn new(stream: Stream) -> Self {
        Self {
            layout: Layout::without_lanes(stream),
            pushed_layout: Layout::without_lanes(stream),
            segment: None,
            believed_tick: 0,
            disbelieved: 0,
            allowance: Allowance::default(),
            sound_end: 0,
            fault: None,
            damage: None,
            held: VecDeque::new(),
            judged: None,
            spare: Vec::new(),
            has_ended: false,
        }
    }

    /// A timeline that has just placed the newest frame of `segment`, which ends at `offset`.
    pub(super) fn after(
        layout: Layout,
        segment: Segment,
        tick: i64,
        offset: u64,
        allowance: Allowance,
    ) -> Self {
        let empty = Self::new(layout.stream);
        Self {
            pushed_layout: layout.clone(),
            layout,
            segment: Some(segment),
            believed_tick: tick,
            allowance,
            sound_end: offset,
            ..empty
        }
    }

    /// The layout of the newest frame that was placed or peeked at.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The segment of the newest frame that was placed or peeked at. Its length includes that frame.
    pub fn segment(&self) -> Option<&Segment> {
        self.segment.as_ref()
    }

    /// Whether no frame of its stream has come yet.
    pub(crate) fn is_empty(&self) -> bool {
        self.segment.is_none() && self.held.is_empty()
    }

    /// Takes the bytes before `offset` as sound, without seeing them.
    pub(crate) fn skip_to(&mut self, offset: u64) {
        self.sound_end = offset;
    }

    pub(super) fn allowance(&self) -> Allowance {
        self.allowance
    }

    /// Whether [`push`](Self::push) would hold a block that begins with `frame`. If so, it is
    /// cheapest to push that frame alone.
    pub fn would_hold(&self, frame: &Frame) -> bool {
        !self.is_on_time(frame) && self.takes(frame)
    }

    /// Takes the decoder's next event. A block that simply goes on is given back with its place.
    pub fn push<'a>(&mut self, event: Event<'a>) -> Option<(Place, Block<'a>)> {
        if let Event::Frames(block) = event
            && self.is_on_time(&block.first())
        {
            self.pass_sound(block.offset(), block.bytes().len() as u64);
            let mut place = Place::at(block.offset(), self.damage.take());
            self.append(&mut place, block.len() as u64);
            place.tick = self.tick_of(block.first().timestamp());
            self.believed_tick = self.tick_of(block.last().timestamp());
            return Some((place, block));
        }
        self.hold(event);
        None
    }

    /// Like [`push`](Self::push), but even frames that are on time wait for [`pop`](Self::pop).
    pub fn hold(&mut self, event: Event) {
        match event {
            Event::Frames(block) if self.takes(&block.first()) => {
                self.pass_sound(block.offset(), block.bytes().len() as u64);
                let (mut offset, mut wrapped) = (block.offset(), block.continuity().wrapped);
                for frame in block.frames() {
                    self.hold_frame(&frame, offset, mem::take(&mut wrapped));
                    offset += frame.bytes().len() as u64;
                }
            }
            Event::Frames(block) if self.has_section(&block.first()) => {
                self.fault.get_or_insert(Fault::Misshapen);
            }
            Event::Frames(block) => self.pass_sound(block.offset(), block.bytes().len() as u64),
            Event::UnknownFormat { offset, bytes, .. } => self.pass_sound(offset, bytes),
            Event::Reject(reject) => {
                self.fault.get_or_insert(Fault::Rejected(reject.reason));
            }
            Event::Skipped { .. } => {}
        }
    }

    /// The place of the frame that [`pop`](Self::pop) will give next, if that is known yet.
    pub fn peek(&mut self) -> Option<Place> {
        if self.judged.is_none() && !self.held.is_empty() {
            self.judged = self.judge(self.has_ended);
        }
        self.judged
    }

    /// The first held frame.
    pub fn held_frame(&self) -> Option<Frame<'_>> {
        self.held.front().map(|held| verified(&held.bytes))
    }

    /// The next held frame that has been judged, as a block of one. Its offset is in the place.
    pub fn pop(&mut self) -> Option<(Place, Block<'_>)> {
        let place = self.peek()?;
        self.judged = None;
        self.spare.push(self.held.pop_front()?.bytes);
        Some((place, verified(self.spare.last()?).into()))
    }

    /// Judges the first held frame by the frames that have come so far, for a caller that cannot
    /// wait for more.
    pub fn settle(&mut self) {
        if self.judged.is_none() && !self.held.is_empty() {
            self.judged = self.judge(true);
        }
    }

    /// Ends the stream at `offset`, which leaves out an unfinished last frame, and gives the damage
    /// after the last whole one. Every held frame can then be popped.
    pub fn finish(&mut self, offset: u64) -> Option<Damage> {
        self.has_ended = true;
        self.pass_sound(offset, 0);
        self.damage.take()
    }

    fn is_on_time(&self, frame: &Frame) -> bool {
        let (header, last) = (frame.header(), self.believed_timestamp());
        self.held.is_empty()
            && self.disbelieved == 0
            && (self.segment.as_ref()).is_some_and(|segment| segment.run_id == header.run_id)
            && header.flags == Flags::NONE
            && self.layout.describes(frame)
            && header.timestamp > last
            && self.layout.cadence.periods(header.timestamp - last) == 1
    }

    fn has_section(&self, frame: &Frame) -> bool {
        Layout::sections(frame, self.layout.stream).next().is_some()
    }

    /// A stream may consist of frames of a shape that is unknown here, and can still be recorded.
    /// Among frames of the known shape, such a frame is damage.
    fn takes(&self, frame: &Frame) -> bool {
        let before = &self.pushed_layout;
        let follows_well_shaped = before.channels > 0 && before.misshapen.is_none();
        Layout::shape_error(frame, before.stream).is_none()
            || self.has_section(frame) && !follows_well_shaped
    }

    fn pass_sound(&mut self, offset: u64, bytes: u64) {
        let fault = self.fault.take().unwrap_or(Fault::Noise);
        // A frame may share its first bytes with the one before.
        let skipped = offset.saturating_sub(self.sound_end);
        if skipped > 0 {
            let first = Damage {
                offset: self.sound_end,
                bytes: 0,
                fault,
            };
            self.damage.get_or_insert(first).bytes += skipped;
        }
        self.sound_end = self.sound_end.max(offset + bytes);
    }

    fn hold_frame(&mut self, frame: &Frame, offset: u64, timestamp_wrapped: bool) {
        if self.segment.is_none() && self.held.capacity() == 0 {
            // Made at the start, so that a gap in a live stream allocates nothing.
            self.held.reserve(MAX_JUDGED_FRAMES + 1);
            let buffer = || Vec::with_capacity(frame.bytes().len());
            self.spare.resize_with(MAX_JUDGED_FRAMES + 1, buffer);
        }
        let header = frame.header();
        let last_run_id = (self.held.back().map(|before| before.header.run_id))
            .or(self.segment.as_ref().map(|segment| segment.run_id));
        let mut is_unrelated =
            last_run_id != Some(header.run_id) || header.flags.contains(Flags::FIRST_OF_RUN);
        let before = &mut self.pushed_layout;
        let layout = (!before.describes(frame)).then(|| Layout::of(frame, before.stream));
        if let Some(Some(layout)) = &layout {
            is_unrelated |= !layout.has_signal_of(before);
            before.clone_from(layout);
        }
        let mut place = Place::at(offset, self.damage.take());
        place.timestamp_wrapped = timestamp_wrapped;
        place.continuity.words_dropped = header.flags.contains(Flags::WORDS_DROPPED);
        let mut bytes = self.spare.pop().unwrap_or_default();
        frame.bytes().clone_into(&mut bytes);
        self.held.push_back(Held {
            bytes,
            header,
            layout: layout.flatten(),
            is_unrelated,
            place,
        });
    }

    /// Places the first held frame, unless that must wait for later ones.
    fn judge(&mut self, cannot_wait: bool) -> Option<Place> {
        let (mut timestamps, mut loss_signs) = ([0; MAX_JUDGED_FRAMES], [false; MAX_JUDGED_FRAMES]);
        let first = self.held.front()?;
        let later = self.held.iter().take(MAX_JUDGED_FRAMES).skip(1);
        let count = 1 + later.take_while(|one| !one.is_unrelated).count();
        for (at, held) in self.held.range(..count).enumerate() {
            timestamps[at] = held.header.timestamp;
            loss_signs[at] = held.place.damage.is_some() || held.place.continuity.words_dropped;
        }
        let doubt = Doubt {
            cadence: first.layout.as_ref().unwrap_or(&self.layout).cadence,
            timestamps: &timestamps[..count],
            loss_signs: &loss_signs[..count],
            is_complete: cannot_wait || count < self.held.len(),
        };
        let mut place = first.place;
        if first.is_unrelated {
            let is_on_time = self.segment.is_some() && self.lost_before(timestamps[0]) == Some(0);
            let trusted = if is_on_time { 0 } else { doubt.first_true()? };
            let earlier = ticks_in(doubt.cadence, trusted as u64) as u64;
            place.bad_timestamp = trusted > 0;
            let timestamp = timestamps[trusted].wrapping_sub(earlier) % TIMESTAMP_MODULUS;
            self.open(&mut place, timestamp);
        } else {
            self.go_on(&mut place, &doubt)?;
        }
        self.append(&mut place, 1);
        Some(place)
    }

    /// Places a frame that has the run and the layout of the one before.
    fn go_on(&mut self, place: &mut Place, doubt: &Doubt) -> Option<()> {
        let (timestamp, last) = (doubt.timestamps[0], self.believed_timestamp());
        let (due, lost) = (self.disbelieved + 1, self.lost_before(timestamp));
        let damaged = place.damage.map_or(0, |damage| damage.bytes);
        // Damaged bytes that make up exactly the missing frames confirm the jump by themselves.
        let is_explained = lost == Some(damaged.div_ceil(self.layout.frame_bytes as u64));
        let is_true = lost == Some(0) || is_explained || doubt.is_true(last, due)?;
        self.adopt_layout(place);
        if !is_true {
            place.bad_timestamp = true;
            place.tick = (self.believed_tick).saturating_add(ticks_in(doubt.cadence, due));
            self.disbelieved = due;
            return Some(());
        }
        let segment = self.segment.as_mut()?;
        let filled = match lost {
            Some(lost) => self.allowance.spend(segment, lost),
            None => Err(Break::Disorder),
        };
        place.continuity.lost = lost.unwrap_or(0);
        match filled {
            Ok(()) => {
                segment.samples += place.continuity.lost;
                segment.filled += place.continuity.lost;
                self.believe(place, self.tick_of(timestamp));
            }
            Err(cause) => self.begin_segment(place, Some(cause), timestamp),
        }
        Some(())
    }

    /// Places a frame whose run or layout is new, and whose time is `timestamp`.
    fn open(&mut self, place: &mut Place, timestamp: u64) {
        let (lost, old_cadence) = (self.lost_before(timestamp), self.layout.cadence);
        self.adopt_layout(place);
        let header = self.held[0].header;
        place.continuity.new_run = header.flags.contains(Flags::FIRST_OF_RUN);
        let cause = self.segment.as_ref().map(|segment| {
            place.continuity.new_run |= header.run_id != segment.run_id;
            match lost {
                _ if place.continuity.new_run => Break::NewRun,
                _ if self.layout.cadence != old_cadence => Break::Rate,
                None => Break::Disorder,
                Some(lost) => {
                    place.continuity.lost = lost;
                    Break::Lanes
                }
            }
        });
        self.begin_segment(place, cause, timestamp);
    }

    fn begin_segment(&mut self, place: &mut Place, cause: Option<Break>, timestamp: u64) {
        let run_id = self.held[0].header.run_id;
        let later_tick = self.tick_of(timestamp);
        let is_later = later_tick > self.believed_tick;
        let (run, first_tick, start_ticks) = match &self.segment {
            None => (0, timestamp as i64, 0),
            Some(old) if old.run_id == run_id && is_later => {
                (old.run, later_tick, old.elapsed_at(later_tick))
            }
            Some(old) => (
                old.run + 1,
                timestamp as i64,
                old.elapsed_at(old.end_tick()),
            ),
        };
        place.begins_segment = true;
        place.continuity = Continuity {
            cadence_changed: cause == Some(Break::Rate),
            backwards: cause == Some(Break::Disorder) && !is_later,
            early: cause == Some(Break::Disorder) && is_later,
            ..place.continuity
        };
        // The list is used again, so that a long gap in a live stream allocates nothing.
        let old = self.segment.take().map(|old| (old.index + 1, old.lanes));
        let (index, mut lanes) = old.unwrap_or_default();
        lanes.clone_from(&self.layout.lane_ids);
        self.segment = Some(Segment {
            index,
            cause,
            run,
            run_id,
            cadence: self.layout.cadence,
            lanes,
            first_tick,
            start_ticks,
            samples: 0,
            filled: 0,
            lost_before: 0,
            lost_after: 0,
        });
        self.believed_tick = first_tick;
        self.believe(place, first_tick);
    }

    fn adopt_layout(&mut self, place: &mut Place) {
        if let Some(layout) = self.held[0].layout.take() {
            self.layout = layout;
            place.layout_changed = true;
        }
    }

    fn believe(&mut self, place: &mut Place, tick: i64) {
        let wraps = |tick: i64| tick.div_euclid(TIMESTAMP_MODULUS as i64);
        let before = mem::replace(&mut self.believed_tick, tick);
        place.continuity.wrapped = wraps(tick) != wraps(before);
        (place.tick, self.disbelieved) = (tick, 0);
    }

    fn append(&mut self, place: &mut Place, frames: u64) {
        if let Some(segment) = &mut self.segment {
            place.sample = segment.samples;
            segment.samples += frames;
            self.allowance.earn(segment, frames);
        }
    }

    /// The frames lost before the next one if it has this timestamp, or `None` if that is too early.
    fn lost_before(&self, timestamp: u64) -> Option<u64> {
        let (last, due) = (self.believed_timestamp(), self.disbelieved + 1);
        missing_frames(self.layout.cadence, last, timestamp, due)
    }

    fn believed_timestamp(&self) -> u64 {
        self.believed_tick as u64 % TIMESTAMP_MODULUS
    }

    fn tick_of(&self, timestamp: u64) -> i64 {
        (self.believed_tick).saturating_add(ticks_between(self.believed_timestamp(), timestamp))
    }
}

fn verified(bytes: &[u8]) -> Frame<'_> {
    Frame::parse(bytes).expect("only verified frames are held")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{self, Cadence, Kind, SectionSpec, Values};
    use crate::stream::Decoder;

    #[test]
    fn frames_wait_only_at_the_start_and_after_a_jump() {
        let mut decoder = Decoder::new([0; 256]).unwrap();
        let mut timeline = Timeline::new(Stream::Samples);
        let placed = (0..19).chain(22..41).map(|number| {
            let header = Header {
                timestamp: number * 3375,
                ..Header::default()
            };
            let section = SectionSpec {
                kind: Kind::RHD_MATRIX,
                lane_ids: &[0],
                rows: 35,
                cadence: Cadence::new(3375, 1).unwrap(),
                values: Values::U16(&[0; 35]),
            };
            let mut bytes = [0; 136];
            frame::encode(&header, [section], &mut bytes).unwrap();
            let event = decoder.decode(&mut &bytes[..], 1).unwrap();
            let mut count = usize::from(timeline.push(event).is_some());
            while timeline.pop().is_some() {
                count += 1;
            }
            count
        });
        let after_each = [&[0; 16][..], &[17, 1, 1]].concat();
        assert_eq!(Vec::from_iter(placed), after_each.repeat(2));
    }
}
