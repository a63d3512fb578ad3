//! Reading a recording at random
//!
//! Any number of threads may read at once. Samples are numbered within their segment, and lost
//! frames keep their places. Times in seconds count from the recording's first sample.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use kdi::recording::{Ending, Recording, Slice};
use kdi::signal::{Sample, Segment};
use kdi::timeline::LineEvent;

use super::{Strings, close, open};
use crate::boundary::{fill, input, output, string, unused};
use crate::extract::order;
use crate::failure::{Failure, Result, call};
use crate::frame::{kdi_cadence, kdi_lane};
use crate::status::*;

pub struct kdi_recording {
    recording: RwLock<Recording>,
    pub(super) strings: Strings,
}

#[repr(C)]
pub struct kdi_recording_info {
    pub segments: usize,
    pub microvolts_per_code: f64,
    /// 1 while it is still being recorded.
    pub growing: u32,
    /// The line that triggered it, or 0, and the time of that edge.
    pub trigger_line: u32,
    pub trigger_seconds: f64,
    pub reserved: [u32; 6],
}

/// Evenly spaced samples of one set of lanes. Most recordings have one segment.
#[repr(C)]
pub struct kdi_segment {
    /// Its length, and how many of those are lost frames.
    pub samples: u64,
    pub filled: u64,
    pub channels: usize,
    pub rate_hz: f64,
    pub cadence: kdi_cadence,
    /// Its first sample, in seconds and on the device's clock.
    pub start_seconds: f64,
    pub first_tick: i64,
    pub reserved: [u64; 4],
}

#[repr(C)]
pub struct kdi_verdict {
    pub lost_frames: u64,
    /// Lost frames of the digital stream, during which the levels are unknown.
    pub lost_digital_frames: u64,
    pub bad_timestamps: u64,
    /// 1 if the recording was killed, or ended by an error.
    pub cut_short: u32,
    /// 1 if anything at all is lost or damaged.
    pub any_damage: u32,
    pub reserved: [u64; 4],
}

/// Lost frames, which read as copies of the last good one.
#[repr(C)]
pub struct kdi_gap {
    pub sample: u64,
    pub frames: u64,
}

/// A digital line changed, or the levels of all are unknown for a while.
#[repr(C)]
pub struct kdi_line_event {
    pub seconds: f64,
    pub tick: i64,
    /// 0 for an edge. Otherwise this is a gap of that many digital frames.
    pub lost_frames: u64,
    /// The line's number from 1, and 1 if it rose.
    pub line: u8,
    pub rising: u8,
    /// 1 if the edge was not seen, but added because the line is high at the segment's start or end.
    pub implied: u8,
    pub reserved: [u8; 13],
}

#[repr(C)]
pub struct kdi_slice {
    pub segment: usize,
    pub first_sample: u64,
    pub samples: u64,
    /// The indices of the channels in the order wanted, or NULL for all.
    pub channels: *const usize,
    pub channel_count: usize,
    /// As in kdi_extract_i16. The default is KDI_INTERLEAVED.
    pub stride: usize,
    /// Optional room for the gaps among these samples. If not all fit, it gets the first ones.
    pub gaps: *mut kdi_gap,
    pub gaps_capacity: usize,
    pub reserved: [usize; 4],
}

/// Opens a folder or a capture. Without a valid index, that reads all of the samples once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_recording_open(
    path: *const c_char,
    recording: Option<&mut MaybeUninit<*mut kdi_recording>>,
) -> kdi_status {
    open(recording, "recording", || {
        // SAFETY: a string ends in a NUL.
        let path = unsafe { string(path, "path") }?;
        Ok(kdi_recording {
            recording: Recording::open(path)?.into(),
            strings: Strings::default(),
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_recording_describe(
    recording: Option<&kdi_recording>,
    info: Option<&mut MaybeUninit<kdi_recording_info>>,
) -> kdi_status {
    call(|| {
        require!(recording, info);
        let recording = recording.get();
        let facts = recording.input().metadata();
        let trigger =
            facts.and_then(|facts| facts.settings.trigger_line.zip(facts.trigger_seconds));
        let (line, trigger_seconds) = trigger.unwrap_or_default();
        info.write(kdi_recording_info {
            segments: recording.segments().len(),
            microvolts_per_code: recording.input().scale().amplifier_microvolts,
            growing: (recording.input().ending() == Ending::Growing).into(),
            trigger_line: line.into(),
            trigger_seconds,
            reserved: [0; _],
        });
        Ok(())
    })
}

/// Takes in what a growing recording has gained.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_recording_refresh(recording: Option<&kdi_recording>) -> kdi_status {
    call(|| {
        require!(recording);
        let mut writing = recording
            .recording
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        Ok(writing.refresh().map(drop)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_recording_segment(
    recording: Option<&kdi_recording>,
    index: usize,
    segment: Option<&mut MaybeUninit<kdi_segment>>,
) -> kdi_status {
    call(|| {
        require!(recording, segment);
        segment.write(recording.get().segment(index)?.into());
        Ok(())
    })
}

/// A segment's lanes in the order of their channels: channel n belongs to lane n / 32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_recording_lanes(
    recording: Option<&kdi_recording>,
    segment: usize,
    out: *mut kdi_lane,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(recording, count);
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, capacity, "out") }?;
        let recording = recording.get();
        let lanes = recording.segment(segment)?.lanes.iter();
        fill(lanes.map(|&id| id.into()), out, count)
    })
}

/// Whether anything was lost or damaged. The first call may read the whole digital stream.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_recording_verdict(
    recording: Option<&kdi_recording>,
    verdict: Option<&mut MaybeUninit<kdi_verdict>>,
) -> kdi_status {
    call(|| {
        require!(recording, verdict);
        verdict.write(recording.get().summary()?.verdict.into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_recording_gaps(
    recording: Option<&kdi_recording>,
    segment: usize,
    out: *mut kdi_gap,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(recording, count);
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, capacity, "out") }?;
        let recording = recording.get();
        recording.segment(segment)?;
        let gaps = recording.summary()?.gaps_of(segment).iter();
        let gaps = gaps.map(|gap| kdi_gap {
            sample: gap.sample,
            frames: gap.frames,
        });
        fill(gaps, out, count)
    })
}

/// A segment's digital edges and gaps, in order of time. Each line starts low and ends low.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_recording_edges(
    recording: Option<&kdi_recording>,
    segment: usize,
    out: *mut kdi_line_event,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(recording, count);
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, capacity, "out") }?;
        let recording = recording.get();
        let segment = recording.segment(segment)?;
        let events = recording.summary()?.lines[segment.index].iter();
        fill(events.map(|event| line_event(segment, event)), out, count)
    })
}

/// Reads codes, and verifies every frame. gap_count is the number of gaps among these samples.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_recording_read_i16(
    recording: Option<&kdi_recording>,
    slice: Option<&kdi_slice>,
    out: *mut i16,
    capacity: usize,
    gap_count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    // SAFETY: each buffer comes with its size.
    call(|| unsafe { read(recording, slice, output(out, capacity, "out")?, gap_count) })
}

/// The same in microvolts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_recording_read_f32(
    recording: Option<&kdi_recording>,
    slice: Option<&kdi_slice>,
    out: *mut f32,
    capacity: usize,
    gap_count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    // SAFETY: each buffer comes with its size.
    call(|| unsafe { read(recording, slice, output(out, capacity, "out")?, gap_count) })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_recording_close(recording: Option<Box<kdi_recording>>) {
    close(recording);
}

/// # Safety
/// As for [`input`] and [`output`], with the arrays of `slice`.
unsafe fn read<T: Sample>(
    recording: Option<&kdi_recording>,
    slice: Option<&kdi_slice>,
    out: &mut [T],
    gap_count: Option<&mut MaybeUninit<usize>>,
) -> Result {
    require!(recording, slice, gap_count);
    unused(&slice.reserved)?;
    // SAFETY: the caller vouches for the arrays.
    let (channels, room) = unsafe {
        (
            input(slice.channels, slice.channel_count, "channels")?,
            output(slice.gaps, slice.gaps_capacity, "gaps")?,
        )
    };
    let end = slice.first_sample.checked_add(slice.samples);
    let wanted = Slice {
        segment: slice.segment,
        samples: slice.first_sample
            ..end.ok_or_else(|| Failure::argument("samples", "are too many"))?,
        channels: (!slice.channels.is_null()).then_some(channels),
        order: order(slice.stride),
    };
    let gaps = recording.get().read(&wanted, out)?;
    gap_count.write(gaps.len());
    for (slot, gap) in room.iter_mut().zip(gaps) {
        (slot.sample, slot.frames) = (gap.start, gap.end - gap.start);
    }
    Ok(())
}

fn line_event(segment: &Segment, event: &LineEvent) -> kdi_line_event {
    let (lost_frames, line, rising, implied) = match *event {
        LineEvent::Edge {
            bit,
            rising,
            implied,
            ..
        } => (0, bit + 1, rising, implied),
        LineEvent::Gap { frames, .. } => (frames, 0, false, false),
    };
    kdi_line_event {
        seconds: segment.seconds_at(event.tick()),
        tick: event.tick(),
        lost_frames,
        line,
        rising: rising.into(),
        implied: implied.into(),
        reserved: [0; _],
    }
}

impl kdi_recording {
    pub(super) fn get(&self) -> RwLockReadGuard<'_, Recording> {
        self.recording
            .read()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<&Segment> for kdi_segment {
    fn from(segment: &Segment) -> Self {
        Self {
            samples: segment.samples,
            filled: segment.filled,
            channels: segment.lanes.len() * kdi::frame::RhdMatrix::CHANNELS_PER_LANE,
            rate_hz: segment.rate_hz(),
            cadence: segment.cadence.into(),
            start_seconds: segment.start_seconds(),
            first_tick: segment.first_tick,
            reserved: [0; _],
        }
    }
}

impl From<kdi::signal::Verdict> for kdi_verdict {
    fn from(verdict: kdi::signal::Verdict) -> Self {
        Self {
            lost_frames: verdict.lost_frames,
            lost_digital_frames: verdict.lost_digital_frames,
            bad_timestamps: verdict.bad_timestamps,
            cut_short: verdict.cut_short.into(),
            any_damage: (!verdict.is_clean()).into(),
            reserved: [0; _],
        }
    }
}
