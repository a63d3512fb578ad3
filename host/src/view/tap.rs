//! Some channels of a stretch of time, filtered: the source behind everything that a page shows.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::protocol::Filter;
use crate::dsp::Pipeline;
use crate::error::Error;
use crate::signal::{Channel, Samples, Segment, Signal, Source};

/// The rows of one segment, to be read from any place: a recording's, or a live stream's newest.
pub(super) trait Rows: Send + Sync {
    /// The segment, and all of its channels.
    fn signal(&self) -> &Arc<Signal>;

    /// The numbers of the rows that can be read now.
    fn range(&self) -> Range<u64>;

    /// A live stream is filtered causally, so that its newest rows show at once.
    fn is_live(&self) -> bool;

    /// Appends `columns` of those `rows` that exist yet. False if the first of them is gone.
    fn fill(
        &self,
        rows: Range<u64>,
        columns: &[usize],
        samples: &mut Samples,
    ) -> Result<bool, Error>;

    /// The times of [`range`](Self::range).
    fn times(&self) -> Range<f64> {
        let (segment, rows) = (&self.signal().segment, self.range());
        segment.seconds_of(rows.start)..segment.seconds_of(rows.end)
    }
}

/// The number of the first row at or after a time.
pub(super) fn row_at(segment: &Segment, seconds: f64) -> u64 {
    ((seconds - segment.start_seconds()) * segment.rate_hz() - 1e-3).ceil() as u64
}

/// A source of the wanted channels that the segment has.
pub(super) struct Tap {
    source: FilteredExcerpt,
    /// The place of each of its channels among the wanted ones.
    pub places: Vec<usize>,
    /// The column of each of its channels in `source`, unless that has just these.
    picks: Option<Vec<usize>>,
    input: Samples,
    /// The source's signal, and this one's.
    signals: Option<(Arc<Signal>, Arc<Signal>)>,
}

impl Tap {
    /// `times` may end at infinity, to follow a live stream.
    pub(super) fn new(
        rows: &Arc<dyn Rows>,
        wanted: &[Channel],
        filter: Filter,
        times: Range<f64>,
    ) -> Result<Self, Error> {
        let Signal { segment, channels } = &**rows.signal();
        let filters = filter.for_rate(segment.rate_hz(), rows.is_live());
        let column_of =
            |(place, wanted)| Some((place, channels.iter().position(|one| one == wanted)?));
        let (places, own): (Vec<_>, Vec<_>) =
            wanted.iter().enumerate().filter_map(column_of).unzip();
        // A reference needs the channels around those that are shown.
        let shares_lane = |column: usize| {
            own.iter()
                .any(|&one| channels[one].lane == channels[column].lane)
        };
        let columns = match filters.reference.filter(|_| !own.is_empty()) {
            Some(_) => Vec::from_iter(
                (0..channels.len()).filter(|&one| !filters.per_lane || shares_lane(one)),
            ),
            None => own.clone(),
        };
        let picks = (columns != own)
            .then(|| Vec::from_iter(own.iter().filter_map(|one| columns.binary_search(one).ok())));
        let signal = Arc::new(Signal {
            segment: segment.clone(),
            channels: Vec::from_iter(columns.iter().map(|&column| channels[column])),
        });
        let filters = if columns.is_empty() {
            Default::default()
        } else {
            filters
        };
        let margin = filters.margin(segment.rate_hz())?;
        let (available, [first, end]) = (
            rows.range(),
            [times.start, times.end].map(|time| row_at(segment, time)),
        );
        let last = match times.end.is_finite() {
            true => end
                .saturating_add(if filters.causal { 0 } else { margin })
                .min(available.end),
            false => u64::MAX,
        };
        let excerpt = Excerpt {
            wanted: first.saturating_sub(margin).max(available.start)..last,
            rows: rows.clone(),
            columns,
            signal,
        };
        Ok(Self {
            source: FilteredExcerpt {
                pipeline: (!filters.is_empty()).then(|| Pipeline::new(filters)),
                kept: first..end,
                excerpt,
            },
            places,
            picks,
            input: Samples::with_rows(CHUNK_ROWS),
            signals: None,
        })
    }

    /// Reads the next rows, and says whether there were any yet.
    pub(super) fn read_now(&mut self, samples: &mut Samples) -> Result<bool, Error> {
        Ok(self.read(samples, Duration::ZERO)? && samples.rows() > 0)
    }
}

/// Enough to make a seek in a recording cheap.
pub(super) const CHUNK_ROWS: usize = 1024;

impl Source for Tap {
    fn read(&mut self, samples: &mut Samples, timeout: Duration) -> Result<bool, Error> {
        let Some(picks) = &self.picks else {
            return self.source.read(samples, timeout);
        };
        samples.clear();
        let goes_on = self.source.read(&mut self.input, timeout)?;
        if !goes_on || self.input.rows() == 0 {
            return Ok(goes_on);
        }
        let (input, wide) = (&self.input, self.input.signal());
        self.signals.take_if(|(known, _)| !Arc::ptr_eq(known, wide));
        let (_, narrow) = self.signals.get_or_insert_with(|| {
            let channels = Vec::from_iter(picks.iter().map(|&pick| wide.channels[pick]));
            let segment = wide.segment.clone();
            (wide.clone(), Arc::new(Signal { segment, channels }))
        });
        samples.begin(narrow, input.first());
        let first = input.first();
        let gaps = input
            .gaps()
            .iter()
            .map(|gap| first + gap.start as u64..first + gap.end as u64);
        push_rows(samples, first..first + input.rows() as u64, gaps);
        copy_columns(
            input.codes(),
            wide.channels.len(),
            picks,
            samples.codes_mut(),
        );
        Ok(true)
    }
}

/// The `kept` rows of an excerpt, whose other rows only let the filters settle.
struct FilteredExcerpt {
    excerpt: Excerpt,
    pipeline: Option<Pipeline>,
    kept: Range<u64>,
}

impl Source for FilteredExcerpt {
    fn read(&mut self, samples: &mut Samples, timeout: Duration) -> Result<bool, Error> {
        let Some(pipeline) = &mut self.pipeline else {
            return self.excerpt.read(samples, timeout);
        };
        pipeline.read(samples, &mut |samples| {
            Ok(self
                .excerpt
                .read(samples, timeout)?
                .then(|| self.kept.clone()))
        })
    }
}

/// Some columns of some [`Rows`], as a source that never waits.
struct Excerpt {
    rows: Arc<dyn Rows>,
    columns: Vec<usize>,
    signal: Arc<Signal>,
    wanted: Range<u64>,
}

impl Source for Excerpt {
    fn read(&mut self, samples: &mut Samples, _: Duration) -> Result<bool, Error> {
        let Range { start, end } = self.wanted;
        samples.begin(&self.signal, start);
        let rows = start..end.min(start.saturating_add(samples.room() as u64));
        let goes_on = !rows.is_empty() && self.rows.fill(rows, &self.columns, samples)?;
        self.wanted.start += samples.rows() as u64;
        Ok(goes_on)
    }
}

/// Appends `rows` with their ticks, and leaves their codes to be written. `gaps` are in order.
pub(super) fn push_rows(
    samples: &mut Samples,
    rows: Range<u64>,
    gaps: impl Iterator<Item = Range<u64>>,
) {
    let signal = samples.signal().clone();
    let mut next = rows.start;
    let mut push = |end: u64, is_gap| {
        let end = end.clamp(next, rows.end);
        samples.push((next..end).map(|row| signal.segment.tick_of(row)), is_gap);
        next = end;
    };
    for gap in gaps.take_while(|gap| gap.start < rows.end) {
        push(gap.start, false);
        push(gap.end, true);
    }
    push(rows.end, false);
}

/// Copies `columns` of each row of `width` codes.
pub(super) fn copy_columns(codes: &[i16], width: usize, columns: &[usize], out: &mut [i16]) {
    let mut at = 0;
    for run in columns.chunk_by(|&one, &next| one + 1 == next) {
        let rows = codes
            .chunks_exact(width)
            .zip(out.chunks_exact_mut(columns.len()));
        match *run {
            [column] => rows.for_each(|(from, to)| to[at] = from[column]),
            _ => rows.for_each(|(from, to)| {
                to[at..][..run.len()].copy_from_slice(&from[run[0]..][..run.len()])
            }),
        }
        at += run.len();
    }
}
