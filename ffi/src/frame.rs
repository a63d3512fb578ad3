//! Frames

use core::mem::MaybeUninit;

use kdi_core::frame::{
    self, Cadence, Flags, Frame, Header, Kind, LaneId, LaneSource, ParseError, RhdMatrix, Section,
};
use kdi_core::stream::Block;

use crate::boundary::{Hidden, input};
use crate::failure::{Failure, Result, call};
use crate::status::*;
use crate::stream::breaks;

/// The timebase that all streams share. Timestamps have 48 bits, and wrap after 32 days.
pub const KDI_TICKS_PER_SECOND: u64 = 100_000_000u64;
/// Bits of kdi_header.flags.
pub const KDI_FLAG_FIRST_OF_RUN: u16 = 1;
pub const KDI_FLAG_WORDS_DROPPED: u16 = 2;
pub const KDI_FLAG_RATE_EVENT: u16 = 4;
/// The kinds of section: digital levels and amplifier samples. Unknown kinds are delivered too.
pub const KDI_KIND_ADIO_DIG: u8 = 0x10;
pub const KDI_KIND_RHD_MATRIX: u8 = 0x20;
/// Values of kdi_lane.source. It is 0 for a lane id that the contract does not assign.
pub const KDI_LANE_RHD: u8 = 1;
pub const KDI_LANE_ADIO_DIGITAL: u8 = 2;
pub const KDI_LANE_ADIO_ANALOG: u8 = 3;
/// Amplifier channel n is channel n % 32 of the lane at position n / 32.
pub const KDI_CHANNELS_PER_LANE: usize = 32;

same! {
    KDI_TICKS_PER_SECOND == frame::TICKS_PER_SECOND,
    KDI_FLAG_FIRST_OF_RUN == Flags::FIRST_OF_RUN.0,
    KDI_FLAG_WORDS_DROPPED == Flags::WORDS_DROPPED.0,
    KDI_FLAG_RATE_EVENT == Flags::RATE_EVENT.0,
    KDI_KIND_ADIO_DIG == Kind::ADIO_DIG.0,
    KDI_KIND_RHD_MATRIX == Kind::RHD_MATRIX.0,
    KDI_CHANNELS_PER_LANE == RhdMatrix::CHANNELS_PER_LANE,
}

/// The time from one frame to the next: exactly tick_num / tick_den ticks.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct kdi_cadence {
    pub tick_num: u32,
    pub tick_den: u16,
}

#[repr(C)]
pub struct kdi_header {
    pub timestamp: u64,
    pub flags: u16,
    pub run_id: u16,
    pub layout: u16,
    pub contract_rev: u16,
    /// The stride of the section descriptors. The encoder takes 0 to mean 8.
    pub desc_words: u16,
    pub reserved: [u16; 7],
}

/// Adjacent verified frames with one layout and no gap among them: a view of the bytes that they
/// came in. kdi_extract_* copies their samples out.
#[repr(C)]
pub struct kdi_block {
    pub bytes: *const u8,
    pub size: usize,
    pub frames: usize,
    /// Amplifier channels in each frame. It is 0 unless they have exactly one valid rhd_matrix.
    pub channels: usize,
    /// Frames missing just before the first, by the timestamps.
    pub lost: u64,
    /// KDI_BREAK_* bits for anything else that happened just before the first.
    pub breaks: u32,
    pub reserved: [u32; 3],
    pub opaque: MaybeUninit<[u64; 10]>,
}

#[repr(C)]
pub struct kdi_frame {
    pub header: kdi_header,
    pub sections: u32,
    /// The length of the header with its descriptors and lane ids: hdr_words * 2.
    pub header_size: u32,
    pub reserved: [u64; 2],
    /// A block of only this frame, for kdi_extract_*.
    pub block: kdi_block,
}

/// A matrix of rows by lanes values.
#[repr(C)]
pub struct kdi_section {
    /// As on the wire: row after row, little-endian, and not aligned.
    pub body: *const u8,
    pub body_size: usize,
    pub cadence: kdi_cadence,
    pub lanes: u16,
    pub rows: u16,
    pub kind: u8,
    /// 1, 16, 32 or 64.
    pub element_bits: u8,
    pub reserved: [u16; 5],
    pub opaque: MaybeUninit<[u64; 10]>,
}

/// A lane's place in the instrument, whichever other lanes are recorded.
#[repr(C)]
pub struct kdi_lane {
    pub id: u16,
    pub source: u8,
    pub slot: u8,
    /// The RHD unit, or the ADIO channel, within the slot.
    pub unit: u8,
    pub reserved: [u8; 3],
}

/// Validates the frame at the start of bytes, which need no alignment and may go on past it.
/// offset may be NULL. It is set on a reject to the byte at fault, and on KDI_ERR_INCOMPLETE to the
/// size that is needed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_frame_parse(
    bytes: *const u8,
    size: usize,
    frame: Option<&mut MaybeUninit<kdi_frame>>,
    offset: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(frame);
        // SAFETY: a buffer comes with its size.
        let parsed = Frame::parse(unsafe { input(bytes, size, "bytes") }?);
        match (parsed, offset) {
            (Err(ParseError::Rejected(reject)), Some(at)) => _ = at.write(reject.offset as usize),
            (Err(ParseError::Incomplete { needed }), Some(at)) => _ = at.write(needed),
            _ => {}
        }
        frame.write(Block::from(parsed?).into());
        Ok(())
    })
}

/// One of a block's frames, counted from 0.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_block_frame(
    block: Option<&kdi_block>,
    index: usize,
    frame: Option<&mut MaybeUninit<kdi_frame>>,
) -> kdi_status {
    call(|| {
        require!(block, frame);
        let (_, rest) = block.get()?.split_at(index);
        let only = rest.and_then(|rest| rest.split_at(1).0);
        frame.write(
            only.ok_or_else(|| Failure::not_found("frame", index))?
                .into(),
        );
        Ok(())
    })
}

/// One of a frame's sections, counted from 0.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_frame_section(
    frame: Option<&kdi_frame>,
    index: usize,
    section: Option<&mut MaybeUninit<kdi_section>>,
) -> kdi_status {
    call(|| {
        require!(frame, section);
        let found = frame.block.get()?.first().sections().nth(index);
        section.write(
            found
                .ok_or_else(|| Failure::not_found("section", index))?
                .into(),
        );
        Ok(())
    })
}

/// The frame's section of a KDI_KIND_*. It fails if there is none, or more than one.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_frame_find(
    frame: Option<&kdi_frame>,
    kind: u8,
    section: Option<&mut MaybeUninit<kdi_section>>,
) -> kdi_status {
    call(|| {
        require!(frame, section);
        section.write(frame.block.get()?.first().section(Kind(kind))?.into());
        Ok(())
    })
}

/// The lane at a position, from 0 to section->lanes - 1.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_section_lane(
    section: Option<&kdi_section>,
    position: usize,
    lane: Option<&mut MaybeUninit<kdi_lane>>,
) -> kdi_status {
    call(|| {
        require!(section, lane);
        let id = Section::reveal(&section.opaque)?.lane_id(position);
        lane.write(
            id.ok_or_else(|| Failure::not_found("lane", position))?
                .into(),
        );
        Ok(())
    })
}

/// The value at a row and a lane position, as on the wire. For samples, use kdi_extract_*.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_section_value(
    section: Option<&kdi_section>,
    row: usize,
    position: usize,
    value: Option<&mut MaybeUninit<u64>>,
) -> kdi_status {
    call(|| {
        require!(section, value);
        let found = Section::reveal(&section.opaque)?.value(row, position);
        value.write(found.ok_or_else(|| {
            Failure::not_found("value", format_args!("at row {row}, lane {position}"))
        })?);
        Ok(())
    })
}

/// Frames a second, or 0 if the cadence has a 0 in it.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_rate_hz(cadence: kdi_cadence) -> f64 {
    cadence.get().map_or(0.0, Cadence::rate_hz)
}

/// The ticks from one timestamp to another, across the wrap too. Negative if later is earlier.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_ticks_between(earlier: u64, later: u64) -> i64 {
    frame::ticks_between(earlier, later)
}

/// Rounds a burst's number of frames up until it fills whole USB reads of 16 bytes. Otherwise its
/// last bytes would stay in the device.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_aligned_burst(
    frames: u64,
    frame_size: usize,
    burst: Option<&mut MaybeUninit<u16>>,
) -> kdi_status {
    call(|| {
        require!(burst);
        let aligned = frame::aligned_burst(frames, frame_size);
        burst.write(aligned.ok_or_else(|| Failure::argument("frames", "does not fit in 16 bits"))?);
        Ok(())
    })
}

impl Hidden for Block<'_> {
    const TAG: u32 = u32::from_le_bytes(*b"kblk");
}

/// Marks the empty block of an event without frames, to tell it from a block that was never filled.
pub(crate) struct NoFrames;

impl Hidden for NoFrames {
    const TAG: u32 = u32::from_le_bytes(*b"knil");
}

impl Hidden for Section<'_> {
    const TAG: u32 = u32::from_le_bytes(*b"ksec");
}

impl kdi_block {
    /// Fills a zeroed block in place, so that firmware links no `memcpy` to move it.
    #[inline(always)]
    pub(crate) fn show(&mut self, block: &Block) {
        block.hide_in(&mut self.opaque);
        self.bytes = block.bytes().as_ptr();
        self.size = block.bytes().len();
        self.frames = block.len();
        self.lost = block.continuity().lost;
        self.breaks = breaks(block.continuity());
        self.channels = block.first().amplifier_channels();
    }

    #[inline]
    pub(crate) fn get(&self) -> Result<&Block<'_>> {
        Block::reveal(&self.opaque)
    }
}

impl kdi_cadence {
    pub(crate) fn get(self) -> Option<Cadence> {
        Cadence::new(self.tick_num, self.tick_den)
    }
}

impl From<Cadence> for kdi_cadence {
    fn from(cadence: Cadence) -> Self {
        Self {
            tick_num: cadence.tick_num(),
            tick_den: cadence.tick_den(),
        }
    }
}

impl From<Block<'_>> for kdi_block {
    #[inline(always)]
    fn from(block: Block) -> Self {
        // SAFETY: every field is an integer or a raw pointer, so zero is valid.
        let mut out: Self = unsafe { core::mem::zeroed() };
        out.show(&block);
        out
    }
}

impl From<Block<'_>> for kdi_frame {
    fn from(only: Block) -> Self {
        let frame = only.first();
        let Header {
            timestamp,
            flags: Flags(flags),
            run_id,
            layout,
            contract_rev,
            desc_words,
        } = frame.header();
        Self {
            header: kdi_header {
                timestamp,
                flags,
                run_id,
                layout,
                contract_rev,
                desc_words,
                reserved: [0; _],
            },
            sections: frame.sections().size_hint().0 as u32,
            header_size: frame.header_bytes() as u32,
            reserved: [0; _],
            block: only.into(),
        }
    }
}

impl From<Section<'_>> for kdi_section {
    fn from(section: Section) -> Self {
        Self {
            body: section.body().as_ptr(),
            body_size: section.body().len(),
            cadence: section.cadence().into(),
            lanes: section.lanes() as u16,
            rows: section.rows() as u16,
            kind: section.kind().0,
            element_bits: section.element_bits(),
            reserved: [0; _],
            opaque: section.hidden(),
        }
    }
}

impl From<LaneId> for kdi_lane {
    fn from(id: LaneId) -> Self {
        Self {
            id: id.0,
            source: id.source().map_or(0, |source| match source {
                LaneSource::Rhd => KDI_LANE_RHD,
                LaneSource::AdioDigital => KDI_LANE_ADIO_DIGITAL,
                LaneSource::AdioAnalog => KDI_LANE_ADIO_ANALOG,
            }),
            slot: id.slot(),
            unit: id.unit(),
            reserved: [0; _],
        }
    }
}
