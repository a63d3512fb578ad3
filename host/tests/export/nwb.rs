//! The content of NWB files. `tests/readers` has the real readers open them.

use kdi::export::{Format, Options};
use kdi::recording::update_meta;
use rust_hdf5::{H5File, ReadNumeric};

use crate::notes::{add_probe, with_a_pulse_and_marks};
use crate::support::*;

fn exported(saved: &Saved, options: &Options) -> H5File {
    saved.export("out.nwb", options).unwrap();
    H5File::open(saved.path("out.nwb")).unwrap()
}

fn numbers<T: ReadNumeric>(file: &H5File, path: &str) -> Vec<T> {
    file.dataset(path).unwrap().read_numeric_as().unwrap()
}

fn texts(file: &H5File, path: &str) -> Vec<String> {
    file.dataset(path).unwrap().read_strings().unwrap()
}

#[test]
fn any_signal_of_any_shape_comes_back_bit_for_bit() {
    let mut random = fastrand::Rng::with_seed(1);
    for case in 0..60 {
        let frames = [1, 2, 63, 300, 4096, 4097, 9000, 17_000][case % 8];
        // From flat to full-scale noise, held for a while or not, and with rare outliers.
        let (bits, hold) = (random.u32(..=16), 1 << random.u32(..8));
        let signal = |tick: u64, channel: usize| {
            let mut own = fastrand::Rng::with_seed((tick / MS / hold) << 8 | channel as u64);
            let spread = own.u32(1..).trailing_zeros() + bits;
            (i64::from(own.i32(..)) >> 32_u32.saturating_sub(spread)) as i16
        };
        let saved = Saved::capture(Stream::at(0).lanes(0..3).signal(frames, signal));
        let last = random.choice([0, 6, 63, 64, 95]).unwrap();
        let part = choosing(&format!("0-{last}"), all());
        let file = exported(&saved, &options(Format::Nwb, part.clone()));
        let data = "acquisition/ElectricalSeries/data";
        assert_eq!(
            file.dataset(data).unwrap().shape().unwrap(),
            [frames as u64, last + 1]
        );
        assert!(
            numbers::<i16>(&file, data) == saved.raw(part, false),
            "case {case}"
        );
    }
}

#[test]
fn each_segment_is_a_series_with_its_own_time_rate_and_electrodes() {
    let mut stream = Stream::at(0);
    stream
        .lanes([1])
        .samples(3)
        .lose(2)
        .samples(2)
        .lose(11_000)
        .samples(2);
    let saved = Saved::capture(stream.cadence(50_000, 1).lanes([0, 1]).samples(4));
    let file = exported(&saved, &Options::default());
    for (name, start, rate, first_electrode) in [
        ("", 0.0, 1e3, 0),
        ("2", 11.007, 1e3, 0),
        ("3", 11.009, 2e3, 32),
    ] {
        let path = |member| format!("acquisition/ElectricalSeries{name}/{member}");
        assert_eq!(numbers::<f64>(&file, &path("starting_time")), [start]);
        let stated = file
            .dataset(&path("starting_time"))
            .unwrap()
            .attr("rate")
            .unwrap();
        assert_eq!(stated.read_numeric::<f64>().unwrap(), rate);
        assert_eq!(
            numbers::<i64>(&file, &path("electrodes"))[0],
            first_electrode
        );
    }
    let names = texts(&file, "general/extracellular_ephys/electrodes/channel_name");
    assert_eq!(
        (names.len(), &*names[0], &*names[32]),
        (64, "s0u1c00", "s0u0c00")
    );
    assert_eq!(
        numbers::<f64>(&file, "intervals/invalid_times/start_time"),
        [0.003, 0.007]
    );
    assert_eq!(
        numbers::<f64>(&file, "intervals/invalid_times/stop_time"),
        [0.005, 11.007]
    );
}

#[test]
fn pulses_marks_and_the_probe_are_kept() {
    let saved = with_a_pulse_and_marks(&[(6, "a\0b µ")]);
    add_probe(&saved);
    let file = exported(
        &saved,
        &options(Format::Nwb, choosing("5,2,0", during(3, 9))),
    );
    assert_eq!(numbers::<f64>(&file, "events/ttl/timestamp"), [0.003]);
    assert_eq!(numbers::<f64>(&file, "events/ttl/duration"), [0.003]);
    let column = |name| numbers::<u8>(&file, &format!("events/ttl/{name}"));
    assert_eq!(
        ["line", "implied_rise", "implied_fall"].map(column),
        [[2], [1], [0]]
    );
    assert_eq!(numbers::<f64>(&file, "events/marks/timestamp"), [0.004]);
    assert_eq!(texts(&file, "events/marks/annotation"), ["a␀b µ"]);
    let electrodes = |name| format!("general/extracellular_ephys/electrodes/{name}");
    assert_eq!(
        numbers::<f64>(&file, &electrodes("rel_x"))[..2],
        [0.0, 250.0]
    );
    assert_eq!(
        texts(&file, &electrodes("group_name")),
        ["probe0_shank0", "probe0_shank1", "s0u0"]
    );
}

#[test]
fn the_advice_names_just_the_keys_that_are_missing() {
    let saved = with_a_pulse_and_marks(&[]);
    let advice = |name| saved.export(name, &Options::default()).unwrap().advice;
    update_meta(
        saved.path("in"),
        &[("subject.id", "m7"), ("subject.sex", "F")],
    )
    .unwrap();
    assert!(advice("a.nwb")[0].ends_with(": subject.species, subject.age"));
    let rest = [
        ("subject.species", "Mus musculus"),
        ("subject.age", "P90D"),
        ("rig", "2"),
    ];
    update_meta(saved.path("in"), &rest).unwrap();
    assert_eq!(advice("b.nwb"), [""; 0]);
    let file = H5File::open(saved.path("b.nwb")).unwrap();
    assert_eq!(texts(&file, "general/subject/subject_id"), ["m7"]);
    assert_eq!(texts(&file, "general/notes"), ["rig=2"]);
}

#[test]
fn a_failed_export_leaves_nothing() {
    let saved = with_a_pulse_and_marks(&[]);
    assert_refused(
        saved.export("a.nwb", &options(Format::Nwb, during(50, 1))),
        "holds no sample",
    );
    assert_eq!(saved.outputs(), [""; 0]);
}
