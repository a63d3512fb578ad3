//! The extremes of every channel of a recording at four coarse scales, so that a picture of hours
//! takes no longer than one of seconds. One pass in the background writes them to a temporary file.
//!
//! The file has a run of bins for each segment, scale and lane. A bin is the lane's 32 least codes
//! and then its 32 greatest, so a picture reads one range for each lane that it shows.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;

use super::columns::Flag;
use super::picture::Picture;
use super::protocol::Filter;
use super::tap::{CHUNK_ROWS, Rows, Tap, row_at};
use crate::error::{Error, ErrorKind, explain};
use crate::frame::RhdMatrix;
use crate::signal::{Extremes, Samples};
use crate::threads::lock;

const LANE: usize = RhdMatrix::CHANNELS_PER_LANE;
const BIN_BYTES: u64 = 4 * LANE as u64;
/// How many of the finest bins make one of each scale.
const SCALES: [u64; 4] = [1, 8, 64, 512];
const BATCH_BINS: usize = SCALES[3] as usize;
const FINEST_BIN_ROWS: u64 = 64;
/// The finest bins of a long recording are made wider until they fit in this.
const MAX_FINEST_BYTES: u64 = 3 << 29;

pub(super) struct Pyramid {
    pub filter: Filter,
    segments: Arc<[Arc<dyn Rows>]>,
    bin_rows: u64,
    /// For each segment, the rows and the bytes of those before it.
    starts: Vec<(u64, u64)>,
    all_rows: u64,
    done_rows: AtomicU64,
    file: Mutex<File>,
    failure: OnceLock<String>,
}

/// The rows in each of the finest bins.
pub(super) fn bin_rows(segments: &[Arc<dyn Rows>]) -> u64 {
    let lane_rows = segments.iter().map(|rows| rows.range().end * lanes(rows));
    let least = (lane_rows.sum::<u64>() / (MAX_FINEST_BYTES / BIN_BYTES)).next_power_of_two();
    least.max(FINEST_BIN_ROWS)
}

fn lanes(rows: &Arc<dyn Rows>) -> u64 {
    rows.signal().segment.lanes.len() as u64
}

impl Pyramid {
    /// Starts the pass, which ends early if the pyramid is dropped.
    pub(super) fn start(
        segments: &Arc<[Arc<dyn Rows>]>,
        filter: Filter,
    ) -> Result<Arc<Self>, Error> {
        let mut pyramid = Self {
            filter,
            segments: segments.clone(),
            bin_rows: bin_rows(segments),
            starts: Vec::new(),
            all_rows: 0,
            done_rows: 0.into(),
            file: tempfile::tempfile().map_err(no_room)?.into(),
            failure: OnceLock::new(),
        };
        let mut bytes = 0;
        for (index, rows) in segments.iter().enumerate() {
            pyramid.starts.push((pyramid.all_rows, bytes));
            pyramid.all_rows += rows.range().end;
            bytes = pyramid.offset(index, SCALES.len(), 0, 0);
        }
        let pyramid = Arc::new(pyramid);
        let (weak, segments) = (Arc::downgrade(&pyramid), segments.clone());
        thread::Builder::new()
            .name("kdi-view-pass".into())
            .spawn(move || {
                let mut all = segments.iter().enumerate();
                let outcome = all.try_for_each(|(index, rows)| summarise(&weak, index, rows));
                if let Some((pyramid, error)) = weak.upgrade().zip(outcome.err()) {
                    pyramid.failure.get_or_init(|| explain(&error));
                }
            })?;
        Ok(pyramid)
    }

    fn bins(&self, segment: usize, scale: usize) -> u64 {
        self.segments[segment]
            .range()
            .end
            .div_ceil(self.bin_rows * SCALES[scale])
    }

    fn offset(&self, segment: usize, scale: usize, lane: usize, bin: u64) -> u64 {
        let finer: u64 = (0..scale).map(|finer| self.bins(segment, finer)).sum();
        let own = if lane > 0 {
            lane as u64 * self.bins(segment, scale)
        } else {
            0
        };
        self.starts[segment].1 + (finer * lanes(&self.segments[segment]) + own + bin) * BIN_BYTES
    }

    /// Draws the part of a segment that is in view, as far as the pass has come.
    pub(super) fn draw(&self, index: usize, picture: &mut Picture) -> Result<(), Error> {
        let rows = &self.segments[index];
        let (signal, length) = (rows.signal(), rows.range().end);
        let segment = &signal.segment;
        let done = self.done_rows.load(Ordering::Acquire);
        let ready = done.saturating_sub(self.starts[index].0).min(length);
        let [first, end] =
            [picture.times.start, picture.times.end].map(|time| row_at(segment, time).min(length));
        if ready < end {
            if let Some(why) = self.failure.get() {
                return Err(Error::new(ErrorKind::Io, why));
            }
            picture
                .columns
                .flag(segment.seconds_of(ready)..rows.times().end, Flag::Unread);
            picture.progress = Some(done as f64 / self.all_rows as f64);
        }
        let column_rows = picture.traces.step() * segment.rate_hz();
        let scale = SCALES
            .iter()
            .rposition(|bins| (bins * self.bin_rows) as f64 <= column_rows)
            .unwrap_or(0);
        let bin_rows = self.bin_rows * SCALES[scale];
        let bins = first / bin_rows..end.min(ready).div_ceil(bin_rows);
        let mut codes = vec![[[0i16; LANE]; 2]; bins.clone().count()];
        for (lane, channels) in signal
            .channels
            .chunks(LANE)
            .enumerate()
            .filter(|_| !bins.is_empty())
        {
            let number_of =
                |(row, wanted)| Some((row, channels.iter().position(|one| one == wanted)?));
            let in_lane = picture
                .channels
                .iter()
                .enumerate()
                .filter(|(_, one)| one.lane == channels[0].lane);
            let shown = Vec::from_iter(in_lane.filter_map(number_of));
            if shown.is_empty() {
                continue;
            }
            let mut file = lock(&self.file);
            file.seek(SeekFrom::Start(self.offset(index, scale, lane, bins.start)))?;
            file.read_exact(bytemuck::cast_slice_mut(&mut codes))?;
            drop(file);
            for (bin, [least, greatest]) in bins.clone().zip(&codes) {
                let time = |bin: u64| segment.seconds_of((bin * bin_rows).min(length));
                let extremes = shown
                    .iter()
                    .map(|&(row, number)| (row, least[number], greatest[number]));
                picture.columns.cover(time(bin)..time(bin + 1), extremes);
            }
        }
        Ok(())
    }

    /// Writes a batch of the finest bins, and the coarser ones that they make.
    fn write(&self, segment: usize, batch: u64, finest: &[Extremes]) -> io::Result<()> {
        let mut coarser: Option<Vec<Extremes>> = None;
        for (scale, size) in SCALES.into_iter().enumerate() {
            let bins = coarser.as_deref().unwrap_or(finest);
            for lane in 0..lanes(&self.segments[segment]) as usize {
                let codes = Vec::from_iter(bins.iter().map(|bin| {
                    let of_lane = |codes: &[i16], none| {
                        codes
                            .as_chunks()
                            .0
                            .get(lane)
                            .copied()
                            .unwrap_or([none; LANE])
                    };
                    [
                        of_lane(&bin.least, i16::MAX),
                        of_lane(&bin.greatest, i16::MIN),
                    ]
                }));
                let mut file = lock(&self.file);
                let first = batch * BATCH_BINS as u64 / size;
                file.seek(SeekFrom::Start(self.offset(segment, scale, lane, first)))?;
                file.write_all(bytemuck::cast_slice(&codes))?;
            }
            coarser = Some(Vec::from_iter(bins.chunks(SCALES[1] as usize).map(
                |finer| {
                    let mut merged = Extremes::default();
                    finer.iter().for_each(|bin| merged.merge(bin));
                    merged
                },
            )));
        }
        Ok(())
    }
}

fn summarise(weak: &Weak<Pyramid>, index: usize, rows: &Arc<dyn Rows>) -> Result<(), Error> {
    let pyramid = || {
        weak.upgrade()
            .ok_or(Error::new(ErrorKind::Cancelled, "no longer shown"))
    };
    let (filter, bin_rows) = pyramid().map(|pyramid| (pyramid.filter, pyramid.bin_rows))?;
    let (channels, length) = (&rows.signal().channels, rows.range().end);
    let batch_rows = bin_rows * BATCH_BINS as u64;
    let mut tap = Tap::new(rows, channels, filter, rows.times())?;
    let mut samples = Samples::with_rows(CHUNK_ROWS);
    let mut bins = vec![Extremes::default(); BATCH_BINS];
    let mut done = 0;
    while tap.read_now(&mut samples)? {
        let (first, mut row) = (done, 0);
        while row < samples.rows() {
            let end = samples
                .rows()
                .min(row + (bin_rows - done % bin_rows) as usize);
            let bin = (done % batch_rows / bin_rows) as usize;
            for intact in samples.intact() {
                let inside = intact.start.clamp(row, end) * channels.len()
                    ..intact.end.clamp(row, end) * channels.len();
                bins[bin].take_rows(&samples.codes()[inside], channels.len());
            }
            (row, done) = (end, first + end as u64);
            if done % batch_rows == 0 || done == length {
                let pyramid = pyramid()?;
                pyramid
                    .write(index, (done - 1) / batch_rows, &bins[..=bin])
                    .map_err(no_room)?;
                pyramid
                    .done_rows
                    .store(pyramid.starts[index].0 + done, Ordering::Release);
                bins.iter_mut().for_each(Extremes::clear);
            }
        }
    }
    Ok(())
}

fn no_room(cause: io::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::from(cause).context(format_args!(
        "cannot keep the recording's outline in {}; zoom in, or make room there",
        folder.display()
    ))
}
