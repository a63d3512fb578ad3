//! What a capture or a recording holds, and where its gaps and damage are.

mod channels;
mod sums;

use crate::error::Error;
use crate::progress::Progress;
use crate::recording::{Input, Report};
use channels::ChannelMeter;

/// Reads and verifies all of `input`. With `channels`, it measures each amplifier channel too.
pub fn inspect(input: &Input, channels: bool, progress: Progress) -> Result<Report, Error> {
    let mut meter = channels.then(|| ChannelMeter::new(input.scale()));
    let mut report = input.survey(progress, &mut |block| {
        meter.iter_mut().try_for_each(|meter| meter.add(*block))
    })?;
    report.samples.channels = meter.map(ChannelMeter::finish);
    Ok(report)
}
