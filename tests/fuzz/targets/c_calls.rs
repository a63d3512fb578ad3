//! Calls to libkdi from C, in any order, with null pointers and buffers of any size. None crashes,
//! leaks, writes out of bounds or reports a fault of its own, and results agree with each other.
#![no_main]

use kdi_ffi as _;
use kdi_fuzz::Stream;
use libfuzzer_sys::arbitrary::Unstructured;
use libfuzzer_sys::fuzz_target;

const DESCRIPTOR: &[u8] = include_bytes!("../../../core/tests/contract/descriptor.json");

#[repr(C)]
struct Bytes(*const u8, usize);

unsafe extern "C" {
    fn make_calls(choices: Bytes, stream: Bytes, descriptor: Bytes);
}

fuzz_target!(|input: &[u8]| {
    let (recipe, choices) = input.split_at(input.len().min(16));
    let Ok(stream) = Stream::choose(&mut Unstructured::new(recipe)) else {
        return;
    };
    let lend = |bytes: &[u8]| Bytes(bytes.as_ptr(), bytes.len());
    // SAFETY: it only reads the three buffers, and keeps none of them.
    unsafe { make_calls(lend(choices), lend(&stream.bytes), lend(DESCRIPTOR)) }
});
