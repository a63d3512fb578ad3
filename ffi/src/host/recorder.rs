//! Recording
//!
//! Both streams go to a folder, on threads of the library, while commands still work. To replay it,
//! open the link "replay:FOLDER".

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::time::Duration;

use kdi::recording::{RecordOptions, Recorder};

use super::device::kdi_device;
use super::stream::{kdi_loss, lanes};
use super::{Strings, given, open, timeout};
use crate::boundary::{fill, output, string, unused};
use crate::failure::{Failure, Result, call};
use crate::status::*;

pub struct kdi_recorder(Recorder, Strings);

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
    /// Starts at a rising edge on this line, 1 to 16. Its slot, (line - 1) / 2, must be an input.
    pub trigger_line: u8,
    /// 1 compresses both streams without loss, to under half their size.
    pub compress: u8,
    pub spare: [u8; 1],
    /// Begins this long before the trigger. Without a trigger it begins this long before the call,
    /// which needs running streams with a history_ms.
    pub pre_roll_ms: u32,
    pub reserved: [u8; 24],
}

#[repr(C)]
pub struct kdi_progress {
    /// The device time that the recording covers, and the sample frames that are written.
    pub seconds: f64,
    pub frames: u64,
    pub channels: usize,
    /// Of both streams.
    pub bytes: u64,
    pub lost: kdi_loss,
    pub buffer_fill: f64,
    /// 1 if anything was lost or damaged. That is not an error.
    pub any_damage: u32,
    /// 1 until its trigger has come.
    pub waiting: u32,
    /// The time until the disk is full, or -1 if that is unknown.
    pub disk_seconds_left: f64,
    pub ttl_edges: u64,
    pub marks: u64,
    pub reserved: [u32; 2],
}

/// Starts to record, and returns once frames arrive. The folder must be new or empty.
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
        let started = Recorder::start(&device.device, folder, &options)?;
        Ok(kdi_recorder(started, Strings::default()))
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

/// Warnings to show the user, such as that a lane reads at half scale. The list only grows, and its
/// strings last until the recorder is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_recorder_warnings(
    recorder: Option<&kdi_recorder>,
    out: *mut *const c_char,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(recorder, count);
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, capacity, "out") }?;
        fill(
            recorder
                .0
                .warnings()
                .iter()
                .map(|text| recorder.1.keep(text)),
            out,
            count,
        )
    })
}

/// The folder's path now, even if it was renamed. The string lasts until the recorder is closed.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_recorder_folder(
    recorder: Option<&kdi_recorder>,
    folder: Option<&mut MaybeUninit<*const c_char>>,
) -> kdi_status {
    call(|| {
        require!(recorder, folder);
        folder.write(recorder.1.keep(&recorder.0.folder().to_string_lossy()));
        Ok(())
    })
}

/// Gives KDI_OK once the recording has ended, or KDI_TIMEOUT. kdi_recorder_close reports any error.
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

/// Ends the recording. Every frame that the device has made so far is still written.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_recorder_stop(recorder: Option<&kdi_recorder>) -> kdi_status {
    call(|| {
        require!(recorder);
        recorder.0.stop();
        Ok(())
    })
}

/// Stops and frees the recorder. An error, such as a full disk, means that the recording ended
/// early, but what it holds is valid. summary may be NULL, and is written after an error too.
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
        let status = self.0.status();
        kdi_progress {
            seconds: status.seconds,
            frames: status.frames,
            channels: self.0.layout().channels,
            bytes: status.bytes,
            lost: status.lost.into(),
            buffer_fill: status.buffer_fill,
            any_damage: (!status.is_clean).into(),
            waiting: status.is_waiting.into(),
            disk_seconds_left: status.disk_seconds_left.unwrap_or(-1.0),
            ttl_edges: status.ttl_edges,
            marks: status.marks,
            reserved: [0; _],
        }
    }
}

impl kdi_recorder_settings {
    fn get(&self) -> Result<RecordOptions> {
        unused(&self.spare).and(unused(&self.reserved))?;
        let buffer = given(self.buffer_ms).map(|ms| Duration::from_millis(ms.into()));
        Ok(RecordOptions {
            seconds: given(self.seconds),
            lanes: lanes(self.lanes),
            ttl_slots: (0..8)
                .filter(|slot| self.ttl_slots >> slot & 1 == 1)
                .collect(),
            compress: self.compress != 0,
            buffer: buffer.unwrap_or(RecordOptions::default().buffer),
            trigger: given(self.trigger_line),
            pre_roll: Duration::from_millis(self.pre_roll_ms.into()),
            ..RecordOptions::default()
        })
    }
}
