//! Fills an array with a slice: from frames, or straight from compressed blocks, on all cores.

use std::fmt;
use std::ops::Range;
use std::sync::Mutex;

use super::{Recording, Slice};
use crate::contract::Stream;
use crate::error::Error;
use crate::extract::Order;
use crate::frame::RhdMatrix;
use crate::progress::unwatched;
use crate::recording::cursor::{Cursor, Piece, Stop};
use crate::recording::scan::Scan;
use crate::signal::{Picker, Sample};
use crate::simd;
use crate::store::compressed::SampleRequest;
use crate::store::{EventReader, Packing};
use crate::threads::{cores, share_out};
use crate::timeline::Extent;

/// A further thread pays only if it has this much to read, or so many samples to decompress.
const LEAST_SHARE_BYTES: usize = 3 << 20;
const LEAST_SHARE_SAMPLES: usize = 400_000;
/// The frames in a full compressed block. A read decodes a block from its start.
const BLOCK_FRAMES: usize = 4096;
const MAX_THREADS: usize = 8;

type Gaps = Vec<Range<u64>>;

impl Recording {
    pub(super) fn read_slice<T: Sample>(
        &self,
        slice: &Slice,
        out: &mut [T],
    ) -> Result<Gaps, Error> {
        let lanes = &self.segment_of(slice)?.lanes;
        let picker = Picker::by_index(lanes, slice.channels, self.input.scale())?;
        picker.check_room(
            slice.order,
            slice.samples.end - slice.samples.start,
            out.len(),
        )?;
        let (rows, width) = (rows_of(&slice.samples), picker.width());
        let least_rows = match self.file.packing() {
            Packing::Plain => LEAST_SHARE_BYTES / RhdMatrix::frame_bytes(lanes.len() as u16),
            // Two threads both decode the block in which their shares meet.
            Packing::Compressed => 2 * BLOCK_FRAMES,
        };
        let threads = cores().min(MAX_THREADS);
        let shares = (rows / least_rows.max(1)).min(threads);
        if rows == 0 || width == 0 {
            return Ok(Gaps::new());
        } else if shares < 2 || slice.order != Order::Interleaved {
            return self.read_rows(slice, picker, out, threads);
        }

        let share_rows = rows.div_ceil(shares);
        let firsts = (slice.samples.start..).step_by(share_rows);
        let outs = out[..rows * width].chunks_mut(share_rows * width);
        let found = share_out(outs.zip(firsts).collect(), |(out, first)| {
            let samples = first..first + (out.len() / width) as u64;
            let slice = Slice { samples, ..*slice };
            self.read_rows(&slice, picker.clone(), out, threads / shares)
        });
        let mut gaps = found.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
        gaps.sort_by_key(|gap| gap.start);
        gaps.dedup_by(|later, earlier| {
            let is_one_gap = earlier.end == later.start;
            earlier.end = if is_one_gap { later.end } else { earlier.end };
            is_one_gap
        });
        Ok(gaps)
    }

    /// Long stretches without a gap come straight from compressed blocks, and all else from frames.
    fn read_rows<T: Sample>(
        &self,
        slice: &Slice,
        mut picker: Picker,
        out: &mut [T],
        threads: usize,
    ) -> Result<Gaps, Error> {
        let (Range { start, end }, position) =
            (slice.samples.clone(), self.positions[slice.segment]);
        let extents = match self.file.packing() {
            Packing::Plain => &[],
            Packing::Compressed => self.samples.extents_of(position..position + 1),
        };
        let extents = &extents[extents.partition_point(|one| one.samples().end <= start)..];
        let row_step = picker.steps(slice.order).0;
        let part = |samples: Range<u64>| {
            let from = rows_of(&(start..samples.start)) * row_step;
            (Slice { samples, ..*slice }, from)
        };
        let (mut gaps, mut done) = (Gaps::new(), start);
        let mut read_frames = |samples: Range<u64>, out: &mut [T]| match part(samples) {
            (part, _) if part.samples.is_empty() => Ok(()),
            (part, from) => {
                self.read_frames(&part, &mut picker, &mut out[from..], &mut gaps, threads)
            }
        };
        for extent in extents.iter().take_while(|extent| extent.sample < end) {
            let (part, from) = part(extent.sample.max(start)..extent.samples().end.min(end));
            let is_worth_it =
                part.samples == slice.samples || rows_of(&part.samples) > BLOCK_FRAMES;
            if is_worth_it && self.read_blocks(extent, &part, &mut out[from..], threads)? {
                read_frames(done..part.samples.start, out)?;
                done = part.samples.end;
            }
        }
        read_frames(done..end, out)?;
        Ok(gaps)
    }

    fn read_frames<T: Sample>(
        &self,
        slice: &Slice,
        picker: &mut Picker,
        out: &mut [T],
        gaps: &mut Gaps,
        threads: usize,
    ) -> Result<(), Error> {
        let Range { start, end } = slice.samples;
        let (segment, position) = (&self.segments[slice.segment], self.positions[slice.segment]);
        let reader = self.idle_readers.take();
        let reader = reader.unwrap_or_else(|| EventReader::of_file(self.file.clone(), true));
        let mut cursor = Cursor::new(Scan::over(reader, Stream::Samples, self.input.ending()));
        cursor.seek(&self.samples, (position, start), position)?;
        let frame_bytes = RhdMatrix::frame_bytes(segment.lanes.len() as u16) as u64;
        cursor
            .scan
            .reader
            .plan((end - start) * frame_bytes, threads);
        let mut row = 0;
        let mut stop = Stop::SegmentEnd;
        while stop != Stop::Reached {
            match (stop, cursor.newest_segment()) {
                (Stop::Starved, _) | (Stop::SegmentEnd, None) => {}
                (Stop::SegmentEnd, Some(met)) if met.index < position => cursor.enter(u64::MAX - 1),
                (Stop::SegmentEnd, Some(met))
                    if (met.index, met.first_tick) == (position, segment.first_tick) =>
                {
                    cursor.enter(start);
                }
                _ => return Err(self.changed()),
            }
            let is_there = cursor
                .newest_segment()
                .is_some_and(|met| met.index == position);
            let until = if is_there { end } else { u64::MAX };
            stop = cursor.deliver(until, &mut unwatched, |piece| match piece {
                Piece::Frames(block, _) => {
                    picker.pick(block, slice.order, out, row);
                    row += block.len();
                }
                Piece::Lost(lost, last_good) => {
                    let rows = row..row + (lost.end - lost.start) as usize;
                    picker.pick(&last_good.into(), slice.order, out, row);
                    row = rows.end;
                    picker.repeat(slice.order, out, rows);
                    gaps.push(lost);
                }
            })?;
        }
        self.idle_readers.keep(cursor.scan.reader);
        Ok(())
    }

    /// Takes a slice of one extent from compressed blocks, whose lanes the threads share out.
    /// After `false` its frames must be read instead.
    fn read_blocks<T: Sample>(
        &self,
        extent: &Extent,
        slice: &Slice,
        out: &mut [T],
        threads: usize,
    ) -> Result<bool, Error> {
        let lanes = self.segments[slice.segment].lanes.len();
        let all = Vec::from_iter(0..lanes * RhdMatrix::CHANNELS_PER_LANE);
        let (channels, rows) = (slice.channels.unwrap_or(&all), rows_of(&slice.samples));
        let decoded = (rows + BLOCK_FRAMES / 2).saturating_mul(channels.len());
        let shares = (decoded / LEAST_SHARE_SAMPLES).clamp(1, threads);
        let width =
            (channels.len().div_ceil(shares)).next_multiple_of(RhdMatrix::CHANNELS_PER_LANE);
        let columns = Columns::split(out, slice.order, [rows, channels.len()], width);

        let first = slice.samples.start - extent.sample;
        let is_on_time =
            |frame: usize, timestamp| extent.is_on_time(first + frame as u64, timestamp);
        let scale = self.input.scale().amplifier_microvolts as f32;
        let shares = channels.chunks(width).zip(columns).collect();
        let results = share_out(shares, |(channels, mut columns)| {
            let request = SampleRequest {
                offset: extent.offset_of(first),
                frame_bytes: extent.frame_bytes as usize,
                frames: rows,
                channels,
                order: slice.order,
            };
            let take = &mut |at, codes: &[i16]| columns.write(at, codes, scale);
            self.file.read_samples(request, &is_on_time, take)
        });
        results
            .into_iter()
            .try_fold(true, |all, one| Ok(all & one?))
    }
}

/// Making a reader's buffers takes longer than a short read, so some are kept.
#[derive(Default)]
pub(super) struct IdleReaders(Mutex<Vec<EventReader>>);

impl IdleReaders {
    fn take(&self) -> Option<EventReader> {
        self.0.try_lock().ok()?.pop()
    }

    fn keep(&self, mut reader: EventReader) {
        reader.seek(0, 0, None);
        if let Ok(mut idle) = self.0.try_lock()
            && idle.len() < MAX_THREADS
        {
            idle.push(reader);
        }
    }
}

impl fmt::Debug for IdleReaders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdleReaders").finish_non_exhaustive()
    }
}

fn rows_of(samples: &Range<u64>) -> usize {
    (samples.end - samples.start) as usize
}

/// Some neighbouring columns of an array, which are written as if they were an array by themselves.
struct Columns<'a, T> {
    /// All are equally long.
    pieces: Vec<&'a mut [T]>,
}

impl<'a, T: Sample> Columns<'a, T> {
    /// Cuts an array of this shape into parts of `width` columns.
    fn split(out: &'a mut [T], order: Order, [rows, all]: [usize; 2], width: usize) -> Vec<Self> {
        let in_one_piece = |piece| Self {
            pieces: vec![piece],
        };
        match order {
            _ if all <= width => vec![in_one_piece(out)],
            Order::ChannelMajor { stride } => {
                out.chunks_mut(stride * width).map(in_one_piece).collect()
            }
            Order::Interleaved => {
                let mut parts = Vec::new();
                parts.resize_with(all.div_ceil(width), || Self {
                    pieces: Vec::with_capacity(rows),
                });
                for row in out.chunks_mut(all).take(rows) {
                    for (part, piece) in parts.iter_mut().zip(row.chunks_mut(width)) {
                        part.pieces.push(piece);
                    }
                }
                parts
            }
        }
    }

    fn write(&mut self, mut at: usize, mut codes: &[i16], scale: f32) {
        let length = self.pieces[0].len();
        while !codes.is_empty() {
            let slots = &mut self.pieces[at / length][at % length..];
            let (now, later) = codes.split_at(slots.len().min(codes.len()));
            let pairs = slots.iter_mut().zip(now);
            simd::widest(|| pairs.for_each(|(slot, &code)| *slot = T::from_code(code, scale)));
            (at, codes) = (at + now.len(), later);
        }
    }
}
