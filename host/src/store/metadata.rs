//! `recording.json`: what the streams' own bytes cannot say.
//!
//! Every later release must open what this one writes. A release may add keys, which readers
//! ignore; anything that an older reader would get wrong needs a new [`FORMAT_VERSION`].

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::{METADATA_FILE, Packing, SAMPLES_FILE};
use crate::contract::Stream;
use crate::error::{Error, ErrorKind};
use crate::output::{json_text, read_small};
use crate::signal::{Scale, rfc3339};

/// The newest version of the recording format that this release reads. It writes plain recordings
/// as version 1, and compressed ones as version 2.
pub const FORMAT_VERSION: u64 = 2;

/// The largest `recording.json` that is read.
const MAX_METADATA_BYTES: usize = 1 << 20;

/// The contents of `recording.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metadata {
    /// The version of the recording format.
    pub format_version: u64,
    /// The name and version of the software that recorded.
    pub software: String,
    /// The host's clock at about the first sample. [`HostClock`](crate::recording::HostClock) is
    /// more exact.
    #[serde(serialize_with = "rfc3339::serialize", deserialize_with = "start_time")]
    pub start_time: SystemTime,
    /// The instrument.
    pub device: Instrument,
    /// What the instrument was asked for. The frames say what it did.
    pub settings: RecordedSettings,
    /// What one code of each kind of row is worth.
    pub scale: Scale,
    /// The time of the edge that triggered it, from the first sample.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger_seconds: Option<f64>,
    /// How the recording ended, or `None` if it is still running or was cut off.
    // The key is required, so that a misspelt one cannot hide a loss.
    #[serde(deserialize_with = "Option::deserialize")]
    pub end: Option<End>,
}

/// The identity of the instrument that a recording came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Instrument {
    /// The link that reached it, such as `usb3` or `sim`.
    pub link: String,
    /// Its serial number, if the link knows it.
    pub serial: Option<String>,
    /// Its contract version, as `major.minor`.
    pub contract: String,
    /// Its gateware build, as eight hex digits.
    pub gateware_sha: String,
    /// The names of its capabilities.
    pub capabilities: Vec<String>,
}

/// What the instrument was asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RecordedSettings {
    /// The nominal rate in samples a second, or `None` if the device's rate is fixed.
    pub nominal_rate: Option<u32>,
    /// One bit for each lane that was enabled, or `None` if the lanes were fixed, as in a replay.
    pub lane_mask: Option<u32>,
    /// The MISO delay of ports A to H, or `None` if the device has no such setting.
    pub miso_delay: Option<[u8; 8]>,
    /// The slots that were made digital inputs.
    pub ttl_slots: Vec<u8>,
    /// The length in seconds of device time, or `None` to record until stopped.
    pub seconds: Option<f64>,
    /// The line that it waited for, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger_line: Option<u8>,
    /// How long before the trigger, or the call, it was to begin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pre_roll_seconds: Option<f64>,
}

/// How a recording ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct End {
    /// The error that cut the recording short, if one did.
    #[serde(deserialize_with = "Option::deserialize")]
    pub error: Option<String>,
    /// The totals of `samples.kdi`.
    pub samples: StreamTotals,
    /// The totals of `digital.kdi`.
    pub digital: StreamTotals,
}

/// What the recorder knew about one stream that the stream's own file cannot show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StreamTotals {
    /// The size of the stream, before any compression.
    pub bytes: u64,
    /// The fewest frames that can have been lost before the first one in the file.
    pub lost_at_start: u64,
    /// Frames that were due after the last one in the file, and never came.
    pub lost_at_end: u64,
    /// Frames that the host dropped because its buffer was full.
    pub host_dropped_frames: u64,
    /// Whether the device said that its own buffer had overflowed.
    pub device_overrun: bool,
}

impl StreamTotals {
    pub(crate) fn any_loss(&self) -> bool {
        let counts = [
            self.lost_at_start,
            self.lost_at_end,
            self.host_dropped_frames,
        ];
        counts != [0; 3] || self.device_overrun
    }
}

impl End {
    /// The totals of one stream.
    pub fn totals(&self, stream: Stream) -> StreamTotals {
        match stream {
            Stream::Samples => self.samples,
            Stream::Digital => self.digital,
        }
    }
}

impl Metadata {
    /// Reads the `recording.json` in `folder`.
    pub(crate) fn load(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(METADATA_FILE);
        match Self::read_bytes(&path).map_err(Error::reading(&path)) {
            Ok(bytes) => Self::parse(&bytes).map_err(|error| {
                error.context(format_args!(
                    "cannot use {} ({SAMPLES_FILE} beside it still opens as a bare capture)",
                    path.display()
                ))
            }),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::new(
                ErrorKind::NotFound,
                format_args!(
                    "{} is not a recording, as it has no {METADATA_FILE}: name a folder that a \
                     recorder made, or a capture file",
                    folder.display()
                ),
            )),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
        read_small(path, MAX_METADATA_BYTES)
    }

    pub(crate) fn to_json(&self) -> io::Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    /// Its JSON with the other keys of an `edited` file, unless the result could not be read.
    pub(crate) fn to_json_with(&self, edited: &[u8]) -> Option<String> {
        fn overlay(below: &mut Value, above: Value) {
            match (below, above) {
                (Value::Object(below), Value::Object(above)) => {
                    for (key, value) in above {
                        overlay(below.entry(key).or_insert(Value::Null), value);
                    }
                }
                (below, above) => *below = above,
            }
        }

        let edited = json_text(edited, MAX_METADATA_BYTES).ok()?;
        let mut merged = Value::Object(serde_json::from_str(edited).ok()?);
        overlay(&mut merged, serde_json::to_value(self).ok()?);
        Some(format!("{merged:#}\n")).filter(|text| Self::parse(text.as_bytes()).is_ok())
    }

    /// Whether the recording's streams are compressed.
    pub fn is_compressed(&self) -> bool {
        self.format_version == Packing::Compressed.format_version()
    }

    pub(crate) fn packing(&self) -> Packing {
        if self.is_compressed() {
            Packing::Compressed
        } else {
            Packing::Plain
        }
    }

    /// The `recording.json` in `folder` with the version for `packing`. No other byte changes, so
    /// the keys that users have added are kept.
    pub(crate) fn text_for(folder: &Path, packing: Packing) -> Result<Vec<u8>, Error> {
        #[derive(Deserialize)]
        struct Versioned<'a> {
            #[serde(borrow)]
            format_version: &'a serde_json::value::RawValue,
        }

        let path = folder.join(METADATA_FILE);
        let mut bytes = Self::read_bytes(&path).map_err(Error::reading(&path))?;
        let json = json_text(&bytes, MAX_METADATA_BYTES)?;
        let found = serde_json::from_str::<Versioned>(json)
            .map_err(|why| Error::reading(&path)(why.into()))?;
        let old = found.format_version.get();
        let at = old.as_ptr().addr() - bytes.as_ptr().addr();
        bytes.splice(
            at..at + old.len(),
            packing.format_version().to_string().into_bytes(),
        );
        Ok(bytes)
    }

    /// Parses the bytes of a `recording.json`.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        /// The one key that every version has.
        #[derive(Deserialize)]
        #[serde(expecting = "an object with the key `format_version`")]
        struct Versioned {
            format_version: u64,
        }

        let malformed = |why: &dyn Display| Error::new(ErrorKind::Protocol, why);
        let not_positive = |key| malformed(&format_args!("`{key}` must be greater than zero"));
        let text = json_text(bytes, MAX_METADATA_BYTES)?;
        let versioned = serde_json::from_str::<Versioned>(text).map_err(|why| malformed(&why))?;
        match versioned.format_version {
            0 => return Err(not_positive("format_version")),
            1..=FORMAT_VERSION => {}
            newer => {
                let why = format!(
                    "the recording has format version {newer} and this release reads up to \
                     {FORMAT_VERSION}: open it with a newer libkdi"
                );
                return Err(Error::new(ErrorKind::Unsupported, why));
            }
        }
        let metadata: Self = serde_json::from_str(text).map_err(|why| malformed(&why))?;
        let scales = [
            ("amplifier_microvolts", metadata.scale.amplifier_microvolts),
            ("aux_microvolts", metadata.scale.aux_microvolts),
            ("supply_microvolts", metadata.scale.supply_microvolts),
        ];
        match scales.into_iter().find(|&(_, scale)| scale <= 0.0) {
            Some((key, _)) => Err(not_positive(key)),
            None => Ok(metadata),
        }
    }
}

fn start_time<'de, D: Deserializer<'de>>(json: D) -> Result<SystemTime, D::Error> {
    rfc3339::deserialize(json).map_err(|why| de::Error::custom(format!("in `start_time`, {why}")))
}
