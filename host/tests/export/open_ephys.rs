//! The files of Open Ephys Binary. `tests/readers` has the real readers open them.

use std::fs;

use kdi::export::Format;
use kdi::frame::TIMESTAMP_MODULUS;

use crate::support::*;

const SIGNAL: &str = "out/Record Node 101/experiment1/recording1/continuous/KDI-100.amplifier";
const TTL: &str = "out/Record Node 101/experiment1/recording1/events/KDI-100.amplifier/TTL";

fn array<T, const N: usize>(
    saved: &Saved,
    folder: &str,
    name: &str,
    convert: fn([u8; N]) -> T,
) -> Vec<T> {
    let bytes = fs::read(saved.path(&format!("{folder}/{name}.npy"))).unwrap();
    let values = elements(&bytes[128..], convert);
    assert!(String::from_utf8_lossy(&bytes[..128]).contains(&format!("({},)", values.len())));
    values
}

fn ticks(saved: &Saved, folder: &str) -> Vec<u64> {
    let seconds = array(saved, folder, "timestamps", f64::from_le_bytes);
    seconds
        .iter()
        .map(|seconds| (seconds * 1e8).round() as u64)
        .collect()
}

#[test]
fn edges_and_gaps_share_the_clock_of_the_samples() {
    let mut digital = Stream::at(2);
    digital
        .cadence(30_000, 1)
        .levels(10, 0)
        .levels(10, 4)
        .lose(2)
        .levels(9, 0);
    let saved = Saved::recording(Stream::at(130_000).samples(3).lose(2).samples(2), &digital);
    saved
        .export("out", &options(Format::OpenEphys, all()))
        .unwrap();

    // Time counts from the first sample, which the device stamped 130,000.
    assert_eq!(
        array(&saved, SIGNAL, "sample_numbers", i64::from_le_bytes),
        [0, 1, 2, 3, 4, 5, 6]
    );
    assert_eq!(
        ticks(&saved, SIGNAL),
        [0, 1, 2, 3, 4, 5, 6].map(|number| number * MS)
    );
    assert_eq!(ticks(&saved, TTL), [170_002, 300_000, 500_000, 530_002]);
    assert_eq!(
        array(&saved, TTL, "states", i16::from_le_bytes),
        [3, 17, -17, -3]
    );
    assert_eq!(
        array(&saved, TTL, "sample_numbers", i64::from_le_bytes),
        [2, 3, 5, 5]
    );
    assert_eq!(
        array(&saved, TTL, "full_words", u64::from_le_bytes),
        [4, 0x1_0004, 4, 0]
    );
    assert_eq!(
        samples_in(&saved.path(&format!("{SIGNAL}/continuous.dat"))),
        saved.raw(all(), false)
    );
    assert_eq!(
        saved.text("out/gaps.csv"),
        "recording,first_sample,frames,start_s,duration_s,filled\n1,3,2,0.00300000,0.00200000,1\n"
    );
    assert!(
        saved
            .text("out/digital_gaps.csv")
            .ends_with("\n1,2,0.00470002,0.00060000\n")
    );
    let structure = saved.json("out/Record Node 101/experiment1/recording1/structure.oebin");
    assert_eq!(
        structure["continuous"][0]["channels"][31]["bit_volts"],
        0.25
    );
    let messages = saved.text("out/Record Node 101/experiment1/recording1/sync_messages.txt");
    assert!(messages.ends_with("\nStart Time for KDI (100) - amplifier @ 1000 Hz: 0\n"));
}

#[test]
fn another_rate_or_other_lanes_start_an_experiment_and_other_breaks_do_not() {
    let mut stream = Stream::at(0);
    stream
        .samples(2)
        .lose(11_000)
        .samples(2)
        .cadence(50_000, 1)
        .samples(2);
    let saved = Saved::capture(stream.new_run(0).samples(2).lanes([4]).samples(2));
    let report = saved
        .export("out", &options(Format::OpenEphys, all()))
        .unwrap();
    let folders = [(1, 1), (1, 2), (2, 3), (2, 4), (3, 5)].map(|(experiment, recording)| {
        saved.path(&format!(
            "out/Record Node 101/experiment{experiment}/recording{recording}"
        ))
    });
    assert_eq!(report.paths, folders);
    assert!(
        folders
            .iter()
            .all(|folder| folder.join("structure.oebin").is_file())
    );
    assert!(
        saved
            .text("out/gaps.csv")
            .ends_with("\n1,2,11000,0.00200000,11.00000000,0\n")
    );
}

#[test]
fn sample_numbers_go_past_32_bits_and_across_the_wrap() {
    // At one frame a tick, five gaps of 9 s put the next frame past 2^32 within one segment.
    let start = TIMESTAMP_MODULUS - 45_000 * MS - 2;
    let (mut samples, mut digital) = (Stream::at(start), Stream::at(start));
    samples.cadence(1, 1);
    for _ in 0..5 {
        samples.samples(2).lose(9_000 * MS - 2);
    }
    samples.samples(3).lose(1).samples(1);
    digital
        .levels(2, 0)
        .jump_to(TIMESTAMP_MODULUS - 1)
        .cadence(1, 1);
    digital.levels(2, 0).levels(1, 1).levels(1, 0);
    let saved = Saved::recording(&samples, &digital);
    saved
        .export("out", &options(Format::OpenEphys, during(45_000, 1)))
        .unwrap();
    let expected = Vec::from_iter(45_000 * MS..45_000 * MS + 5);
    assert_eq!(
        array(&saved, SIGNAL, "sample_numbers", u64::from_le_bytes),
        expected
    );
    assert_eq!(ticks(&saved, SIGNAL), expected);
    assert_eq!(
        ticks(&saved, TTL),
        [3, 3, 4, 4].map(|tick| 45_000 * MS + tick)
    );
}
