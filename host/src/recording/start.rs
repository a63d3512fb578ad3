//! Everything that a recording needs before its first frame is written.

use std::path::Path;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::beginning::Cue;
use super::folder::Folder;
use super::notes::NoteWriter;
use super::pauses::Pauses;
use super::scale_watch::ScaleWatch;
use super::session::Session;
use super::status::{Published, Shared};
use super::track::Track;
use super::upkeep::{self, Upkeep};
use super::{
    Instrument, MAX_PRE_ROLL, Metadata, RecordOptions, RecordedSettings, set_probe, update_meta,
};
use crate::acquire::{self, Lanes, MAX_BUFFER, Reader};
use crate::contract::{Capability, Stream};
use crate::device::{self, ChannelMode, Device, FolderId};
use crate::error::{Error, ErrorKind};
use crate::frame::{AdioDig, ticks_between};
use crate::signal::{ClockPair, Mark, seconds};
use crate::store::Packing;

/// How much further back than its pre-roll a joining recorder asks to start, so that it can cut.
const REWIND_MARGIN: Duration = Duration::from_millis(100);

/// The moment at which the recorder was asked for.
struct Call {
    instant: Instant,
    time: SystemTime,
    clock: Option<ClockPair>,
    joins: bool,
}

/// Sets the device up, writes `recording.json`, and only then starts the streams.
pub(super) fn begin(
    device: &Device,
    path: &Path,
    options: &RecordOptions,
) -> Result<Session, Error> {
    let call = Call {
        instant: Instant::now(),
        time: SystemTime::now(),
        clock: device.clock(),
        joins: device.running_lanes().is_some(),
    };
    Folder::check_new_or_empty(path)?;
    check(options)?;
    let metadata = describe(device, set_up(device, options)?, options.compress);
    let folder = Folder::create(path, &metadata)?;
    let (samples, digital, shared) =
        match start(device, &folder, &metadata.settings, options, &call) {
            Ok(started) => started,
            Err(error) => {
                folder.discard();
                return Err(error);
            }
        };

    let asked_at = call.tick(device);
    if asked_at.is_none() && options.trigger.is_none() && !options.pre_roll.is_zero() {
        shared.warn(upkeep::short_pre_roll(0.0, options.pre_roll.as_secs_f64()));
    }
    let cue = Cue {
        trigger: options.trigger,
        asked_at,
        pre_roll: options.pre_roll,
    };
    let mut upkeep = Upkeep {
        folder,
        metadata,
        shared,
        journal: device.journal().clone(),
        checked: Instant::now(),
        checks: 0,
        has_told_half_scale: false,
        flaw: None,
        registration: device
            .journal()
            .owner()
            .and_then(|owner| owner.register().ok()),
        error: None,
    };
    upkeep.publish_folder(&samples, &digital);
    upkeep.report_to_owner();
    let cue = (cue.trigger.is_some() || asked_at.is_some()).then_some(cue);
    Ok(Session {
        samples,
        digital,
        cue,
        upkeep,
    })
}

impl Call {
    /// The device's time then, if the run that the recorder has joined was under way.
    fn tick(&self, device: &Device) -> Option<u64> {
        let now = device.clock().filter(|_| self.joins)?;
        let clock = self.clock.unwrap_or(now);
        (clock.run_id == now.run_id).then(|| match device.journal().is_real_time() {
            true => clock.tick_at(self.instant),
            false => clock.tick,
        })
    }
}

fn check(options: &RecordOptions) -> Result<(), Error> {
    let lines = 1..=AdioDig::MAX_LINES as u8;
    let why = if options
        .seconds
        .is_some_and(|seconds| !(seconds.is_finite() && seconds > 0.0))
    {
        "a recording's length must be more than 0 seconds".into()
    } else if options.trigger.is_some_and(|line| !lines.contains(&line)) {
        format!("a trigger's line must be from 1 to {}", lines.end())
    } else if options.pre_roll > MAX_PRE_ROLL {
        format!("a pre-roll can be at most {} s", MAX_PRE_ROLL.as_secs())
    } else {
        return Ok(());
    };
    Err(Error::argument(why))
}

/// Chooses the lanes and sets the pins.
fn set_up(device: &Device, options: &RecordOptions) -> Result<RecordedSettings, Error> {
    let lane_mask = device.lanes_for(options.lanes)?;
    make_inputs(device, &options.ttl_slots)?;
    Ok(RecordedSettings {
        nominal_rate: device.nominal_rate(),
        lane_mask,
        miso_delay: device.miso_delay(),
        ttl_slots: options.ttl_slots.clone(),
        seconds: options.seconds,
        trigger_line: options.trigger,
        pre_roll_seconds: Some(options.pre_roll.as_secs_f64()).filter(|&seconds| seconds > 0.0),
    })
}

/// Makes both channels of each slot digital inputs.
pub(crate) fn make_inputs(device: &Device, slots: &[u8]) -> Result<(), Error> {
    slots.iter().try_for_each(|&slot| {
        make_input(device, slot).map_err(|why| {
            Error::from(why).context(format_args!("cannot make slot {slot} a digital input"))
        })
    })
}

fn make_input(device: &Device, slot: u8) -> Result<(), device::Error> {
    if !device.has(Capability::TtlIn) {
        return Err(device::Error::Unsupported(Capability::TtlIn));
    }
    device
        .adio_mode(slot, ChannelMode::In, ChannelMode::In)
        .map(drop)
}

fn describe(device: &Device, settings: RecordedSettings, compress: bool) -> Metadata {
    let packing = match compress {
        true => Packing::Compressed,
        false => Packing::Plain,
    };
    let identity = device.identity().clone();
    Metadata {
        format_version: packing.format_version(),
        software: concat!("libkdi ", env!("CARGO_PKG_VERSION")).into(),
        start_time: SystemTime::now(),
        device: Instrument {
            link: identity.link,
            serial: identity.serial,
            contract: identity.contract.to_string(),
            gateware_sha: format!("{:08x}", identity.gateware_sha),
            capabilities: identity.capabilities,
        },
        settings,
        scale: device.scale(),
        trigger_seconds: None,
        end: None,
    }
}

fn start(
    device: &Device,
    folder: &Folder,
    settings: &RecordedSettings,
    options: &RecordOptions,
    call: &Call,
) -> Result<(Track, Track, Arc<Shared>), Error> {
    if !options.meta.is_empty() {
        update_meta(folder.path(), &Vec::from_iter(options.meta.iter()))?;
    }
    if let Some(probe) = &options.probe {
        set_probe(folder.path(), probe)?;
    }
    // Earlier marks are judged on the device's clock, which a simulator runs at any speed.
    let since = call.tick(device).zip(device.clock());
    let is_wanted = |mark: &Mark| match since {
        Some((tick, clock)) => {
            let before = seconds(ticks_between(mark.tick, tick));
            mark.run_id == clock.run_id && before <= options.pre_roll.as_secs_f64()
        }
        None => mark.time >= call.time,
    };
    let notes = NoteWriter::create(folder, device.journal().clone(), is_wanted)?;

    let (samples, digital) = start_streams(device, settings, options, call)?;
    let mut samples = Track::new(samples, Stream::Samples, folder)?;
    let is_replay = settings.lane_mask.is_none();
    if !is_replay {
        samples.scale_watch = ScaleWatch::new(samples.reader.layout());
    }
    let digital = Track::new(digital, Stream::Digital, folder)?;
    // A replay may end long before its length.
    let space = folder.space().filter(|_| !is_replay);
    let usage = upkeep::usage(&samples, &digital);
    if let Some(why) = space.and_then(|space| space.refusal(usage, settings.seconds?)) {
        let remedy = match options.compress {
            true => "",
            false => ", or with compression, which needs under half the room",
        };
        return Err(Error::new(ErrorKind::Io, why + remedy));
    }

    let shared = Arc::new(Shared {
        samples: samples.reader.handle(),
        digital: digital.reader.handle(),
        rate_hz: samples.rate_hz(),
        folder_id: Mutex::new(FolderId::at(folder.path())),
        is_attached: device.is_attached(),
        published: Mutex::new(Published {
            is_waiting: options.trigger.is_some(),
            marks: notes.mark_count,
            ..Published::default()
        }),
        notes: Mutex::new(Some(notes)),
        pauses: Pauses::default(),
        ended: Condvar::new(),
    });
    let lanes = &samples.reader.layout().lane_ids;
    let unrecorded = options
        .probe
        .as_ref()
        .and_then(|probe| probe.unrecorded(lanes));
    let file_limit = space
        .filter(|_| settings.seconds.is_none())
        .and_then(|space| space.warning(usage));
    let warnings = unrecorded
        .into_iter()
        .chain(file_limit)
        .chain(unset_trigger(options).filter(|_| !is_replay))
        .chain(early_end(options))
        .chain(options.meta.advice());
    warnings.for_each(|warning| shared.warn(warning));
    Ok((samples, digital, shared))
}

fn early_end(options: &RecordOptions) -> Option<String> {
    let (length, pre_roll) = (options.seconds?, options.pre_roll.as_secs_f64());
    (options.trigger.is_some() && length <= pre_roll).then(|| {
        format!(
            "the recording will end before its trigger, since its {length} s count from the start of the pre-roll of {pre_roll} s"
        )
    })
}

fn unset_trigger(options: &RecordOptions) -> Option<String> {
    let line = options.trigger?;
    let slot = (line - 1) / 2;
    (!options.ttl_slots.contains(&slot)).then(|| {
        format!("no edge can come on line {line} unless slot {slot} has been made an input")
    })
}

/// The digital stream starts first, so that it covers every sample.
fn start_streams(
    device: &Device,
    settings: &RecordedSettings,
    options: &RecordOptions,
    call: &Call,
) -> Result<(Reader, Reader), device::Error> {
    let rewind = options.pre_roll + call.instant.elapsed() + REWIND_MARGIN;
    let settings = acquire::Settings {
        lanes: match options.lanes {
            Lanes::Auto => settings.lane_mask.map_or(Lanes::All, Lanes::Mask),
            chosen => chosen,
        },
        // The stream waits while the pre-roll is written.
        buffer: options
            .buffer
            .saturating_add(options.pre_roll)
            .min(MAX_BUFFER.max(options.buffer)),
        rewind: if call.joins {
            rewind.min(MAX_BUFFER)
        } else {
            Duration::ZERO
        },
        ..acquire::Settings::default()
    };
    let digital = device.start(Stream::Digital, &settings)?;
    Ok((device.start(Stream::Samples, &settings)?, digital))
}
