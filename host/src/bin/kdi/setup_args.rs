//! The options that set a device up for acquisition.

use std::path::PathBuf;

use kdi::Lanes;
use kdi::device::{Device, Error, MisoDelay};
use kdi::signal::Probe;

const SLOTS: u8 = 8;

#[derive(clap::Args)]
pub struct SetupArgs {
    /// The nominal sample rate in S/s [default: 30000].
    #[arg(long, value_name = "R")]
    rate: Option<u32>,
    /// The lanes of 32 channels: auto for those with a headstage, all, names such as
    /// s0u0-s0u3,s1u0, or a mask such as 0x0f.
    #[arg(long, value_name = "auto|all|NAMES|MASK", default_value = "auto")]
    pub lanes: Lanes,
    /// Make these slots digital inputs, such as 0,2 or 4-7. No other pin's mode is changed.
    #[arg(long, value_name = "SLOTS", value_parser = parse_slots, value_delimiter = ',')]
    ttl: Vec<std::ops::RangeInclusive<u8>>,
    /// The headstage cables' length in metres: one, or eight for ports A to H [default: 0.9].
    #[arg(long, value_name = "METRES", value_parser = parse_ports::<f64>)]
    cable: Option<[f64; 8]>,
    /// The MISO delay from 0 to 15, in place of a cable length: one, or eight for ports A to H.
    #[arg(long, value_name = "TAPS", value_parser = parse_ports::<u8>, conflicts_with = "cable")]
    miso_delay: Option<[u8; 8]>,
    /// A probeinterface JSON file, wired as (slot * 4 + unit) * 32 + channel.
    #[arg(long, value_name = "FILE")]
    probe: Option<PathBuf>,
}

impl SetupArgs {
    /// Sets the rate and the MISO delay.
    pub fn apply(&self, device: &Device) -> Result<(), Error> {
        if let Some(rate) = self.rate {
            device.set_rate(rate)?;
        }
        let by_cable = self.cable.map(MisoDelay::Cables);
        let delay = by_cable.or(self.miso_delay.map(MisoDelay::Taps));
        delay.map_or(Ok(()), |delay| device.set_miso_delay(delay))
    }

    pub fn ttl_slots(&self) -> Vec<u8> {
        let is_input = |slot: &u8| self.ttl.iter().any(|slots| slots.contains(slot));
        (0..SLOTS).filter(is_input).collect()
    }

    pub fn probe(&self) -> Result<Option<Probe>, kdi::Error> {
        self.probe.as_ref().map(Probe::open).transpose()
    }
}

fn parse_slots(text: &str) -> Result<std::ops::RangeInclusive<u8>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last && last < SLOTS => Ok(first..=last),
        _ => Err("give slots from 0 to 7, such as 0,2 or 4-7"),
    }
}

fn parse_ports<T: std::str::FromStr + Copy>(text: &str) -> Result<[T; 8], &'static str> {
    let values: Option<Vec<T>> = text.split(',').map(|one| one.trim().parse().ok()).collect();
    let ports = match values.as_deref() {
        Some(&[all]) => Some([all; 8]),
        each => each.and_then(|each| each.try_into().ok()),
    };
    ports.ok_or("give one number, or eight with commas between")
}
