//! Starts a stream.

use std::sync::Arc;

use super::drain::Drain;
use super::inbox::Inbox;
use super::{Lanes, MAX_BUFFER, Reader, Settings};
use crate::contract::{Capability, Rate, Register, Stream};
use crate::device::{Device, Error, FLUSH, Setup};
use crate::frame::{AdioDig, RhdMatrix, aligned_burst};

/// How often the rate is applied before frames at another rate are an error.
const RATE_ATTEMPTS: usize = 3;

impl Device {
    /// Starts a stream, and returns once its first frame has shown the lanes and the true rate.
    ///
    /// The first start clears whatever an earlier process left running, and sets the rate and the
    /// MISO delay. The other stream is not disturbed.
    pub fn start(&self, stream: Stream, settings: &Settings) -> Result<Reader, Error> {
        check(stream, settings)?;
        let mut setup = self.prepare(stream)?;
        let mask = match settings.lanes {
            Lanes::Auto if stream == Stream::Samples => self.probe_lanes(&mut setup)?,
            Lanes::Mask(mask) => mask,
            Lanes::Auto | Lanes::All => u32::MAX,
        };
        self.start_verified(&mut setup, stream, mask, settings)
    }

    /// A device may report a rate as ready and yet run at another, so the frames decide.
    pub(super) fn start_verified(
        &self,
        setup: &mut Setup,
        stream: Stream,
        mask: u32,
        settings: &Settings,
    ) -> Result<Reader, Error> {
        let mut attempts = 1;
        loop {
            let reader = self.start_run(setup.rate, stream, mask, settings)?;
            let hertz = reader.layout().cadence.rate_hz();
            let is_fixed = !self.has(Capability::RateControl);
            let is_free = stream == Stream::Digital || (is_fixed && !setup.rate_was_asked);
            if is_free || setup.rate.matches(hertz) {
                return Ok(reader);
            }
            drop(reader);
            if is_fixed || attempts == RATE_ATTEMPTS {
                let asked = setup.rate.nominal();
                return Err(Error::WrongRate {
                    asked,
                    hertz,
                    is_fixed,
                });
            }
            attempts += 1;
            self.apply_rate(setup)?;
        }
    }

    fn start_run(
        &self,
        rate: Rate,
        stream: Stream,
        mask: u32,
        settings: &Settings,
    ) -> Result<Reader, Error> {
        // A guess, until the first frame tells.
        let bytes_per_second = match stream {
            Stream::Samples => {
                RhdMatrix::frame_bytes(mask.count_ones() as u16) as f64 * f64::from(rate.nominal())
            }
            Stream::Digital => {
                let frame_bytes = AdioDig::frame_bytes(AdioDig::MAX_LINES as u16);
                frame_bytes as f64 * f64::from(Rate::DEFAULT.nominal())
            }
        };
        let worker = self.worker();
        let inbox = Inbox::new(
            bytes_per_second,
            settings.buffer,
            worker.pace(),
            worker.thread(),
        );
        let inbox = Arc::new(inbox?);
        let claims_depth = self.has(Capability::Ddr3);
        let mut drain = Drain::new(
            stream,
            self.journal().clone(),
            inbox.clone(),
            bytes_per_second,
            claims_depth,
        );

        // Every frame is a multiple of 8 bytes, so a burst that aligns those aligns any layout.
        // A capture too long for the register runs free, and the reader ends it.
        let burst = settings.frames.and_then(|frames| aligned_burst(frames, 8));
        worker.once(move |session| {
            session.link.write_register(stream.run(), 0)?;
            if stream == Stream::Samples {
                session.link.write_register(Register::LanesSamples, mask)?;
            }
            session
                .link
                .write_register(stream.burst(), burst.unwrap_or(0).into())
        })?;
        self.wait(FLUSH)?;
        worker.once(move |session| {
            drain.start(&mut *session.link, session.now)?;
            session.drains[stream as usize] = Some(Box::new(drain));
            Ok(())
        })?;

        let mut reader = Reader::open(inbox.clone(), stream)?;
        let layout = reader.layout();
        inbox.expect_rate(layout.frame_bytes as f64 * layout.cadence.rate_hz())?;
        if let Some(frames) = settings.frames {
            reader.limit(frames);
        }
        Ok(reader)
    }
}

fn check(stream: Stream, settings: &Settings) -> Result<(), Error> {
    let why = if stream == Stream::Samples && settings.lanes == Lanes::Mask(0) {
        "a lane mask of 0 gives no frames; set at least one bit".into()
    } else if settings.frames == Some(0) {
        "a capture needs at least one frame".into()
    } else if settings.buffer > MAX_BUFFER {
        format!("the buffer can hold at most {} s", MAX_BUFFER.as_secs())
    } else {
        return Ok(());
    };
    Err(Error::Argument(why))
}
