//! `kdi.core`: the stream decoder, and single frames.

use kdi::ErrorKind;
use kdi_core::extract::{self, Order};
use kdi_core::frame::{self, Cadence, EncodeError, Flags, Header, Kind, SectionSpec, Values};
use kdi_core::stream::{self, Event, HOST_CARRY_BYTES};
use numpy::{Element, PyArray1, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::error::{OrRaise, argument};
use crate::records::{self, Class, Object};
use crate::waiting;

static BLOCK: Class = Class::new("kdi.core", "Block");
static FRAME: Class = Class::new("kdi.core", "Frame");
static REJECT: Class = Class::new("kdi.core", "Reject");
static SECTION: Class = Class::new("kdi.core", "Section");
static SKIPPED: Class = Class::new("kdi.core", "Skipped");
static UNKNOWN_FORMAT: Class = Class::new("kdi.core", "UnknownFormat");

/// Decodes one stream, from pieces of any size. Every byte is accounted for.
#[pyclass(module = "kdi.core")]
pub struct Decoder(stream::Decoder<Vec<u8>>);

#[pymethods]
impl Decoder {
    #[new]
    fn new() -> PyResult<Self> {
        (stream::Decoder::new(vec![0; HOST_CARRY_BYTES]).map(Self)).map_err(argument)
    }

    /// Takes the next bytes, and lists each `Block`, `Reject`, `Skipped` and `UnknownFormat`.
    ///
    /// If Ctrl-C ends it, the decoder is somewhere within `data`: start again with a new one.
    fn decode<'py>(&mut self, py: Python<'py>, data: PyBackedBytes) -> PyResult<Vec<Object<'py>>> {
        let mut input = &*data;
        let found = waiting::here(py, || {
            let next = || self.0.decode(&mut input, usize::MAX).map(Found::of);
            Vec::from_iter(std::iter::from_fn(next).take_while(|_| !waiting::is_interrupted()))
        })?;
        found.into_iter().map(|one| one.into_python(py)).collect()
    }

    /// Lists the events in the bytes that `decode` held back. Call it at the end of the stream.
    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let found = std::iter::from_fn(|| self.0.finish().map(Found::of));
        found.map(|one| one.into_python(py)).collect()
    }

    /// The totals so far: `frames`, `lost_frames`, `rejected` by reason, `resync_bytes` and more.
    #[getter]
    fn counters<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let counters = self.0.counters();
        let rejected = (counters.rejects()).map(|(reason, count)| (reason.token(), count));
        let counters = serde_json::json!({
            "frames": counters.frames,
            "lost_frames": counters.lost_frames,
            "rejected": serde_json::Value::from_iter(rejected),
            "oversized": counters.oversized,
            "resync_bytes": counters.resync_bytes,
            "unknown_kind": counters.unknown_kind,
            "format_skipped": counters.format_skipped,
            "words_dropped": counters.words_dropped,
            "tail_bytes": counters.tail_bytes,
            "stuck_timestamps": counters.stuck_timestamps,
            "backward_timestamps": counters.backward_timestamps,
            "early_timestamps": counters.early_timestamps,
        });
        records::plain(py, &counters)
    }
}

/// An event that no longer borrows the decoder.
enum Found {
    Frames {
        offset: u64,
        bytes: Vec<u8>,
        continuity: stream::Continuity,
        timestamps: Vec<u64>,
        codes: Option<Vec<i16>>,
        digital: Option<Vec<u16>>,
    },
    Reject(frame::Reject),
    Skipped(u64, u64),
    UnknownFormat(u64, u64, u16),
}

impl Found {
    fn of(event: Event) -> Self {
        let block = match event {
            Event::Frames(block) => block,
            Event::Reject(reject) => return Self::Reject(reject),
            Event::Skipped { offset, bytes } => return Self::Skipped(offset, bytes),
            Event::UnknownFormat {
                offset,
                bytes,
                format,
            } => return Self::UnknownFormat(offset, bytes, format),
        };
        let channels = block.first().rhd_matrix().map_or(0, |it| it.channels());
        let (mut codes, mut digital) = (vec![0; block.len() * channels], vec![0; block.len()]);
        let has_codes = extract::amplifier_i16(&block, Order::Interleaved, &mut codes).is_ok();
        let has_digital = extract::digital(&block, &mut digital).is_ok();
        Self::Frames {
            offset: block.offset(),
            bytes: block.bytes().to_vec(),
            continuity: block.continuity(),
            timestamps: block.frames().map(|frame| frame.timestamp()).collect(),
            codes: has_codes.then_some(codes),
            digital: has_digital.then_some(digital),
        }
    }

    fn into_python(self, py: Python<'_>) -> PyResult<Object<'_>> {
        match self {
            Self::Reject(it) => REJECT.make(py, (it.frame_offset, it.offset, it.reason.token())),
            Self::Skipped(offset, length) => SKIPPED.make(py, (offset, length)),
            Self::UnknownFormat(offset, length, format) => {
                UNKNOWN_FORMAT.make(py, (offset, length, format))
            }
            Self::Frames {
                offset,
                bytes,
                continuity,
                timestamps,
                codes,
                digital,
            } => {
                let rows = timestamps.len();
                let codes = codes.map(|codes| matrix(py, [rows, codes.len() / rows], codes));
                let fields = (
                    offset,
                    PyBytes::new(py, &bytes),
                    PyArray1::from_vec(py, timestamps),
                    codes.transpose()?,
                    digital.map(|words| PyArray1::from_vec(py, words)),
                    continuity.lost,
                    continuity.new_run,
                    continuity.cadence_changed,
                    continuity.wrapped,
                    continuity.backwards,
                    continuity.early,
                    continuity.words_dropped,
                );
                BLOCK.make(py, fields)
            }
        }
    }
}

fn matrix<T: Element>(py: Python<'_>, shape: [usize; 2], values: Vec<T>) -> PyResult<Object<'_>> {
    Ok(PyArray1::from_vec(py, values).reshape(shape)?.into_any())
}

/// Validates the frame at the start of `data`. One that breaks a rule is a `FormatError`.
#[pyfunction]
pub fn parse(py: Python<'_>, data: PyBackedBytes) -> PyResult<Object<'_>> {
    let frame = frame::Frame::parse(&data);
    let frame = (frame.map_err(|why| kdi::Error::new(ErrorKind::Protocol, why))).or_raise()?;
    let section = |section: frame::Section| {
        let shape = [section.rows(), section.lanes()];
        let places = (0..shape[0]).flat_map(|row| (0..shape[1]).map(move |lane| (row, lane)));
        let values = places.filter_map(|(row, lane)| section.value(row, lane));
        let dtype = match section.element_bits() {
            1 => "bool".into(),
            bits => format!("uint{bits}"),
        };
        let fields = (
            section.kind().0,
            Vec::from_iter(section.lane_ids().map(|lane| lane.0)),
            matrix(py, shape, values.collect())?.call_method1("astype", (dtype,))?,
            (section.cadence().tick_num(), section.cadence().tick_den()),
        );
        SECTION.make(py, fields)
    };
    let header = frame.header();
    let fields = (
        frame
            .sections()
            .map(section)
            .collect::<PyResult<Vec<_>>>()?,
        header.timestamp,
        header.flags.0,
        header.run_id,
        header.layout,
        header.contract_rev,
        header.desc_words,
    );
    FRAME.make(py, fields)
}

/// A `kdi.core.Frame`.
#[derive(FromPyObject)]
pub struct Frame<'py> {
    sections: Vec<Section<'py>>,
    timestamp: u64,
    flags: u16,
    run_id: u16,
    layout: u16,
    contract_rev: Option<u16>,
    desc_words: Option<u16>,
}

#[derive(FromPyObject)]
struct Section<'py> {
    kind: u8,
    lane_ids: Vec<u16>,
    values: Object<'py>,
    cadence: (u32, u16),
}

/// A section's values, row after row.
enum Elements {
    Bits(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
    U64(Vec<u64>),
}

impl Section<'_> {
    fn rows_of<T: Element + Copy>(&self) -> Option<Vec<T>> {
        let array: PyReadonlyArray2<T> = self.values.extract().ok()?;
        let is_shaped = array.shape()[1] == self.lane_ids.len();
        is_shaped.then(|| array.as_array().iter().copied().collect())
    }

    fn elements(&self) -> PyResult<Elements> {
        let bits = |bits: Vec<bool>| Elements::Bits(bits.into_iter().map(u8::from).collect());
        (self.rows_of().map(Elements::U16))
            .or_else(|| self.rows_of().map(bits))
            .or_else(|| self.rows_of().map(Elements::U32))
            .or_else(|| self.rows_of().map(Elements::U64))
            .ok_or_else(|| {
                argument("values must be an array of rows by lanes: bool, uint16, uint32 or uint64")
            })
    }

    fn spec<'a>(&'a self, elements: &'a Elements) -> PyResult<SectionSpec<'a>> {
        let cadence = Cadence::new(self.cadence.0, self.cadence.1);
        Ok(SectionSpec {
            kind: Kind(self.kind),
            lane_ids: &self.lane_ids,
            rows: (self.values.len()?.try_into()).map_err(|_| argument(EncodeError::TooLarge))?,
            cadence: cadence.ok_or_else(|| argument("a cadence may not hold a 0"))?,
            values: match elements {
                Elements::Bits(values) => Values::Bits(values),
                Elements::U16(values) => Values::U16(values),
                Elements::U32(values) => Values::U32(values),
                Elements::U64(values) => Values::U64(values),
            },
        })
    }
}

/// A frame's bytes, with its CRC. One that a decoder would reject is an `ArgumentError`.
#[pyfunction]
pub fn encode(frame: Frame) -> PyResult<Vec<u8>> {
    let usual = Header::default();
    let header = Header {
        timestamp: frame.timestamp,
        flags: Flags(frame.flags),
        run_id: frame.run_id,
        layout: frame.layout,
        contract_rev: frame.contract_rev.unwrap_or(usual.contract_rev),
        desc_words: frame.desc_words.unwrap_or(usual.desc_words),
    };
    let elements = frame.sections.iter().map(Section::elements);
    let elements: Vec<_> = elements.collect::<PyResult<_>>()?;
    let specs = frame.sections.iter().zip(&elements);
    let specs = specs.map(|(section, elements)| section.spec(elements));
    let specs: Vec<_> = specs.collect::<PyResult<_>>()?;
    let mut bytes = Vec::new();
    loop {
        match frame::encode(&header, specs.iter().copied(), &mut bytes) {
            Err(EncodeError::BufferTooSmall { needed }) => bytes.resize(needed, 0),
            encoded => return encoded.map(|_| bytes).map_err(argument),
        }
    }
}
