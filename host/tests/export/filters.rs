//! Filters, on tones and noise. `tests/readers/filters.py` compares them with SciPy.

mod cuts;

use std::f64::consts::TAU;
use std::time::Duration;

use kdi::dsp::{Filtered, Filters, Reference};
use kdi::recording::{Part, Recording, Slice};
use kdi::signal::{Samples, Segment, Source};

use crate::support::*;

/// 30 kS/s, at which a period is no whole number of ticks.
fn stream() -> Stream {
    let mut stream = Stream::at(12_345);
    stream.cadence(10_000, 3);
    stream
}

fn seconds(tick: u64) -> f64 {
    (tick - 12_345) as f64 / 1e8
}

fn tone(hz: f64, amplitude: f64, seconds: f64) -> f64 {
    amplitude * (TAU * hz * seconds + 1.0).sin()
}

fn noise(tick: u64, channel: usize) -> i16 {
    fastrand::Rng::with_seed(tick * 100 + channel as u64).i16(-500..500)
}

fn band(text: &str) -> Filters {
    Filters {
        band: Some(text.parse().unwrap()),
        ..Filters::default()
    }
}

fn notch(hz: f64) -> Filters {
    Filters {
        notch_hz: Some(hz),
        ..Filters::default()
    }
}

fn decimate(factor: u32) -> Filters {
    Filters {
        decimate: Some(factor),
        ..Filters::default()
    }
}

fn reference(kind: Reference, per_lane: bool) -> Filters {
    Filters {
        reference: Some(kind),
        per_lane,
        ..Filters::default()
    }
}

fn filtered(filters: Filters) -> Part {
    Part { filters, ..all() }
}

#[derive(Clone, Debug, PartialEq)]
struct Row {
    tick: i64,
    is_gap: bool,
    codes: Vec<i16>,
}

/// Each segment with its rows, read in chunks of at most `size`.
fn read(source: &mut impl Source, size: usize) -> Vec<(Segment, Vec<Row>)> {
    let (mut samples, mut segments) = (Samples::with_rows(size), Vec::<(_, Vec<_>)>::new());
    while source.read(&mut samples, Duration::MAX).unwrap() {
        if samples.first() == 0 {
            segments.push((samples.signal().segment.clone(), Vec::new()));
        }
        let rows = &mut segments.last_mut().unwrap().1;
        assert_eq!(samples.first(), rows.len() as u64);
        assert!((1..=size).contains(&samples.rows()));
        let codes = samples.codes().chunks(samples.signal().channels.len());
        rows.extend(codes.enumerate().map(|(row, codes)| Row {
            tick: samples.ticks()[row],
            is_gap: samples.gaps().iter().any(|gap| gap.contains(&row)),
            codes: codes.to_vec(),
        }));
    }
    segments
}

fn rows_of(saved: &Saved, part: &Part) -> Vec<Row> {
    read(&mut saved.input.read(part, unwatched).unwrap(), 500)
        .remove(0)
        .1
}

/// How far any of `rows` is from a tone, on one channel.
fn error(rows: &[Row], channel: usize, hz: f64, amplitude: f64) -> f64 {
    let error =
        |row: &Row| f64::from(row.codes[channel]) - tone(hz, amplitude, seconds(row.tick as u64));
    rows.iter()
        .filter(|row| !row.is_gap)
        .map(error)
        .fold(0.0, |most, one| one.abs().max(most))
}

/// One second in which channel n holds tone n, on an offset.
fn tones(frequencies: &[f64], offset: f64) -> Saved {
    let signal = |tick, channel: usize| {
        let hz = frequencies[channel % frequencies.len()];
        (offset + tone(hz, 10_000.0, seconds(tick))).round() as i16
    };
    Saved::capture(stream().signal(30_000, signal))
}

#[test]
fn a_band_has_the_gain_of_a_butterworth_filter_run_both_ways_and_no_phase() {
    let frequencies = [30.0, 150.0, 300.0, 500.0, 2000.0, 6000.0, 9000.0];
    let (saved, warp) = (tones(&frequencies, 0.0), |hz: f64| {
        (TAU * hz / 60_000.0).tan()
    });
    for (channel, &hz) in frequencies.iter().enumerate() {
        let (at, low, high) = (warp(hz), warp(300.0), warp(6000.0));
        let inside = (at * at - low * high) / (at * (high - low));
        for (text, ratio) in [("300-6000", inside), ("300-", low / at), ("-300", at / low)] {
            let rows = rows_of(
                &saved,
                &choosing(&channel.to_string(), filtered(band(text))),
            );
            let error = error(
                &rows[1000..29_000],
                0,
                hz,
                10_000.0 / (1.0 + ratio.powi(10)),
            );
            assert!(error < 2.0, "{text} at {hz} Hz: {error}");
        }
    }
}

#[test]
fn a_notch_removes_hum_and_its_harmonics_to_the_ends_and_leaves_the_rest() {
    for mains in [50.0, 60.0] {
        let frequencies = [mains, 3.0 * mains, 15.0 * mains, 8.0, 1.5 * mains, 1000.0];
        let saved = tones(&frequencies, 0.0);
        for causal in [false, true] {
            let rows = rows_of(
                &saved,
                &filtered(Filters {
                    causal,
                    ..notch(mains)
                }),
            );
            for (channel, &hz) in frequencies.iter().enumerate() {
                let error = match (channel < 3, causal) {
                    (true, false) => error(&rows, channel, hz, 0.0),
                    (true, true) => error(&rows[2500..], channel, hz, 0.0),
                    (false, _) => error(&rows[14_000..16_000], channel, hz, 10_000.0) / 200.0,
                };
                assert!(error <= 3.0, "{mains} Hz, {causal}, at {hz} Hz: {error}");
            }
        }
    }
}

#[test]
fn decimation_keeps_slow_waves_in_place_and_stops_what_would_fold() {
    for factor in [2, 7, 30] {
        let rate = 30_000.0 / f64::from(factor);
        let frequencies = [0.01, 0.39, 0.51, 0.9].map(|share| share * rate);
        let saved = tones(&frequencies, 0.0);
        let mut source = saved
            .input
            .read(&filtered(decimate(factor)), unwatched)
            .unwrap();
        let (segment, rows) = read(&mut source, 100).remove(0);
        assert_eq!(
            (segment.rate_hz(), rows.len()),
            (rate, rate.ceil() as usize)
        );
        for (channel, &hz) in frequencies.iter().enumerate() {
            let amplitude = if hz < rate / 2.0 { 10_000.0 } else { 0.0 };
            let error = error(&rows[30..rows.len() - 30], channel, hz, amplitude);
            assert!(error < 6.0, "by {factor} at {hz} Hz: {error}");
        }
    }
}

#[test]
fn a_reference_is_the_mean_or_the_median_of_the_channels_that_are_not_flat() {
    let is_flat = |channel: usize| channel % 13 == 4;
    let signal = |tick, channel| {
        if is_flat(channel) {
            i16::MAX
        } else {
            20 * noise(tick, channel)
        }
    };
    let saved = Saved::capture(stream().lanes([0, 1, 5]).signal(600, signal));
    for channels in ["0-95", "70-80,0-6,81-83", "1-3"] {
        let raw = rows_of(&saved, &choosing(channels, all()));
        let ids = channels.parse::<kdi::signal::Channels>().unwrap();
        let ids = ids
            .resolve(&saved.summary(&all()).unwrap().segments[0].lanes)
            .unwrap();
        for (kind, per_lane) in [Reference::Mean, Reference::Median]
            .map(|kind| [(kind, false), (kind, true)])
            .concat()
        {
            let rows = rows_of(
                &saved,
                &choosing(channels, filtered(reference(kind, per_lane))),
            );
            for (row, raw) in rows.iter().zip(&raw).step_by(7) {
                for (column, &id) in ids.iter().enumerate() {
                    let shares =
                        |other: usize| !is_flat(other) && (!per_lane || other / 32 == id / 32);
                    let set = raw
                        .codes
                        .iter()
                        .zip(&ids)
                        .filter(|(_, other)| shares(**other));
                    let mut set = Vec::from_iter(set.map(|(&code, _)| f64::from(code)));
                    set.sort_by(f64::total_cmp);
                    let level = match kind {
                        _ if is_flat(id) => 0.0,
                        Reference::Mean => set.iter().sum::<f64>() / set.len() as f64,
                        Reference::Median => (set[set.len() / 2] + set[(set.len() - 1) / 2]) / 2.0,
                    };
                    assert_eq!(
                        row.codes[column],
                        raw.codes[column] - level.round_ties_even() as i16
                    );
                }
            }
        }
    }
}

#[test]
fn a_gap_does_not_ring() {
    // An offset, a slow wave of 1 mV and 0.2 mV of hum, none of which is in the band.
    let signal = |tick, _| {
        (9000.0 + tone(8.0, 5000.0, seconds(tick)) + tone(60.0, 1000.0, seconds(tick))) as i16
    };
    let mut stream = stream();
    for lost in [1, 5, 12, 13, 100, 3000] {
        stream.signal(4100, signal).lose(lost);
    }
    let saved = Saved::capture(stream.signal(4000, signal));
    let rows = rows_of(&saved, &filtered(band("300-6000")));
    assert_eq!(rows.iter().filter(|row| row.is_gap).count(), 3131);
    assert!(error(&rows[500..rows.len() - 500], 0, 0.0, 0.0) < 20.0);
    let rows = rows_of(&saved, &filtered(notch(60.0)));
    let left =
        |row: &Row| f64::from(row.codes[0]) - 9000.0 - tone(8.0, 5000.0, seconds(row.tick as u64));
    let errors = rows.iter().filter(|row| !row.is_gap).map(left);
    let most = errors.map(f64::abs).fold(0.0, f64::max);
    assert!(most < 20.0, "{most}");
}

#[test]
fn a_spike_or_hum_at_the_edge_of_a_gap_does_not_become_a_slow_wave() {
    const EDGES: [f64; 2] = [29_999.0 / 30_000.0, 35_000.0 / 30_000.0];
    // A spike of 500 µV just inside each edge, and 200 µV of hum with a crest at the first.
    let signal = |tick, channel| {
        let [after, before] = EDGES.map(|edge| seconds(tick) - edge);
        let spike = |from: f64| -2564.0 * (-(from / 1.5e-4).powi(2) / 2.0).exp();
        match channel {
            0 => (spike(after + 1e-4) + spike(before - 1e-4)) as i16,
            _ => (1026.0 * (TAU * 50.0 * after).cos()) as i16,
        }
    };
    let clean = Saved::capture(stream().signal(65_000, signal));
    let gapped = Saved::capture(
        stream()
            .signal(30_000, signal)
            .lose(5000)
            .signal(30_000, signal),
    );
    for filters in [band("5-300"), band("5-"), band("-100"), decimate(30)] {
        let part = choosing("0-1", filtered(filters));
        let rows = rows_of(&gapped, &part)
            .into_iter()
            .zip(rows_of(&clean, &part));
        let is_near = |row: &Row| (0.7..1.5).contains(&seconds(row.tick as u64));
        for (row, clean) in rows.filter(|rows| !rows.0.is_gap && is_near(&rows.0)) {
            let errors = [0, 1].map(|at| row.codes[at].abs_diff(clean.codes[at]));
            assert!(errors[0] < 450 && errors[1] < 300, "{filters}: {errors:?}");
        }
    }
}

#[test]
fn decimation_moves_no_digital_edge() {
    let mut lines = stream();
    lines.levels(40, 0).levels(20, 1).levels(2000, 0);
    let saved = Saved::recording(stream().signal(2060, noise), &lines);
    let edges = |filters| {
        let summary = saved
            .summary(&Part {
                filters,
                ..during(1, 50)
            })
            .unwrap();
        Vec::from_iter(summary.edges().map(|edge| (edge.seconds, edge.implied)))
    };
    assert_eq!(edges(Filters::default()).len(), 2);
    assert_eq!(edges(decimate(300)), edges(Filters::default()));
}

#[test]
fn filters_that_cannot_be_are_refused_with_the_reason() {
    let saved = Saved::capture(stream().lanes(0..32).samples(10));
    let refused = |part: Part, words| {
        let mut source = saved.input.read(&part, unwatched).unwrap();
        assert_refused(source.read(&mut Samples::default(), Duration::MAX), words);
    };
    refused(filtered(band("300-15000")), "half the rate");
    refused(
        filtered(Filters {
            decimate: Some(30),
            ..band("300-6000")
        }),
        "1000.0 S/s cannot hold",
    );
    refused(filtered(band("0.1-")), "decimate, or take fewer channels");
    refused(filtered(notch(1000.0)), "50 or 60 Hz");
    refused(
        filtered(Filters {
            decimate: Some(300),
            ..notch(50.0)
        }),
        "decimate less",
    );
    refused(filtered(decimate(0)), "from 1 to 1000");
    for filters in [Filters::default(), band("300-")] {
        refused(
            filtered(Filters {
                per_lane: true,
                ..filters
            }),
            "needs a reference",
        );
    }
    refused(filtered(decimate(u32::MAX)), "from 1 to 1000");
    refused(
        choosing("5", filtered(reference(Reference::Mean, false))),
        "its own reference",
    );
    refused(
        Part {
            filters: band("300-"),
            ..during(1, 1)
        },
        "holds no sample",
    );
    for text in [
        "", "-", "300", "6000-300", "300-300", "0-300", "a-b", "1-2-3", "nan-", "-inf",
    ] {
        assert_refused(text.parse::<kdi::dsp::Band>(), "300-6000, 300- or -300");
    }
}
