//! Frames as JSON text. Sample values are nearly all of it, so they come from a table.

use std::io::{self, Write};
use std::mem;
use std::sync::LazyLock;

use kdi_core::frame::{Frame, Section};

use crate::threads::Crew;

/// A thread takes about so many bytes of frames at a time.
const BATCH_BYTES: usize = 64 << 10;
/// With more threads than these, reading and writing set the pace.
const MAX_THREADS: usize = 4;
/// The room that any one value needs: 20 digits and a comma.
const VALUE_BYTES: usize = 21;

/// Each 16-bit number in decimal and a comma, with the length of that in the last byte.
static DECIMALS: LazyLock<Box<[[u8; 8]; 1 << 16]>> = LazyLock::new(|| {
    let entry = |number: u16| {
        let mut entry = [b','; 8];
        entry[7] = decimal(number.into(), &mut entry) as u8;
        entry
    };
    let table: Box<[_]> = (0..=u16::MAX).map(entry).collect();
    table.try_into().expect("there is an entry for each number")
});

/// Writes each frame as one line of JSON, with the keys of `frame` in `golden_frame.json`.
///
/// It buffers, so end with [`flush`](Self::flush).
pub struct JsonLines<W> {
    out: W,
    open: Batch,
    crew: Crew<Batch>,
}

impl<W: Write> JsonLines<W> {
    /// Writes to `out`, which needs no buffer of its own.
    pub fn new(out: W) -> Self {
        Self {
            out,
            open: Batch::default(),
            crew: Crew::new("kdi-json", MAX_THREADS, Batch::spell),
        }
    }

    /// Adds a frame's line.
    pub fn write(&mut self, frame: &Frame) -> io::Result<()> {
        self.open.frames.extend(frame.bytes());
        if self.open.frames.len() >= BATCH_BYTES {
            self.crew.push(mem::take(&mut self.open));
            self.open = self.crew.pop_if_full().unwrap_or_default();
            self.out.write_all(self.open.text.take())?;
        }
        Ok(())
    }

    /// Writes out what is buffered.
    pub fn flush(&mut self) -> io::Result<()> {
        self.crew.push(mem::take(&mut self.open));
        while let Some(batch) = self.crew.pop() {
            self.open = batch;
            self.out.write_all(self.open.text.take())?;
        }
        self.out.flush()
    }
}

/// Frames on their way to text.
#[derive(Default)]
struct Batch {
    frames: Vec<u8>,
    text: Text,
    template: Template,
}

impl Batch {
    fn spell(&mut self) {
        let (text, template, mut rest) = (&mut self.text, &mut self.template, &self.frames[..]);
        while let Ok(frame) = Frame::parse(rest) {
            template.update(&frame);
            text.push(b"{\"timestamp\":");
            text.used += decimal(frame.timestamp(), text.room(VALUE_BYTES));
            text.push(template.header.as_bytes());
            for (section, opening) in frame.sections().zip(&template.sections) {
                text.push(opening.as_bytes());
                text.rows(&section);
                text.push(b"]}");
            }
            text.push(b"]}\n");
            rest = &rest[frame.bytes().len()..];
        }
        assert!(rest.is_empty(), "these bytes were frames");
        self.frames.clear();
    }
}

/// The text between the timestamp and the values, which consecutive frames nearly always share.
#[derive(Default)]
struct Template {
    flags: u16,
    /// The frame's bytes from after the timestamp to the first body.
    source: Vec<u8>,
    header: String,
    sections: Vec<String>,
}

impl Template {
    fn update(&mut self, frame: &Frame) {
        const TIMESTAMP_END: usize = 16;
        let header = frame.header();
        let source = &frame.bytes()[TIMESTAMP_END..frame.header_bytes()];
        if header.flags.0 == self.flags && source == self.source {
            return;
        }
        *self = Self {
            flags: header.flags.0,
            source: source.into(),
            ..Self::default()
        };
        self.header = format!(
            "\"flags\":{},\"run_id\":{},\"layout\":{},\"frame_words\":{},\"hdr_words\":{},\
             \"desc_words\":{},\"contract_rev\":{},\"sections\":[",
            header.flags.0,
            header.run_id,
            header.layout,
            frame.bytes().len() / 2,
            frame.header_bytes() / 2,
            header.desc_words,
            header.contract_rev,
        );
        for section in frame.sections() {
            let comma = if self.sections.is_empty() { "" } else { "," };
            let lane_ids: Vec<u16> = section.lane_ids().map(|id| id.0).collect();
            let opening = format!(
                "{comma}{{\"kind\":{},\"lane_ids\":{},\"rows\":{},\"element_bits\":{},\
                 \"section_words\":{},\"tick_num\":{},\"tick_den\":{},\"values\":[",
                section.kind().0,
                serde_json::json!(lane_ids),
                section.rows(),
                section.element_bits(),
                section.body().len() / 2,
                section.cadence().tick_num(),
                section.cadence().tick_den(),
            );
            self.sections.push(opening);
        }
    }
}

#[derive(Default)]
struct Text {
    bytes: Vec<u8>,
    used: usize,
}

impl Text {
    fn take(&mut self) -> &[u8] {
        &self.bytes[..mem::take(&mut self.used)]
    }

    /// At least `needed` free bytes. Add those that are filled to `used`.
    fn room(&mut self, needed: usize) -> &mut [u8] {
        if self.bytes.len() < self.used + needed {
            self.bytes.resize(self.used + needed, 0);
        }
        &mut self.bytes[self.used..]
    }

    fn push(&mut self, text: &[u8]) {
        self.room(text.len())[..text.len()].copy_from_slice(text);
        self.used += text.len();
    }

    /// Writes a section's rows, with commas between. The format bounds one section's text.
    fn rows(&mut self, section: &Section) {
        let (rows, lanes) = (section.rows(), section.lanes());
        let value_bytes = match section.element_bits() {
            1 => 2,
            16 => 8,
            _ => VALUE_BYTES,
        };
        let out = self.room(rows * (lanes * value_bytes + 3));
        let (body, decimals) = (section.body(), &**DECIMALS);
        let mut at = 0;
        for row in 0..rows {
            out[at] = b'[';
            at += 1;
            match section.element_bits() {
                1 => {
                    let bits = &body[row * lanes.div_ceil(16) * 2..];
                    let slots = out[at..][..lanes * 2].as_chunks_mut().0;
                    for (lane, slot) in slots.iter_mut().enumerate() {
                        *slot = [b'0' + (bits[lane / 8] >> (lane % 8) & 1), b','];
                    }
                    at += lanes * 2;
                }
                16 => {
                    for code in body[row * lanes * 2..][..lanes * 2].as_chunks().0 {
                        let entry = &decimals[usize::from(u16::from_le_bytes(*code))];
                        out[at..at + 8].copy_from_slice(entry);
                        at += usize::from(entry[7]);
                    }
                }
                _ => {
                    for value in (0..lanes).filter_map(|lane| section.value(row, lane)) {
                        at += decimal(value, &mut out[at..]);
                    }
                }
            }
            at -= usize::from(lanes > 0);
            out[at..at + 2].copy_from_slice(b"],");
            at += 2;
        }
        self.used += at - usize::from(rows > 0);
    }
}

/// Writes a number and a comma, and returns their length.
fn decimal(number: u64, out: &mut [u8]) -> usize {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(number).as_bytes();
    out[..digits.len()].copy_from_slice(digits);
    out[digits.len()] = b',';
    digits.len() + 1
}
