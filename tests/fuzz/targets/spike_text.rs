//! Spike files in JSON and CSV.
#![no_main]

use kdi::spikes::Format;
use kdi_fuzz::check_spike_file;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    check_spike_file(bytes, Format::Json);
    check_spike_file(bytes, Format::Csv);
});
