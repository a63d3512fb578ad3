//! What a stream's frames hold.

use crate::contract::{Rate, Stream};
use crate::frame::{Cadence, Frame, Kind, LaneId, RhdMatrix, Section, ShapeError};

/// What a stream's frames hold, as they themselves declare.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The lanes in order. Amplifier channel `n` is channel `n % 32` of lane `n / 32`, and bit `n`
    /// of a digital word is lane `n`.
    pub lane_ids: Vec<LaneId>,
    /// The amplifier channels or digital lines in a frame.
    pub channels: usize,
    /// The time from one frame to the next. [`Cadence::rate_hz`] is the true sample rate.
    pub cadence: Cadence,
    /// The size of a frame on the wire.
    pub frame_bytes: usize,
    pub(crate) stream: Stream,
    /// Why these frames cannot be copied into arrays, if they cannot.
    pub(crate) misshapen: Option<ShapeError>,
    descriptors: Vec<u8>,
}

impl Layout {
    /// The layout of `frame`, unless it has no section of that stream's kind.
    pub(crate) fn of(frame: &Frame, stream: Stream) -> Option<Self> {
        let cadence = Self::sections(frame, stream).next()?.cadence();
        let sections = Self::sections(frame, stream);
        let lane_ids: Vec<_> = sections.flat_map(|section| section.lane_ids()).collect();
        let channels_per_lane = match stream {
            Stream::Samples => RhdMatrix::CHANNELS_PER_LANE,
            Stream::Digital => 1,
        };
        Some(Self {
            channels: lane_ids.len() * channels_per_lane,
            lane_ids,
            cadence,
            frame_bytes: frame.bytes().len(),
            stream,
            misshapen: Self::shape_error(frame, stream),
            descriptors: descriptors(frame).to_vec(),
        })
    }

    /// For a stream that has no frame yet.
    pub(crate) fn without_lanes(stream: Stream) -> Self {
        let (tick_num, tick_den) = Rate::DEFAULT.board_period();
        Self {
            lane_ids: Vec::new(),
            channels: 0,
            cadence: Cadence::new(tick_num, tick_den).expect("no rate has a period of 0"),
            frame_bytes: 1,
            stream,
            misshapen: None,
            descriptors: Vec::new(),
        }
    }

    /// Whether `frame` has exactly this layout.
    pub(crate) fn describes(&self, frame: &Frame) -> bool {
        self.frame_bytes == frame.bytes().len() && self.descriptors == descriptors(frame)
    }

    /// Whether both have one cadence, shape and set of lanes, whatever other sections they hold.
    pub(crate) fn has_signal_of(&self, other: &Self) -> bool {
        (self.cadence, &self.lane_ids, self.misshapen)
            == (other.cadence, &other.lane_ids, other.misshapen)
    }

    /// The sections of `frame` that belong to `stream`.
    pub(crate) fn sections<'a>(
        frame: &Frame<'a>,
        stream: Stream,
    ) -> impl Iterator<Item = Section<'a>> + use<'a> {
        let kind = match stream {
            Stream::Samples => Kind::RHD_MATRIX,
            Stream::Digital => Kind::ADIO_DIG,
        };
        frame.sections().filter(move |one| one.kind() == kind)
    }

    /// Why the data of `stream` in `frame` cannot be copied into arrays, if it cannot.
    pub(crate) fn shape_error(frame: &Frame, stream: Stream) -> Option<ShapeError> {
        match (stream, frame.rhd_matrix()) {
            (Stream::Samples, Ok(matrix)) => (matrix.lanes() == 0).then_some(ShapeError::BodyShape),
            (Stream::Samples, Err(error)) => Some(error),
            (Stream::Digital, _) => frame.adio_dig().err(),
        }
    }
}

/// The section descriptors and lane ids, which follow the fixed header.
fn descriptors<'a>(frame: &Frame<'a>) -> &'a [u8] {
    const FIXED_HEADER_BYTES: usize = 32;
    &frame.bytes()[FIXED_HEADER_BYTES..frame.header_bytes()]
}
