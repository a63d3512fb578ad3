//! The three kinds of case in an index. Each fails with a sentence that says what differs.

use std::collections::BTreeMap;
use std::io::Cursor;

use kdi_core::frame::{Frame, RejectReason, ShapeError};
use kdi_core::stream::{Counters, Decoder, Event, HOST_CARRY_BYTES};
use serde::Deserialize;
use serde_json::{Value, json};

use super::JsonLines;

#[derive(Deserialize)]
pub struct FrameCase {
    pub name: String,
    pub file: String,
    frame_bytes: usize,
    frame: Value,
}

impl FrameCase {
    pub fn run(&self, bytes: &[u8]) -> Result<(), String> {
        let frame = Frame::parse(bytes).map_err(|error| error.to_string())?;
        compare(
            "the file's size",
            &json!(bytes.len()),
            &json!(self.frame_bytes),
        )?;
        compare(
            "frame_bytes",
            &json!(frame.bytes().len()),
            &json!(self.frame_bytes),
        )?;

        // A small frame can declare millions of empty rows, so the text is bounded.
        let mut text =
            Cursor::new(vec![0; 2 * self.frame.to_string().len() + 65536].into_boxed_slice());
        let mut lines = JsonLines::new(&mut text);
        (lines.write(&frame).and_then(|()| lines.flush()))
            .map_err(|_| "the frame holds far more values than the index lists")?;
        let found = serde_json::from_slice(&text.get_ref()[..text.position() as usize]);
        compare(
            "frame",
            &found.map_err(|error| error.to_string())?,
            &self.frame,
        )?;

        let mut seen = [false; 256];
        for kind in frame.sections().map(|section| section.kind()) {
            let is_repeat = std::mem::replace(&mut seen[usize::from(kind.0)], true);
            if is_repeat && frame.section(kind).err() != Some(ShapeError::AmbiguousKind) {
                return Err(format!(
                    "two sections of kind {} are not reported as ambiguous",
                    kind.0
                ));
            }
        }
        Ok(())
    }
}

#[derive(Deserialize)]
pub struct StreamCase {
    pub file: String,
    frames: u64,
    timestamps: Vec<u64>,
    tail_bytes: u64,
    counters: Value,
    lost_frames: Option<u64>,
    rejected: Option<Value>,
}

impl StreamCase {
    /// Decodes the bytes as one read, and then as reads of one byte.
    pub fn run(&self, bytes: &[u8]) -> Result<(), String> {
        self.judge(&Decoded::new(bytes, usize::MAX))?;
        self.judge(&Decoded::new(bytes, 1))
            .map_err(|failure| format!("in one-byte reads, {failure}"))
    }

    fn judge(
        &self,
        Decoded {
            timestamps,
            counters,
            ..
        }: &Decoded,
    ) -> Result<(), String> {
        let rejects = counters.rejects().filter(|(_, count)| *count > 0);
        let rejected: BTreeMap<_, _> = rejects
            .map(|(reason, count)| (reason.token(), count))
            .collect();
        let named = json!({
            "resync_bytes": counters.resync_bytes,
            "unknown_kind": counters.unknown_kind,
            "format_skipped": counters.format_skipped,
        });
        compare("frames", &json!(counters.frames), &json!(self.frames))?;
        compare("timestamps", &json!(timestamps), &json!(self.timestamps))?;
        compare(
            "tail_bytes",
            &json!(counters.tail_bytes),
            &json!(self.tail_bytes),
        )?;
        compare("counters", &named, &self.counters)?;
        compare(
            "rejected",
            &json!(rejected),
            self.rejected.as_ref().unwrap_or(&json!({})),
        )?;
        self.lost_frames.map_or(Ok(()), |lost| {
            compare("lost_frames", &json!(counters.lost_frames), &json!(lost))
        })
    }
}

#[derive(Deserialize)]
pub struct NegativeCase {
    pub name: String,
    hex: String,
    reason: String,
}

impl NegativeCase {
    pub fn run(&self) -> Result<(), String> {
        let bytes =
            hex::decode(&self.hex).map_err(|error| format!("`hex` is malformed: {error}"))?;
        let reason = Decoded::new(&bytes, usize::MAX)
            .first_reject
            .map(RejectReason::token);
        compare("the reject", &json!(reason), &json!(self.reason))
    }
}

#[derive(Default)]
struct Decoded {
    timestamps: Vec<u64>,
    first_reject: Option<RejectReason>,
    counters: Counters,
}

impl Decoded {
    fn new(bytes: &[u8], read_size: usize) -> Self {
        let mut decoder = Decoder::new(vec![0; HOST_CARRY_BYTES]).expect("the carry holds a frame");
        let mut decoded = Self::default();
        for mut read in bytes.chunks(read_size) {
            while let Some(event) = decoder.decode(&mut read, usize::MAX) {
                decoded.note(event);
            }
        }
        while let Some(event) = decoder.finish() {
            decoded.note(event);
        }
        Self {
            counters: *decoder.counters(),
            ..decoded
        }
    }

    fn note(&mut self, event: Event) {
        match event {
            Event::Frames(block) => self
                .timestamps
                .extend(block.frames().map(|frame| frame.timestamp())),
            Event::Reject(reject) => self.first_reject = self.first_reject.or(Some(reject.reason)),
            Event::Skipped { .. } | Event::UnknownFormat { .. } => {}
        }
    }
}

/// Names the first place at which two values differ.
fn compare(path: &str, found: &Value, expected: &Value) -> Result<(), String> {
    if found == expected {
        return Ok(());
    }
    match (found, expected) {
        (Value::Object(ours), Value::Object(theirs)) => {
            for key in theirs.keys().chain(ours.keys()) {
                compare(&format!("{path}.{key}"), &found[key], &expected[key])?;
            }
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            compare(
                &format!("the length of {path}"),
                &json!(ours.len()),
                &json!(theirs.len()),
            )?;
            for (index, (found, expected)) in ours.iter().zip(theirs).enumerate() {
                compare(&format!("{path}[{index}]"), found, expected)?;
            }
        }
        _ => {}
    }
    let brief = |value: &Value| match value {
        Value::Null => "absent".into(),
        value => format!("{:.80}", value.to_string()),
    };
    Err(format!(
        "{path} is {}, but the index says {}",
        brief(found),
        brief(expected)
    ))
}
