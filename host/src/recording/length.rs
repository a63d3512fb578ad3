//! Ends both streams together when a recording has reached its length.

use std::time::Duration;

use super::track::Track;
use crate::frame::ticks_between;
use crate::signal::seconds;
use crate::timeline::MAX_WILD_FRAMES;

/// The timeline believes false timestamps at the start of a stream if more than
/// [`MAX_WILD_FRAMES`] agree. So the two streams' times are compared only after this many frames.
pub(super) const SETTLING_FRAMES: u64 = 4 * MAX_WILD_FRAMES as u64;
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// No stream truly begins this many seconds before the other.
const LONGEST_LEAD: f64 = 10.0;

/// Ends the samples after `frames`, and the digital stream, which began earlier, along with them.
pub(super) fn limit(samples: &mut Track, digital: &mut Track, frames: u64) {
    samples.reader.limit(frames);
    let length = frames as f64 / samples.rate_hz();
    let [sample, level] = [&mut *samples, digital].map(|track| settle(track, length));
    let lead = sample
        .zip(level)
        .map(|(sample, level)| seconds(ticks_between(level.0, sample.0)) + level.1 - sample.1);
    let lead = lead.filter(|&lead| lead > -LONGEST_LEAD).unwrap_or(0.0);
    digital.reader.limit(digital.frames_in(length + lead));
}

/// Writes the first frames, but no more than `length` seconds. It gives the tick after them, and the
/// seconds that they cover.
fn settle(track: &mut Track, length: f64) -> Option<(u64, f64)> {
    let wanted = track.frames_in(length).min(SETTLING_FRAMES);
    while let missing @ 1.. = wanted.saturating_sub(track.periods()) {
        let chunk = track.copy(missing as usize, SETTLING_TIME);
        if chunk.is_none_or(|chunk| chunk.frames == 0) {
            break;
        }
    }
    Some((track.next_tick?, track.periods() as f64 / track.rate_hz()))
}

/// Keeps false timestamps from making the digital stream run on after the last of the samples.
pub(super) fn end_digital_soon(samples: &Track, digital: &mut Track) {
    let length = samples.periods() as f64 / samples.rate_hz();
    let most = digital.frames_in(length + LONGEST_LEAD);
    let ends = samples.next_tick.zip(digital.next_tick);
    // Samples that were lost at the very end count in the length.
    let lost = samples.counts.lost.total() as f64 / samples.rate_hz();
    let is_past = ends.is_some_and(|(sample, level)| seconds(ticks_between(sample, level)) >= lost);
    if is_past || digital.counts.frames >= most {
        digital.reader.limit(digital.periods());
    }
}
