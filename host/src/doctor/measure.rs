//! Checks this library's assumptions on a real board. No check drives a pin.

use std::time::{Duration, Instant};

use super::{Finding, Grade};
use crate::acquire::{Buffers, Lanes, Reader, Settings, Totals};
use crate::contract::{Capability, RATES, Register, Stream, StreamStatus};
use crate::device::{Device, Error, FLUSH};
use crate::frame::{RhdMatrix, TICKS_PER_SECOND, ticks_between};
use crate::link::Pace;
use crate::signal::{lane_names, lanes_of_mask};

const READ_TIMEOUT: Duration = Duration::from_secs(5);

type Check = fn(&Device, Duration) -> Result<(Grade, String), Error>;

/// Runs the streams through bounded captures, every rate, a full buffer and a rising load, and
/// reports each result. `trial` is how long each measurement lasts; there are about ten.
///
/// Both streams must be stopped. The rate is left at 30 kS/s.
pub fn measure(device: &Device, trial: Duration, mut report: impl FnMut(Finding)) {
    let checks: [(_, Check); 9] = [
        ("commands", check_commands),
        ("lanes", check_lanes),
        ("scale", check_scale),
        ("rates", check_rates),
        ("captures", check_captures),
        ("cadence", check_cadence),
        ("buffer", check_buffer),
        ("throughput", check_throughput),
        ("most lanes", check_most_lanes),
    ];
    if device.worker().pace() == Pace::Recorded {
        let detail = "a recording has no board to check; use `kdi inspect`";
        return report(Finding::new("board", Grade::Warning, detail));
    }
    for (name, check) in checks {
        report(match check(device, trial) {
            Ok((grade, detail)) => Finding::new(name, grade, detail),
            Err(error) => Finding::failure(name, error),
        });
    }
}

fn check_commands(device: &Device, _trial: Duration) -> Result<(Grade, String), Error> {
    let began = Instant::now();
    let hello = device.hello()?;
    let detail = format!("firmware {} answers in {:.1?}", hello.fw, began.elapsed());
    Ok((Grade::Ok, detail))
}

fn check_lanes(device: &Device, _trial: Duration) -> Result<(Grade, String), Error> {
    let mask = match device.live_lanes() {
        Err(error @ Error::NoLanes) => return Ok((Grade::Warning, error.to_string())),
        mask => mask?,
    };
    let reader = start_for(device, Stream::Samples, mask, None)?;
    let lanes = &reader.layout().lane_ids;
    let mut missing = lanes_of_mask(u32::MAX);
    missing.retain(|lane| !lanes.contains(lane));
    let (found, missing) = (lane_names(lanes), lane_names(&missing));
    Ok((
        Grade::Ok,
        format!("mask {mask:#x} has chips: {found}; missing: {missing}"),
    ))
}

fn check_scale(device: &Device, _trial: Duration) -> Result<(Grade, String), Error> {
    Ok(match device.half_scale() {
        Err(Error::NoLanes) => (Grade::Ok, "there is no lane to judge".into()),
        Err(error) => return Err(error),
        Ok(Some(fault)) => (Grade::Failed, fault.to_string()),
        Ok(None) => (Grade::Ok, "no lane is at half scale".into()),
    })
}

/// Checks the true rate of each nominal one. The contract publishes only two of them.
fn check_rates(device: &Device, _trial: Duration) -> Result<(Grade, String), Error> {
    if !device.has(Capability::RateControl) {
        return Ok((Grade::Ok, "the rate is fixed".into()));
    }
    let mut odd = Vec::new();
    for rate in RATES {
        let (ticks, frames) = rate.board_period();
        let expected = TICKS_PER_SECOND as f64 * f64::from(frames) / f64::from(ticks);
        let set = device.set_rate(rate.nominal());
        let hertz = match set.and_then(|()| start_for(device, Stream::Samples, 1, None)) {
            Err(Error::WrongRate { hertz, .. }) => hertz,
            Err(Error::RateNotReady) => 0.0,
            reader => reader?.layout().cadence.rate_hz(),
        };
        if (hertz / expected - 1.0).abs() > 1e-4 {
            odd.push(format!("{} S/s runs at {hertz:.2} Hz", rate.nominal()));
        }
    }
    Ok(match odd.is_empty() {
        true => (
            Grade::Ok,
            format!("all {} run at 80/81 of nominal", RATES.len()),
        ),
        false => (Grade::Warning, odd.join(", ")),
    })
}

fn check_captures(device: &Device, _trial: Duration) -> Result<(Grade, String), Error> {
    // Each fits the smallest device buffer, so the link's speed plays no part.
    for (stream, frames) in Stream::ALL
        .into_iter()
        .flat_map(|stream| [(stream, 1), (stream, 7), (stream, 28)])
    {
        let totals = drain(&mut start_for(device, stream, 1, Some(frames))?)?;
        if totals.frames != frames || !totals.is_clean() {
            let detail = format!("{} of {frames} {stream} frames came intact", totals.frames);
            return Ok((Grade::Failed, detail));
        }
    }
    Ok((
        Grade::Ok,
        "1, 7 and 28 frames of each stream came exactly".into(),
    ))
}

/// Compares each stream's declared cadence with its timestamps, and those with the host's clock.
fn check_cadence(device: &Device, trial: Duration) -> Result<(Grade, String), Error> {
    let mut grade = Grade::Ok;
    let mut details = Vec::new();
    for stream in Stream::ALL {
        let mut reader = start_for(device, stream, 1, None)?;
        let declared = reader.layout().cadence.rate_hz();
        let began = now(device)?;
        reader.limit((declared * trial.as_secs_f64()) as u64 + 2);
        let (mut steps, mut ticks, mut timestamps) = (0, 0, [0; 256]);
        let mut span = None;
        loop {
            let buffers = Buffers {
                timestamps: Some(&mut timestamps),
                ..Buffers::default()
            };
            let chunk = reader.read(buffers, READ_TIMEOUT)?;
            let Some(chunk) = chunk.filter(|chunk| chunk.frames > 0) else {
                break;
            };
            let (first, last) = (timestamps[0], timestamps[chunk.frames - 1]);
            steps += chunk.frames - 1;
            ticks += ticks_between(first, last);
            span = Some((span.map_or(first, |(start, _)| start), last));
        }
        let elapsed = (now(device)? - began).as_secs_f64();
        let stamped = steps as f64 * TICKS_PER_SECOND as f64 / ticks as f64;
        let seconds = span.map_or(0, |(first, last)| ticks_between(first, last)) as f64
            / TICKS_PER_SECOND as f64;
        // A stream without two adjacent frames gives NaN, which must fail too.
        let agrees = (stamped / declared - 1.0).abs() < 1e-3;
        if !agrees {
            grade = Grade::Failed;
        }
        details.push(format!(
                "{stream} declares {declared:.2} Hz and is stamped at {stamped:.2} Hz, {seconds:.2} s in {elapsed:.2} s of host time"
            ));
    }
    Ok((grade, details.join("; ")))
}

/// Lets the device fill with nobody reading, and times how long it takes to overrun.
fn check_buffer(device: &Device, trial: Duration) -> Result<(Grade, String), Error> {
    let layout = start_for(device, Stream::Samples, u32::MAX, None)?
        .layout()
        .clone();
    let _setup = device.prepare(Stream::Samples)?;
    device.wait(FLUSH)?;
    device.write(Register::RunSamples, 1)?;
    let watched = device.worker().until(move |session, waited| {
        let status = session.link.read_register(Register::StreamStatusSamples)?;
        let status = StreamStatus::from_register(status);
        Ok((status.overrun || waited > 2 * trial).then_some((status, waited)))
    });
    device.write(Register::RunSamples, 0)?;
    let (status, waited) = watched?;
    let megabytes =
        layout.frame_bytes as f64 * layout.cadence.rate_hz() * waited.as_secs_f64() / 1e6;
    Ok(match (status.overrun, status.words) {
        (true, words) if words < u16::MAX => {
            let detail = format!(
                "the device holds only {} bytes, which limits its lanes",
                status.bytes()
            );
            (Grade::Warning, detail)
        }
        (true, _) => (
            Grade::Ok,
            format!("the device holds about {megabytes:.0} MB"),
        ),
        (false, _) => (
            Grade::Ok,
            format!("the device holds over {megabytes:.0} MB"),
        ),
    })
}

fn check_throughput(device: &Device, trial: Duration) -> Result<(Grade, String), Error> {
    let (totals, seconds) = load(device, 32, trial)?;
    let bytes = totals.frames * RhdMatrix::frame_bytes(32) as u64;
    let rate = bytes as f64 / seconds / 1e6;
    let lost = totals.lost.total();
    let detail = format!(
        "32 lanes gave {rate:.1} MB/s, with {lost} frames lost and {} bytes damaged",
        totals.damaged_bytes
    );
    Ok((
        if totals.is_clean() {
            Grade::Ok
        } else {
            Grade::Warning
        },
        detail,
    ))
}

fn check_most_lanes(device: &Device, trial: Duration) -> Result<(Grade, String), Error> {
    let (mut sustained, mut too_many, mut lanes) = (0, 33, 32);
    while too_many - sustained > 1 {
        match load(device, lanes, trial)?.0.is_clean() {
            true => sustained = lanes,
            false => too_many = lanes,
        }
        lanes = (sustained + too_many) / 2;
    }
    let detail = format!(
        "{sustained} lanes ({} channels) and the digital stream run without loss",
        sustained * 32
    );
    Ok(match sustained {
        32 => (Grade::Ok, detail),
        0 => (
            Grade::Failed,
            "even one lane loses frames; close busy programs, and check the cable".into(),
        ),
        _ => (
            Grade::Warning,
            format!("{detail}; for more, lower the rate"),
        ),
    })
}

/// Runs both streams, and gives the samples' totals and seconds. Any digital loss sets `overrun`.
fn load(device: &Device, lanes: u32, trial: Duration) -> Result<(Totals, f64), Error> {
    let mut digital = start_for(device, Stream::Digital, 0, None)?;
    let mut samples = start_for(device, Stream::Samples, u32::MAX >> (32 - lanes), None)?;
    let hertz = samples.layout().cadence.rate_hz();
    let frames = (hertz * trial.as_secs_f64()) as u64 + 1;
    samples.limit(frames);
    let mut totals = drain(&mut samples)?;
    digital.handle().stop();
    totals.overrun |= !drain(&mut digital)?.is_clean();
    Ok((totals, frames as f64 / hertz))
}

fn start_for(
    device: &Device,
    stream: Stream,
    mask: u32,
    frames: Option<u64>,
) -> Result<Reader, Error> {
    let lanes = Lanes::Mask(mask);
    device.start(
        stream,
        &Settings {
            lanes,
            frames,
            ..Settings::default()
        },
    )
}

fn now(device: &Device) -> Result<Duration, Error> {
    device.worker().once(|session| Ok(session.now))
}

/// Reads a stream that is bounded or stopped to its end.
fn drain(reader: &mut Reader) -> Result<Totals, Error> {
    while reader.read(Buffers::default(), READ_TIMEOUT)?.is_some() {}
    Ok(reader.totals())
}
