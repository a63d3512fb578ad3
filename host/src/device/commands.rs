//! The published commands, typed. Each is checked against the descriptor before it is sent.

use std::fmt::{self, Display};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Device, Error};
use crate::contract::Command;

/// The reply to `sys.hello`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hello {
    /// The version of the command protocol.
    pub proto: u8,
    /// The name of the command set.
    pub cmdset: String,
    /// The contract version, such as "0.7".
    pub kdi: String,
    /// The board type.
    pub board_id: u32,
    /// The firmware's git hash.
    pub fw: String,
    /// The gateware's git hash.
    pub gw: String,
    /// The tiers that this build can reach, joined by commas. Contract 0.4 does not say.
    pub tiers: Option<String>,
}

/// The reply to `sys.challenge`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Challenge {
    /// A number that is valid for one unlock.
    pub nonce: u32,
    /// The FPGA's unique number.
    pub dna: u64,
}

/// The reply to `power.status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Power {
    /// Bit `n` is set if the last power sequence found a module in slot `n`.
    pub present: u8,
    /// Whether the rails are checked again from time to time.
    pub reverify: bool,
}

/// The reply to `power.up`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PowerUp {
    /// Whether every rail came up.
    pub ok: bool,
    /// Bit `n` is set if slot `n` holds a module.
    pub present: u8,
}

/// A board that `id.boards` found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Board {
    /// Its EEPROM's I2C address.
    pub addr: u8,
    /// Its serial number.
    pub serial: String,
}

/// The reply to `adio.dout`. In both, bit 0 is channel 1 and bit 1 is channel 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DigitalOut {
    /// The levels being driven.
    pub dout: u8,
    /// The levels on the pads.
    pub din: u8,
}

/// The reply to `adio.adc`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Adc {
    /// The conversions.
    pub codes: Vec<u16>,
    /// Whether each conversion is valid.
    pub valid: Vec<bool>,
}

/// An I2C segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum I2cSegment {
    /// The main bus.
    Main,
    /// The bus of the module in a slot, 0 to 7.
    Slot(u8),
}

/// What one of a slot's two channels does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelMode {
    /// Nothing. Its digital lane reads 0.
    Off,
    /// A digital input, which shows on its digital lane.
    In,
    /// A digital output. Its digital lane reads 0.
    Out,
    /// An analog input.
    Adc,
    /// An analog output.
    Dac,
}

/// A level of commands that [`Device::unlock`] can open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// The service commands.
    Service,
    /// The service commands and the factory's.
    Factory,
}

impl Device {
    /// `sys.claim`: takes the lease again after [`release`](Self::release). Opening takes it too.
    pub fn claim(&self) -> Result<(), Error> {
        self.confirmed(Command::SysClaim, &[])
    }

    /// `sys.release`: stops this handle's streams and gives up the lease, as dropping it does.
    /// Until [`claim`](Self::claim), whatever would write a register is an error.
    pub fn release(&self) -> Result<(), Error> {
        self.confirmed(Command::SysRelease, &[])
    }

    /// `sys.challenge`: a new nonce, which makes the last one invalid.
    pub fn challenge(&self) -> Result<Challenge, Error> {
        self.typed(Command::SysChallenge, &[])
    }

    /// `sys.challenge`, then `sys.unlock`, which takes a board about 7 s.
    ///
    /// `sign` gets the grant's bytes and returns their Ed25519 signature, so the key can stay in a
    /// token or on another machine.
    pub fn unlock(
        &self,
        tier: Tier,
        sign: impl FnOnce(&[u8]) -> Result<[u8; 64], Box<dyn std::error::Error + Send + Sync>>,
    ) -> Result<(), Error> {
        let Challenge { nonce, dna } = self.challenge()?;
        let grant = format!(r#"{{"dna":{dna},"nonce":{nonce},"tier":"{tier}"}}"#);
        let signature = hex::encode(sign(grant.as_bytes()).map_err(Error::Signer)?);
        self.confirmed(Command::SysUnlock, &[&tier, &nonce, &dna, &signature])
    }

    /// `sys.hello`: the firmware's identity.
    pub fn hello(&self) -> Result<Hello, Error> {
        self.typed(Command::SysHello, &[])
    }

    /// `id.boards`: the boards on one I2C segment.
    pub fn boards(&self, segment: I2cSegment) -> Result<Vec<Board>, Error> {
        self.field(Command::IdBoards, &[&segment], "boards")
    }

    /// `power.status`: which slots hold a module.
    pub fn power_status(&self) -> Result<Power, Error> {
        self.typed(Command::PowerStatus, &[])
    }

    /// `power.up`: runs the rail sequence. It is safe to repeat.
    pub fn power_up(&self) -> Result<PowerUp, Error> {
        self.typed(Command::PowerUp, &[])
    }

    /// `adio.mode`: sets what a slot's channels do, and gives the device's `ch_mode` word.
    pub fn adio_mode(&self, slot: u8, ch1: ChannelMode, ch2: ChannelMode) -> Result<u16, Error> {
        self.field(Command::AdioMode, &[&slot, &ch1, &ch2], "ch_mode")
    }

    /// `adio.fb`: ties a slot's channels to each other or to their jacks, and gives the new state.
    pub fn adio_fb(&self, slot: u8, on: bool) -> Result<bool, Error> {
        let tie: u8 = self.field(Command::AdioFb, &[&slot, &u8::from(on)], "fb")?;
        Ok(tie != 0)
    }

    /// `adio.dout`: drives a slot's outputs. Bit 0 of `mask` is channel 1 and bit 1 is channel 2.
    pub fn adio_dout(&self, slot: u8, mask: u8) -> Result<DigitalOut, Error> {
        self.typed(Command::AdioDout, &[&slot, &mask])
    }

    /// `adio.adc`: takes 1 to 16 conversions from channel 0 or 1 of a slot.
    pub fn adio_adc(&self, slot: u8, channel: u8, count: u8) -> Result<Adc, Error> {
        self.typed(Command::AdioAdc, &[&slot, &channel, &count])
    }

    fn typed<T: DeserializeOwned>(
        &self,
        command: Command,
        args: &[&dyn Display],
    ) -> Result<T, Error> {
        let words: Vec<_> = args.iter().map(ToString::to_string).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let reply = self.call(command.name(), &words)?;
        T::deserialize(reply).map_err(|why| bad_reply(command, why))
    }

    fn field<T: DeserializeOwned>(
        &self,
        command: Command,
        args: &[&dyn Display],
        key: &str,
    ) -> Result<T, Error> {
        let reply: serde_json::Value = self.typed(command, args)?;
        T::deserialize(&reply[key]).map_err(|why| bad_reply(command, format!("`{key}`: {why}")))
    }

    fn confirmed(&self, command: Command, args: &[&dyn Display]) -> Result<(), Error> {
        match self.field(command, args, "ok")? {
            true => Ok(()),
            false => Err(bad_reply(command, "`ok` is false, but there is no `err`")),
        }
    }
}

fn bad_reply(command: Command, why: impl Display) -> Error {
    Error::BadReply {
        command: command.name().into(),
        why: why.to_string(),
    }
}

impl Display for I2cSegment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Main => f.write_str("main"),
            Self::Slot(slot) => write!(f, "slot{slot}"),
        }
    }
}

impl Display for ChannelMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Off => "off",
            Self::In => "in",
            Self::Out => "out",
            Self::Adc => "adc",
            Self::Dac => "dac",
        })
    }
}

impl Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Service => "service",
            Self::Factory => "factory",
        })
    }
}
