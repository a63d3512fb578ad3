//! Detecting spikes as they come

use std::mem::MaybeUninit;
use std::time::Duration;

use kdi::frame::LaneId;
use kdi::spikes::{DetectError, Detector, Settings, Sign, node_ids};

use super::source::kdi_source;
use super::{close, given, open};
use crate::boundary::{fill, input, output, unused};
use crate::failure::{Failure, Result, call};
use crate::frame::kdi_lane;
use crate::status::*;

/// Which way a spike points. With both, a spike is one event, at its larger peak.
pub const KDI_SIGN_NEG: u32 = 0;
pub const KDI_SIGN_POS: u32 = 1;
pub const KDI_SIGN_BOTH: u32 = 2;

pub struct kdi_detector(Detector);

#[repr(C)]
#[derive(Default)]
pub struct kdi_detector_settings {
    /// The pass band. The default is 300 to 6000.
    pub low_hz: f64,
    pub high_hz: f64,
    /// How far from zero a peak must reach, in standard deviations of the noise. The default is 5.
    pub threshold: f64,
    /// Of a channel's peaks this close together, only the largest counts. The default is 1000.
    pub dead_time_us: u64,
    /// A KDI_SIGN_*.
    pub sign: u32,
    /// 1 reports each spike within 1 ms of its peak. Otherwise that takes up to 20 ms.
    pub live: u32,
    /// 1 keeps each spike's waveform.
    pub waveforms: u32,
    pub reserved: [u32; 5],
}

#[repr(C)]
pub struct kdi_spike {
    pub timestamp: u64,
    /// The lane's id * 32 + the channel in the lane.
    pub node_id: u64,
    /// The filtered signal at the peak, in codes.
    pub amplitude: f32,
    /// The channel's place in a frame.
    pub channel: u32,
    /// The place of the peak in its waveform.
    pub waveform_peak: u32,
    pub reserved: [u32; 1],
}

/// Makes a detector for a stream, given kdi_stream_lanes and the rate_hz of its layout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_detector_open(
    lanes: *const kdi_lane,
    lane_count: usize,
    rate_hz: f64,
    settings: Option<&kdi_detector_settings>,
    detector: Option<&mut MaybeUninit<*mut kdi_detector>>,
) -> kdi_status {
    open(detector, "detector", || {
        // SAFETY: a buffer comes with its size.
        let lanes = unsafe { input(lanes, lane_count, "lanes") }?;
        let nodes = node_ids(&Vec::from_iter(lanes.iter().map(|lane| LaneId(lane.id))));
        let settings = settings.unwrap_or(&Default::default()).get()?;
        Ok(kdi_detector(Detector::new(&nodes, rate_hz, &settings)?))
    })
}

/// The same for any channels, such as those of a kdi_source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_detector_open_nodes(
    node_ids: *const u64,
    channels: usize,
    rate_hz: f64,
    settings: Option<&kdi_detector_settings>,
    detector: Option<&mut MaybeUninit<*mut kdi_detector>>,
) -> kdi_status {
    open(detector, "detector", || {
        // SAFETY: a buffer comes with its size.
        let nodes = unsafe { input(node_ids, channels, "node_ids") }?;
        let settings = settings.unwrap_or(&Default::default()).get()?;
        Ok(kdi_detector(Detector::new(nodes, rate_hz, &settings)?))
    })
}

/// Takes interleaved codes and each frame's timestamp, by which it sees gaps. The spikes do not
/// depend on how the frames are divided into calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_detector_push(
    detector: Option<&mut kdi_detector>,
    codes: *const i16,
    code_count: usize,
    timestamps: *const u64,
    frames: usize,
) -> kdi_status {
    call(|| {
        require!(detector);
        // SAFETY: each buffer comes with its size.
        let (codes, timestamps) = unsafe {
            (
                input(codes, code_count, "codes")?,
                input(timestamps, frames, "timestamps")?,
            )
        };
        Ok(detector.0.push(codes, timestamps)?)
    })
}

/// Takes the rows that a source gave last, apart from the lost ones. Their ticks become the spikes'
/// timestamps. Each segment needs a detector of its own.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_detector_push_source(
    detector: Option<&mut kdi_detector>,
    source: Option<&kdi_source>,
) -> kdi_status {
    call(|| {
        require!(detector, source);
        Ok(detector.0.push_samples(&source.samples)?)
    })
}

/// Releases the last spikes, which were waiting for later frames. Call it at the end of the stream.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_detector_finish(detector: Option<&mut kdi_detector>) -> kdi_status {
    call(|| {
        require!(detector);
        detector.0.finish();
        Ok(())
    })
}

/// The earliest spike not yet taken, or KDI_END.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_detector_next(
    detector: Option<&mut kdi_detector>,
    spike: Option<&mut MaybeUninit<kdi_spike>>,
) -> kdi_status {
    call(|| {
        require!(detector, spike);
        let crossing = detector.0.pop().ok_or(Failure::END)?;
        spike.write(kdi_spike {
            timestamp: crossing.timestamp,
            node_id: crossing.node_id,
            amplitude: crossing.amplitude,
            channel: crossing.channel as u32,
            waveform_peak: detector.0.waveform_peak() as u32,
            reserved: [0; _],
        });
        Ok(())
    })
}

/// The filtered codes from 1 ms before the spike last taken to 2 ms after it, or, if live, as far
/// as is known. There are none unless the settings ask for them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_detector_waveform(
    detector: Option<&kdi_detector>,
    out: *mut f32,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(detector, count);
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, capacity, "out") }?;
        fill(detector.0.waveform().iter().copied(), out, count)
    })
}

/// How many frames were not searched: those of long gaps, and those while a live detector started.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_detector_unsearched(
    detector: Option<&kdi_detector>,
    frames: Option<&mut MaybeUninit<u64>>,
) -> kdi_status {
    call(|| {
        require!(detector, frames);
        frames.write(detector.0.unsearched_frames());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_detector_close(detector: Option<Box<kdi_detector>>) {
    close(detector);
}

impl kdi_detector_settings {
    fn get(&self) -> Result<Settings> {
        unused(&self.reserved)?;
        let default = Settings::default();
        Ok(Settings {
            low_hz: given(self.low_hz).unwrap_or(default.low_hz),
            high_hz: given(self.high_hz).unwrap_or(default.high_hz),
            threshold: given(self.threshold).unwrap_or(default.threshold),
            dead_time: given(self.dead_time_us).map_or(default.dead_time, Duration::from_micros),
            sign: match self.sign {
                KDI_SIGN_NEG => Sign::Negative,
                KDI_SIGN_POS => Sign::Positive,
                KDI_SIGN_BOTH => Sign::Both,
                _ => return Err(Failure::argument("sign", "is no KDI_SIGN_*")),
            },
            live: self.live != 0,
            waveforms: self.waveforms != 0,
        })
    }
}

impl From<DetectError> for Failure {
    fn from(error: DetectError) -> Self {
        Self::new(KDI_ERR_ARGUMENT, error)
    }
}
