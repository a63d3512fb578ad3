//! Filters, spike detection and channel health, for any [`Source`](crate::signal::Source).
//!
//! The kernels work on groups of 32 channels, one vector across each. Whatever they do in blocks,
//! they do in blocks at fixed positions on the recording's clock. So no result depends on the size
//! of a chunk, or on where a part begins.

mod band;
mod butterworth;
mod decimate;
pub(crate) mod detect;
mod filtered;
mod filters;
mod health;
mod median;
mod notch;
mod reference;
mod shards;
mod spread;
mod stage;
mod stretch;
mod vector;

pub use filtered::Filtered;
pub(crate) use filtered::Pipeline;
pub use filters::{Band, Filters, Reference};
pub(crate) use health::channel_table;
pub use health::{ChannelReport, Health};

use crate::signal::{Channel, Origin, Samples, Segment, Signal};

/// The amplifier channels, which come first in every source.
fn amplifiers(signal: &Signal) -> &[Channel] {
    let is_amplifier = |channel: &&Channel| matches!(channel.origin, Origin::Amplifier(_));
    &signal.channels[..signal.channels.iter().take_while(is_amplifier).count()]
}

/// The position of a segment's first sample: the periods from the recording's first.
pub(crate) fn origin(segment: &Segment) -> i64 {
    segment.cadence.periods(segment.start_ticks.max(0) as u64) as i64
}

/// The position of a chunk's first row.
fn position(samples: &Samples) -> i64 {
    origin(&samples.signal().segment) + samples.first() as i64
}

/// Each run of a chunk's rows without a gap: its position, its codes and its ticks.
fn intact_runs(samples: &Samples) -> impl Iterator<Item = (i64, &[i16], &[u64])> {
    samples.intact().map(|rows| {
        let width = samples.signal().channels.len();
        (
            position(samples) + rows.start as i64,
            &samples.codes()[rows.start * width..rows.end * width],
            bytemuck::cast_slice(&samples.ticks()[rows]),
        )
    })
}
