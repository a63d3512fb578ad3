//! Why a frame, or a typed view of one, is refused.

use core::fmt;

/// The contract's reasons to reject a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum RejectReason {
    /// The trailer is not the frame's CRC.
    CrcErr,
    /// The declared length is unaligned, below 40 bytes, or more than can arrive.
    BadLength,
    /// A section's length disagrees with its rows, lanes and element width.
    SectionWords,
    /// A section's lane ids do not strictly ascend.
    LaneIds,
    /// A reserved bit is set.
    ReservedBits,
    /// A cadence has a zero in it.
    TickSane,
    /// The timestamp has more than 48 bits.
    TimestampTop16,
    /// A run has a second `first_of_run` frame, whose timestamp is no later than the first's.
    FirstOfRunDup,
    /// The descriptor stride is below 8 words.
    DescWords,
    /// The header's length is unaligned, or cannot hold its contents, or passes the frame's end.
    HdrWordsFits,
    /// The section bodies pass the frame's end.
    BodyFitsFrame,
}

impl RejectReason {
    /// Every reason, in the contract's order, which is also the order of `reason as usize`.
    pub const ALL: [Self; 11] = [
        Self::CrcErr,
        Self::BadLength,
        Self::SectionWords,
        Self::LaneIds,
        Self::ReservedBits,
        Self::TickSane,
        Self::TimestampTop16,
        Self::FirstOfRunDup,
        Self::DescWords,
        Self::HdrWordsFits,
        Self::BodyFitsFrame,
    ];

    /// The contract's name for this reason.
    pub const fn token(self) -> &'static str {
        match self {
            Self::CrcErr => "crc_err",
            Self::BadLength => "bad_length",
            Self::SectionWords => "section_words",
            Self::LaneIds => "lane_ids",
            Self::ReservedBits => "reserved_bits",
            Self::TickSane => "tick_sane",
            Self::TimestampTop16 => "timestamp_top16",
            Self::FirstOfRunDup => "first_of_run_dup",
            Self::DescWords => "desc_words",
            Self::HdrWordsFits => "hdr_words_fits",
            Self::BodyFitsFrame => "body_fits_frame",
        }
    }
}

/// A rejected frame. Offsets count bytes from the start of the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Reject {
    /// The first rule that the frame breaks.
    pub reason: RejectReason,
    /// Where the frame begins.
    pub frame_offset: u64,
    /// Where the field that breaks the rule begins.
    pub offset: u64,
}

/// Why some bytes do not begin with a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum ParseError {
    /// They do not begin with the magic.
    NoAnchor,
    /// They end too soon to tell.
    Incomplete {
        /// The fewest bytes, from the frame's start, with which to try again.
        needed: usize,
    },
    /// The frame's CRC holds, but its format is not 2.
    UnknownFormat {
        /// The format that it declares.
        format: u16,
    },
    /// The frame breaks a rule of the contract.
    Rejected(Reject),
}

/// Why a valid frame has no typed view of some kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum ShapeError {
    /// It has no section of that kind.
    Missing,
    /// It has several sections of that kind.
    AmbiguousKind,
    /// The section's rows or width are not its kind's.
    BodyShape,
}

impl ShapeError {
    /// The contract's name for this error, or `missing_kind` where the contract has none.
    pub const fn token(self) -> &'static str {
        match self {
            Self::Missing => "missing_kind",
            Self::AmbiguousKind => "ambiguous_kind",
            Self::BodyShape => "body_shape",
        }
    }
}

impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            reason,
            frame_offset,
            offset,
        } = self;
        write!(
            f,
            "{} at byte {offset}, in the frame at byte {frame_offset}",
            reason.token()
        )
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoAnchor => {
                f.write_str("no frame begins here: use the stream decoder to find one")
            }
            Self::Incomplete { needed } => {
                write!(f, "the frame is cut short: it needs {needed} bytes")
            }
            Self::UnknownFormat { format } => {
                write!(f, "frame format {format} needs a newer library")
            }
            Self::Rejected(reject) => reject.fmt(f),
        }
    }
}

impl fmt::Display for ShapeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self {
            Self::Missing => "the frame has no section of that kind",
            Self::AmbiguousKind => "the frame has several sections of that kind",
            Self::BodyShape => "the section's rows or width are not those of its kind",
        };
        write!(f, "{}: {cause}", self.token())
    }
}

impl core::error::Error for Reject {}
impl core::error::Error for ParseError {}
impl core::error::Error for ShapeError {}
