//! The timeline, the exports and the plot, on made-up streams whose every value is known.

#[cfg(feature = "cli")]
mod command;
mod edges;
mod filters;
mod formats;
mod model;
mod notes;
#[cfg(feature = "hdf5")]
mod nwb;
mod open_ephys;
mod pairing;
mod parts;
#[cfg(feature = "plot")]
mod plot;
mod random;
mod segments;
mod support;
#[cfg(feature = "cli")]
mod verdicts;
mod wild;
