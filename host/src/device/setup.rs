//! The settings that both streams rest on: a clean engine, the rate and the MISO delay.

use std::sync::MutexGuard;
use std::time::Duration;

use super::{Device, Error, Tuning};
use crate::contract::{
    Capability, DEFAULT_CABLE_METRES, ErrorToken, RATES, Rate, Register, Stream, StreamStatus,
    miso_delay_word,
};
use crate::link::SHALLOW_BYTES;
use crate::threads::lock;

/// How long the device is given to flush after a run bit falls.
pub(crate) const FLUSH: Duration = Duration::from_millis(10);
/// The first `rate_apply` after configuring the FPGA does not always take.
const APPLY_ATTEMPTS: usize = 10;
const APPLY_TIMEOUT: Duration = Duration::from_millis(200);
/// The probe takes about 4 ms, unless the device is stalled.
const DEPTH_PROBE_TIMEOUT: Duration = Duration::from_millis(250);
const LAST_TAP: u8 = 15;
/// Intan's longest daisy chain is 10 m. Far more than that is a length in the wrong unit.
const MAX_CABLE_METRES: f64 = 50.0;

/// When the device samples each port's MISO line. A wrong delay raises no error: it lowers the
/// amplitude, which [`Device::half_scale`] can tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MisoDelay {
    /// The length in metres of the cable on every port. The tap follows the rate. It is one more
    /// than Intan's rule gives, because the rule's own tap only just works on a Keyvast board.
    Cable(f64),
    /// The same, with a length for each of ports A to H.
    Cables([f64; 8]),
    /// A tap from 0 to 15 for each of ports A to H, whatever the rate.
    Taps([u8; 8]),
}

impl Default for MisoDelay {
    /// The usual cable of 0.9 m.
    fn default() -> Self {
        Self::Cable(DEFAULT_CABLE_METRES)
    }
}

impl MisoDelay {
    fn taps(self, rate: Rate) -> Result<[u8; 8], Error> {
        let is_cable = |metres: &f64| (0.0..=MAX_CABLE_METRES).contains(metres);
        match self {
            Self::Cable(metres) => Self::Cables([metres; 8]).taps(rate),
            Self::Cables(lengths) if lengths.iter().all(is_cable) => {
                Ok(lengths.map(|metres| (rate.miso_delay(metres) + 1).min(LAST_TAP)))
            }
            Self::Cables(_) => Err(Error::Argument(format!(
                "a cable's length is from 0 to {MAX_CABLE_METRES} metres"
            ))),
            Self::Taps(taps) if miso_delay_word(taps).is_some() => Ok(taps),
            Self::Taps(_) => Err(Error::Argument("a MISO tap is from 0 to 15".into())),
        }
    }
}

#[derive(Default)]
pub(crate) struct Setup {
    pub(crate) rate: Rate,
    pub(crate) rate_was_asked: bool,
    miso_delay: MisoDelay,
    lacks_miso_delay: bool,
    /// This handle has taken the engine over, and must leave it stopped.
    is_cleared: bool,
    is_applied: bool,
    is_depth_probed: bool,
}

impl Device {
    /// Sets the nominal sample rate, which is 30000 unless this is called. The samples stream must
    /// be stopped; when it starts, its frames are checked against this rate.
    ///
    /// The true rate is lower by about 1%: take it from [`Layout`](crate::acquire::Layout).
    pub fn set_rate(&self, samples_per_second: u32) -> Result<(), Error> {
        let rate = Rate::from_nominal(samples_per_second).ok_or_else(|| {
            let known = RATES.map(|rate| rate.nominal().to_string()).join(", ");
            Error::Argument(format!(
                "the device has no rate of {samples_per_second} S/s; choose one of {known}"
            ))
        })?;
        if self
            .supplied()
            .is_some_and(|given| given.tuning().nominal_rate == Some(samples_per_second))
        {
            return Ok(());
        }
        let mut setup = self.take_over(Stream::Samples)?;
        setup.rate = rate;
        setup.rate_was_asked = true;
        self.apply_rate(&mut setup)
    }

    /// The nominal sample rate, unless the device's rate is fixed.
    pub fn nominal_rate(&self) -> Option<u32> {
        let rate = self.tuning().nominal_rate;
        rate.filter(|_| self.has(Capability::RateControl))
    }

    /// Sets the MISO delay. It takes effect at once, so it can be swept while samples flow.
    pub fn set_miso_delay(&self, delay: MisoDelay) -> Result<(), Error> {
        let mut setup = lock(&self.setup);
        delay.taps(setup.rate)?;
        self.renew_lease()?;
        setup.miso_delay = delay;
        self.write_miso_delay(&mut setup)?;
        match setup.lacks_miso_delay {
            true => Err(Error::Argument(
                "this device has no MISO delay to set".into(),
            )),
            false => Ok(()),
        }
    }

    /// The taps that this handle writes for ports A to H: a board cannot be asked for them. `None`
    /// if the device has no MISO delay.
    pub fn miso_delay(&self) -> Option<[u8; 8]> {
        self.tuning().miso_delay
    }

    pub(crate) fn tuning(&self) -> Tuning {
        if let Some(supplied) = self.supplied() {
            return supplied.tuning();
        }
        let setup = lock(&self.setup);
        let taps = setup.miso_delay.taps(setup.rate).ok();
        Tuning {
            nominal_rate: Some(setup.rate.nominal()),
            miso_delay: taps.filter(|_| !setup.lacks_miso_delay),
        }
    }

    /// Makes the device ready for `stream` to start, and keeps it so while the guard lives.
    pub(crate) fn prepare(&self, stream: Stream) -> Result<MutexGuard<'_, Setup>, Error> {
        let mut setup = self.take_over(stream)?;
        if !setup.is_applied {
            self.apply_rate(&mut setup)?;
        }
        if !std::mem::replace(&mut setup.is_depth_probed, true) && self.has(Capability::Ddr3) {
            self.probe_depth()?;
        }
        Ok(setup)
    }

    /// Runs both streams unread for a moment, before the first start. Their status counts show the
    /// link whether the device's buffers are deep enough to go unread during a whole command.
    fn probe_depth(&self) -> Result<(), Error> {
        if !self
            .worker
            .once(|session| Ok(session.link.commands_pause_streams()))?
        {
            return Ok(());
        }
        self.write(Register::LanesSamples, u32::MAX)?;
        for stream in Stream::ALL {
            self.write(stream.burst(), 0)?;
            self.write(stream.run(), 1)?;
        }
        let filled = self.worker.until(|session, waited| {
            let mut are_full = true;
            for stream in Stream::ALL {
                let status =
                    StreamStatus::from_register(session.link.read_register(stream.status())?);
                are_full &= status.overrun || status.bytes() > 2 * SHALLOW_BYTES;
            }
            Ok((are_full || waited > DEPTH_PROBE_TIMEOUT).then_some(()))
        });
        for stream in Stream::ALL {
            self.write(stream.run(), 0)?;
        }
        filled
    }

    fn take_over(&self, stream: Stream) -> Result<MutexGuard<'_, Setup>, Error> {
        self.require(Capability::CleanFrame)?;
        let mut setup = lock(&self.setup);
        let running = self
            .worker
            .once(|session| Ok(session.drains.each_ref().map(Option::is_some)))?;
        if running[stream as usize] {
            return Err(Error::Running(stream));
        }
        if !running.contains(&true) {
            self.renew_lease()?;
        }
        if !setup.is_cleared {
            self.clear()?;
            self.wait(FLUSH)?;
            setup.is_cleared = true;
        }
        Ok(setup)
    }

    /// Stops the engine, whoever started it. `quiesce` alone would leave the run bits set.
    fn clear(&self) -> Result<(), Error> {
        for stream in Stream::ALL {
            self.write(stream.run(), 0)?;
        }
        if self.write_if_present(Register::Quiesce, 1)? {
            self.wait(Duration::from_millis(1))?;
            self.write(Register::Quiesce, 0)?;
        }
        Ok(())
    }

    pub(crate) fn apply_rate(&self, setup: &mut Setup) -> Result<(), Error> {
        setup.is_applied = false;
        if self.has(Capability::RateControl) {
            self.program_clock(setup.rate)?;
        }
        self.write_miso_delay(setup)?;
        setup.is_applied = true;
        Ok(())
    }

    fn program_clock(&self, rate: Rate) -> Result<(), Error> {
        self.write(Register::RateMd, rate.to_register())?;
        for _ in 0..APPLY_ATTEMPTS {
            self.write(Register::RateApply, 0)?;
            self.write(Register::RateApply, 1)?;
            if self.worker.await_bit(Register::RateReady, APPLY_TIMEOUT)? {
                return Ok(());
            }
            log::warn!(
                "{}: the rate did not take; applying it again",
                self.identity.link
            );
        }
        Err(Error::RateNotReady)
    }

    fn write_miso_delay(&self, setup: &mut Setup) -> Result<(), Error> {
        let word = miso_delay_word(setup.miso_delay.taps(setup.rate)?).unwrap_or_default();
        setup.lacks_miso_delay = !self.write_if_present(Register::MisoDelay, word)?;
        Ok(())
    }

    /// Stops whatever this handle started. Its next start takes the engine over afresh.
    pub(super) fn shut_down(&self, setup: &mut Setup) -> Result<(), Error> {
        setup.is_applied = false;
        if !std::mem::take(&mut setup.is_cleared) {
            return Ok(());
        }
        self.worker.until(|session, _| {
            // One after the other, so that the digital stream covers every sample.
            let first = session.drains.iter().flatten().next();
            Ok(first
                .inspect(|drain| drain.ask_to_stop())
                .is_none()
                .then_some(()))
        })?;
        self.renew_lease()?;
        self.clear()
    }

    pub(crate) fn write(&self, register: Register, value: u32) -> Result<(), Error> {
        self.worker
            .once(move |session| session.link.write_register(register, value))
    }

    /// Contract 0.4 lacks two registers, and no capability says so.
    fn write_if_present(&self, register: Register, value: u32) -> Result<bool, Error> {
        match self.write(register, value) {
            Err(error) if error.is(ErrorToken::NoSuchRegister) => Ok(false),
            written => written.map(|()| true),
        }
    }
}
