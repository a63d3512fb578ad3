//! Marks, the host's clock, metadata and probes
//!
//! A host time is in seconds since 1970 (UTC), as timespec_get and Python's time.time give it. The
//! strings from a recording last until it is closed.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::time::{Duration, SystemTime};

use kdi::recording::{self, HostClock};
use kdi::signal::{ClockPair, Probe};

use super::device::kdi_device;
use super::recording::kdi_recording;
use crate::boundary::{fill, output, string};
use crate::failure::{Failure, Result, call};
use crate::status::*;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct kdi_mark {
    /// From the recording's first sample.
    pub seconds: f64,
    pub timestamp: u64,
    pub host_time: f64,
    pub text: *const c_char,
    pub reserved: [u64; 2],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct kdi_meta {
    pub key: *const c_char,
    pub value: *const c_char,
}

/// A contact of a probe, and the channel that it is wired to.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct kdi_site {
    /// x, y and z in micrometres.
    pub position: [f64; 3],
    pub shank: *const c_char,
    pub contact_id: *const c_char,
    /// Which of the file's probes it is on, from 0.
    pub probe: u32,
    pub lane_id: u16,
    /// Within the lane, from 0 to 31.
    pub channel: u16,
    pub reserved: [u64; 2],
}

/// Adds a mark: a text with the device's time at this moment. A stream must have been started. On
/// return, every recording of the device holds the mark, even if the process is then killed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_device_mark(
    device: Option<&kdi_device>,
    text: *const c_char,
) -> kdi_status {
    call(|| {
        require!(device);
        // SAFETY: a string ends in a NUL.
        Ok(device
            .device
            .mark(unsafe { string(text, "text") }?)
            .map(drop)?)
    })
}

/// The same for something that happened at a recent host time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_device_mark_at(
    device: Option<&kdi_device>,
    text: *const c_char,
    host_time: f64,
) -> kdi_status {
    call(|| {
        require!(device);
        // SAFETY: a string ends in a NUL.
        let text = unsafe { string(text, "text") }?;
        Ok(device
            .device
            .mark_at(text, system_time(host_time)?)
            .map(drop)?)
    })
}

/// The host's time at a recent timestamp of a running stream.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_device_host_time(
    device: Option<&kdi_device>,
    timestamp: u64,
    host_time: Option<&mut MaybeUninit<f64>>,
) -> kdi_status {
    call(|| {
        require!(device, host_time);
        host_time.write(since_1970(live_clock(device)?.time_of(timestamp)));
        Ok(())
    })
}

/// The other way: the device's timestamp at a recent host time.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_device_timestamp(
    device: Option<&kdi_device>,
    host_time: f64,
    timestamp: Option<&mut MaybeUninit<u64>>,
) -> kdi_status {
    call(|| {
        require!(device, timestamp);
        timestamp.write(live_clock(device)?.tick_at_time(system_time(host_time)?));
        Ok(())
    })
}

/// Sets one key of the recording in a folder, which may still be running. "" removes the key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_meta_set(
    folder: *const c_char,
    key: *const c_char,
    value: *const c_char,
) -> kdi_status {
    call(|| {
        // SAFETY: each string ends in a NUL.
        let (folder, key, value) = unsafe {
            (
                string(folder, "folder")?,
                string(key, "key")?,
                string(value, "value")?,
            )
        };
        Ok(recording::update_meta(folder, &[(key, value)]).map(drop)?)
    })
}

/// Gives a recording, which may still be running, the probeinterface file at `path`. any_unrecorded
/// is 1 if its wiring names a channel that the recording lacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_probe_set(
    folder: *const c_char,
    path: *const c_char,
    any_unrecorded: Option<&mut MaybeUninit<u32>>,
) -> kdi_status {
    call(|| {
        require!(any_unrecorded);
        // SAFETY: each string ends in a NUL.
        let (folder, path) = unsafe { (string(folder, "folder")?, string(path, "path")?) };
        let warning = recording::set_probe(folder, &Probe::open(path)?)?;
        any_unrecorded.write(warning.is_some().into());
        Ok(())
    })
}

/// The marks, in order of time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_recording_marks(
    recording: Option<&kdi_recording>,
    out: *mut kdi_mark,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(recording, count);
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, capacity, "out") }?;
        let marks = recording.get().marks()?;
        let marks = marks.iter().map(|placed| kdi_mark {
            seconds: placed.seconds,
            timestamp: placed.mark.tick,
            host_time: since_1970(placed.mark.time),
            text: recording.strings.keep(&placed.mark.text),
            reserved: [0; _],
        });
        fill(marks, out, count)
    })
}

/// The keys and values that kdi_meta_set or `kdi meta` stored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_recording_meta(
    recording: Option<&kdi_recording>,
    out: *mut kdi_meta,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(recording, count);
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, capacity, "out") }?;
        let meta = recording.get().meta()?;
        let pairs = meta.iter().map(|(key, value)| kdi_meta {
            key: recording.strings.keep(key),
            value: recording.strings.keep(value),
        });
        fill(pairs, out, count)
    })
}

/// The probe's wired contacts, in the order of their channels. There are none without a probe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_recording_sites(
    recording: Option<&kdi_recording>,
    out: *mut kdi_site,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(recording, count);
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, capacity, "out") }?;
        let probe = recording.get().probe()?;
        let sites = probe.iter().flat_map(Probe::sites).map(|site| kdi_site {
            position: site.position,
            shank: recording.strings.keep(&site.shank),
            contact_id: recording.strings.keep(&site.contact_id),
            probe: site.probe as u32,
            lane_id: site.lane.0,
            channel: site.channel as u16,
            reserved: [0; _],
        });
        fill(sites, out, count)
    })
}

/// Converts seconds from the first sample to the host's time, corrected for drift. It gives
/// KDI_ERR_NOT_FOUND if the recording did not keep the host's clock.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_recording_host_time(
    recording: Option<&kdi_recording>,
    seconds: f64,
    host_time: Option<&mut MaybeUninit<f64>>,
) -> kdi_status {
    call(|| {
        require!(recording, host_time);
        let time = with_clock(recording, |clock| clock.seconds_to_time(seconds))?;
        host_time.write(since_1970(
            time.ok_or_else(|| Failure::argument("seconds", "is not a time"))?,
        ));
        Ok(())
    })
}

/// The other way: the seconds from the first sample at a host time.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_recording_seconds(
    recording: Option<&kdi_recording>,
    host_time: f64,
    seconds: Option<&mut MaybeUninit<f64>>,
) -> kdi_status {
    call(|| {
        require!(recording, seconds);
        let time = system_time(host_time)?;
        seconds.write(with_clock(recording, |clock| clock.time_to_seconds(time))?);
        Ok(())
    })
}

fn with_clock<T>(recording: &kdi_recording, convert: impl FnOnce(&HostClock) -> T) -> Result<T> {
    let missing = || {
        Failure::new(
            KDI_ERR_NOT_FOUND,
            "this recording did not keep the host's clock",
        )
    };
    recording
        .get()
        .host_clock()?
        .map(convert)
        .ok_or_else(missing)
}

fn live_clock(device: &kdi_device) -> Result<ClockPair> {
    let stopped = || {
        Failure::new(
            KDI_ERR_ORDER,
            "the device has no time until a stream is started",
        )
    };
    device.device.clock().ok_or_else(stopped)
}

fn since_1970(time: SystemTime) -> f64 {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_secs_f64(),
        Err(before) => -before.duration().as_secs_f64(),
    }
}

fn system_time(host_time: f64) -> Result<SystemTime> {
    let since = Duration::try_from_secs_f64(host_time).ok();
    let time = since.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since));
    time.ok_or_else(|| Failure::argument("host_time", "is not a number of seconds since 1970"))
}
