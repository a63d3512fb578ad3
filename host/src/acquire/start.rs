//! Starts a stream, or joins one that is running.

use std::any::Any;
use std::sync::Arc;

use super::broadcast::{Broadcast, Role, RunInfo, Subscription};
use super::drain::StreamDrain;
use super::{Entry, Lanes, MAX_BUFFER, Reader, Settings, Supplies};
use crate::contract::{Capability, Rate, Register, Stream};
use crate::device::{Device, Error, FLUSH, Setup};
use crate::frame::{AdioDig, RhdMatrix};
use crate::link::Pace;

/// How often the rate is applied before frames at another rate are an error.
const RATE_ATTEMPTS: usize = 3;

impl Device {
    /// Starts a stream, and returns once its first frame has shown the lanes and the true rate.
    ///
    /// If the stream is running, the new reader joins it at the next whole frame. Readers come and
    /// go in any order, and none can cost another a frame.
    ///
    /// The first start clears whatever an earlier process left running, and sets the rate and the
    /// MISO delay. The other stream is not disturbed.
    pub fn start(&self, stream: Stream, settings: &Settings) -> Result<Reader, Error> {
        check(stream, settings)?;
        let mut reader = match Supplies::of(self) {
            Some(supplies) => supplies.start(self, stream, settings)?,
            None => self.start_or_join(stream, settings)?,
        };
        if let Some(frames) = settings.frames {
            reader.limit(frames);
        }
        Ok(reader)
    }

    fn start_or_join(&self, stream: Stream, settings: &Settings) -> Result<Reader, Error> {
        let mut setup = loop {
            match self.prepare(stream) {
                Err(Error::Running(_)) => {}
                prepared => break prepared?,
            }
            // If the run ends meanwhile, the next turn starts a new one.
            if let Some((subscription, run)) = self.join(stream, settings, Role::Keeper)? {
                let run_timestamp = run.first_timestamp;
                let entry = Entry::Midway { run_timestamp };
                return Reader::open(subscription, None, stream, entry, self.scale());
            }
        };
        let lane_mask = match (stream, settings.lanes.mask()) {
            (Stream::Samples, None) => self.probe_lanes(&mut setup)?,
            (_, mask) => mask.unwrap_or(u32::MAX),
        };
        let reader = self.start_verified(&mut setup, stream, lane_mask, settings)?;
        reader
            .subscription
            .broadcast
            .lock()
            .open_to_joiners(RunInfo {
                lane_mask,
                first_timestamp: reader.assembler.first_timestamp,
                frame_bytes: reader.layout().frame_bytes,
            });
        Ok(reader)
    }

    /// A queue of the bytes of a stream, if that is running.
    pub(crate) fn join(
        &self,
        stream: Stream,
        settings: &Settings,
        role: Role,
    ) -> Result<Option<(Subscription, RunInfo)>, Error> {
        check(stream, settings)?;
        let Some((broadcast, run)) = self.running(stream)? else {
            return Ok(None);
        };
        if stream == Stream::Samples {
            settings.lanes.agree_with(run.lane_mask)?;
        }
        Ok(broadcast.join(settings, role)?.zip(Some(run)))
    }

    /// The run of a stream, if readers may join it.
    pub(super) fn running(
        &self,
        stream: Stream,
    ) -> Result<Option<(Arc<Broadcast>, RunInfo)>, Error> {
        self.worker().once(move |session| {
            let drain = session.drains[stream as usize].as_deref();
            let drain = drain.and_then(|drain| (drain as &dyn Any).downcast_ref::<StreamDrain>());
            Ok(
                drain
                    .and_then(|drain| Some((drain.broadcast.clone(), drain.broadcast.lock().run?))),
            )
        })
    }

    /// Starts a run and checks its cadence: a device may report one rate as ready and run another.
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
        let link = &self.identity().link;
        let (pace, thread) = (worker.pace(), worker.thread());
        let (subscription, writer) =
            Broadcast::start(link, stream, settings, bytes_per_second, pace, thread)?;
        let broadcast = subscription.broadcast.clone();
        let claims_depth = self.has(Capability::Ddr3);
        let mut drain = StreamDrain::new(
            stream,
            broadcast,
            writer,
            self.journal().clone(),
            bytes_per_second,
            claims_depth,
        );

        worker.once(move |session| {
            session.link.write_register(stream.run(), 0)?;
            if stream == Stream::Samples {
                session.link.write_register(Register::LanesSamples, mask)?;
            }
            // Even a bounded capture runs free: a burst would end the stream for readers that join.
            session.link.write_register(stream.burst(), 0)
        })?;
        self.wait(FLUSH)?;
        worker.once(move |session| {
            drain.start(&mut *session.link, session.now)?;
            session.drains[stream as usize] = Some(Box::new(drain));
            Ok(())
        })?;

        let entry = match pace {
            Pace::Recorded => Entry::Recorded { lost: 0 },
            _ => Entry::NewRun,
        };
        Reader::open(subscription, None, stream, entry, self.scale())
    }
}

fn check(stream: Stream, settings: &Settings) -> Result<(), Error> {
    let why = if stream == Stream::Samples && settings.lanes == Lanes::Mask(0) {
        "a lane mask of 0 gives no frames; set at least one bit".into()
    } else if settings.frames == Some(0) {
        "a capture needs at least one frame".into()
    } else if settings.buffer.max(settings.history).max(settings.rewind) > MAX_BUFFER {
        format!(
            "a buffer, history or rewind can hold at most {} s",
            MAX_BUFFER.as_secs()
        )
    } else {
        return Ok(());
    };
    Err(Error::Argument(why))
}
