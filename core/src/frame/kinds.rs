//! What lanes and rows mean in the two published kinds of section.

use core::ops::Deref;

use super::{Section, ShapeError, wire};

/// What a section holds. Codes that this library does not know are kept as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Kind(pub u8);

impl Kind {
    /// Digital input levels.
    pub const ADIO_DIG: Self = Self(0x10);
    /// Amplifier and auxiliary samples.
    pub const RHD_MATRIX: Self = Self(0x20);

    /// The contract's name for this kind, if it has one.
    #[inline]
    pub const fn name(self) -> Option<&'static str> {
        match self {
            Self::ADIO_DIG => Some("adio_dig"),
            Self::RHD_MATRIX => Some("rhd_matrix"),
            _ => None,
        }
    }
}

/// Names a lane by its place in the instrument, whichever other lanes are recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct LaneId(pub u16);

/// The hardware behind a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum LaneSource {
    /// An RHD amplifier chip.
    Rhd,
    /// A digital channel of an ADIO module.
    AdioDigital,
    /// An analog channel of an ADIO module.
    AdioAnalog,
}

impl LaneId {
    /// The hardware behind the lane, if the contract assigns its id.
    pub const fn source(self) -> Option<LaneSource> {
        match self.0 >> 12 {
            0 => Some(LaneSource::Rhd),
            1 => Some(LaneSource::AdioDigital),
            2 => Some(LaneSource::AdioAnalog),
            _ => None,
        }
    }

    /// The module slot.
    pub const fn slot(self) -> u8 {
        (self.0 >> 4) as u8
    }

    /// The RHD unit, or the ADIO channel, within the slot.
    pub const fn unit(self) -> u8 {
        (self.0 & 0xf) as u8
    }
}

/// One timestep of every RHD lane.
///
/// The chip answers each command during the next, so the rows are rotated by one: row 0 is the
/// previous timestep's auxiliary ADC, and amplifier channel `n` is in row `n + 1`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct RhdMatrix<'a>(Section<'a>);

/// The auxiliary results of one RHD lane in one frame, as unsigned codes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
#[repr(C)]
pub struct Aux {
    /// The temperature sensor, at this frame's time.
    pub temperature: u16,
    /// The supply voltage, at this frame's time.
    pub supply: u16,
    /// The auxiliary ADC, one period before this frame's time.
    pub previous_adc: u16,
}

impl<'a> RhdMatrix<'a> {
    /// Amplifier channels in a lane.
    pub const CHANNELS_PER_LANE: usize = 32;
    /// Rows in the section.
    pub const ROWS: usize = 35;
    /// The row of the previous timestep's auxiliary ADC.
    pub const PREVIOUS_ADC_ROW: usize = 0;
    /// The row of amplifier channel 0, which the others follow.
    pub const FIRST_AMPLIFIER_ROW: usize = 1;
    /// The row of the temperature sensor.
    pub const TEMPERATURE_ROW: usize = 33;
    /// The row of the supply voltage.
    pub const SUPPLY_ROW: usize = 34;
    /// The amplifier code for 0 V.
    pub const MIDPOINT: u16 = 0x8000;

    /// Microvolts per amplifier code, for the RHD2000. The contract publishes no scales.
    pub const AMPLIFIER_MICROVOLTS: f64 = 0.195;
    /// Microvolts per auxiliary ADC code, for the RHD2000.
    pub const ADC_MICROVOLTS: f64 = 37.4;
    /// Microvolts per supply code, for the RHD2000.
    pub const SUPPLY_MICROVOLTS: f64 = 74.8;

    /// The length of a frame that holds only this section, as today's devices send it.
    pub const fn frame_bytes(lanes: u16) -> usize {
        lone_section_frame_bytes(lanes, lanes as usize * Self::ROWS)
    }

    /// The number of amplifier channels, over all lanes.
    #[inline]
    pub fn channels(&self) -> usize {
        self.lanes() * Self::CHANNELS_PER_LANE
    }

    /// The signed sample of channel `lane position * 32 + channel in the lane`.
    #[inline]
    pub fn sample(&self, channel: usize) -> Option<i16> {
        let row = Self::FIRST_AMPLIFIER_ROW + channel % Self::CHANNELS_PER_LANE;
        let code = self.value(row, channel / Self::CHANNELS_PER_LANE)?;
        Some(Self::signed(code as u16))
    }

    /// The auxiliary results of the lane at a position.
    #[inline]
    pub fn aux(&self, lane: usize) -> Option<Aux> {
        Some(Aux {
            temperature: self.value(Self::TEMPERATURE_ROW, lane)? as u16,
            supply: self.value(Self::SUPPLY_ROW, lane)? as u16,
            previous_adc: self.value(Self::PREVIOUS_ADC_ROW, lane)? as u16,
        })
    }

    #[inline]
    pub(crate) fn signed(code: u16) -> i16 {
        (code ^ Self::MIDPOINT).cast_signed()
    }
}

/// The levels of up to 16 digital lines, latched at the frame's timestamp.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct AdioDig<'a>(Section<'a>);

impl AdioDig<'_> {
    /// The most lines that the section may have.
    pub const MAX_LINES: usize = 16;

    /// The length of a frame that holds only this section, as today's devices send it.
    pub const fn frame_bytes(lines: u16) -> usize {
        lone_section_frame_bytes(lines, lines.div_ceil(16) as usize)
    }

    /// Every level: bit `n` is the line at position `n`, and the bits past the last line are 0.
    #[inline]
    pub fn word(&self) -> u16 {
        wire::u16_at(self.body(), 0) & self.line_mask()
    }

    #[inline]
    pub(crate) fn line_mask(&self) -> u16 {
        ((1u32 << self.lanes()) - 1) as u16
    }
}

const fn lone_section_frame_bytes(lanes: u16, body_words: usize) -> usize {
    let header = wire::HEADER_BYTES + (wire::MIN_DESC_WORDS as usize + lanes as usize) * 2;
    wire::aligned(wire::aligned(header) + body_words * 2 + wire::TRAILER_BYTES)
}

impl<'a> TryFrom<Section<'a>> for RhdMatrix<'a> {
    type Error = ShapeError;

    #[inline]
    fn try_from(section: Section<'a>) -> Result<Self, ShapeError> {
        match (section.kind(), section.rows(), section.element_bits()) {
            (Kind::RHD_MATRIX, Self::ROWS, 16) => Ok(Self(section)),
            (Kind::RHD_MATRIX, ..) => Err(ShapeError::BodyShape),
            _ => Err(ShapeError::Missing),
        }
    }
}

impl<'a> TryFrom<Section<'a>> for AdioDig<'a> {
    type Error = ShapeError;

    #[inline]
    fn try_from(section: Section<'a>) -> Result<Self, ShapeError> {
        match (
            section.kind(),
            section.rows(),
            section.element_bits(),
            section.lanes(),
        ) {
            (Kind::ADIO_DIG, 1, 1, ..=Self::MAX_LINES) => Ok(Self(section)),
            (Kind::ADIO_DIG, ..) => Err(ShapeError::BodyShape),
            _ => Err(ShapeError::Missing),
        }
    }
}

impl<'a> Deref for RhdMatrix<'a> {
    type Target = Section<'a>;

    #[inline]
    fn deref(&self) -> &Section<'a> {
        &self.0
    }
}

impl<'a> Deref for AdioDig<'a> {
    type Target = Section<'a>;

    #[inline]
    fn deref(&self) -> &Section<'a> {
        &self.0
    }
}
