//! Raw and CSV, and what every export promises about its files.

use std::fs;
use std::ops::ControlFlow;

use kdi::ErrorKind;
use kdi::export::{self, Format, MAX_CSV_ROWS, Options};
use serde_json::json;

use crate::support::*;

const FORMATS: [Format; 3] = [Format::OpenEphys, Format::Raw, Format::Csv];

#[test]
fn raw_keeps_sample_n_at_time_n_at_every_width() {
    for lanes in [1, 3, 32] {
        let mut stream = Stream::at(0);
        stream
            .lanes(0..lanes)
            .samples(150)
            .lose(2_100)
            .samples(1)
            .lose(1)
            .samples(70);
        let held = |frame| match frame {
            150..=2_249 => 149,
            2_251 => 2_250,
            _ => frame,
        };
        let expected = rows(
            (0..2_322).map(|frame| held(frame) * MS),
            32 * usize::from(lanes),
        );
        assert!(
            Saved::capture(&stream).raw(all(), false) == expected,
            "{lanes} lanes"
        );
    }
}

#[test]
fn raw_files_are_numbered_and_described() {
    let mut stream = Stream::at(MS);
    stream
        .lanes([0x21])
        .samples(4)
        .new_run(0)
        .cadence(3375, 1)
        .samples(2)
        .lose(3)
        .samples(1);
    let saved = Saved::capture(&stream);
    saved
        .export("x.raw", &options(Format::Raw, choosing("5,0", all())))
        .unwrap();
    let names = [
        "x-2.raw",
        "x-2.raw.gaps.csv",
        "x-2.raw.json",
        "x.raw",
        "x.raw.json",
    ];
    assert_eq!(saved.outputs(), names);
    assert_eq!(samples_in(&saved.path("x-2.raw")).len(), 12);
    let facts = saved.json("x-2.raw.json");
    assert_eq!(facts["channel_names"], json!(["s2u1c05", "s2u1c00"]));
    assert_eq!(facts["sample_rate"], 1e8 / 3375.0);
    assert_eq!(facts["microvolts_per_code"], 0.195);
    assert_eq!(
        [
            &facts["num_channels"],
            &facts["num_samples"],
            &facts["filled_samples"]
        ],
        [2, 6, 3]
    );
    assert_eq!(
        saved.text("x-2.raw.gaps.csv").lines().nth(1),
        Some("2,2,3,0.00406750,0.00010125,1")
    );
}

#[test]
fn a_stream_gets_the_first_segment_and_then_an_error() {
    let saved = Saved::capture(Stream::at(0).samples(3).new_run(0).samples(3));
    let mut bytes = Vec::new();
    let result = export::to_writer(
        &saved.input,
        &mut bytes,
        &options(Format::Raw, all()),
        &mut unwatched,
    );
    assert!(
        result
            .unwrap_err()
            .to_string()
            .starts_with("a new run at 0.003000 s")
    );
    assert_eq!(bytes.len(), 3 * 64);
}

#[test]
fn the_lagging_auxiliary_row_is_put_at_its_true_time() {
    let mut stream = Stream::at(MS);
    stream.lanes(0..32).samples(200).lose(100).samples(20);
    let saved = Saved::capture(&stream);
    let signed = |code: u16| (code ^ 0x8000).cast_signed();
    // What was sampled at 200 ms came in a lost frame, and at 300 ms in the first one after it.
    let sampled = |ms: u64| match ms {
        200..300 => 199,
        320 => 319,
        _ => ms,
    };
    let whole = saved.raw(all(), true);
    assert_eq!(whole.len(), 320 * 35 * 32);
    for (row, ms) in whole.chunks(35 * 32).zip(1..) {
        assert_eq!(
            row[1024 + 3 * 7..][..3],
            [adc(sampled(ms) * MS, 7), 3307, 44_007].map(signed),
            "{ms}"
        );
    }
    let one = saved.raw(choosing("s0u2c01", during(9, 1)), true);
    assert_eq!(
        one,
        [
            value(10 * MS, 65),
            signed(adc(10 * MS, 2)),
            signed(3302),
            signed(44_002)
        ]
    );
}

#[test]
fn csv_has_times_microvolts_and_empty_cells_for_lost_frames() {
    let mut stream = Stream::at(MS);
    let signal = |tick, channel| [3, -32_768, 32_767][channel % 3] / (tick / MS) as i16;
    stream.signal(1, signal).lose(1).signal(1, signal);
    let saved = Saved::capture(&stream);
    let aux = Options {
        aux: true,
        ..options(Format::Csv, choosing("0-2", all()))
    };
    saved.export("out.csv", &aux).unwrap();
    assert_eq!(
        saved.text("out.csv"),
        "time_s,s0u0c00_uV,s0u0c01_uV,s0u0c02_uV,s0u0aux_uV,s0u0temp_uV,s0u0supply_uV\n\
         0.00000000,0.585,-6389.76,6389.565,0,123420,3291200\n\
         0.00100000,,,,,,\n\
         0.00200000,0.195,-2129.79,2129.79,7480,123420,3291200\n"
    );
}

#[test]
fn csv_longer_than_a_spreadsheet_is_refused_before_it_is_written() {
    let mut stream = Stream::at(0);
    let saved = Saved::capture(
        stream
            .cadence(100, 1)
            .samples(1)
            .lose(MAX_CSV_ROWS - 2)
            .samples(2),
    );
    let mut text = Vec::new();
    let result = export::to_writer(
        &saved.input,
        &mut text,
        &options(Format::Csv, all()),
        &mut unwatched,
    );
    assert_refused(result, "a spreadsheet holds");
    assert!(text.is_empty());
}

#[test]
fn nothing_is_overwritten() {
    let saved = Saved::capture(Stream::at(0).samples(3).new_run(0).samples(3));
    let cases = FORMATS.map(|format| (format, "out"));
    for (format, taken) in cases
        .into_iter()
        .chain([(Format::Raw, "out.json"), (Format::Csv, "out-2")])
    {
        fs::write(saved.path(taken), "precious").unwrap();
        let result = saved.export("out", &options(format, all()));
        assert_refused(result, "already exists");
        assert_eq!(
            (saved.outputs(), saved.text(taken)),
            (vec![taken.into()], "precious".into())
        );
        fs::remove_file(saved.path(taken)).unwrap();
    }
}

#[test]
fn an_interrupted_or_failed_export_leaves_nothing() {
    let mut stream = Stream::at(0);
    let saved = Saved::capture(stream.lanes([0, 1]).samples(500).lanes([0]).samples(5));
    for format in FORMATS {
        let mut stop = |_| match saved.outputs().is_empty() {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        };
        let result = export::to_path(
            &saved.input,
            saved.path("out"),
            &options(format, all()),
            &mut stop,
        );
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Cancelled);
        assert!(
            saved
                .export("out", &options(format, choosing("40", all())))
                .is_err()
        );
        assert_eq!(saved.outputs(), [""; 0]);
    }
}

#[test]
fn a_csv_of_many_chunks_has_each_row_once_and_in_order() {
    let mut stream = Stream::at(0);
    let saved = Saved::capture(stream.lanes(0..8).samples(1_020).lose(9).samples(971));
    saved.export("out.csv", &Options::default()).unwrap();
    let text = saved.text("out.csv");
    assert_eq!(text.lines().count(), 2_001);
    for (row, line) in (0..).zip(text.lines().skip(1)) {
        let cells = Vec::from_iter(line.split(',').map(|cell| cell.parse::<f64>().ok()));
        let code = cells[256].map(|microvolts| (microvolts / 0.195).round() as i16);
        let expected = (!(1_020..1_029).contains(&row)).then(|| value(row * MS, 255));
        assert_eq!((cells[0], code), (Some(row as f64 / 1e3), expected));
    }
}
