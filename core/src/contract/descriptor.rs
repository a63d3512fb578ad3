//! The facts of one contract version.

use heapless::Vec;

use super::{CommandInfo, Endpoint, Version};

/// The most registers, error tokens or commands that a descriptor may hold, each.
pub const MAX_ENTRIES: usize = 64;
/// The most implemented streams that a descriptor may hold.
pub const MAX_STREAMS: usize = 8;

/// One contract version: [`BUILT_IN`](super::BUILT_IN), or a parsed `descriptor.json`, whose text
/// it borrows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Descriptor<'a> {
    /// The contract version.
    pub version: Version,
    /// Who makes the device.
    pub vendor: &'a str,
    /// The identity that discovery matches.
    pub compatible: &'a str,
    /// The board's number, which contract 0.4 does not give.
    pub board_id: Option<u32>,
    /// How long `contract_ready` may take to set.
    pub ready_timeout_ms: u32,
    /// On usb3, every pipe read is a multiple of this many bytes. It is 1 without that binding.
    pub read_alignment: u32,
    /// The command channel on usb3.
    pub console: Option<Console>,
    pub(super) capabilities: Vec<CapabilityInfo<'a>, 32>,
    pub(super) registers: Vec<RegisterInfo<'a>, MAX_ENTRIES>,
    pub(super) streams: Vec<StreamInfo<'a>, MAX_STREAMS>,
    pub(super) errors: Vec<ErrorInfo<'a>, MAX_ENTRIES>,
    pub(super) commands: Vec<CommandInfo<'a>, MAX_ENTRIES>,
}

impl<'a> Descriptor<'a> {
    /// Every capability.
    pub fn capabilities(&self) -> &[CapabilityInfo<'a>] {
        &self.capabilities
    }

    /// Every register: the identity registers, then the rest.
    pub fn registers(&self) -> &[RegisterInfo<'a>] {
        &self.registers
    }

    /// Every implemented stream.
    pub fn streams(&self) -> &[StreamInfo<'a>] {
        &self.streams
    }

    /// Every error token that the device may answer.
    pub fn errors(&self) -> &[ErrorInfo<'a>] {
        &self.errors
    }

    /// Every published command.
    pub fn commands(&self) -> &[CommandInfo<'a>] {
        &self.commands
    }

    /// The capability of this name.
    pub fn capability(&self, name: &str) -> Option<&CapabilityInfo<'a>> {
        self.capabilities.iter().find(|entry| entry.name == name)
    }

    /// The register of this name.
    pub fn register(&self, name: &str) -> Option<&RegisterInfo<'a>> {
        self.registers.iter().find(|entry| entry.name == name)
    }

    /// Where the register of this name is on usb3.
    pub fn endpoint(&self, register: &str) -> Option<Endpoint> {
        self.register(register)?.endpoint
    }

    /// The stream of this name.
    pub fn stream(&self, name: &str) -> Option<&StreamInfo<'a>> {
        self.streams.iter().find(|entry| entry.name == name)
    }

    /// The error with this token.
    pub fn error(&self, token: &str) -> Option<&ErrorInfo<'a>> {
        self.errors.iter().find(|entry| entry.name == token)
    }

    /// The command of this name.
    pub fn command(&self, name: &str) -> Option<&CommandInfo<'a>> {
        self.commands.iter().find(|entry| entry.name == name)
    }
}

#[cfg(all(feature = "defmt", target_os = "none"))]
impl defmt::Format for Descriptor<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Descriptor({=str} {})", self.compatible, self.version);
    }
}

/// A bit of the `caps` register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct CapabilityInfo<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its bit, 0 to 31.
    pub bit: u8,
}

/// What the contract lets a host do with a register. On usb3 a WireIn still cannot be read back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum Access {
    /// `ro`
    #[serde(rename = "ro")]
    ReadOnly,
    /// `rw`
    #[serde(rename = "rw")]
    ReadWrite,
    /// `wo`
    #[serde(rename = "wo")]
    WriteOnly,
}

/// A register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct RegisterInfo<'a> {
    /// Its name, which is also its address on udp and tcp.
    pub name: &'a str,
    /// Whether it is read, written or both.
    pub access: Access,
    /// Where it is on usb3.
    pub endpoint: Option<Endpoint>,
}

/// A stream of frames from the device, with the names of its registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct StreamInfo<'a> {
    /// Its name.
    pub name: &'a str,
    /// The register whose rise starts a run and whose fall flushes it.
    pub run: &'a str,
    /// The register that bounds a run's frames.
    pub burst: &'a str,
    /// The register that holds its [`StreamStatus`](super::StreamStatus).
    pub status: &'a str,
    /// The register that chooses its lanes.
    pub lanes: Option<&'a str>,
    /// A hint for sizing reads, never a test of validity.
    pub max_frame_bytes: u32,
    /// Its pipe on usb3.
    pub endpoint: Option<Endpoint>,
}

/// An error that the device may answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct ErrorInfo<'a> {
    /// The token in the reply's `err`.
    pub name: &'a str,
    /// Whether the same request may succeed later.
    pub retryable: bool,
}

/// The endpoints of the console, which carries commands on usb3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Console {
    /// Holds the [`ConsoleStatus`](crate::command::ConsoleStatus).
    pub status: Endpoint,
    /// The device's output.
    pub tx_pipe: Endpoint,
    /// Up to four bytes of input.
    pub rx_data: Endpoint,
    /// How many of those bytes count.
    pub rx_count: Endpoint,
    /// Pulsed to hand them over.
    pub rx_push: Endpoint,
}
