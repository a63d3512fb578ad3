//! A borrowed, validated view of one format 2 frame, and the encoder that makes such frames.

pub(crate) mod compact;
mod encode;
mod error;
mod kinds;
mod section;
mod time;
pub(crate) mod validate;
pub(crate) mod wire;

use core::ops::BitOr;

pub use crate::crc::{Crc, SoftwareCrc};
pub use encode::{
    EncodeError, SamplesSpec, SectionSpec, Values, encode, encode_samples, encode_with_crc, seal,
};
pub use error::{ParseError, Reject, RejectReason, ShapeError};
pub use kinds::{AdioDig, Aux, Kind, LaneId, LaneSource, RhdMatrix};
pub use section::{Section, Sections};
pub use time::{Cadence, TICKS_PER_SECOND, TIMESTAMP_MODULUS, ticks_between};
use wire::{descriptor, header, u8_at, u16_at, u64_at};

/// The `flags` field of a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Flags(pub u16);

impl Flags {
    /// No flag.
    pub const NONE: Self = Self(0);
    /// The stream starts, or starts again, with this frame.
    pub const FIRST_OF_RUN: Self = Self(1);
    /// The device dropped data before this frame.
    pub const WORDS_DROPPED: Self = Self(2);
    /// The cadence changes at this frame.
    pub const RATE_EVENT: Self = Self(4);

    const KNOWN: u16 = Self::FIRST_OF_RUN.0 | Self::WORDS_DROPPED.0 | Self::RATE_EVENT.0;

    /// Whether every one of `flags` is set.
    #[inline]
    pub const fn contains(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The fields of a frame's header that do not follow from its sections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Header {
    /// Ticks of the shared timebase, in 48 bits.
    pub timestamp: u64,
    /// What happened at this frame.
    pub flags: Flags,
    /// The device-wide epoch that the timestamp counts from.
    pub run_id: u16,
    /// The device's opaque name for this arrangement of sections.
    pub layout: u16,
    /// The contract minor that the device implements.
    pub contract_rev: u16,
    /// The stride of the section descriptors, in 16-bit words.
    pub desc_words: u16,
}

impl Default for Header {
    /// An unflagged frame of contract 0.7, at time 0.
    fn default() -> Self {
        Self {
            timestamp: 0,
            flags: Flags::NONE,
            run_id: 0,
            layout: 0,
            contract_rev: 7,
            desc_words: wire::MIN_DESC_WORDS,
        }
    }
}

/// A frame that keeps every rule of the contract, borrowed from the caller's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Frame<'a> {
    bytes: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Validates the frame at the start of `bytes`, which need no alignment and may go on past it.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ParseError> {
        validate::frame_at_start(bytes).map(Self::already_validated)
    }

    #[inline]
    pub(crate) fn already_validated(bytes: &'a [u8]) -> Self {
        Self { bytes }
    }

    /// The whole frame, as on the wire.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The length of the header with its descriptors, lane ids and padding: `hdr_words * 2`.
    #[inline]
    pub fn header_bytes(&self) -> usize {
        wire::words_at(self.bytes, header::HDR_WORDS)
    }

    /// Ticks of the shared timebase, in 48 bits.
    #[inline]
    pub fn timestamp(&self) -> u64 {
        u64_at(self.bytes, header::TIMESTAMP)
    }

    /// The header's fields.
    #[inline]
    pub fn header(&self) -> Header {
        Header {
            timestamp: self.timestamp(),
            flags: Flags(u16_at(self.bytes, header::FLAGS)),
            run_id: u16_at(self.bytes, header::RUN_ID),
            layout: u16_at(self.bytes, header::LAYOUT),
            contract_rev: u16_at(self.bytes, header::CONTRACT_REV),
            desc_words: u16_at(self.bytes, header::DESC_WORDS),
        }
    }

    /// Every section, of known kind or not.
    #[inline]
    pub fn sections(&self) -> Sections<'a> {
        Sections::of(self.bytes)
    }

    /// The only section of a kind.
    #[inline]
    pub fn section(&self, kind: Kind) -> Result<Section<'a>, ShapeError> {
        let mut only = None;
        for section in self.sections() {
            if section.kind() == kind && only.replace(section).is_some() {
                return Err(ShapeError::AmbiguousKind);
            }
        }
        only.ok_or(ShapeError::Missing)
    }

    /// The only `rhd_matrix` section.
    #[inline]
    pub fn rhd_matrix(&self) -> Result<RhdMatrix<'a>, ShapeError> {
        self.section(Kind::RHD_MATRIX)?.try_into()
    }

    /// The only `adio_dig` section.
    #[inline]
    pub fn adio_dig(&self) -> Result<AdioDig<'a>, ShapeError> {
        self.section(Kind::ADIO_DIG)?.try_into()
    }

    /// The cadence by which loss is counted: that of the first `rhd_matrix` section, else of the
    /// first `adio_dig`, else of the first section. A frame without sections has none.
    #[inline]
    pub fn cadence(&self) -> Option<Cadence> {
        self.cadence_and_unknown_kinds().0
    }

    /// The cadence, and how many sections are of unknown kind. The decoder needs both.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn cadence_and_unknown_kinds(&self) -> (Option<Cadence>, usize) {
        let (mut best, mut timed, mut unknown) = (0, None, 0);
        for fields in self.descriptors() {
            let rank = match Kind(u8_at(fields, descriptor::KIND)) {
                Kind::RHD_MATRIX => 3,
                Kind::ADIO_DIG => 2,
                _ => 1,
            };
            unknown += usize::from(rank == 1);
            if rank > best {
                (best, timed) = (rank, Some(fields));
            }
        }
        (timed.and_then(section::cadence_of), unknown)
    }

    /// The channels of [`rhd_matrix`](Self::rhd_matrix), or 0 where that fails. It is quicker.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn amplifier_channels(&self) -> usize {
        let mut only = None;
        for fields in self.descriptors() {
            let kind = Kind(u8_at(fields, descriptor::KIND));
            if kind == Kind::RHD_MATRIX && only.replace(fields).is_some() {
                return 0;
            }
        }
        let is_well_shaped = |fields: &&[u8; _]| {
            u8_at(*fields, descriptor::DFLAGS) == descriptor::WIDTH_16
                && usize::from(u16_at(*fields, descriptor::ROWS)) == RhdMatrix::ROWS
        };
        only.filter(is_well_shaped).map_or(0, |fields| {
            usize::from(u16_at(fields, descriptor::N_LANES)) * RhdMatrix::CHANNELS_PER_LANE
        })
    }

    /// The sections' descriptors alone, which take far less code to walk than the sections.
    #[inline]
    fn descriptors(&self) -> impl Iterator<Item = &'a [u8; wire::DESCRIPTOR_BYTES]> + use<'a> {
        let (mut left, mut stride, mut rest) = (0, 0, &[][..]);
        if let Some((fields, after)) = self.bytes.split_first_chunk::<{ wire::HEADER_BYTES }>() {
            left = usize::from(u16_at(fields, header::N_SECTIONS));
            (stride, rest) = (wire::words_at(fields, header::DESC_WORDS), after);
        }
        core::iter::from_fn(move || {
            left = left.checked_sub(1)?;
            let fields = rest.first_chunk()?;
            rest = rest.get(stride..)?;
            Some(fields)
        })
    }
}

/// Rounds a burst of `frames` up until it fills whole USB3 reads of 16 bytes. Otherwise its last
/// bytes would stay in the device. `None` if the 16-bit burst register cannot hold the result.
pub fn aligned_burst(frames: u64, frame_bytes: usize) -> Option<u16> {
    let step = 16 >> frame_bytes.trailing_zeros().min(4);
    frames.checked_next_multiple_of(step)?.try_into().ok()
}
