//! `kdi._native`, the compiled part of the Python package. It converts arguments and results, and
//! holds no logic. Its doc comments are the docstrings.
#![cfg(feature = "extension")]

mod arguments;
mod arrays;
mod device;
mod error;
mod events;
mod frames;
mod live;
mod reader;
mod recorder;
mod recording;
mod records;
mod source;
mod spikes;
mod unclaimed;
mod waiting;

/// The compiled part of `kdi`.
#[pyo3::pymodule(name = "_native")]
mod native {
    use kdi::frame::{Flags, Kind};
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        device::{Device, devices},
        frames::{Decoder, encode, parse},
        reader::Reader,
        recorder::Recorder,
        recording::{Recording, open},
        source::Source,
        spikes::{Detector, read_spikes, write_spikes},
    };

    #[pymodule_init]
    fn add_constants(module: &Bound<PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        module.add("TICKS_PER_SECOND", kdi::frame::TICKS_PER_SECOND)?;
        module.add("RHD_MATRIX", Kind::RHD_MATRIX.0)?;
        module.add("ADIO_DIG", Kind::ADIO_DIG.0)?;
        module.add("FIRST_OF_RUN", Flags::FIRST_OF_RUN.0)?;
        module.add("WORDS_DROPPED", Flags::WORDS_DROPPED.0)?;
        module.add("RATE_EVENT", Flags::RATE_EVENT.0)
    }
}
