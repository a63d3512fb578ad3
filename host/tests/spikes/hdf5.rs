use std::time::Duration;

use hdf5_pure::{AttrValue, FileBuilder};
use kdi::spikes::Format::{Hdf5, Json};
use kdi::spikes::{Sorting, SpikeFile, Units};

use crate::{assert_refused, read, train, written};

/// A file in the flat layout, with the given ids and times.
fn flat(ids: &[i64], times: &[f64], change: impl FnOnce(&mut FileBuilder)) -> Vec<u8> {
    let mut file = FileBuilder::new();
    let mut spikes = file.create_group("spikes");
    spikes.create_dataset("gids").with_data(ids);
    spikes.create_dataset("timestamps").with_data(times);
    file.add_group(spikes.finish());
    change(&mut file);
    file.finish().unwrap()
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
    let with = |name, value| flat(&[1], &[0.0], |file| file.set_attr(name, value));
    assert_refused(with("magic", AttrValue::U32(7)), Hdf5, "attribute magic");
    let version = AttrValue::U32Array(vec![1, 0]);
    assert_refused(with("version", version), Hdf5, "major version 1");
    assert_refused("node_id,time_ms", Hdf5, "not readable as HDF5");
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
