//! Detecting spikes as they come

use std::mem::MaybeUninit;
use std::time::Duration;

use kdi::frame::LaneId;
use kdi::spikes::{DetectError, Detector, Settings, node_ids};

use super::{close, given, open};
use crate::boundary::{input, unused};
use crate::failure::{Failure, Result, call};
use crate::frame::kdi_lane;
use crate::status::*;

pub struct kdi_detector(Detector);

#[repr(C)]
#[derive(Default)]
pub struct kdi_detector_settings {
    /// The pass band. The default is 300 to 6000.
    pub low_hz: f64,
    pub high_hz: f64,
    /// How far below zero a trough must reach, in standard deviations of the noise: 5.
    pub threshold: f64,
    /// Of a channel's troughs this close together, only the deepest counts: 1000.
    pub dead_time_us: u64,
    pub reserved: [u64; 4],
}

#[repr(C)]
pub struct kdi_spike {
    pub timestamp: u64,
    /// The lane's id * 32 + the channel in the lane.
    pub node_id: u64,
    /// The filtered signal at the trough, in codes.
    pub amplitude: f32,
    pub reserved: [u32; 3],
}

/// Takes a stream's lanes and its true rate.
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

/// Judges the troughs that still wait for later frames. Call it at the end of the stream.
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
            reserved: [0; _],
        });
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
        })
    }
}

impl From<DetectError> for Failure {
    fn from(error: DetectError) -> Self {
        Self::new(KDI_ERR_ARGUMENT, error)
    }
}
