//! One section of a frame, of any kind and element width.

use super::wire::{self, descriptor, header, span, u8_at, u16_at, u32_at, u64_at, words_at};
use super::{Cadence, Kind, LaneId};

/// A matrix of `rows` by `lanes` values, borrowed from a validated frame.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Section<'a> {
    kind: Kind,
    element_bits: u8,
    rows: u16,
    cadence: Cadence,
    lane_ids: &'a [u8],
    body: &'a [u8],
    body_at: usize,
}

impl<'a> Section<'a> {
    /// What the section holds.
    #[inline]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The number of lanes.
    #[inline]
    pub fn lanes(&self) -> usize {
        self.lane_ids.len() / 2
    }

    /// The id of the lane at a position.
    #[inline]
    pub fn lane_id(&self, position: usize) -> Option<LaneId> {
        let id = self.lane_ids.as_chunks().0.get(position)?;
        Some(LaneId(u16::from_le_bytes(*id)))
    }

    /// The lanes' ids by position. They strictly ascend.
    #[inline]
    pub fn lane_ids(&self) -> impl ExactSizeIterator<Item = LaneId> + Clone + use<'a> {
        self.lane_ids
            .as_chunks()
            .0
            .iter()
            .map(|id| LaneId(u16::from_le_bytes(*id)))
    }

    /// The number of rows, which the contract calls `words_per_lane`.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows.into()
    }

    /// 1, 16, 32 or 64.
    #[inline]
    pub fn element_bits(&self) -> u8 {
        self.element_bits
    }

    /// The time from this section to the same one in the next frame.
    #[inline]
    pub fn cadence(&self) -> Cadence {
        self.cadence
    }

    /// The values as on the wire: row after row, little-endian, each row whole 16-bit words.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// The value at a row and a lane position.
    #[inline]
    pub fn value(&self, row: usize, lane: usize) -> Option<u64> {
        if row >= self.rows() || lane >= self.lanes() {
            return None;
        }
        let element = row * self.lanes() + lane;
        Some(match self.element_bits {
            1 => {
                let word = row * self.lanes().div_ceil(16) + lane / 16;
                (u16_at(self.body, word * 2) >> (lane % 16) & 1).into()
            }
            16 => u16_at(self.body, element * 2).into(),
            32 => u32_at(self.body, element * 4).into(),
            _ => u64_at(self.body, element * 8),
        })
    }

    /// Where the body begins in its frame.
    #[inline]
    pub(crate) fn body_at(&self) -> usize {
        self.body_at
    }
}

/// The sections of a frame, in order.
#[derive(Clone, Debug)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Sections<'a> {
    frame: &'a [u8],
    remaining: usize,
    descriptor_at: usize,
    ids_at: usize,
    body_at: usize,
}

impl<'a> Sections<'a> {
    #[inline]
    pub(super) fn of(frame: &'a [u8]) -> Self {
        let remaining = usize::from(u16_at(frame, header::N_SECTIONS));
        Self {
            frame,
            remaining,
            descriptor_at: wire::HEADER_BYTES,
            ids_at: wire::HEADER_BYTES + remaining * words_at(frame, header::DESC_WORDS),
            body_at: words_at(frame, header::HDR_WORDS),
        }
    }
}

impl<'a> Iterator for Sections<'a> {
    type Item = Section<'a>;

    #[inline]
    fn next(&mut self) -> Option<Section<'a>> {
        use descriptor::*;

        self.remaining = self.remaining.checked_sub(1)?;
        let fields: &[u8; wire::DESCRIPTOR_BYTES] =
            self.frame.get(self.descriptor_at..)?.first_chunk()?;
        let section = Section {
            kind: Kind(u8_at(fields, KIND)),
            element_bits: wire::element_bits(u8_at(fields, DFLAGS)),
            rows: u16_at(fields, ROWS),
            cadence: cadence_of(fields)?,
            lane_ids: span(self.frame, self.ids_at, words_at(fields, N_LANES)),
            body: span(self.frame, self.body_at, words_at(fields, SECTION_WORDS)),
            body_at: self.body_at,
        };
        self.descriptor_at += words_at(self.frame, header::DESC_WORDS);
        self.ids_at += section.lane_ids.len();
        self.body_at += section.body.len();
        Some(section)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Sections<'_> {}

#[inline]
pub(super) fn cadence_of(fields: &[u8; wire::DESCRIPTOR_BYTES]) -> Option<Cadence> {
    Cadence::new(
        u32_at(fields, descriptor::TICK_NUM),
        u16_at(fields, descriptor::TICK_DEN),
    )
}
