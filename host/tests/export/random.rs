//! Random access: its index, its refusals, its threads, and a recording that is growing.

use std::fs::{self, File};
use std::ops::{ControlFlow, Range};
use std::thread;
use std::time::{Duration, SystemTime};

use kdi::extract::Order;
use kdi::recording::{Input, Part, Recording, Slice};

use crate::support::*;

const FRAME: usize = 2_360;

/// 600 samples of 1,024 channels, of which 200 to 209 are lost. It is long enough to be indexed.
fn long_recording() -> Saved {
    let mut samples = Stream::at(0);
    samples.lanes(0..32).samples(200).lose(10).samples(390);
    Saved::plain_recording(&samples, Stream::at(0).levels(600, 0))
}

/// The recording, and whether its samples had to be read to open it.
fn open(saved: &Saved) -> (Recording, bool) {
    let mut has_read = false;
    let mut watch = |_| {
        has_read = true;
        ControlFlow::Continue(())
    };
    let recording = Recording::open_with(saved.path("in"), &mut watch).unwrap();
    (recording, has_read)
}

fn lost(recording: &Recording) -> u64 {
    recording.summary().unwrap().verdict.lost_frames
}

/// Spoils a frame in place, and leaves the file with this time.
fn spoil(saved: &Saved, frame: usize, time: impl FnOnce(SystemTime) -> SystemTime) {
    let path = saved.path("in/samples.kdi");
    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    let mut bytes = fs::read(&path).unwrap();
    bytes[frame * FRAME + 500] ^= 1;
    fs::write(&path, bytes).unwrap();
    let file = File::options().write(true).open(&path).unwrap();
    file.set_modified(time(modified)).unwrap();
}

#[test]
fn an_index_spares_the_next_opening_until_the_stream_changes() {
    let saved = long_recording();
    assert!(open(&saved).1);
    let (recording, has_read) = open(&saved);
    assert!(!has_read && lost(&recording) == 10);
    spoil(&saved, 400, |time| time + Duration::from_secs(60));
    let (recording, has_read) = open(&saved);
    assert!(has_read && lost(&recording) == 11);
}

#[test]
fn a_damaged_index_is_built_again() {
    let saved = long_recording();
    let whole = open(&saved).0.summary().unwrap().clone();
    let path = saved.path("in/samples.index");
    let good = fs::read(&path).unwrap();
    for at in (0..good.len()).step_by(37) {
        let mut flipped = good.clone();
        flipped[at] ^= 0x10;
        for bad in [&flipped[..], &good[..at]] {
            fs::write(&path, bad).unwrap();
            let (recording, has_read) = open(&saved);
            assert!(has_read && recording.summary().unwrap() == &whole, "{at}");
        }
    }
}

#[test]
fn a_recording_opens_where_its_index_cannot_be_written() {
    let saved = long_recording();
    fs::create_dir_all(saved.path("in/samples.index/taken")).unwrap();
    for _ in 0..2 {
        let (recording, has_read) = open(&saved);
        assert!(has_read && lost(&recording) == 10);
    }
    assert_eq!(fs::read_dir(saved.path("in")).unwrap().count(), 4);
}

#[test]
fn frames_that_went_bad_unnoticed_read_as_lost_and_never_as_samples() {
    let saved = long_recording();
    open(&saved);
    (98..103).for_each(|frame| spoil(&saved, frame, |time| time));
    let (recording, has_read) = open(&saved);
    let mut codes = vec![0; 4 * 1024];
    let gaps = recording.read(&Slice::of(100..104), &mut codes).unwrap();
    assert!(!has_read && gaps.len() == 1 && gaps[0] == (100..103));
    assert_eq!(codes, rows([97, 97, 97, 103].map(|ms| ms * MS), 1024));

    spoil(&saved, 589, |time| time);
    assert_refused(
        recording.read(&Slice::of(596..600), &mut codes),
        "open it again",
    );
    assert_eq!(open(&saved).0.segments()[0].samples, 599);
}

#[test]
fn a_slice_that_does_not_fit_is_refused_with_its_cause() {
    let saved = Saved::capture(Stream::at(0).samples(10));
    let recording = Recording::open(saved.path("in")).unwrap();
    let whole = || Slice::of(0..10);
    let cases = [
        (Slice::of(5..11), "which has 10"),
        (
            Slice {
                segment: 1,
                ..whole()
            },
            "no segment 1",
        ),
        (
            Slice {
                channels: Some(&[32]),
                ..whole()
            },
            "channel 32 is not",
        ),
        (
            Slice {
                order: Order::ChannelMajor { stride: 9 },
                ..whole()
            },
            "at least 10",
        ),
        (whole(), "needs 320"),
    ];
    for (slice, cause) in cases {
        assert_refused(recording.read(&slice, &mut [0_i16; 319]), cause);
    }
    assert_eq!(
        recording.read::<i16>(&Slice::of(10..10), &mut []).unwrap(),
        []
    );
}

#[test]
fn threads_share_a_recording() {
    let saved = long_recording();
    let recording = &open(&saved).0;
    thread::scope(|scope| {
        for seed in 0..4 {
            scope.spawn(move || {
                let (mut random, mut codes) = (fastrand::Rng::with_seed(seed), vec![0; 20 * 1024]);
                for start in (0..50).map(|_| random.u64(210..580)) {
                    recording
                        .read(&Slice::of(start..start + 20), &mut codes)
                        .unwrap();
                    assert!(codes == rows((start..start + 20).map(|ms| ms * MS), 1024));
                }
            });
        }
    });
}

#[test]
fn a_start_can_count_from_the_end() {
    let mut stream = Stream::at(7);
    stream.samples(10).new_run(0).samples(30);
    let from_end = |start, duration| Part {
        from_end: true,
        ..during(start, duration)
    };
    for saved in [
        Saved::capture(&stream),
        Saved::recording(&stream, &Stream::at(0)),
    ] {
        assert_eq!(
            saved.raw(from_end(5, 2), false),
            rows([25 * MS, 26 * MS], 32)
        );
        assert_eq!(saved.raw(from_end(9_999, 1), false), rows([7], 32));
    }
}

#[test]
fn a_seek_in_joined_captures_with_one_run_id_gives_what_a_linear_read_does() {
    // The second capture's times are those that the first would have reached, and a little more.
    for second in [0, 300 * MS, 420 * MS] {
        let mut stream = Stream::at(0);
        stream.lanes(0..32).flags = kdi::frame::Flags::FIRST_OF_RUN;
        stream.samples(400).jump_to(second).flags = kdi::frame::Flags::FIRST_OF_RUN;
        let saved = Saved::capture(stream.samples(600));
        let whole = saved.summary(&all()).unwrap();
        let last = whole.segments.last().unwrap();
        let part = saved.summary(&during(900, 10)).unwrap();
        let sample = (900 * MS - last.start_ticks as u64) / MS;
        assert_eq!(part.segments[0].first_tick, last.tick_of(sample));
        assert_eq!(part.segments[0].start_seconds(), 0.9);
    }
}

#[cfg(feature = "sim")]
#[test]
fn a_growing_recording_is_clean_and_can_be_followed_to_its_end() {
    use kdi::recording::{Ending, RecordOptions, Recorder};

    let root = tempfile::tempdir().unwrap();
    let device = kdi::Device::open("sim:speed=max").unwrap();
    let options = RecordOptions {
        lanes: kdi::Lanes::Mask(1),
        ..RecordOptions::default()
    };
    device.set_rate(1000).unwrap();
    let recorder = Recorder::start(&device, root.path(), &options).unwrap();
    let mut recording = Recording::open(root.path()).unwrap();
    let mut followed = Vec::new();
    let mut read_on = |recording: &Recording| {
        let (have, length) = (
            followed.len(),
            recording.segments().first().map_or(0, |it| it.samples),
        );
        followed.resize(length as usize * 32, 0_i16);
        if followed.len() > have {
            let slice = Slice::of(have as u64 / 32..length);
            assert_eq!(recording.read(&slice, &mut followed[have..]).unwrap(), []);
        }
        assert!(recording.summary().unwrap().is_clean());
        followed.len() > have
    };
    let (mut steps, deadline) = (0, std::time::Instant::now() + Duration::from_secs(120));
    while steps < 5 {
        assert!(recording.refresh().unwrap() && std::time::Instant::now() < deadline);
        steps += usize::from(read_on(&recording));
    }
    let report = kdi::inspect::inspect(recording.input(), false, &mut unwatched);
    recorder.finish().unwrap();
    let report = report.unwrap();
    assert!(report.ending == Ending::Growing && !report.is_damaged());
    assert!(!recording.refresh().unwrap());
    read_on(&recording);

    let mut has_read = |_| panic!("the recorder leaves an index");
    let closed = Recording::open_with(root.path(), &mut has_read).unwrap();
    assert_eq!(
        closed.summary_with(&mut has_read).unwrap(),
        recording.summary().unwrap()
    );
    let mut whole = vec![0; followed.len()];
    closed
        .read(&Slice::of(0..closed.segments()[0].samples), &mut whole)
        .unwrap();
    assert!(whole == followed);
}

#[test]
fn a_file_long_enough_to_be_read_ahead_gives_every_sample_in_its_place() {
    let mut samples = Stream::at(0);
    samples.lanes(0..32).samples(4_500).lose(3).samples(1_500);
    let saved = Saved::capture(&samples);
    let kept = (0..4_500).chain([4_499; 3]).chain(4_503..6_003);
    assert!(saved.raw(all(), false) == rows(kept.clone().map(|row| row * MS), 1_024));
    // This one leaps, and stops while the second thread is still at work.
    let part = kept.skip(1_000).take(4_000).map(|row| row * MS);
    assert!(saved.raw(during(1_000, 4_000), false) == rows(part, 1_024));
}

#[test]
fn a_read_that_threads_share_has_one_gap_where_their_shares_meet() {
    let mut samples = Stream::at(0);
    samples.lanes(0..32).samples(1_490).lose(20).samples(1_490);
    let saved = Saved::capture(&samples);
    let (mut codes, recording) = (vec![0; 3_000 * 1_024], open(&saved).0);
    let gaps = recording.read(&Slice::of(0..3_000), &mut codes).unwrap();
    assert_eq!(
        gaps,
        [Range {
            start: 1_490,
            end: 1_510
        }]
    );
    assert!(codes == saved.raw(all(), false));
}

#[test]
fn a_seek_finds_the_frame_that_completes_a_cut_neighbour() {
    let ends_like_a_magic = |code: &i16| {
        let mut stream = Stream::at(0);
        stream.samples(5).signal(1, |_, _| *code);
        stream.bytes.ends_with(b"K")
    };
    let code = (0..i16::MAX).find(ends_like_a_magic).unwrap();
    let mut stream = Stream::at(0);
    stream.samples(5).signal(1, |_, _| code).bytes.pop();
    let saved = Saved::capture(stream.samples(5));
    let mut codes = [0; 32];
    let gaps = open(&saved).0.read(&Slice::of(6..7), &mut codes).unwrap();
    assert!(gaps.is_empty() && codes[..] == rows([6 * MS], 32));
}

#[test]
fn a_long_compressed_file_gives_the_plain_samples_however_the_cores_share_it() {
    let mut samples = Stream::at(0);
    samples
        .lanes(0..13)
        .samples(9_000)
        .lose(5)
        .samples(300)
        .lose(1)
        .samples(12_000);
    let saved = Saved::plain_recording(&samples, Stream::at(0).levels(21_306, 0));
    let plain = Input::open(saved.path("in")).unwrap();
    kdi::recording::compress(&plain, saved.path("small"), &mut unwatched).unwrap();
    let [plain, compressed] =
        ["in", "small"].map(|name| Recording::open(saved.path(name)).unwrap());

    let mut in_order = Vec::new();
    let options = options(kdi::export::Format::Raw, all());
    kdi::export::to_writer(compressed.input(), &mut in_order, &options, &mut unwatched).unwrap();
    assert!(elements(&in_order, i16::from_le_bytes) == saved.raw(all(), false));

    let mut random = fastrand::Rng::with_seed(3);
    for case in 0..24 {
        let rows = [60, 3_000, 11_000, 21_306][case % 4];
        let first = random.u64(..=21_306 - rows);
        let mut channels = Vec::from_iter(0..13 * 32);
        random.shuffle(&mut channels[..case % 3 * 200]);
        channels.truncate(random.choice([1, 250, 416]).unwrap());
        let stride = rows as usize + 3;
        let slice = Slice {
            channels: Some(&channels),
            order: [Order::Interleaved, Order::ChannelMajor { stride }][case / 4 % 2],
            ..Slice::of(first..first + rows)
        };
        let read = |recording: &Recording| {
            let mut codes = vec![7_i16; stride * channels.len()];
            (recording.read(&slice, &mut codes).unwrap(), codes)
        };
        assert!(read(&compressed) == read(&plain), "case {case}");
    }
}
