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
const PAGE_ROWS: usize = 512;
/// The oldest pages are not offered, so that a read that starts there is not overtaken.
const SPARE_PAGES: usize = 8;

pub(super) struct History {
    signal: Arc<Signal>,
    max_pages: usize,
    /// All but the last are full. A frozen copy shares them.
    pages: RwLock<VecDeque<Arc<Page>>>,
}

#[derive(Clone, Default)]
struct Page {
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
            max_pages: (by_time.min(by_size) / PAGE_ROWS).max(2 * SPARE_PAGES),
            pages: RwLock::default(),
        }
    }

    /// Takes the rows that follow the last.
    pub(super) fn push(&self, samples: &Samples) {
        let (width, first) = (self.signal.channels.len(), samples.first());
        let mut pages = self
            .pages
            .write()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        let mut done = 0;
        while done < samples.rows() {
            let next = first + done as u64;
            if pages
                .back()
                .is_none_or(|page| page.codes.len() == PAGE_ROWS * width)
            {
                let is_full = pages.len() >= self.max_pages;
                let oldest = pages.pop_front_if(|_| is_full).and_then(Arc::into_inner);
                let mut codes = oldest.map(|page| page.codes).unwrap_or_default();
                codes.clear();
                codes.reserve_exact(PAGE_ROWS * width);
                let (rows, gaps) = (next..next, Vec::new());
                pages.push_back(Arc::new(Page { rows, codes, gaps }));
            }
            let last = pages.len() - 1;
            let page = Arc::make_mut(&mut pages[last]);
            let end = samples
                .rows()
                .min(done + PAGE_ROWS - page.codes.len() / width);
            page.codes
                .extend_from_slice(&samples.codes()[done * width..end * width]);
            page.rows.end = first + end as u64;
            let gaps = samples
                .gaps()
                .iter()
                .map(|gap| gap.start.max(done)..gap.end.min(end));
            let gaps = gaps.filter(|gap| !gap.is_empty());
            page.gaps
                .extend(gaps.map(|gap| first + gap.start as u64..first + gap.end as u64));
            done = end;
        }
    }

    /// A copy that no longer moves on.
    pub(super) fn freeze(&self) -> Self {
        Self {
            signal: self.signal.clone(),
            max_pages: self.max_pages,
            pages: self.pages().clone().into(),
        }
    }

    fn pages(&self) -> RwLockReadGuard<'_, VecDeque<Arc<Page>>> {
        self.pages
            .read()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

impl Rows for History {
    fn signal(&self) -> &Arc<Signal> {
        &self.signal
    }

    fn range(&self) -> Range<u64> {
        let pages = self.pages();
        let oldest = pages.get((pages.len() + SPARE_PAGES).saturating_sub(self.max_pages));
        oldest
            .zip(pages.back())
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
        let pages = self.pages();
        let Some(page) = pages.get(pages.partition_point(|page| page.rows.end <= rows.start))
        else {
            return Ok(true);
        };
        let Some(skipped) = rows.start.checked_sub(page.rows.start) else {
            return Ok(false);
        };
        let width = self.signal.channels.len();
        push_rows(
            samples,
            rows.start..rows.end.min(page.rows.end),
            page.gaps.iter().cloned(),
        );
        copy_columns(
            &page.codes[skipped as usize * width..],
            width,
            columns,
            samples.codes_mut(),
        );
        Ok(true)
    }
}
