//! How a signal is cut into parts, chunks or shares changes none of its filtered rows.

use super::*;

#[test]
fn a_slice_that_begins_or_ends_in_or_near_a_gap_has_the_rows_of_the_whole() {
    let mut stream = stream();
    stream.signal(3000, noise).lose(40_000).signal(3000, noise);
    let saved = Saved::capture(&stream);
    let recording = Recording::open(saved.input.path()).unwrap();
    let lfp = Filters {
        decimate: Some(5),
        ..band("100-400")
    };
    for filters in [
        band("300-6000"),
        band("-300"),
        notch(50.0),
        decimate(5),
        lfp,
    ] {
        let read = |samples| {
            let slice = Slice {
                channels: Some(&[3]),
                ..Slice::of(samples)
            };
            let mut out = vec![0i16; 46_000];
            let filled = recording.read_filtered(&slice, &filters, &mut out, &mut kdi::unwatched);
            out.truncate(filled.unwrap().rows);
            out
        };
        let whole = read(0..46_000);
        for samples in [
            0..2999,
            2000..3500,
            3001..3004,
            3900..4500,
            22_000..23_000,
            42_000..44_000,
        ] {
            let row = |sample: u64| (sample as usize).div_ceil(filters.factor());
            let expected = &whole[row(samples.start)..row(samples.end)];
            assert!(read(samples.clone()) == expected, "{filters}: {samples:?}");
        }
    }
}

#[test]
fn no_result_depends_on_the_size_of_a_chunk_or_on_where_a_part_begins() {
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut stream = stream();
        let signal = |tick, channel| {
            if channel == 2 && tick % 50_000_000 < 9_000_000 {
                0
            } else {
                noise(tick, channel)
            }
        };
        for _ in 0..8 {
            let (frames, lost) = (
                random.usize(2..12_000) >> random.u32(..3).pow(3),
                random.u64(..2000) >> random.u32(..11),
            );
            stream.signal(frames.max(2), signal).lose(lost);
            if random.u8(..8) == 0 {
                stream.new_run(12_345);
            }
        }
        let saved = Saved::capture(stream.signal(6000, signal));
        let bands = [None, Some("100-400"), Some("200-"), Some("-90")];
        let filters = Filters {
            decimate: random.choice([None, None, Some(3), Some(30)]).unwrap(),
            notch_hz: random.choice([None, None, Some(50.0)]).unwrap(),
            band: random
                .choice(bands)
                .unwrap()
                .map(|text| text.parse().unwrap()),
            reference: random
                .choice([None, Some(Reference::Median), Some(Reference::Mean)])
                .unwrap(),
            causal: seed % 4 == 3,
            per_lane: false,
        };
        let open = |part: Part| {
            saved
                .input
                .read(&choosing("0-4", part), unwatched)
                .unwrap()
                .with_auxiliaries(seed % 2 == 0)
        };
        let whole = read(&mut open(filtered(filters)), 4000);
        let size = random.usize(1..40);
        assert!(
            read(&mut Filtered::new(open(all()), filters), size) == whole,
            "{seed}: {filters}"
        );
        if filters.causal {
            continue;
        }

        let (start, duration) = (random.u64(..200), random.u64(100..300));
        let mut source = open(Part {
            filters,
            ..during(start, duration)
        });
        let (part, summary) = (read(&mut source, 300), source.finish().unwrap());
        let timed = |segments: &[(Segment, Vec<Row>)]| -> Vec<_> {
            let timed = |(segment, rows): &(Segment, Vec<Row>)| {
                Vec::from_iter(
                    rows.iter()
                        .map(|row| (segment.seconds_at(row.tick), row.codes.clone())),
                )
            };
            segments.iter().flat_map(timed).collect()
        };
        let wanted = start as f64 / 1e3 - 1e-6..(start + duration) as f64 / 1e3 - 1e-6;
        let mut expected = timed(&whole);
        expected.retain(|row| wanted.contains(&row.0));
        assert!(timed(&part) == expected, "{seed}: {filters}");

        assert_eq!(summary.segments.len(), part.len());
        for (segment, (given, rows)) in summary.segments.iter().zip(&part) {
            assert_eq!(
                (segment.index, segment.cadence, segment.samples),
                (given.index, given.cadence, rows.len() as u64)
            );
            assert!(segment.first_tick.abs_diff(given.first_tick) <= 1);
            let listed = summary
                .gaps_of(segment.index)
                .iter()
                .flat_map(|gap| gap.sample..gap.sample + gap.frames);
            assert!(
                listed.eq((0..rows.len() as u64).filter(|&row| rows[row as usize].is_gap)),
                "{seed}"
            );
        }
    }
}

#[test]
fn channels_that_are_spread_over_the_cores_come_out_as_each_does_alone() {
    let mut stream = stream();
    stream.lanes(0..3).signal(25_000, noise).lose(700);
    let saved = Saved::capture(stream.signal(20_000, noise));
    let part = filtered(Filters {
        decimate: Some(2),
        notch_hz: Some(50.0),
        ..band("300-3000")
    });
    let together = rows_of(&saved, &choosing("0-69", part.clone()));
    for channel in [0, 63, 69] {
        let alone = rows_of(&saved, &choosing(&channel.to_string(), part.clone()));
        let column = together.iter().map(|row| row.codes[channel]);
        assert!(column.eq(alone.iter().map(|row| row.codes[0])));
    }
}

#[test]
fn a_causal_filter_gives_each_row_without_reading_further() {
    struct Counted<S>(S, usize);
    impl<S: Source> Source for Counted<S> {
        fn read(&mut self, samples: &mut Samples, timeout: Duration) -> Result<bool, kdi::Error> {
            self.0
                .read(samples, timeout)
                .inspect(|_| self.1 += samples.rows())
        }
    }
    let saved = Saved::capture(stream().signal(3000, noise));
    let filters = Filters {
        causal: true,
        notch_hz: Some(50.0),
        reference: Some(Reference::Median),
        ..band("300-6000")
    };
    let mut source = Filtered::new(
        Counted(saved.input.read(&all(), unwatched).unwrap(), 0),
        filters,
    );
    let mut samples = Samples::with_rows(10);
    while source.read(&mut samples, Duration::MAX).unwrap() {
        // At the start the reference waits to see which channels are flat.
        assert_eq!(
            source.get_mut().1,
            (samples.first() as usize + samples.rows()).max(260)
        );
    }
}

#[test]
fn a_recording_of_any_length_is_filtered() {
    let everything = Filters {
        decimate: Some(6),
        notch_hz: Some(60.0),
        reference: Some(Reference::Median),
        ..band("1-300")
    };
    for frames in [1, 2, 3, 7, 33, 34, 35, 700] {
        let saved = Saved::capture(stream().signal(frames, |_, channel| 100 * channel as i16));
        for filters in [band("300-6000"), everything] {
            let rows = rows_of(&saved, &filtered(filters));
            assert_eq!(rows.len(), frames.div_ceil(filters.factor()));
            assert!(rows.iter().all(|row| row.codes == [0; 32]));
        }
    }
}

#[test]
fn a_filtered_slice_is_those_rows_of_the_whole() {
    let mut stream = stream();
    stream.signal(2000, noise).lose(7).signal(2000, noise);
    stream.new_run(500).signal(3000, noise);
    let saved = Saved::capture(&stream);
    let recording = Recording::open(saved.input.path()).unwrap();
    for (filters, segment) in [
        (band("300-6000"), 0),
        (band("300-"), 1),
        (Filters::default(), 0),
    ] {
        let read = |samples, out: &mut [i16]| {
            let slice = Slice {
                segment,
                channels: Some(&[5, 0]),
                ..Slice::of(samples)
            };
            recording.read_filtered(&slice, &filters, out, &mut kdi::unwatched)
        };
        let length = recording.segments()[segment].samples as usize;
        let (mut whole, mut part) = (vec![0; 2 * length], vec![0; 2 * length]);
        assert_eq!(read(0..length as u64, &mut whole).unwrap().rows, length);
        let filled = read(1001..2003, &mut part).unwrap();
        assert_eq!(part[..2 * filled.rows], whole[2 * 1001..2 * 2003]);
        assert_eq!(
            filled.gaps,
            Vec::from_iter((segment == 0).then_some(999..1002))
        );
        assert_refused(read(0..2, &mut [0; 3]), "4");
    }
}
