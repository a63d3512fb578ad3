//! Spike files in JSON and CSV.
#![no_main]

use kdi::spikes::Format;
use kdi_fuzz::check_spike_file;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    let is_json = bytes.iter().take(8).any(|&byte| byte == b'{');
    check_spike_file(bytes, if is_json { Format::Json } else { Format::Csv });
});
