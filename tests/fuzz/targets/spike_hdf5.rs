//! Spike files in HDF5. Damage gives an error, never a panic or an allocation past the limit.
#![no_main]

use kdi::spikes::Format;
use kdi_fuzz::check_spike_file;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| check_spike_file(bytes, Format::Hdf5));
