//! Filtered samples, live or from a recording
//!
//! A source gives the chosen amplifier channels after its filters. On a recording the filters have
//! zero phase. Live, the band and the notch are causal, so that each row comes out at once. Filters
//! that do not suit the rate make the first read at that rate give KDI_ERR_ARGUMENT.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::time::Duration;

use kdi::acquire::StreamHandle;
use kdi::contract::Stream;
use kdi::device;
use kdi::dsp::{Band, Filtered, Filters, Reference};
use kdi::recording::{Input, Part};
use kdi::signal::{Channels, Samples, Source};
use kdi::spikes::amplifier_ids;

use super::device::kdi_device;
use super::stream::{kdi_stream_settings, kdi_totals};
use super::{close, given, open, timeout};
use crate::boundary::{string, unused};
use crate::failure::{Failure, Result, call};
use crate::status::*;

/// What is subtracted from each channel. Flat channels take no part.
pub const KDI_REFERENCE_MEAN: u32 = 1;
pub const KDI_REFERENCE_MEDIAN: u32 = 2;

pub struct kdi_source {
    source: Box<dyn Source + Send>,
    pub(super) samples: Samples,
    lost: Vec<u8>,
    node_ids: Vec<u64>,
    /// `None` for a recording.
    stream: Option<StreamHandle>,
}

#[repr(C)]
pub struct kdi_source_options {
    /// A list such as "0-15,s1u0c07". The default is every channel.
    pub channels: *const c_char,
    /// The most rows that a read gives. Live, this sets the latency. The default fills 128 KiB.
    pub rows: usize,
    /// The part of a recording. The default is all of it.
    pub start_seconds: f64,
    pub duration_seconds: f64,
    /// The filters, in the order in which they run. By default each is off.
    pub decimate: u32,
    /// 50 or 60.
    pub notch_hz: u32,
    /// A Butterworth band of order 5. Either edge may be given alone.
    pub low_hz: f64,
    pub high_hz: f64,
    /// A KDI_REFERENCE_*, and 1 to give each lane a reference of its own.
    pub reference: u32,
    pub per_lane: u32,
    pub reserved: [u64; 4],
}

/// Consecutive rows of one segment. The arrays last until the source is read again or closed.
#[repr(C)]
pub struct kdi_samples {
    pub rows: usize,
    pub channels: usize,
    /// Interleaved.
    pub codes: *const i16,
    /// For each row: its time on the device's clock, and 1 if it only stands in for a lost frame.
    pub ticks: *const i64,
    pub lost: *const u8,
    /// For each channel: its lane's id * 32 + its number in the lane.
    pub node_ids: *const u64,
    /// The first row's number in its segment. 0 begins a segment: the rate and the channels may be
    /// new, and time may have jumped, as it does after a gap over 10 s.
    pub first: u64,
    /// The first row's time from the first sample.
    pub seconds: f64,
    /// The true rate of the rows, after decimation.
    pub rate_hz: f64,
    pub microvolts_per_code: f64,
    pub reserved: [u64; 4],
}

/// Opens a recording's folder or a capture.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_source_open(
    path: *const c_char,
    options: Option<&kdi_source_options>,
    source: Option<&mut MaybeUninit<*mut kdi_source>>,
) -> kdi_status {
    open(source, "source", || {
        // SAFETY: a string ends in a NUL.
        let (path, part) = unsafe { (string(path, "path")?, part(options)?) };
        let reader = Input::open(path)?.read(&part, kdi::unwatched)?;
        Ok(kdi_source::new(reader, options))
    })
}

/// Starts or joins the stream of samples, as kdi_stream_start does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_source_start(
    device: Option<&kdi_device>,
    settings: Option<&kdi_stream_settings>,
    options: Option<&kdi_source_options>,
    source: Option<&mut MaybeUninit<*mut kdi_source>>,
) -> kdi_status {
    open(source, "source", || {
        require!(device);
        // SAFETY: a string ends in a NUL.
        let part = unsafe { part(options) }?;
        if !part.start.is_zero() || part.duration.is_some() {
            let why = "has a start or a duration, which are for recordings: set `frames` instead";
            return Err(Failure::argument("options", why));
        }
        let settings = settings.unwrap_or(&Default::default()).get()?;
        let reader = device.device.start(Stream::Samples, &settings)?;
        let stream = Some(reader.handle());
        let live = Filtered::new(reader.into_source(part.channels.as_ref())?, part.filters);
        Ok(kdi_source {
            stream,
            ..kdi_source::new(live, options)
        })
    })
}

/// Gives KDI_TIMEOUT if no row came in time, and KDI_END after the last.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_source_read(
    source: Option<&mut kdi_source>,
    timeout_ms: u32,
    samples: Option<&mut MaybeUninit<kdi_samples>>,
) -> kdi_status {
    call(|| {
        require!(source, samples);
        samples.write(source.read(timeout(timeout_ms))?);
        Ok(())
    })
}

/// A live source's counts. They include loss that no row shows: a gap too long to fill, or one at
/// the end. For a recording it is KDI_ERR_ARGUMENT: use kdi_recording_verdict.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_source_totals(
    source: Option<&kdi_source>,
    totals: Option<&mut MaybeUninit<kdi_totals>>,
) -> kdi_status {
    call(|| {
        require!(source, totals);
        let not_live = || Failure::argument("source", "is not live: use kdi_recording_verdict");
        totals.write(source.stream.as_ref().ok_or_else(not_live)?.into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_source_close(source: Option<Box<kdi_source>>) {
    close(source);
}

impl kdi_source {
    fn new(source: impl Source + Send + 'static, options: Option<&kdi_source_options>) -> Self {
        let rows = options.and_then(|options| given(options.rows));
        Self {
            source: Box::new(source),
            samples: rows.map_or_else(Samples::default, Samples::with_rows),
            lost: Vec::new(),
            node_ids: Vec::new(),
            stream: None,
        }
    }

    fn read(&mut self, timeout: Duration) -> Result<kdi_samples> {
        match self.source.read(&mut self.samples, timeout) {
            Ok(true) if self.samples.rows() > 0 => {}
            Ok(true) => return Err(Failure::TIMEOUT),
            // As for a kdi_stream, closing the device is an ordinary end.
            Err(error) if !matches!(error.find(), Some(device::Error::Closed)) => {
                return Err(error.into());
            }
            Ok(false) | Err(_) => return Err(Failure::END),
        }
        let (samples, signal) = (&self.samples, self.samples.signal());
        if samples.first() == 0 || self.node_ids.is_empty() {
            self.node_ids = amplifier_ids(signal)?;
        }
        self.lost.clear();
        self.lost.resize(samples.rows(), 0);
        (samples.gaps().iter()).for_each(|gap| self.lost[gap.clone()].fill(1));
        Ok(kdi_samples {
            rows: samples.rows(),
            channels: signal.channels.len(),
            codes: samples.codes().as_ptr(),
            ticks: samples.ticks().as_ptr(),
            lost: self.lost.as_ptr(),
            node_ids: self.node_ids.as_ptr(),
            first: samples.first(),
            seconds: signal.segment.seconds_of(samples.first()),
            rate_hz: signal.segment.rate_hz(),
            microvolts_per_code: (signal.channels.first()).map_or(0.0, |it| it.microvolts_per_code),
            reserved: [0; _],
        })
    }
}

/// # Safety
/// As for [`string`], with `channels`.
pub(super) unsafe fn part(options: Option<&kdi_source_options>) -> Result<Part> {
    let Some(options) = options else {
        return Ok(Part::default());
    };
    unused(&options.reserved)?;
    let channels = match options.channels.is_null() {
        true => None,
        // SAFETY: the caller vouches for the string.
        false => Some(unsafe { string(options.channels, "channels") }?.parse::<Channels>()?),
    };
    let time = |seconds, name| {
        Duration::try_from_secs_f64(seconds)
            .map_err(|_| Failure::argument(name, "must be 0 or a positive number"))
    };
    let (low_hz, high_hz) = (given(options.low_hz), given(options.high_hz));
    let filters = Filters {
        decimate: given(options.decimate),
        notch_hz: given(options.notch_hz).map(f64::from),
        band: low_hz.or(high_hz).map(|_| Band { low_hz, high_hz }),
        reference: match options.reference {
            0 => None,
            KDI_REFERENCE_MEAN => Some(Reference::Mean),
            KDI_REFERENCE_MEDIAN => Some(Reference::Median),
            _ => return Err(Failure::argument("reference", "is no KDI_REFERENCE_*")),
        },
        per_lane: options.per_lane != 0,
        ..Filters::default()
    };
    Ok(Part {
        channels,
        start: time(options.start_seconds, "start_seconds")?,
        duration: given(time(options.duration_seconds, "duration_seconds")?),
        filters,
        ..Part::default()
    })
}
