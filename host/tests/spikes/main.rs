//! Spike files, the detector and `kdi spikes`.

mod accuracy;
#[cfg(all(feature = "cli", feature = "sim", feature = "hdf5"))]
mod command;
mod detector;
#[cfg(all(feature = "cli", feature = "sim", feature = "hdf5"))]
mod file_command;
mod files;
#[cfg(all(feature = "cli", feature = "sim", feature = "hdf5"))]
mod folder;
#[cfg(feature = "hdf5")]
mod hdf5;
mod steps;
mod synthetic;
mod tables;

use kdi::spikes::{Format, Sorting, Spike, SpikeFile, SpikeTrain, Units};

fn train(units: Units, spikes: &[(u64, f64)]) -> SpikeTrain {
    let spikes = spikes
        .iter()
        .map(|&(node_id, time)| Spike { node_id, time });
    SpikeTrain {
        spikes: spikes.collect(),
        units,
    }
}

fn written(train: &SpikeTrain, format: Format, sorting: Sorting) -> Vec<u8> {
    let mut bytes = Vec::new();
    train.clone().write_to(&mut bytes, format, sorting).unwrap();
    bytes
}

fn read(bytes: impl AsRef<[u8]>, format: Format) -> SpikeFile {
    SpikeFile::from_bytes(bytes.as_ref(), format, None).unwrap()
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, format: Format, words: &str) {
    let error = SpikeFile::from_bytes(bytes.as_ref(), format, None).unwrap_err();
    assert!(error.to_string().contains(words), "{error}");
}
