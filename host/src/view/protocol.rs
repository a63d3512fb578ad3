//! What a page may ask, and how it is answered. `page/protocol.d.ts` has the page's side.
//!
//! A request is JSON. A reply is the length of a JSON head as a `u32`, that head, and then any
//! codes as `i16`, all little-endian. The head is `{"answer": ...}` or `{"refusal": "why"}`.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::dsp::{Band, Filters, Reference};
use crate::error::{Error, explain};
use crate::signal::Channel;

pub(super) const MAX_ROWS: usize = 128;
pub(super) const MAX_COLUMNS: usize = 4096;
/// Every time in a request is below this, which is longer than the device's clock can count.
const MAX_SECONDS: f64 = 1e9;

#[derive(Debug, Deserialize)]
#[serde(tag = "call", rename_all = "snake_case")]
pub(super) enum Request {
    Describe,
    Status,
    Choose {
        list: String,
    },
    Sweep {
        #[serde(flatten)]
        traces: Traces,
        restart: bool,
    },
    Pause,
    Picture {
        #[serde(flatten)]
        traces: Traces,
        from: Seconds,
    },
    Find {
        landmark: Landmark,
        from: Seconds,
        forward: bool,
    },
    Health {
        at: Option<Seconds>,
    },
    Detail(OneChannel),
    Sound(OneChannel),
    Record {
        folder: String,
        pre_roll: Seconds,
    },
    Stop {
        folder: String,
    },
    Mark {
        text: String,
    },
}

/// A time or a length that is safe to calculate with.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Seconds(pub f64);

impl TryFrom<f64> for Seconds {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, String> {
        let is_sane = seconds.abs() < MAX_SECONDS;
        is_sane
            .then_some(Self(seconds))
            .ok_or_else(|| format!("{seconds} s is out of range"))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(super) struct Traces {
    channels: Vec<usize>,
    pub filter: Filter,
    seconds: Seconds,
    pub columns: usize,
}

impl Traces {
    /// The channel of each row, once the request is seen to be within its limits.
    pub(super) fn rows(&self, all: &[Channel]) -> Result<Vec<Channel>, Error> {
        let fits = self.channels.len() <= MAX_ROWS && (1..=MAX_COLUMNS).contains(&self.columns);
        if !fits || self.seconds() < 1e-6 {
            return Err(Error::argument(format_args!(
                "traces take up to {MAX_ROWS} channels, 1 to {MAX_COLUMNS} columns and at least 1 µs"
            )));
        }
        self.channels
            .iter()
            .map(|&index| channel_at(all, index))
            .collect()
    }

    pub(super) fn seconds(&self) -> f64 {
        self.seconds.0
    }

    /// The time that a column covers.
    pub(super) fn step(&self) -> f64 {
        self.seconds() / self.columns as f64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(super) struct OneChannel {
    pub channel: usize,
    pub filter: Filter,
    pub at: Option<Seconds>,
}

pub(super) fn channel_at(all: &[Channel], index: usize) -> Result<Channel, Error> {
    let missing = || {
        Error::argument(format_args!(
            "there is no channel {index}, of {}",
            all.len()
        ))
    };
    all.get(index).copied().ok_or_else(missing)
}

/// So many seconds from `at`, which is the start if it is not given.
pub(super) fn span(at: Option<Seconds>, seconds: f64) -> Range<f64> {
    let from = at.map_or(0.0, |at| at.0);
    from..from + seconds
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Landmark {
    Gap,
    Mark,
    Edge,
}

/// The filters that a page offers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(super) struct Filter {
    pub band: BandChoice,
    notch: NotchChoice,
    reference: ReferenceChoice,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum BandChoice {
    #[default]
    Wide,
    Spikes,
    Lfp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum NotchChoice {
    #[default]
    Off,
    #[serde(rename = "50")]
    At50,
    #[serde(rename = "60")]
    At60,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ReferenceChoice {
    #[default]
    Off,
    Lane,
    All,
}

impl Filter {
    pub(super) fn with_band(mut self, band: BandChoice) -> Self {
        self.band = band;
        self
    }

    pub(super) fn for_rate(self, rate_hz: f64, causal: bool) -> Filters {
        let band = |low_hz, high_hz| Some(Band { low_hz, high_hz });
        Filters {
            band: match self.band {
                BandChoice::Wide => None,
                BandChoice::Spikes => {
                    band(Some(300.0), Some(6000.0).filter(|&hz| hz < 0.45 * rate_hz))
                }
                BandChoice::Lfp => band(None, Some(300.0)),
            },
            notch_hz: match self.notch {
                NotchChoice::Off => None,
                NotchChoice::At50 => Some(50.0),
                NotchChoice::At60 => Some(60.0),
            },
            reference: (self.reference != ReferenceChoice::Off).then_some(Reference::Median),
            per_lane: self.reference == ReferenceChoice::Lane,
            causal,
            ..Filters::default()
        }
    }
}

pub(super) struct Reply {
    answer: Value,
    codes: Vec<i16>,
}

impl Reply {
    pub(super) fn of(answer: impl Serialize) -> Self {
        Self::with_codes(answer, Vec::new())
    }

    pub(super) fn with_codes(answer: impl Serialize, codes: Vec<i16>) -> Self {
        let answer = json!(answer);
        Self { answer, codes }
    }
}

pub(super) fn encode(reply: Result<Reply, Error>) -> Vec<u8> {
    let (head, codes) = match reply {
        Ok(Reply { answer, codes }) => (Value::from_iter([("answer", answer)]), codes),
        Err(error) => (json!({"refusal": sentence(&explain(&error))}), Vec::new()),
    };
    let mut head = head.to_string().into_bytes();
    // The page reads the codes in place, which needs an even offset.
    head.resize(head.len().next_multiple_of(2), b' ');
    let mut bytes = Vec::with_capacity(4 + head.len() + 2 * codes.len());
    bytes.extend((head.len() as u32).to_le_bytes());
    bytes.extend(head);
    bytes.extend(codes.iter().flat_map(|code| code.to_le_bytes()));
    bytes
}

/// An error's text as a page shows it. A first word that may be a name keeps its case.
pub(super) fn sentence(text: &str) -> String {
    let mut sentence = format!("{}.", text.trim_end_matches('.'));
    let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_lowercase());
    if text.split(' ').next().is_some_and(is_word) {
        sentence[..1].make_ascii_uppercase();
    }
    sentence
}
