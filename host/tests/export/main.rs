//! The timeline, the exports and the plot, on made-up streams whose every value is known.

#[cfg(feature = "cli")]
mod command;
mod edges;
mod formats;
mod notes;
#[cfg(feature = "hdf5")]
mod nwb;
mod open_ephys;
mod parts;
#[cfg(feature = "plot")]
mod plot;
mod segments;
mod support;
