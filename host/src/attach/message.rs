//! What an attached process and its server say to each other.
//!
//! A message is JSON after its length. The server begins with a [`Greeting`], and then gives one
//! answer to each [`Request`]. After [`Request::Join`] a connection carries only that stream: each
//! [`Fetch`] gets a [`Delivery`], and then the bytes that it announces.

use std::io::{self, IoSlice, Read, Write};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::acquire::{Demand, End};
use crate::device::{Error, FolderId, MarkPage, RecordingState, Refusal};
use crate::error::{ErrorKind, explain};
use crate::link::LinkError;
use crate::link::wire::read_message;
use crate::signal::{Scale, rfc3339};

/// It changes with any message, so that two releases refuse each other instead of guessing.
pub(super) const PROTOCOL: u32 = 1;
/// The longest mark fits, even if JSON has to escape every byte of it.
const MAX_MESSAGE_BYTES: usize = 1 << 20;

pub(super) type Answer<T> = Result<T, Failure>;

/// The protocol's number, and then who is there.
pub(super) type Greeting<T = Answer<Offer>> = (u32, T);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Offer {
    pub(super) folder: Option<FolderId>,
    /// The folders of all its recordings.
    #[serde(default)]
    pub(super) recorded: Vec<FolderId>,
    pub(super) link: String,
    pub(super) serial: Option<String>,
    pub(super) contract: u32,
    pub(super) caps: u32,
    pub(super) gateware_sha: u32,
    pub(super) scale: Scale,
    pub(super) is_real_time: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    Call { command: String, args: Vec<String> },
    Mark { text: String, time: Time },
    Marks { from: u64 },
    Clock,
    Tuning,
    Lanes,
    Recordings,
    StopRecording(FolderId),
    Report(Option<RecordingState>),
    Join(Join),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Time(#[serde(with = "rfc3339")] pub(super) SystemTime);

/// A tick, its run, and the host's time then.
pub(super) type Clock = (u64, u16, Time);

/// Asks for a running stream. The answer is the timestamp at which the run began.
#[derive(Serialize, Deserialize)]
pub(super) struct Join {
    pub(super) stream: String,
    pub(super) lane_mask: Option<u32>,
    pub(super) buffer: Duration,
    pub(super) history: Duration,
    pub(super) rewind: Duration,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Fetch {
    pub(super) room: usize,
    pub(super) demand: Demand,
    pub(super) marks_from: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Delivery {
    pub(super) bytes: usize,
    pub(super) dropped_before: u64,
    pub(super) overrun: bool,
    pub(super) elapsed: Duration,
    /// They travel with the stream, so that a reader has the last ones when the server has gone.
    pub(super) marks: MarkPage,
    pub(super) end: Option<SentEnd>,
}

/// An [`End`] as it is sent. A server never offers a replay, so only a failure needs converting.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SentEnd {
    Failed(SentError),
    #[serde(untagged)]
    Other(End),
}

impl From<End> for SentEnd {
    fn from(end: End) -> Self {
        match end {
            End::Failed(error) => Self::Failed(SentError::of(&Error::Link(error))),
            other => Self::Other(other),
        }
    }
}

impl From<SentEnd> for End {
    fn from(end: SentEnd) -> Self {
        match end {
            SentEnd::Failed(error) => Self::Failed(LinkError::from(error).into()),
            SentEnd::Other(end) => end,
        }
    }
}

/// An [`Error`] as it is sent. The variants whose fields a caller may use keep them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Failure {
    Refused(Refusal),
    OtherLanes { running: u32, asked: u32 },
    Other(SentError),
}

#[derive(Serialize, Deserialize)]
pub(super) struct SentError {
    kind: ErrorKind,
    message: String,
    token: Option<String>,
}

impl SentError {
    fn of(error: &Error) -> Self {
        Self {
            kind: error.kind(),
            message: explain(error),
            token: error.token().map(String::from),
        }
    }
}

impl From<SentError> for LinkError {
    fn from(error: SentError) -> Self {
        Self::Attach {
            kind: error.kind,
            message: error.message,
            token: error.token,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => Self::Refused(refusal),
            Error::OtherLanes { running, asked } => Self::OtherLanes { running, asked },
            other => Self::Other(SentError::of(&other)),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(refusal) => Self::Refused(refusal),
            Failure::OtherLanes { running, asked } => Self::OtherLanes { running, asked },
            Failure::Other(error) => LinkError::from(error).into(),
        }
    }
}

pub(super) fn failure(kind: ErrorKind, message: impl Into<String>) -> LinkError {
    LinkError::Attach {
        kind,
        message: message.into(),
        token: None,
    }
}

/// A connection, and a buffer for its messages.
pub(super) struct Messenger<C> {
    pub(super) connection: C,
    buffer: Vec<u8>,
}

impl<C: Read + Write> Messenger<C> {
    pub(super) fn new(connection: C) -> Self {
        Self {
            connection,
            buffer: Vec::new(),
        }
    }

    /// A message that cannot be sent is `InvalidInput`, and leaves the connection as it was.
    pub(super) fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_with_bytes(message, &[])
    }

    /// The length, the message and `bytes` go in one write, which wakes the other side once.
    pub(super) fn send_with_bytes(
        &mut self,
        message: &impl Serialize,
        bytes: &[u8],
    ) -> io::Result<()> {
        let invalid = |why: String| io::Error::new(io::ErrorKind::InvalidInput, why);
        self.buffer.clear();
        self.buffer.extend([0; 4]);
        serde_json::to_writer(&mut self.buffer, message).map_err(|why| invalid(why.to_string()))?;
        let length = self.buffer.len() - 4;
        if length > MAX_MESSAGE_BYTES {
            return Err(invalid(format!(
                "it is over the limit of {MAX_MESSAGE_BYTES} bytes"
            )));
        }
        self.buffer[..4].copy_from_slice(&(length as u32).to_be_bytes());
        let mut unsent = &mut [IoSlice::new(&self.buffer), IoSlice::new(bytes)][..];
        while !unsent.is_empty() {
            match self.connection.write_vectored(unsent) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut unsent, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(super) fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        read_message(&mut self.connection, &mut self.buffer, MAX_MESSAGE_BYTES)?;
        self.last_received()
    }

    pub(super) fn last_received<T: DeserializeOwned>(&self) -> io::Result<T> {
        serde_json::from_slice(&self.buffer)
            .map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why))
    }
}
