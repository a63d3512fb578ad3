//! A stream's index as a file beside it. It is only a cache: any doubt about it means none.
//!
//! The file is a series of records of little-endian 64-bit words: a count, that many words, and
//! their CRC. Each record has the segments, extents and changes since the one before, and repeats
//! that one's last segment and extent, which may have grown. So a recorder can append to the file,
//! and whatever a crash leaves is the index of a prefix.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::StreamFile;
use crate::frame::{Cadence, LaneId};
use crate::output::read_small;
use crate::signal::{Break, Segment};
use crate::timeline::{Allowance, Change, Damage, Extent, Fault, Index};

/// Change it with the layout of a record or any rule of the timeline, so that old files are rebuilt.
const VERSION: u64 = u64::from_le_bytes(*b"KDIindx2");
/// Stands for `None`.
const NONE: u64 = u64::MAX;
/// Far above any count or tick of a real stream, and low enough that sums cannot overflow.
const LARGEST: u64 = 1 << 56;
/// FAT keeps times to 2 s, so a copy there has another time than the original.
const COARSEST_NANOS: u64 = 2_000_000_000;
const BREAKS: [Break; 6] = [
    Break::NewRun,
    Break::Rate,
    Break::Lanes,
    Break::Disorder,
    Break::LongGap,
    Break::TooMuchFiller,
];

pub(crate) fn index_path(stream: &Path) -> PathBuf {
    stream.with_extension("index")
}

/// The index that lies beside `stream`, unless it is stale or damaged.
///
/// If it has no `size`, it covers a prefix, and the caller must check that its last frame is there.
pub(crate) fn load_index(stream: &StreamFile) -> Option<Index> {
    let size = stream.size().ok()?;
    // The smallest frame is 56 bytes, and can bring a segment, an extent and a change.
    let limit = usize::try_from(size.saturating_mul(8) + (1 << 20)).unwrap_or(usize::MAX - 1);
    let (index, written) = parse(&read_small(&index_path(stream.path()), limit).ok()?)?;
    let found = nanos(stream.modified());
    let is_same_time = found == written
        || found.is_multiple_of(10_000_000) && found.abs_diff(written) <= COARSEST_NANOS;
    let is_fresh = index.size.is_none_or(|old| old == size && is_same_time);
    (is_fresh && is_plausible(&index, size)).then_some(index)
}

/// Keeps `index` for the next reader, if the folder can be written to. `modified` is the stream's
/// time from before it was read.
pub(crate) fn save_index(stream: &Path, index: &Index, modified: Option<SystemTime>) {
    let path = index_path(stream);
    let mut names = tempfile::Builder::new();
    let folder = path.parent().unwrap_or(Path::new("."));
    // Opened here because `tempfile`'s own files are private to their owner.
    let draft =
        (names.prefix("index.").suffix(".partial")).make_in(folder, |it| File::create_new(it));
    if let Ok(mut draft) = draft
        && draft.write_all(&record(index, 0, modified)).is_ok()
    {
        let _ = fs::rename(draft.into_temp_path(), path);
    }
}

/// The index of a stream that is being recorded, which moves to the disk as it grows.
pub(crate) struct IndexLog {
    file: Option<File>,
    has_failed: bool,
    /// The position of the last segment in the file.
    last_segment: usize,
}

impl IndexLog {
    /// An index that cannot be written is no reason not to record.
    pub(crate) fn create(stream: &Path) -> Self {
        Self {
            file: File::create_new(index_path(stream)).ok(),
            has_failed: false,
            last_segment: 0,
        }
    }

    /// Appends what is new in `index`, which then forgets all but its segments and its last extent.
    pub(crate) fn append(&mut self, index: &mut Index) {
        // A reader goes on from the last frame, whose timestamp must be true for that.
        let can_resume = index
            .extents
            .last()
            .is_some_and(|last| !last.bad_timestamps);
        if let Some(file) = self
            .file
            .as_mut()
            .filter(|_| can_resume && !self.has_failed)
        {
            self.has_failed = file
                .write_all(&record(index, self.last_segment, None))
                .is_err();
            if !self.has_failed {
                index.extents.drain(..index.extents.len() - 1);
                index.changes.clear();
                self.last_segment = index.segments.len() - 1;
            }
        }
    }

    /// Gives the whole index, of which `rest` is the end, and leaves it as one record.
    pub(crate) fn finish(self, rest: Index, modified: Option<SystemTime>) -> Index {
        let Some(mut file) = self.file else {
            return rest;
        };
        let mut bytes = Vec::new();
        let _ = file.rewind().and_then(|()| file.read_to_end(&mut bytes));
        let index = join(parse(&bytes).unwrap_or_default().0, rest);
        let emptied = file.set_len(0).and_then(|()| file.rewind());
        let _ = emptied.and_then(|()| file.write_all(&record(&index, 0, modified)));
        index
    }
}

/// `later` begins with the last extent of `earlier`, which may have grown.
fn join(mut earlier: Index, mut later: Index) -> Index {
    if earlier.extents.pop().is_some() {
        earlier.extents.append(&mut later.extents);
        earlier.changes.append(&mut later.changes);
        (later.extents, later.changes) = (earlier.extents, earlier.changes);
    }
    later
}

fn nanos(time: Option<SystemTime>) -> u64 {
    let since = time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    since.map_or(0, |since| since.as_nanos() as u64)
}

/// All of `index` but the segments before position `first`.
fn record(index: &Index, first: usize, modified: Option<SystemTime>) -> Vec<u8> {
    let mut words = vec![VERSION, nanos(modified), index.size.unwrap_or(NONE)];
    words.extend([first, index.segments.len() - first].map(|count| count as u64));
    for (position, one) in (first..).zip(&index.segments[first..]) {
        let cause = BREAKS.iter().position(|&cause| Some(cause) == one.cause);
        words.extend([cause.map_or(NONE, |cause| cause as u64), one.run as u64]);
        words.extend([one.run_id, one.cadence.tick_den()].map(u64::from));
        words.extend([
            one.cadence.tick_num().into(),
            u64::from(index.is_readable(position)),
        ]);
        words.extend([one.first_tick, one.start_ticks].map(i64::cast_unsigned));
        words.extend([
            one.samples,
            one.filled,
            one.lost_after,
            one.lanes.len() as u64,
        ]);
        words.extend(one.lanes.iter().map(|lane| u64::from(lane.0)));
    }
    words.push(index.tail.len() as u64);
    words.extend(index.tail.iter().flat_map(|&one| damage_words(Some(one))));
    words.push(index.extents.len() as u64);
    for one in &index.extents {
        words.extend([
            one.segment as u64,
            one.offset,
            one.frame_bytes,
            one.sample,
            one.frames,
        ]);
        words.extend([one.tick, one.last_tick].map(i64::cast_unsigned));
        words.push(u64::from(one.bad_timestamps) | u64::from(one.words_dropped) << 1);
        words.extend([one.lost, one.allowance.0, one.announced.unwrap_or(NONE)]);
        words.extend(damage_words(one.damage));
    }
    words.push(index.changes.len() as u64);
    for one in &index.changes {
        words.extend([
            (one.segment as u64) << 16 | u64::from(one.levels),
            one.tick as u64,
        ]);
    }
    let mut bytes = Vec::from((words.len() as u64).to_le_bytes());
    bytes.extend(words.into_iter().flat_map(u64::to_le_bytes));
    bytes.extend(u64::from(crc32fast::hash(&bytes[8..])).to_le_bytes());
    bytes
}

fn damage_words(damage: Option<Damage>) -> [u64; 3] {
    damage.map_or([0; 3], |damage| {
        let fault = Fault::all().position(|fault| fault == damage.fault);
        [damage.offset, damage.bytes, fault.unwrap_or(0) as u64]
    })
}

/// The index in the sound records at the start of `bytes`, and its stream's time in nanoseconds.
fn parse(bytes: &[u8]) -> Option<(Index, u64)> {
    let mut file = Words(bytes.as_chunks().0);
    let (mut index, mut written) = (Index::default(), None);
    while let Some(mut record) = file.record() {
        written = Some(record.add_to(&mut index)?);
    }
    Some((index, written?))
}

struct Words<'a>(&'a [[u8; 8]]);

impl Words<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u64; N]> {
        let (words, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(words.map(u64::from_le_bytes))
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let [count] = self.take()?;
        (0..count).map(|_| item(self)).collect()
    }

    fn record(&mut self) -> Option<Self> {
        let [count] = self.take()?;
        let (record, rest) = self.0.split_at_checked(count.try_into().ok()?)?;
        self.0 = rest;
        (self.take()? == [u64::from(crc32fast::hash(record.as_flattened()))])
            .then_some(Self(record))
    }

    /// Adds this record to the index of the earlier ones, and gives its stream's time.
    fn add_to(&mut self, index: &mut Index) -> Option<u64> {
        let [VERSION, written, size, first] = self.take()? else {
            return None;
        };
        index.size = (size != NONE).then_some(size);
        index.segments.truncate(first as usize);
        while index.misshapen.pop_if(|at| *at >= first as usize).is_some() {}
        self.list(|words| words.segment(index))?;
        index.tail = self.list(|words| words.damage()?)?;
        index.extents.pop();
        index.extents.extend(self.list(Self::extent)?);
        index.changes.extend(self.list(|words| {
            let [both, tick] = words.take()?;
            Some(Change {
                segment: (both >> 16) as usize,
                tick: tick.cast_signed(),
                levels: both as u16,
            })
        })?);
        Some(written)
    }

    fn segment(&mut self, index: &mut Index) -> Option<()> {
        let [cause, run, run_id, den, num, is_readable] = self.take()?;
        let [first_tick, start_ticks, samples, filled, lost_after] = self.take()?;
        let position = index.segments.len();
        index
            .misshapen
            .extend((is_readable == 0).then_some(position));
        index.segments.push(Segment {
            index: position,
            cause: BREAKS.get(cause as usize).copied(),
            run: run as usize,
            run_id: run_id as u16,
            cadence: Cadence::new(num as u32, den as u16)?,
            lanes: self.list(|words| words.take().map(|[id]| LaneId(id as u16)))?,
            first_tick: first_tick.cast_signed(),
            start_ticks: start_ticks.cast_signed(),
            samples,
            filled,
            lost_before: 0,
            lost_after,
        });
        Some(())
    }

    fn extent(&mut self) -> Option<Extent> {
        let [
            segment,
            offset,
            frame_bytes,
            sample,
            frames,
            tick,
            last_tick,
        ] = self.take()?;
        let [flags, lost, allowance, announced] = self.take()?;
        Some(Extent {
            segment: segment as usize,
            offset,
            frame_bytes,
            sample,
            frames,
            tick: tick.cast_signed(),
            last_tick: last_tick.cast_signed(),
            bad_timestamps: flags & 1 != 0,
            words_dropped: flags & 2 != 0,
            lost,
            allowance: Allowance(allowance),
            announced: (announced != NONE).then_some(announced),
            damage: self.damage()?,
        })
    }

    fn damage(&mut self) -> Option<Option<Damage>> {
        let [offset, bytes, fault] = self.take()?;
        if bytes == 0 {
            return Some(None);
        }
        let fault = Fault::all().nth(fault as usize)?;
        Some(Some(Damage {
            offset,
            bytes,
            fault,
        }))
    }
}

/// Whether a timeline could have made `index` of a stream of `size` bytes. The code that reads an
/// index relies on this.
fn is_plausible(index: &Index, size: u64) -> bool {
    let (mut position, mut samples, mut offset) = (0, 0, 0);
    let is_done = |position: usize, samples: u64| {
        (index.segments.get(position)).is_some_and(|one| one.samples == samples && samples > 0)
    };
    for one in &index.extents {
        if one.segment == position + 1 && is_done(position, samples) {
            (position, samples) = (position + 1, 0);
        }
        let filled = if samples == 0 { 0 } else { one.lost };
        let fits = one.segment == position
            && filled <= LARGEST
            && one.sample == samples + filled
            && one.sample <= size.saturating_mul(32).saturating_add(1 << 20).min(LARGEST)
            && one.frames > 0
            && (1..=crate::stream::HOST_CARRY_BYTES as u64).contains(&one.frame_bytes)
            && one.offset >= offset
            && one.offset_of(one.frames) <= size;
        if !fits {
            return false;
        }
        (samples, offset) = (one.samples().end, one.offset + 1);
    }
    let ends_right = position + 1 == index.segments.len() && is_done(position, samples);
    (ends_right || index.segments.is_empty() && index.extents.is_empty())
        && index.changes.is_sorted_by_key(|change| change.segment)
        && (index.changes.last()).is_none_or(|last| last.segment < index.segments.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contract::Stream;
    use crate::store::host_decoder;
    use crate::timeline::Indexer;

    #[test]
    fn a_log_of_many_segments_grows_in_proportion_and_reads_back_whole() {
        let run = include_bytes!("../../tests/record/version-1/digital.kdi");
        let folder = tempfile::tempdir().unwrap();
        let stream = folder.path().join("digital.kdi");
        let mut log = IndexLog::create(&stream);
        let [mut logged, mut whole] = [Stream::Digital; 2].map(Indexer::new);
        for _ in 0..50 {
            let (mut decoder, mut bytes) = (host_decoder(), &run[..]);
            while let Some(event) = decoder.decode(&mut bytes, usize::MAX) {
                logged.add(event);
                whole.add(event);
            }
            log.append(&mut logged.index);
        }
        let (file, whole) = (fs::read(index_path(&stream)).unwrap(), whole.into_index());
        assert_eq!(whole.segments.len(), 50);
        assert!(file.len() < 3 * record(&whole, 0, None).len());
        assert_eq!(parse(&file).unwrap().0, whole);
        assert_eq!(log.finish(logged.into_index(), None), whole);
    }
}
