//! What can go wrong with a device or its streams.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::command::WriteError;
use crate::contract::{Capability, DescriptorError, ErrorToken, HostErrorToken, Stream, Version};
use crate::error::ErrorKind;
use crate::extract::ExtractError;
use crate::link::{LinkError, Reply};
use crate::manifest::ManifestError;
use crate::signal::{lane_names, lanes_of_mask};

/// One failure of a link reaches every stream and caller.
pub(crate) type SharedError = Arc<LinkError>;

/// A device could not be opened, commanded or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The link could not be opened, or has failed.
    #[error(transparent)]
    Link(Arc<LinkError>),
    /// The descriptor file is not valid.
    #[error("the descriptor cannot be used")]
    Descriptor(#[from] DescriptorError),
    /// The image does not match its manifest.
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    /// `contract_version` reads 0.
    #[error("the board runs a bitstream that is not KDI; load a KDI release with `kdi flash`")]
    NotKdi,
    /// The device's contract has another major version.
    #[error(
        "the device implements contract {0}, and this library only {ours}.x; update the library or flash a matching release",
        ours = Version::CURRENT.major
    )]
    WrongMajor(Version),
    /// `contract_ready` never set.
    #[error("the device did not finish booting and calibrating in {0:?}; power it off and on")]
    NotReady(Duration),
    /// After flashing, the board is not what the manifest says.
    #[error(
        "the board reports gateware {found:08x} after flashing, but the manifest says {expected:08x}; fetch the release again"
    )]
    WrongGateware {
        /// The manifest's `gateware_sha`.
        expected: u32,
        /// The board's.
        found: u32,
    },
    /// The device lacks a capability that the call needs.
    #[error("this device lacks the `{0}` capability; if it is a board, flash a newer release")]
    Unsupported(Capability),
    /// The caller passed something that cannot be used. Nothing was sent.
    #[error("{0}")]
    Argument(String),
    /// A command's name or argument has a character that the contract forbids, or is too long.
    /// Nothing was sent.
    #[error("the command was not sent")]
    UnsafeArgument(#[from] WriteError),
    /// The device refused a command.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A command got no reply.
    #[error("`{command}` got no reply in {waited:?}{}", match console_dropped {
        true => ": the device's console dropped bytes (console_tx_drop), so it may have run all the same",
        false => "; check that the device's firmware is running",
    })]
    NoReply {
        /// The command.
        command: String,
        /// Its deadline.
        waited: Duration,
        /// `console_tx_drop` is set, so the reply may have been cut short.
        console_dropped: bool,
    },
    /// A reply lacks a key that the contract declares, or has one of the wrong type.
    #[error("the reply to `{command}` breaks the contract: {why}")]
    BadReply {
        /// The command.
        command: String,
        /// What is wrong.
        why: String,
    },
    /// The signing callback of an unlock failed.
    #[error("the grant could not be signed")]
    Signer(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The handle has released the lease, so the device may be another host's.
    #[error("this handle has released the lease; claim it again first")]
    Released,
    /// `rate_ready` never set.
    #[error("the device does not take the sample rate; power it off and on")]
    RateNotReady,
    /// The frames declare another rate than the one asked for.
    #[error("the device runs at {hertz:.2} Hz, not at the {asked} S/s asked for{}", match is_fixed {
        true => ": its rate is fixed, so ask for none",
        false => "; its gateware may not know that rate",
    })]
    WrongRate {
        /// The nominal rate.
        asked: u32,
        /// The frames' rate.
        hertz: f64,
        /// The device has no `rate_control`.
        is_fixed: bool,
    },
    /// No lane has a chip.
    #[error(
        "every lane reads a constant 0x0000 or 0xffff, so no headstage answers; check that one is plugged in, that its slot has power (`kdi cmd power.up`), and that the MISO delay suits its cable"
    )]
    NoLanes,
    /// A stream was started and sent no valid frame.
    #[error("the {0} stream was started but sends no valid frame; run `kdi doctor`")]
    NoFrames(Stream),
    /// The call needs this stream to be stopped.
    #[error("the {0} stream is running; stop or drop its readers first")]
    Running(Stream),
    /// A reader asked for other lanes than are running.
    #[error(
        "the samples are running with the lanes {}, not {}; ask for those or for auto, or stop the other readers first",
        lane_names(&lanes_of_mask(*running)),
        lane_names(&lanes_of_mask(*asked))
    )]
    OtherLanes {
        /// The mask that is running.
        running: u32,
        /// The reader's.
        asked: u32,
    },
    /// The device was dropped or released, and the reader has been given all that had arrived.
    #[error(
        "the stream ended because its device was closed; keep the device for as long as you read"
    )]
    Closed,
    /// The frames cannot be copied into these arrays. They are still there to be read.
    #[error("the frames do not fit the caller's arrays")]
    Extract(#[from] ExtractError),
    /// The writer of [`read_bytes`](crate::acquire::Reader::read_bytes) failed.
    #[error("cannot write the stream")]
    Write(#[source] io::Error),
    /// Another thread cancelled the read.
    #[error("the read was cancelled")]
    Cancelled,
}

impl Error {
    /// Which kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            _ if self.is(ErrorToken::Busy) => ErrorKind::Busy,
            Self::Link(error) => link_kind(error),
            Self::Descriptor(_)
            | Self::Argument(_)
            | Self::UnsafeArgument(_)
            | Self::Signer(_)
            | Self::Released
            | Self::Running(_)
            | Self::OtherLanes { .. }
            | Self::Closed
            | Self::Extract(_) => ErrorKind::Argument,
            Self::Manifest(_) | Self::WrongGateware { .. } => ErrorKind::Manifest,
            Self::NotKdi | Self::WrongMajor(_) | Self::Unsupported(_) | Self::WrongRate { .. } => {
                ErrorKind::Unsupported
            }
            Self::NotReady(_) | Self::NoReply { .. } | Self::RateNotReady | Self::NoFrames(_) => {
                ErrorKind::Timeout
            }
            Self::Refused(_) => ErrorKind::Refused,
            Self::BadReply { .. } => ErrorKind::Protocol,
            Self::NoLanes => ErrorKind::NotFound,
            Self::Write(_) => ErrorKind::Io,
            Self::Cancelled => ErrorKind::Cancelled,
        }
    }

    /// The contract's token for this error: one that the device sent, or one of its `host_errors`.
    pub fn token(&self) -> Option<&str> {
        match self {
            Self::Refused(refusal) => Some(&refusal.token),
            Self::NoReply { .. } | Self::NoFrames(_) => Some(HostErrorToken::Timeout.name()),
            Self::Released => Some(ErrorToken::NotClaimed.name()),
            Self::UnsafeArgument(_) => Some(HostErrorToken::UnsafeArg.name()),
            Self::Link(error) => match &**error {
                LinkError::Refused(token) => Some(token),
                LinkError::Attach { token, .. } => token.as_deref(),
                LinkError::Silent(_) => Some(HostErrorToken::Timeout.name()),
                LinkError::ShortRead => Some(HostErrorToken::ShortRead.name()),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether the contract says that the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Refused(refusal) => refusal.retryable,
            _ => {
                let token = self.token().and_then(ErrorToken::from_name);
                token.is_some_and(|token| token.info().retryable)
            }
        }
    }

    pub(crate) fn is(&self, token: ErrorToken) -> bool {
        self.token() == Some(token.name())
    }
}

fn link_kind(error: &LinkError) -> ErrorKind {
    match error {
        LinkError::BadName(_) | LinkError::SeveralBoards(_) => ErrorKind::Argument,
        LinkError::Refused(_) => ErrorKind::Refused,
        LinkError::Attach { kind, .. } => *kind,
        LinkError::Disconnected(_)
        | LinkError::ConnectionLost { .. }
        | LinkError::Closed
        | LinkError::ShortRead => ErrorKind::Disconnected,
        LinkError::Silent(_) => ErrorKind::Timeout,
        LinkError::Protocol(_) => ErrorKind::Protocol,
        LinkError::Io { .. } => ErrorKind::Io,
        LinkError::NoBoard | LinkError::NoSuchBoard { .. } | LinkError::NotListening(_) => {
            ErrorKind::NotFound
        }
        LinkError::InUse(_) => ErrorKind::Busy,
        LinkError::Unconfigured(_) => ErrorKind::Unsupported,
        LinkError::NoPermission
        | LinkError::DriverMissing(_)
        | LinkError::DriverBroken { .. }
        | LinkError::DriverTooOld(_)
        | LinkError::Driver { .. } => ErrorKind::Driver,
    }
}

impl From<Error> for crate::Error {
    fn from(error: Error) -> Self {
        Self::wrap(error.kind(), error)
    }
}

impl From<LinkError> for Error {
    fn from(error: LinkError) -> Self {
        Self::Link(Arc::new(error))
    }
}

/// A device's refusal of a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub struct Refusal {
    /// The command.
    pub command: String,
    /// The error token, which may be newer than this library.
    pub token: String,
    /// Whether the same request may succeed later. An unknown token is taken as permanent.
    pub retryable: bool,
    /// The whole reply, with `rc` and such details as `why` and `addr`.
    pub reply: Reply,
}

/// The simulator adds this key to `busy`. The contract does not say when a lease lapses.
const LAPSES_IN_MS: &str = "lapses_in_ms";

impl Refusal {
    fn advise_on_lease(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "; another program holds the lease: close it, or open the link `attach` if it is \
             recording on this machine. If it was killed, wait ",
        )?;
        match self.reply.get(LAPSES_IN_MS).and_then(|ms| ms.as_u64()) {
            Some(ms) => write!(f, "{} s for the lease to lapse", ms.div_ceil(1000)),
            None => f.write_str(
                "for the lease to lapse. This device does not say when: try again in 30 s",
            ),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the device refused `{}`: {}", self.command, self.token)?;
        for (key, value) in &self.reply {
            if !matches!(key.as_str(), "id" | "err" | LAPSES_IN_MS) {
                write!(f, ", {key} {value}")?;
            }
        }
        f.write_str(match ErrorToken::from_name(&self.token) {
            Some(ErrorToken::Busy) => return self.advise_on_lease(f),
            Some(ErrorToken::NotPresent) => "; the slot is empty, or `power.up` has not run",
            Some(ErrorToken::TierLocked) => "; it needs a valid unlock",
            _ if self.retryable => "; trying again may help",
            _ => "; trying again will not help",
        })
    }
}
