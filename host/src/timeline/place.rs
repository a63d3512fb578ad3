//! What the timeline says of the frames that it places.

use crate::frame::RejectReason;
use crate::stream::Continuity;

/// Where some frames lie in their stream and in time, and what came just before them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The byte offset of the first frame in the stream.
    pub offset: u64,
    /// That frame's number in its segment.
    pub sample: u64,
    /// Its time, or the time at which it was due if its timestamp is false.
    pub tick: i64,
    /// It is the first of a segment. Frames lost before it are then not filled.
    pub begins_segment: bool,
    /// Its layout is not that of the frame before.
    pub layout_changed: bool,
    /// Its timestamp is false. It is then the only frame of its block.
    pub bad_timestamp: bool,
    /// The frames lost just before it, and what else happened there.
    pub continuity: Continuity,
    /// The unusable bytes between it and the frame before.
    pub damage: Option<Damage>,
    /// Its timestamp, true or false, wrapped around. After that, the decoder accepts a
    /// `first_of_run` flag at any time.
    pub(super) timestamp_wrapped: bool,
}

impl Place {
    pub(super) fn at(offset: u64, damage: Option<Damage>) -> Self {
        Self {
            offset,
            damage,
            ..Self::default()
        }
    }
}

/// Bytes that are part of no usable frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage {
    /// Where they begin in the stream.
    pub offset: u64,
    /// The number of bytes.
    pub bytes: u64,
    /// What is wrong with the first of them.
    pub fault: Fault,
}

/// What is wrong with damaged bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// They do not begin like a frame.
    Noise,
    /// They are a frame that breaks a rule of the contract.
    Rejected(RejectReason),
    /// They are a valid frame whose rows are not those of its kind.
    Misshapen,
    /// They are an unfinished frame at the end of the file.
    CutFrame,
    /// They were recorded, and the file no longer has them.
    Missing,
}

impl Fault {
    /// Its name in JSON.
    pub fn token(self) -> &'static str {
        match self {
            Self::Noise => "noise",
            Self::Rejected(reason) => reason.token(),
            Self::Misshapen => "body_shape",
            Self::CutFrame => "cut_frame",
            Self::Missing => "missing",
        }
    }

    /// Every fault, in an order that index files rely on.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let own = [Self::Noise, Self::Misshapen, Self::CutFrame, Self::Missing];
        own.into_iter().chain(RejectReason::ALL.map(Self::Rejected))
    }
}
