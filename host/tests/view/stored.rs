//! Pictures of recordings, against the samples themselves.

use std::ops::Range;

use kdi::dsp::{Filtered, Filters, Reference};
use kdi::recording::{Part, Recording, Slice};
use kdi::signal::{Samples, Source};
use serde_json::{Value, json};

use crate::client::{Client, Column, LOST, PATIENCE, columns, extremes, filter, record, show};

fn picture(
    client: &mut Client,
    channels: &[usize],
    filter: Value,
    times: Range<f64>,
    count: usize,
) -> Vec<Column> {
    let request = json!({
        "call": "picture", "channels": channels, "filter": filter,
        "from": times.start, "seconds": times.end - times.start, "columns": count,
    });
    let all = columns(
        &client.until(request, |answer| answer["progress"].is_null()),
        channels.len(),
    );
    assert_eq!(all.len(), count);
    all
}

#[test]
fn every_zoom_shows_the_extremes_of_its_samples_and_its_losses() {
    let folder = tempfile::tempdir().unwrap();
    record(
        folder.path(),
        "sim:speed=max,drop=1000+5,drop=40000+900",
        0x1ff,
        3.0,
    );
    let recording = Recording::open(folder.path()).unwrap();
    let (rate, length) = (
        recording.segments()[0].rate_hz(),
        recording.segments()[0].samples,
    );
    let mut codes = vec![0i16; length as usize * 288];
    let gaps = recording.read(&Slice::of(0..length), &mut codes).unwrap();
    let is_lost = |row: u64| gaps.iter().any(|gap| gap.contains(&row));
    let viewer = show(folder.path());
    let mut client = Client::new(&viewer);
    let mut random = fastrand::Rng::with_seed(5);
    for turn in 0..40 {
        // The first turns are long enough to come from the first pass, at each of its scales.
        let seconds = if turn < 8 {
            2.0 + random.f64()
        } else {
            0.01 * 150f64.powf(random.f64())
        };
        let count = [3, 20, 150, 1200][turn % 4].min((seconds * rate) as usize);
        let from = (3.0 - seconds) * random.f64();
        let channels = Vec::from_iter((0..5).map(|_| random.usize(..288)));
        for column in picture(
            &mut client,
            &channels,
            filter("wide", "off"),
            from..from + seconds,
            count,
        ) {
            let rows = |margin: f64| {
                let row = |time: f64| ((time * rate).ceil() as u64).min(length);
                row(column.from - margin)..row(column.to + margin)
            };
            let slack = if turn < 8 {
                (column.to - column.from).max(64.0 / rate)
            } else {
                1e-7
            };
            for (&channel, shown) in channels.iter().zip(&column.rows) {
                let truth = |rows: Range<u64>| {
                    extremes(
                        rows.filter(|&row| !is_lost(row))
                            .map(|row| codes[row as usize * 288 + channel]),
                    )
                };
                let covers = |outer: Option<(i16, i16)>, inner: Option<(i16, i16)>| {
                    inner.is_none_or(|inner| {
                        outer.is_some_and(|outer| outer.0 <= inner.0 && outer.1 >= inner.1)
                    })
                };
                assert!(covers(*shown, truth(rows(-1e-7))), "{turn}: {column:?}");
                assert!(covers(truth(rows(slack)), *shown), "{turn}: {column:?}");
            }
            let is_shaded = column.flags & LOST != 0;
            assert!(
                is_shaded || !rows(-1e-3 * seconds / count as f64).any(is_lost),
                "{turn}: {column:?}"
            );
            assert!(
                !is_shaded || rows(1.0 / rate).any(is_lost),
                "{turn}: {column:?}"
            );
        }
    }

    // Ten columns to a sample: each sample is exact, with a straight line to the next.
    let close = picture(
        &mut client,
        &[7],
        filter("wide", "off"),
        499.95 / rate..504.95 / rate,
        50,
    );
    for (index, column) in close.iter().enumerate() {
        let [before, after] =
            [0, 1].map(|later| f64::from(codes[(500 + index / 10 + later) * 288 + 7]));
        let expected = before + (after - before) * (index % 10) as f64 / 10.0;
        assert!(
            (f64::from(column.rows[0].unwrap().0) - expected).abs() <= 0.51,
            "{index}"
        );
    }
}

#[test]
fn filtered_traces_are_those_of_an_export_with_a_reference_over_hidden_channels() {
    let folder = tempfile::tempdir().unwrap();
    record(folder.path(), "sim:speed=max,shared=50uV", 0b11, 0.5);
    let recording = Recording::open(folder.path()).unwrap();
    let rate = recording.segments()[0].rate_hz();
    let viewer = show(folder.path());
    for (reference, per_lane) in [("all", false), ("lane", true)] {
        let filters = Filters {
            band: Some("300-6000".parse().unwrap()),
            reference: Some(Reference::Median),
            per_lane,
            ..Filters::default()
        };
        let mut source = Filtered::new(
            recording
                .read_part(&Part::default(), kdi::unwatched)
                .unwrap(),
            filters,
        );
        let (mut samples, mut codes) = (Samples::default(), Vec::<i16>::new());
        while source.read(&mut samples, PATIENCE).unwrap() {
            codes.extend(samples.codes());
        }
        let times = 5999.5 / rate..6399.5 / rate;
        let shown = picture(
            &mut Client::new(&viewer),
            &[40, 3],
            filter("spikes", reference),
            times,
            100,
        );
        for (column, rows) in shown.iter().zip(codes[6000 * 64..].chunks(4 * 64)) {
            let truth =
                [40, 3].map(|channel| extremes(rows.iter().copied().skip(channel).step_by(64)));
            assert_eq!(column.rows, truth, "{reference}");
        }
    }
}

#[test]
fn jumps_lead_to_gaps_and_edges_and_lines_are_drawn_there() {
    let folder = tempfile::tempdir().unwrap();
    record(
        folder.path(),
        "sim:speed=max,drop=3000+7,drop_digital=9000+600",
        1,
        0.5,
    );
    let rate = Recording::open(folder.path()).unwrap().segments()[0].rate_hz();
    let viewer = show(folder.path());
    let mut client = Client::new(&viewer);
    let mut find = |landmark, from: f64, forward| {
        client
            .ask(json!({"call": "find", "landmark": landmark, "from": from, "forward": forward}))
            .as_f64()
    };
    let gap = find("gap", 0.0, true).unwrap();
    assert!((gap - 3000.0 / rate).abs() < 1e-7);
    assert_eq!(
        (find("gap", gap, true), find("gap", gap, false)),
        (None, None)
    );
    assert_eq!(
        (find("gap", 0.4, false), find("mark", 0.0, true)),
        (Some(gap), None)
    );

    // The simulator's first line rises every 100 ms, and its second stays low just then.
    let edge = find("edge", 0.16, true).unwrap();
    let around = picture(
        &mut client,
        &[],
        filter("wide", "off"),
        edge - 0.0015..edge + 0.0015,
        3,
    );
    let levels = Vec::from_iter(
        around
            .iter()
            .map(|column| (column.high & 3, column.low & 3)),
    );
    assert_eq!(levels, [(0, 3), (1, 3), (1, 2)]);
    let all = picture(&mut client, &[], filter("wide", "off"), 0.0..0.5, 500);
    let unknown = all
        .iter()
        .filter(|column| column.high | column.low == 0)
        .count();
    assert!((19..=20).contains(&unknown), "{unknown}");
}

#[test]
fn segments_with_other_lanes_share_one_axis() {
    let folder = tempfile::tempdir().unwrap();
    let parts = [("a", 0b01), ("b", 0b11)].map(|(name, lanes)| {
        record(&folder.path().join(name), "sim:speed=max", lanes, 0.1);
        std::fs::read(folder.path().join(name).join("samples.kdi")).unwrap()
    });
    let joined = folder.path().join("joined.kdi");
    std::fs::write(&joined, parts.concat()).unwrap();
    let viewer = show(&joined);
    let mut client = Client::new(&viewer);
    assert_eq!(
        client.ask(json!({"call": "choose", "list": "s0u1c02,1"})),
        json!([34, 1])
    );
    let shown = picture(
        &mut client,
        &[34, 1],
        filter("lfp", "off"),
        0.005..0.195,
        19,
    );
    for (index, column) in shown.iter().enumerate() {
        let present = Vec::from_iter(column.rows.iter().map(Option::is_some));
        assert_eq!(
            (present, column.flags),
            (vec![index >= 9, true], 2 * i16::from(index == 9))
        );
    }
    let noise = client.ask(json!({"call": "health", "at": 0}))["noise"].take();
    assert!(noise[1].is_number() && noise[34].is_null());
}

#[test]
fn one_channel_has_its_spikes_its_threshold_and_its_sound() {
    let folder = tempfile::tempdir().unwrap();
    record(folder.path(), "sim:speed=max,hum=60+100uV", 1, 2.0);
    let viewer = show(folder.path());
    let mut client = Client::new(&viewer);
    let mut request =
        json!({"call": "detail", "channel": 4, "filter": filter("wide", "off"), "at": 0});
    let detail = client.ask(request.clone());
    let number = |value: &Value| value.as_f64().unwrap();
    // The simulator has a spike in every 4,096 frames.
    let spikes = detail["spikes"].as_array().unwrap();
    assert!((13..=15).contains(&spikes.len()), "{}", spikes.len());
    let (threshold, trough) = (
        number(&detail["threshold"]),
        -number(&detail["lead"]) / number(&detail["period"]),
    );
    assert!((-45.0..-20.0).contains(&threshold), "{threshold}");
    assert!(
        spikes
            .iter()
            .all(|spike| number(&spike["microvolts"][trough.round() as usize]) < threshold)
    );
    let spectrum = detail["spectrum"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|point| number(&point[0]) > 30.0);
    let peak = spectrum
        .max_by(|one, other| number(&one[1]).total_cmp(&number(&other[1])))
        .unwrap();
    assert!((number(&peak[0]) - 60.0).abs() < 3.0, "{peak}");

    request["call"] = "sound".into();
    let (answer, codes) = client.try_ask(&request).unwrap();
    assert_eq!(
        codes.len(),
        (number(&answer["rate_hz"]) / 4.0).ceil() as usize
    );
    request["at"] = 2.1.into();
    assert!(client.try_ask(&request).unwrap().1.is_empty());
}
