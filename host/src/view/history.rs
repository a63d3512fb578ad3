//! The newest seconds of a live stream. A change of channels or filter fills the screen from them at
//! once, and a pause can be scrolled and zoomed.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, RwLock, RwLockReadGuard};

use super::tap::{Rows, copy_columns, push_rows};
use crate::error::Error;
use crate::signal::{Samples, Signal};

const MAX_BYTES: usize = 256 << 20;
const MAX_SECONDS: f64 = 50.0;
const SLAB_ROWS: usize = 512;
/// `range` leaves out the oldest slabs, which could be reused while a read is still in them.
const SPARE_SLABS: usize = 8;

pub(super) struct History {
    signal: Arc<Signal>,
    max_slabs: usize,
    /// All but the last are full. A frozen copy shares them.
    slabs: RwLock<VecDeque<Arc<Slab>>>,
}

/// Up to [`SLAB_ROWS`] consecutive rows.
#[derive(Clone, Default)]
struct Slab {
    rows: Range<u64>,
    codes: Vec<i16>,
    gaps: Vec<Range<u64>>,
}

impl History {
    pub(super) fn new(signal: &Arc<Signal>) -> Self {
        let by_time = (MAX_SECONDS * signal.segment.rate_hz()) as usize;
        let by_size = MAX_BYTES / (2 * signal.channels.len().max(1));
        Self {
            signal: signal.clone(),
            max_slabs: (by_time.min(by_size) / SLAB_ROWS).max(2 * SPARE_SLABS),
            slabs: RwLock::default(),
        }
    }

    /// Takes the rows that follow the last.
    pub(super) fn push(&self, samples: &Samples) {
        let (width, first) = (self.signal.channels.len(), samples.first());
        let mut slabs = self
            .slabs
            .write()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        let mut done = 0;
        while done < samples.rows() {
            let next = first + done as u64;
            if slabs
                .back()
                .is_none_or(|slab| slab.codes.len() == SLAB_ROWS * width)
            {
                let is_full = slabs.len() >= self.max_slabs;
                let oldest = slabs.pop_front_if(|_| is_full).and_then(Arc::into_inner);
                let mut codes = oldest.map(|slab| slab.codes).unwrap_or_default();
                codes.clear();
                codes.reserve_exact(SLAB_ROWS * width);
                let (rows, gaps) = (next..next, Vec::new());
                slabs.push_back(Arc::new(Slab { rows, codes, gaps }));
            }
            let last = slabs.len() - 1;
            let slab = Arc::make_mut(&mut slabs[last]);
            let end = samples
                .rows()
                .min(done + SLAB_ROWS - slab.codes.len() / width);
            slab.codes
                .extend_from_slice(&samples.codes()[done * width..end * width]);
            slab.rows.end = first + end as u64;
            let gaps = samples
                .gaps()
                .iter()
                .map(|gap| gap.start.max(done)..gap.end.min(end));
            let gaps = gaps.filter(|gap| !gap.is_empty());
            slab.gaps
                .extend(gaps.map(|gap| first + gap.start as u64..first + gap.end as u64));
            done = end;
        }
    }

    /// A copy that no longer moves on.
    pub(super) fn freeze(&self) -> Self {
        Self {
            signal: self.signal.clone(),
            max_slabs: self.max_slabs,
            slabs: self.slabs().clone().into(),
        }
    }

    fn slabs(&self) -> RwLockReadGuard<'_, VecDeque<Arc<Slab>>> {
        self.slabs
            .read()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

impl Rows for History {
    fn signal(&self) -> &Arc<Signal> {
        &self.signal
    }

    fn range(&self) -> Range<u64> {
        let slabs = self.slabs();
        let oldest = slabs.get((slabs.len() + SPARE_SLABS).saturating_sub(self.max_slabs));
        oldest
            .zip(slabs.back())
            .map_or(0..0, |(oldest, newest)| oldest.rows.start..newest.rows.end)
    }

    fn is_live(&self) -> bool {
        true
    }

    fn fill(
        &self,
        rows: Range<u64>,
        columns: &[usize],
        samples: &mut Samples,
    ) -> Result<bool, Error> {
        let slabs = self.slabs();
        let Some(slab) = slabs.get(slabs.partition_point(|slab| slab.rows.end <= rows.start))
        else {
            return Ok(true);
        };
        let Some(skipped) = rows.start.checked_sub(slab.rows.start) else {
            return Ok(false);
        };
        let width = self.signal.channels.len();
        push_rows(
            samples,
            rows.start..rows.end.min(slab.rows.end),
            slab.gaps.iter().cloned(),
        );
        copy_columns(
            &slab.codes[skipped as usize * width..],
            width,
            columns,
            samples.codes_mut(),
        );
        Ok(true)
    }
}
