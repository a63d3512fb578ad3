//! Recording
//!
//! Both streams go to a folder, on threads of the library, while commands still work. To replay it,
//! open the link "replay:FOLDER".

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::time::Duration;

use kdi::recording::{RecordOptions, Recorder, Status};

use super::device::kdi_device;
use super::stream::{kdi_loss, lanes};
use super::{given, open, timeout};
use crate::boundary::{string, unused};
use crate::failure::{Failure, Result, call};
use crate::status::*;

pub struct kdi_recorder(Recorder);

#[repr(C)]
#[derive(Default)]
pub struct kdi_recorder_settings {
    /// The length in device time. The default is until it is stopped.
    pub seconds: f64,
    /// As in kdi_stream_settings, but the default buffer is 10000.
    pub lanes: u32,
    pub buffer_ms: u32,
    /// Bit n makes both channels of slot n digital inputs. No other pin's mode is touched.
    pub ttl_slots: u8,
    pub reserved: [u8; 31],
}

#[repr(C)]
pub struct kdi_progress {
    /// The device time that the samples cover, and the frames of them that are written.
    pub seconds: f64,
    pub frames: u64,
    pub channels: usize,
    /// Of both streams.
    pub bytes: u64,
    pub lost: kdi_loss,
    pub buffer_fill: f64,
    /// 1 if anything was lost or damaged. That is not an error.
    pub any_damage: u32,
    pub reserved: [u32; 9],
}

/// The folder must be new or empty. It returns once frames arrive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_recorder_start(
    device: Option<&kdi_device>,
    folder: *const c_char,
    settings: Option<&kdi_recorder_settings>,
    recorder: Option<&mut MaybeUninit<*mut kdi_recorder>>,
) -> kdi_status {
    open(recorder, "recorder", || {
        require!(device);
        // SAFETY: a string ends in a NUL.
        let folder = unsafe { string(folder, "folder") }?;
        let options = settings.unwrap_or(&Default::default()).get()?;
        Ok(kdi_recorder(Recorder::start(
            &device.device,
            folder,
            &options,
        )?))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_recorder_progress(
    recorder: Option<&kdi_recorder>,
    progress: Option<&mut MaybeUninit<kdi_progress>>,
) -> kdi_status {
    call(|| {
        require!(recorder, progress);
        progress.write(recorder.progress());
        Ok(())
    })
}

/// KDI_OK once it has ended, else KDI_TIMEOUT. Whether it ended well, kdi_recorder_close tells.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_recorder_wait(
    recorder: Option<&kdi_recorder>,
    timeout_ms: u32,
) -> kdi_status {
    call(|| {
        require!(recorder);
        recorder
            .0
            .wait(timeout(timeout_ms))
            .then_some(())
            .ok_or(Failure::TIMEOUT)
    })
}

/// All that the device made until now is still written.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_recorder_stop(recorder: Option<&kdi_recorder>) -> kdi_status {
    call(|| {
        require!(recorder);
        recorder.0.stop();
        Ok(())
    })
}

/// Stops and frees it. An error, such as a full disk, means that the recording ended early; what it
/// holds is sound. summary may be NULL, and is written after an error too.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_recorder_close(
    recorder: Option<Box<kdi_recorder>>,
    summary: Option<&mut MaybeUninit<kdi_progress>>,
) -> kdi_status {
    call(|| {
        let Some(recorder) = recorder else {
            // Closing nothing is allowed, but it has no summary to give.
            return summary.map_or(Ok(()), |_| Err(Failure::null("recorder")));
        };
        let recorder = super::fork::take_own(recorder, "recorder")?;
        recorder.0.stop();
        recorder.0.wait(Duration::MAX);
        let mut last = recorder.progress();
        let report = recorder.0.finish();
        last.any_damage |= u32::from(report.as_ref().is_ok_and(|report| report.is_damaged()));
        if let Some(summary) = summary {
            summary.write(last);
        }
        Ok(report.map(drop)?)
    })
}

impl kdi_recorder {
    fn progress(&self) -> kdi_progress {
        let Status {
            seconds,
            frames,
            bytes,
            buffer_fill,
            lost,
            is_clean,
            ..
        } = self.0.status();
        kdi_progress {
            seconds,
            frames,
            channels: self.0.layout().channels,
            bytes,
            lost: lost.into(),
            buffer_fill,
            any_damage: (!is_clean).into(),
            reserved: [0; _],
        }
    }
}

impl kdi_recorder_settings {
    fn get(&self) -> Result<RecordOptions> {
        unused(&self.reserved)?;
        let buffer = given(self.buffer_ms).map(|ms| Duration::from_millis(ms.into()));
        Ok(RecordOptions {
            seconds: given(self.seconds),
            lanes: lanes(self.lanes),
            ttl_slots: (0..8)
                .filter(|slot| self.ttl_slots >> slot & 1 == 1)
                .collect(),
            buffer: buffer.unwrap_or(RecordOptions::default().buffer),
            ..RecordOptions::default()
        })
    }
}
