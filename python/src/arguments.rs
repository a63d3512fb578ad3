//! Turns Python's arguments into the library's.

use std::time::Duration;

use kdi::frame::{LaneId, RhdMatrix};
use kdi::signal::Channels;
use kdi::{Lanes, dsp, spikes};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PySlice, PyString};

use crate::error::{OrRaise, argument};
use crate::records::Object;

pub fn duration(name: &str, seconds: f64) -> PyResult<Duration> {
    let refuse = |_| argument(format_args!("{name} must be 0 s or more, not {seconds}"));
    match seconds {
        f64::INFINITY => Ok(Duration::MAX),
        _ => Duration::try_from_secs_f64(seconds).map_err(refuse),
    }
}

pub fn optional_duration(name: &str, seconds: Option<f64>) -> PyResult<Option<Duration>> {
    seconds.map(|seconds| duration(name, seconds)).transpose()
}

/// `None` waits for ever.
pub fn timeout(seconds: Option<f64>) -> PyResult<Duration> {
    Ok(optional_duration("timeout", seconds)?.unwrap_or(Duration::MAX))
}

/// What `--lanes` takes, as a text or a mask.
pub fn lanes(lanes: Option<Object>) -> PyResult<Lanes> {
    lanes.map_or(Ok(Lanes::Auto), |lanes| {
        lanes.str()?.to_cow()?.parse().or_raise()
    })
}

/// The indices that a text, a slice, a mask, or a list of indices or names chooses among `lanes`.
pub fn channel_indices(choice: &Object, lanes: &[LaneId]) -> PyResult<Vec<usize>> {
    let count = lanes.len() * RhdMatrix::CHANNELS_PER_LANE;
    let by_text = |text: &Bound<PyString>| {
        let channels: Channels = text.to_cow()?.parse().or_raise()?;
        channels.resolve(lanes).or_raise()
    };
    if let Ok(text) = choice.cast::<PyString>() {
        return by_text(text);
    } else if let Ok(slice) = choice.cast::<PySlice>() {
        let range = slice.indices(count as isize)?;
        let steps = 0..range.slicelength as isize;
        return Ok(Vec::from_iter(
            steps.map(|at| (range.start + at * range.step) as usize),
        ));
    }
    let items = choice.call_method0("tolist").unwrap_or(choice.clone());
    let refuse = |_| argument("channels must be a list, a slice, or a text such as \"0-15,s1u0\"");
    let items: Vec<Object> = items.extract().map_err(refuse)?;
    // It also takes numpy's bools, which numpy 1 would let pass as the indices 0 and 1.
    let is_flag = |item: &Object| item.extract::<bool>().is_ok();
    if items.iter().any(is_flag) {
        let mask = items.iter().map(|item| item.extract().ok());
        let mask = mask.collect::<Option<Vec<bool>>>();
        let mask = mask.filter(|mask| mask.len() == count).ok_or_else(|| {
            argument(format_args!(
                "a mask needs a bool for each of the {count} channels"
            ))
        })?;
        return Ok(Vec::from_iter((0..count).filter(|&index| mask[index])));
    }
    let mut indices = Vec::new();
    for item in items {
        match item.cast::<PyString>() {
            Ok(text) => indices.extend(by_text(text)?),
            Err(_) => indices.push(position("channel", item.extract()?, count as u64)? as usize),
        }
    }
    Ok(indices)
}

/// The same choice as names, for a source: a later segment may have other indices.
pub fn channels(choice: Option<Object>, lanes: &[LaneId]) -> PyResult<Option<Channels>> {
    let by_name = |choice| Channels::at(&channel_indices(&choice, lanes)?, lanes).or_raise();
    choice.map(by_name).transpose()
}

/// An index that, if negative, counts back from `length`.
pub fn position(name: &str, index: i64, length: u64) -> PyResult<u64> {
    let from_end = || length.checked_add_signed(index);
    u64::try_from(index).ok().or_else(from_end).ok_or_else(|| {
        argument(format_args!(
            "there is no {name} {index}, as there are only {length}"
        ))
    })
}

/// A `kdi.Filters`.
#[derive(FromPyObject)]
pub struct Filters {
    decimate: Option<u32>,
    notch: Option<f64>,
    band: Option<[Option<f64>; 2]>,
    reference: Option<String>,
    per_lane: bool,
    causal: bool,
}

pub fn filters(given: Option<Filters>) -> PyResult<dsp::Filters> {
    let Some(given) = given else {
        return Ok(dsp::Filters::default());
    };
    let reference = given.reference.as_deref().map(str::parse);
    Ok(dsp::Filters {
        decimate: given.decimate,
        notch_hz: given.notch,
        band: (given.band).map(|[low_hz, high_hz]| dsp::Band { low_hz, high_hz }),
        reference: reference.transpose().or_raise()?,
        per_lane: given.per_lane,
        causal: given.causal,
    })
}

/// A `kdi.Threshold`.
#[derive(Default, FromPyObject)]
pub struct Threshold {
    deviations: Option<f64>,
    sign: Option<String>,
    band: Option<[f64; 2]>,
    dead_time: Option<f64>,
}

pub fn detection(given: Option<Threshold>) -> PyResult<spikes::Settings> {
    let (given, usual) = (given.unwrap_or_default(), spikes::Settings::default());
    let [low_hz, high_hz] = given.band.unwrap_or([usual.low_hz, usual.high_hz]);
    let sign = given.sign.as_deref().map(str::parse);
    Ok(spikes::Settings {
        low_hz,
        high_hz,
        threshold: given.deviations.unwrap_or(usual.threshold),
        dead_time: optional_duration("dead_time", given.dead_time)?.unwrap_or(usual.dead_time),
        sign: sign.transpose().or_raise()?.unwrap_or(usual.sign),
        ..usual
    })
}

/// A command's argument as the command line would give it.
pub fn word(value: &Object) -> PyResult<String> {
    match value.cast::<PyBool>() {
        Ok(flag) => Ok(u8::from(flag.is_true()).to_string()),
        Err(_) => Ok(value.str()?.to_string()),
    }
}

/// One value for every port, or eight for ports A to H.
#[derive(FromPyObject)]
pub enum Ports<T> {
    All(T),
    Each([T; 8]),
}

impl<T: Copy> Ports<T> {
    pub fn each(self) -> [T; 8] {
        match self {
            Self::All(value) => [value; 8],
            Self::Each(values) => values,
        }
    }
}
