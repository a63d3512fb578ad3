//! Runs the Rust examples of the manual as doctests.

#[doc = include_str!("../../docs/decoding.md")]
struct Decoding;

#[doc = include_str!("../../docs/manifests.md")]
struct Manifests;

#[doc = include_str!("../../docs/vectors.md")]
struct Vectors;

#[doc = include_str!("../../docs/simulator.md")]
struct Simulator;

#[doc = include_str!("../../docs/recording.md")]
struct Recording;

#[doc = include_str!("../../docs/reading.md")]
struct Reading;

#[doc = include_str!("../../docs/experiments.md")]
struct Experiments;

#[doc = include_str!("../../docs/export.md")]
struct Export;

#[doc = include_str!("../../docs/devices.md")]
struct Devices;

#[doc = include_str!("../../docs/from-kdi.md")]
struct FromKdi;

#[doc = include_str!("../../docs/acquisition.md")]
struct Acquisition;

#[doc = include_str!("../../docs/filters.md")]
struct Filters;

#[doc = include_str!("../../docs/spikes.md")]
struct Spikes;

#[doc = include_str!("../../docs/spike-files.md")]
struct SpikeFiles;

#[cfg(feature = "view")]
#[doc = include_str!("../../docs/viewer.md")]
struct Viewer;

#[cfg(feature = "lsl")]
#[doc = include_str!("../../docs/lsl.md")]
struct Lsl;

#[doc = include_str!("../../README.md")]
struct Readme;
