//! Spike files for the Kaspersky Neuromorphic Platform (KNP) and SONATA, and spike detection.
//!
//! A [`SpikeTrain`] is a list of spikes with its units. It comes from a [`SpikeFile`], or from the
//! [`Detection`] of a recording. A [`Detector`] takes live chunks.

mod file;
mod nodes;
#[cfg(feature = "plot")]
mod raster;
mod recording;
mod steps;
mod train;

pub use crate::dsp::detect::{
    Crossing, DetectError, Detector, Settings, Sign, amplifier_ids, node_id, node_ids,
};
pub use file::{Columns, FileError, Format, ReadOptions, SpikeFile};
pub use nodes::NodeMap;
pub use recording::Detection;
pub use steps::{DEFAULT_STEP, StepError};
pub use train::{Sorting, Spike, SpikeTrain, Units};
