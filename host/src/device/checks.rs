//! Settles on a real board what this library could only assume. No check drives a pin.

use std::time::{Duration, Instant};

use super::{Device, Error, Finding, Verdict};
use crate::acquire::{Buffers, Lanes, Reader, Settings, Totals};
use crate::contract::{Capability, RATES, Register, Stream, StreamStatus};
use crate::frame::{RhdMatrix, TICKS_PER_SECOND, ticks_between};
use crate::link::Pace;

const READ_TIMEOUT: Duration = Duration::from_secs(5);

type Check = fn(&Device, Duration) -> Result<(Verdict, String), Error>;

impl Device {
    /// Runs the streams through bounded captures, every rate, a full buffer and a rising load, and
    /// reports each result. `trial` is how long each measurement lasts; there are about ten.
    ///
    /// Both streams must be stopped. The rate is left at 30 kS/s.
    pub fn check(&self, trial: Duration, mut report: impl FnMut(Finding)) {
        let checks: [(_, Check); 8] = [
            ("commands", Self::check_commands),
            ("lanes", Self::check_lanes),
            ("rates", Self::check_rates),
            ("captures", Self::check_captures),
            ("cadence", Self::check_cadence),
            ("buffer", Self::check_buffer),
            ("throughput", Self::check_throughput),
            ("most lanes", Self::check_most_lanes),
        ];
        if self.worker.pace() == Pace::Recorded {
            let detail = "a recording has no board to check; use `kdi inspect`";
            return report(Finding::new("board", Verdict::Warning, detail));
        }
        for (name, check) in checks {
            report(match check(self, trial) {
                Ok((verdict, detail)) => Finding::new(name, verdict, detail),
                Err(error) => Finding::failure(name, error),
            });
        }
    }

    fn check_commands(&self, _trial: Duration) -> Result<(Verdict, String), Error> {
        let began = Instant::now();
        let hello = self.hello()?;
        let detail = format!("firmware {} answers in {:.1?}", hello.fw, began.elapsed());
        Ok((Verdict::Ok, detail))
    }

    fn check_lanes(&self, _trial: Duration) -> Result<(Verdict, String), Error> {
        let mask = match self.live_lanes() {
            Err(error @ Error::NoLanes) => return Ok((Verdict::Warning, error.to_string())),
            mask => mask?,
        };
        let reader = self.start_for(Stream::Samples, mask, None)?;
        let ids = reader
            .layout()
            .lane_ids
            .iter()
            .map(|id| format!("{:#x}", id.0));
        let ids = Vec::from_iter(ids).join(" ");
        Ok((
            Verdict::Ok,
            format!("mask {mask:#x} has chips, with lane ids {ids}"),
        ))
    }

    /// Only two of the periods are published.
    fn check_rates(&self, _trial: Duration) -> Result<(Verdict, String), Error> {
        if !self.has(Capability::RateControl) {
            return Ok((Verdict::Ok, "the rate is fixed".into()));
        }
        let mut odd = Vec::new();
        for rate in RATES {
            let (ticks, frames) = rate.board_period();
            let expected = TICKS_PER_SECOND as f64 * f64::from(frames) / f64::from(ticks);
            let set = self.set_rate(rate.nominal());
            let hertz = match set.and_then(|()| self.start_for(Stream::Samples, 1, None)) {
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
                Verdict::Ok,
                format!("all {} run at 80/81 of nominal", RATES.len()),
            ),
            false => (Verdict::Warning, odd.join(", ")),
        })
    }

    fn check_captures(&self, _trial: Duration) -> Result<(Verdict, String), Error> {
        // Each fits the smallest device buffer, so the link's speed plays no part.
        for (stream, frames) in Stream::ALL
            .into_iter()
            .flat_map(|stream| [(stream, 1), (stream, 7), (stream, 28)])
        {
            let totals = drain(&mut self.start_for(stream, 1, Some(frames))?)?;
            if totals.frames != frames || !totals.is_clean() {
                let detail = format!("{} of {frames} {stream} frames came intact", totals.frames);
                return Ok((Verdict::Failed, detail));
            }
        }
        Ok((
            Verdict::Ok,
            "1, 7 and 28 frames of each stream came exactly".into(),
        ))
    }

    /// Compares each stream's declared cadence with its timestamps, and those with the host's clock.
    fn check_cadence(&self, trial: Duration) -> Result<(Verdict, String), Error> {
        let mut verdict = Verdict::Ok;
        let mut details = Vec::new();
        for stream in Stream::ALL {
            let mut reader = self.start_for(stream, 1, None)?;
            let declared = reader.layout().cadence.rate_hz();
            let began = self.now()?;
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
            let elapsed = (self.now()? - began).as_secs_f64();
            let stamped = steps as f64 * TICKS_PER_SECOND as f64 / ticks as f64;
            let seconds = span.map_or(0, |(first, last)| ticks_between(first, last)) as f64
                / TICKS_PER_SECOND as f64;
            // A stream without two adjacent frames gives NaN, which must fail too.
            let agrees = (stamped / declared - 1.0).abs() < 1e-3;
            if !agrees {
                verdict = Verdict::Failed;
            }
            details.push(format!(
                "{stream} declares {declared:.2} Hz and is stamped at {stamped:.2} Hz, {seconds:.2} s in {elapsed:.2} s of host time"
            ));
        }
        Ok((verdict, details.join("; ")))
    }

    /// Lets the device fill with nobody reading, and times how long it takes to overrun.
    fn check_buffer(&self, trial: Duration) -> Result<(Verdict, String), Error> {
        let layout = self
            .start_for(Stream::Samples, u32::MAX, None)?
            .layout()
            .clone();
        let _setup = self.prepare(Stream::Samples)?;
        self.wait(super::FLUSH)?;
        self.write(Register::RunSamples, 1)?;
        let watched = self.worker.until(move |session, waited| {
            let status = session.link.read_register(Register::StreamStatusSamples)?;
            let status = StreamStatus::from_register(status);
            Ok((status.overrun || waited > 2 * trial).then_some((status, waited)))
        });
        self.write(Register::RunSamples, 0)?;
        let (status, waited) = watched?;
        let megabytes =
            layout.frame_bytes as f64 * layout.cadence.rate_hz() * waited.as_secs_f64() / 1e6;
        Ok(match (status.overrun, status.words) {
            (true, words) if words < u16::MAX => {
                let detail = format!(
                    "the device holds only {} bytes, which limits its lanes",
                    status.bytes()
                );
                (Verdict::Warning, detail)
            }
            (true, _) => (
                Verdict::Ok,
                format!("the device holds about {megabytes:.0} MB"),
            ),
            (false, _) => (
                Verdict::Ok,
                format!("the device holds over {megabytes:.0} MB"),
            ),
        })
    }

    fn check_throughput(&self, trial: Duration) -> Result<(Verdict, String), Error> {
        let (totals, seconds) = self.load(32, trial)?;
        let bytes = totals.frames * RhdMatrix::frame_bytes(32) as u64;
        let rate = bytes as f64 / seconds / 1e6;
        let lost = totals.lost.total();
        let detail = format!(
            "32 lanes gave {rate:.1} MB/s, with {lost} frames lost and {} bytes damaged",
            totals.damaged_bytes
        );
        Ok((
            if totals.is_clean() {
                Verdict::Ok
            } else {
                Verdict::Warning
            },
            detail,
        ))
    }

    fn check_most_lanes(&self, trial: Duration) -> Result<(Verdict, String), Error> {
        let (mut sustained, mut too_many, mut lanes) = (0, 33, 32);
        while too_many - sustained > 1 {
            match self.load(lanes, trial)?.0.is_clean() {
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
            32 => (Verdict::Ok, detail),
            0 => (
                Verdict::Failed,
                "even one lane loses frames; close busy programs, and check the cable".into(),
            ),
            _ => (
                Verdict::Warning,
                format!("{detail}; for more, lower the rate"),
            ),
        })
    }

    /// Runs both streams, and gives the samples' totals with any fault of the other folded in.
    fn load(&self, lanes: u32, trial: Duration) -> Result<(Totals, f64), Error> {
        let mut digital = self.start_for(Stream::Digital, 0, None)?;
        let mut samples = self.start_for(Stream::Samples, u32::MAX >> (32 - lanes), None)?;
        let hertz = samples.layout().cadence.rate_hz();
        let frames = (hertz * trial.as_secs_f64()) as u64 + 1;
        samples.limit(frames);
        let mut totals = drain(&mut samples)?;
        digital.handle().stop();
        totals.overrun |= !drain(&mut digital)?.is_clean();
        Ok((totals, frames as f64 / hertz))
    }

    fn start_for(&self, stream: Stream, mask: u32, frames: Option<u64>) -> Result<Reader, Error> {
        let lanes = Lanes::Mask(mask);
        self.start(
            stream,
            &Settings {
                lanes,
                frames,
                ..Settings::default()
            },
        )
    }

    fn now(&self) -> Result<Duration, Error> {
        self.worker.once(|session| Ok(session.now))
    }
}

/// Reads a stream that is bounded or stopped to its end.
fn drain(reader: &mut Reader) -> Result<Totals, Error> {
    while reader.read(Buffers::default(), READ_TIMEOUT)?.is_some() {}
    Ok(reader.totals())
}
