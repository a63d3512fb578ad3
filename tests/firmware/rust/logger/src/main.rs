//! Decodes a damaged stream on a Cortex-M4, and logs through defmt whatever is not a good frame.
#![no_std]
#![no_main]

use cortex_m as _;
use defmt_semihosting as _;
use kdi_core::stream::{Decoder, Event};
use semihosting::process::exit;

/// Eight frames of 136 bytes, one of which has a flipped bit in its length.
static RECEIVED: &[u8] = include_bytes!("../../../../../vectors/stream_length_flipped.bin");

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut decoder = defmt::unwrap!(Decoder::new([0; 2360]));
    for mut read in RECEIVED.chunks(64) {
        while let Some(event) = decoder.decode(&mut read, usize::MAX) {
            report(event);
        }
    }
    while let Some(event) = decoder.finish() {
        report(event);
    }
    defmt::info!("{} frames", decoder.counters().frames);
    exit(0)
}

fn report(event: Event) {
    match event {
        Event::Frames(block) if block.continuity().lost == 0 => {}
        Event::Frames(block) => defmt::warn!("{} lost", block.continuity().lost),
        Event::Reject(reject) => defmt::error!("{}", reject),
        other => defmt::warn!("{}", other),
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    exit(1)
}
