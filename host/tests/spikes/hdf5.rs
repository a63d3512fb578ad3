use std::time::Duration;

use kdi::spikes::Format::{Hdf5, Json};
use kdi::spikes::{Sorting, SpikeFile, Units};
use rust_hdf5::{H5File, H5Type};

use crate::{assert_refused, read, train, written};

/// A file in the flat layout, with the given ids and times.
fn flat<T: H5Type>(ids: &[i64], times: &[T], change: impl FnOnce(&H5File)) -> Vec<u8> {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let file = H5File::create(&path).unwrap();
    let spikes = file.create_group("spikes").unwrap();
    let gids = spikes.new_dataset::<i64>().shape([ids.len() as u64]);
    gids.create("gids").unwrap().write_raw(ids).unwrap();
    let stamps = spikes.new_dataset::<T>().shape([times.len() as u64]);
    stamps
        .create("timestamps")
        .unwrap()
        .write_raw(times)
        .unwrap();
    change(&file);
    file.close_no_sync().unwrap();
    std::fs::read(path).unwrap()
}

#[test]
fn float32_times_bin_as_the_decimals_that_they_stand_for() {
    let ids = Vec::from_iter(0..100_000);
    let times = Vec::from_iter(ids.iter().map(|&step| (step as f64 / 10.0) as f32));
    let mut train = read(flat(&ids, &times, |_| {}), Hdf5).train;
    train.bin(Duration::from_micros(100)).unwrap();
    assert!((train.spikes.iter()).all(|spike| spike.time == spike.node_id as f64));
}

#[test]
fn the_order_is_stated() {
    for sorting in [Sorting::None, Sorting::ById, Sorting::ByTime] {
        let bytes = written(&train(Units::Seconds, &[(1, 2.0)]), Hdf5, sorting);
        assert_eq!(read(bytes, Hdf5).sorting, Some(sorting));
    }
}

#[test]
fn links_are_followed_only_within_the_file() {
    let linked = |target| {
        flat(&[2], &[0.5], |file| {
            file.create_soft_link("spikes/node_ids", target).unwrap();
            file.create_external_link("outside", "other.h5", "/")
                .unwrap();
        })
    };
    for target in ["gids", "/spikes/./gids"] {
        assert_eq!(read(linked(target), Hdf5).train.spikes[0].node_id, 2);
    }
    for target in ["/outside/ids", "node_ids"] {
        assert_refused(linked(target), Hdf5, "out of the file, or in a circle");
    }
}

#[test]
fn json_to_hdf5_to_json_keeps_every_spike() {
    let mut random = fastrand::Rng::with_seed(4);
    for case in 0..200 {
        let (ids, steps) = (1 << random.u32(..=31), 1 << random.u32(..=24));
        let spikes = (0..case).map(|_| (random.u64(..ids), random.u32(..=steps).into()));
        let spikes: Vec<_> = spikes.collect();
        let length = random
            .bool()
            .then(|| Duration::from_nanos(random.u64(1..1 << 40)));
        let original = train(Units::Steps(length), &spikes);
        let sorting = [Sorting::None, Sorting::ById, Sorting::ByTime][case % 3];

        let json = written(&original, Json, sorting);
        let middle = read(written(&read(&json, Json).train, Hdf5, sorting), Hdf5).train;
        assert_eq!(written(&middle, Json, sorting), json);

        let mut expected = spikes;
        match sorting {
            Sorting::None => {}
            Sorting::ById => expected.sort_by_key(|&(id, time)| (id, time as u32)),
            Sorting::ByTime => expected.sort_by_key(|&(id, time)| (time as u32, id)),
        }
        assert_eq!(middle, train(original.units, &expected));
    }
}

#[test]
fn milliseconds_keep_every_bit_and_steps_keep_to_knp() {
    let mut spikes = train(Units::Milliseconds, &[(u64::MAX, 0.1 + 0.2), (1, 1e300)]);
    assert_eq!(
        read(written(&spikes, Hdf5, Sorting::None), Hdf5).train,
        spikes
    );
    spikes.units = Units::Steps(None);
    assert!(spikes.write_to(Vec::new(), Hdf5, Sorting::None).is_err());
}

#[test]
fn a_file_without_attributes_is_in_milliseconds() {
    let file = read(flat(&[2], &[0.5], |_| {}), Hdf5);
    assert_eq!(file.train, train(Units::Milliseconds, &[(2, 0.5)]));
    assert!(file.units_assumed);
}

#[test]
fn bad_hdf5_names_the_place() {
    assert_refused(flat(&[1, -2], &[0.0; 2], |_| {}), Hdf5, "/spikes/gids[1]");
    assert_refused(
        flat(&[1], &[f64::NAN], |_| {}),
        Hdf5,
        "/spikes/timestamps[0]",
    );
    assert_refused(flat(&[1], &[0.0; 2], |_| {}), Hdf5, "1 node_ids but 2");
    let with = |name, values: &[u32]| {
        flat(&[1], &[0.0], |file| {
            file.set_attr_array_numeric(name, values).unwrap()
        })
    };
    assert_refused(with("magic", &[7]), Hdf5, "attribute magic");
    assert_refused(with("version", &[1, 0]), Hdf5, "major version 1");
    assert_refused("node_id,time_ms", Hdf5, "not readable as HDF5");
}

#[test]
fn a_damaged_heap_of_strings_is_refused_before_the_library_panics() {
    let mut bytes = written(&train(Units::Seconds, &[(1, 2.0)]), Hdf5, Sorting::None);
    let heap = bytes.windows(4).position(|bytes| bytes == b"GCOL").unwrap();
    // The version, and then the size.
    bytes[heap + 4] = 9;
    bytes[heap + 13] = 16;
    assert_refused(bytes, Hdf5, "its heap of strings is damaged");
}

#[test]
fn a_damaged_file_is_an_error_or_has_its_length() {
    let clean = written(&train(Units::Seconds, &[(1, 2.0); 9]), Hdf5, Sorting::None);
    for at in 0..clean.len() {
        assert!(SpikeFile::from_bytes(&clean[..at], Hdf5, None).is_err());
        let mut bytes = clean.clone();
        bytes[at] ^= 0x80;
        if let Ok(file) = SpikeFile::from_bytes(&bytes, Hdf5, None) {
            assert_eq!(file.train.spikes.len(), 9);
        }
    }
}
