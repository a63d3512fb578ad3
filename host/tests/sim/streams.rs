//! Registers, frames and the faults that touch them.

use std::time::Duration;

use kdi::contract::{Capability, RATES, Rate, Register, Stream, StreamStatus};
use kdi::frame::{Flags, Frame, Header, RhdMatrix, TIMESTAMP_MODULUS};
use kdi::link::{Link, LinkError, Pace, Request};
use kdi::sim::{SimOptions, Simulator};

use crate::board;

const MS: Duration = Duration::from_millis(1);
const PERIOD: u64 = 3375;

fn write(simulator: &Simulator, writes: &[(Register, u32)]) {
    for &(register, value) in writes {
        simulator.link().write_register(register, value).unwrap();
    }
}

fn set_rate(simulator: &Simulator, word: u32) {
    write(
        simulator,
        &[(Register::RateMd, word), (Register::RateApply, 1)],
    );
}

fn start(simulator: &Simulator, lanes: u32) {
    write(
        simulator,
        &[(Register::LanesSamples, lanes), (Register::RunSamples, 1)],
    );
}

fn running(options: &str, lanes: u32) -> Simulator {
    let simulator = board(options);
    set_rate(&simulator, Rate::DEFAULT.to_register());
    start(&simulator, lanes);
    simulator
}

fn status(simulator: &Simulator, stream: Stream) -> StreamStatus {
    StreamStatus::from_register(simulator.register(stream.status()).unwrap())
}

fn read(simulator: &Simulator, stream: Stream, most: usize) -> Vec<u8> {
    let mut bytes = vec![0; most];
    let length = simulator.link().read_stream(stream, &mut bytes).unwrap();
    bytes.truncate(length.unwrap());
    bytes
}

fn after(simulator: &Simulator, time: Duration, stream: Stream) -> Vec<u8> {
    simulator.advance(time);
    read(simulator, stream, 4 << 20)
}

fn frames(mut bytes: &[u8]) -> Vec<Frame<'_>> {
    let mut frames = Vec::new();
    while !bytes.is_empty() {
        let frame = Frame::parse(bytes).unwrap();
        bytes = &bytes[frame.bytes().len()..];
        frames.push(frame);
    }
    frames
}

fn headers(bytes: &[u8]) -> Vec<Header> {
    frames(bytes).iter().map(Frame::header).collect()
}

#[test]
fn frames_hold_the_truth_on_the_chosen_lanes() {
    for lanes in [u32::MAX, 1, 0x8000_0112] {
        let simulator = running("seed=5", lanes);
        let bytes = after(&simulator, 10 * MS, Stream::Samples);
        let mut samples = Vec::new();
        for frame in frames(&bytes) {
            let matrix = frame.rhd_matrix().unwrap();
            samples.extend((0..matrix.channels()).map(|channel| matrix.sample(channel).unwrap()));
        }
        assert_eq!(
            samples,
            simulator
                .truth()
                .amplifiers(lanes, 0..frames(&bytes).len() as u64)
        );
        assert!((295..=296).contains(&frames(&bytes).len()));
    }
}

#[test]
fn the_bytes_do_not_depend_on_how_they_are_read() {
    let options = "drop=0.1,corrupt=0.1";
    let whole = after(&running(options, 7), 20 * MS, Stream::Samples);
    let (simulator, mut random) = (running(options, 7), fastrand::Rng::with_seed(1));
    let mut pieces = Vec::new();
    for _ in 0..200 {
        simulator.advance(MS / 10);
        pieces.extend(read(&simulator, Stream::Samples, random.usize(..1500)));
    }
    pieces.extend(read(&simulator, Stream::Samples, 1 << 20));
    assert_eq!(whole, pieces);
    assert_ne!(
        whole,
        after(
            &running("seed=1,drop=0.1,corrupt=0.1", 7),
            20 * MS,
            Stream::Samples
        )
    );
}

#[test]
fn every_rate_keeps_its_declared_cadence() {
    for rate in RATES {
        let simulator = board("");
        set_rate(&simulator, rate.to_register());
        start(&simulator, 1);
        let bytes = after(&simulator, 50 * MS, Stream::Samples);
        let frames = frames(&bytes);
        let (first, cadence) = (frames[0].timestamp(), frames[0].cadence().unwrap());
        assert!((cadence.rate_hz() * 81.0 / 80.0 - f64::from(rate.nominal())).abs() < 0.5);
        let (num, den) = (u64::from(cadence.tick_num()), u64::from(cadence.tick_den()));
        assert!((num..2 * num).contains(&(first * den)));
        for (index, frame) in (0..).zip(&frames) {
            assert_eq!(frame.timestamp(), first + index * num / den);
        }
    }
}

#[test]
fn samples_are_silent_without_a_rate_or_lanes_and_an_unknown_rate_is_the_default() {
    assert!(after(&running("", 0), MS, Stream::Samples).is_empty());
    let simulator = board("rate_fail=1");
    start(&simulator, 1);
    set_rate(&simulator, 0x0101);
    assert_eq!(simulator.register(Register::RateReady), Some(0));
    assert!(after(&simulator, MS, Stream::Samples).is_empty());
    set_rate(&simulator, 0x0101);
    let bytes = after(&simulator, MS, Stream::Samples);
    assert_eq!(
        u64::from(frames(&bytes)[0].cadence().unwrap().tick_num()),
        PERIOD
    );
}

#[test]
fn a_rate_change_is_flagged() {
    let simulator = running("", 1);
    simulator.advance(MS);
    set_rate(&simulator, RATES[0].to_register());
    let bytes = after(&simulator, 5 * MS, Stream::Samples);
    let frames = frames(&bytes);
    let flagged = frames
        .iter()
        .position(|frame| frame.header().flags == Flags::RATE_EVENT);
    let slow = frames
        .iter()
        .position(|frame| frame.cadence().unwrap().tick_num() == 101_250);
    assert!(flagged.is_some() && flagged == slow);
}

#[test]
fn the_epoch_lasts_while_either_stream_runs() {
    let simulator = running("", 1);
    let restart = || {
        write(
            &simulator,
            &[(Register::RunSamples, 0), (Register::RunSamples, 1)],
        );
        headers(&after(&simulator, MS, Stream::Samples))[0]
    };
    let (first, second) = (restart(), restart());
    assert_eq!(
        (second.flags, second.run_id),
        (Flags::FIRST_OF_RUN, first.run_id + 1)
    );
    assert!(second.timestamp < 2 * PERIOD && second.timestamp != first.timestamp);
    write(&simulator, &[(Register::RunDigital, 1)]);
    let third = restart();
    assert_eq!(
        (third.flags, third.run_id),
        (Flags::FIRST_OF_RUN, second.run_id)
    );
    assert!(third.timestamp > 100_000);
    assert_eq!(
        headers(&read(&simulator, Stream::Digital, 88))[0].timestamp,
        100_000
    );
}

#[test]
fn a_full_buffer_drops_whole_frames_and_says_so_until_the_run_ends() {
    let simulator = running("buffer=shallow", u32::MAX);
    let mut bytes = after(&simulator, MS, Stream::Samples);
    assert_eq!(bytes.len(), 4096);
    bytes.extend(after(&simulator, MS, Stream::Samples));
    bytes.truncate(3 * 2360);
    let flags: Vec<_> = headers(&bytes).iter().map(|header| header.flags).collect();
    assert_eq!(
        flags,
        [Flags::FIRST_OF_RUN, Flags::NONE, Flags::WORDS_DROPPED]
    );
    let run = simulator.runs(Stream::Samples)[0];
    assert_eq!(run.made, run.dropped + run.sent);
    assert!(status(&simulator, Stream::Samples).overrun);
    write(&simulator, &[(Register::RunSamples, 0)]);
    assert_eq!(status(&simulator, Stream::Samples), StreamStatus::default());
}

#[test]
fn the_deep_buffer_holds_under_a_second_and_the_plain_one_never_fills() {
    let (deep, plain) = (running("buffer=deep", u32::MAX), running("", u32::MAX));
    deep.advance(950 * MS);
    assert_eq!(status(&deep, Stream::Samples).to_register(), 0xffff);
    deep.advance(20 * MS);
    assert_eq!(status(&deep, Stream::Samples).to_register(), 0x1_ffff);
    plain.advance(60_000 * MS);
    assert_eq!(status(&plain, Stream::Samples).to_register(), 0xffff);
    assert_eq!(
        (deep.link().pace(), plain.link().pace()),
        (Pace::Live, Pace::Patient)
    );
}

#[test]
fn drops_and_damage_hit_exactly_the_frames_that_the_truth_names() {
    let simulator = running("drop=10+3,drop=0.05,corrupt=20+2,corrupt=0.2", 3);
    let bytes = after(&simulator, 100 * MS, Stream::Samples);
    let run = simulator.runs(Stream::Samples)[0];
    let intact: Vec<u64> = (bytes.chunks(RhdMatrix::frame_bytes(2)))
        .filter_map(|bytes| Some((Frame::parse(bytes).ok()?.timestamp() - run.first_tick) / PERIOD))
        .collect();
    let is_kept = |frame: &u64| !simulator.truth().is_lost(Stream::Samples, *frame);
    assert_eq!(intact, (0..run.made).filter(is_kept).collect::<Vec<_>>());
    assert_eq!(intact.len() as u64, run.made - run.dropped - run.corrupted);
    assert!([10, 11, 12, 20, 21].iter().all(|frame| !is_kept(frame)));
    assert!((100..200).contains(&run.dropped) && (480..650).contains(&run.corrupted));
}

#[test]
fn a_burst_ends_the_run_without_an_overrun() {
    let simulator = board("");
    write(
        &simulator,
        &[(Register::BurstDigital, 6), (Register::RunDigital, 1)],
    );
    assert_eq!(after(&simulator, 10 * MS, Stream::Digital).len(), 6 * 88);
    assert_eq!(status(&simulator, Stream::Digital), StreamStatus::default());
}

#[test]
fn a_stall_holds_data_back_and_an_unplug_is_for_good() {
    let simulator = running("stall=1ms+2ms,unplug=5ms", 1);
    assert!(after(&simulator, 2 * MS, Stream::Samples).is_empty());
    assert!(frames(&after(&simulator, 2 * MS, Stream::Samples)).len() > 115);
    simulator.advance(MS);
    let result = simulator.link().read_register(Register::Caps);
    assert!(matches!(result, Err(LinkError::Disconnected(_))));
}

#[test]
fn an_inherited_engine_yields_one_frame_in_twenty_until_quiesce() {
    let simulator = board("inherited");
    let step = || {
        write(
            &simulator,
            &[(Register::RunSamples, 0), (Register::RunSamples, 1)],
        );
        let headers = headers(&after(&simulator, 2 * MS, Stream::Samples));
        assert!(headers[1].flags == Flags::NONE && !status(&simulator, Stream::Samples).overrun);
        (headers[1].timestamp - headers[0].timestamp) / PERIOD
    };
    assert_eq!(step(), 20);
    write(
        &simulator,
        &[(Register::Quiesce, 1), (Register::Quiesce, 0)],
    );
    assert_eq!(simulator.register(Register::RunSamples), Some(1));
    assert_eq!(simulator.register(Register::RateReady), Some(0));
    set_rate(&simulator, Rate::DEFAULT.to_register());
    assert!(after(&simulator, MS, Stream::Samples).is_empty());
    assert_eq!(step(), 1);
}

#[test]
fn timestamps_wrap_at_48_bits() {
    let simulator = running(&format!("start={}", TIMESTAMP_MODULUS - 50_000), 1);
    let headers = headers(&after(&simulator, MS, Stream::Samples));
    assert!(headers[0].timestamp > 1 << 47 && headers.last().unwrap().timestamp < 50_001);
}

#[test]
fn dead_lanes_are_constant_in_every_row() {
    let bytes = after(&running("dead=0x3", 7), MS, Stream::Samples);
    for matrix in frames(&bytes)
        .iter()
        .map(|frame| frame.rhd_matrix().unwrap())
    {
        let is_constant = |lane, code| (0..35).all(|row| matrix.value(row, lane) == Some(code));
        assert!(is_constant(0, 0xffff) && is_constant(1, 0) && !is_constant(2, 0xffff));
    }
}

#[test]
fn variants_lack_the_registers_that_their_gateware_lacks() {
    let old = board("gateware=0.4");
    for register in [Register::RateMd, Register::Quiesce, Register::MisoDelay] {
        assert_eq!(old.register(register), None);
    }
    assert_eq!(
        old.register(Register::Caps).unwrap() & Capability::RateControl.mask(),
        0
    );
    start(&old, 1);
    assert_eq!(
        headers(&after(&old, MS, Stream::Samples))[0].contract_rev,
        4
    );
    assert_eq!(
        board("without=clean_frame").register(Register::RunSamples),
        None
    );

    let slow = board("ready=2s");
    assert_eq!(slow.register(Register::ContractReady), Some(0));
    slow.advance(2000 * MS);
    assert_eq!(slow.register(Register::ContractReady), Some(1));
}

#[test]
fn only_input_lines_show_their_pulses() {
    let simulator = board("lease=off");
    write(&simulator, &[(Register::RunDigital, 1)]);
    // These frames are read after the mode has changed, and must not show it.
    simulator.advance(50 * MS);
    let request = r#"{"id":"1","name":"adio.mode","args":{"slot":1,"ch1":"in","ch2":"out"}}"#;
    simulator
        .link()
        .send(&serde_json::from_str::<Request>(request).unwrap())
        .unwrap();
    let bytes = after(&simulator, 250 * MS, Stream::Digital);
    let frames = frames(&bytes);
    let word = |frame: &Frame| frame.adio_dig().unwrap().word();
    let changes: Vec<_> = (frames.windows(2))
        .filter(|pair| word(&pair[0]) != word(&pair[1]))
        .map(|pair| (pair[1].timestamp() as f64 / 1e5, word(&pair[1])))
        .collect();
    assert_eq!(changes, [(135.0, 4), (145.0, 0), (255.0, 4), (265.0, 0)]);
    let edges = simulator.truth().ttl_edges(5_000_000..30_000_000);
    let edges = edges.iter().filter(|edge| edge.line == 2);
    assert!(
        edges
            .map(|edge| (edge.tick as f64 / 1e5, 4 * u16::from(edge.rising)))
            .eq(changes)
    );
}

#[test]
fn a_bad_option_is_named_with_what_would_do() {
    let error = |text: &str| text.parse::<SimOptions>().unwrap_err().to_string();
    assert!(error("seed=1,dorp=2").contains(r#""dorp=2": expected one of seed, "#));
    assert!(error("drop=5").contains("FRAME+COUNT"));
    for text in [
        "speed=nan",
        "speed=-1",
        "drop=18446744073709551615+2",
        "stall=1s",
        "unplug=-1s",
        "buffer=0",
        "dead=0x100000000",
        "start=0x1000000000000",
        "serial=a/b",
    ] {
        assert!(error(text).contains(text));
    }
}

#[test]
fn evoked_troughs_follow_their_line_by_the_latency_on_the_wire() {
    let simulator = running("evoked=2+8ms", 1);
    let bytes = after(&simulator, 250 * MS, Stream::Samples);
    let frames = frames(&bytes);
    let code = |frame: usize| frames[frame].rhd_matrix().unwrap().sample(8).unwrap();
    let truth = simulator
        .truth()
        .for_run(&simulator.runs(Stream::Samples)[0]);
    let spikes = truth.spikes(1, 0..frames.len() as u64);
    for ms in [18, 128, 238] {
        let distance = |&frame: &usize| frames[frame].header().timestamp.abs_diff(ms * 100_000);
        let nearest = (0..frames.len()).min_by_key(distance).unwrap();
        assert!(code(nearest - 12) - code(nearest) > 230);
        let here = spikes.iter().filter(|spike| spike.frame == nearest as u64);
        assert_eq!(
            Vec::from_iter(here.map(|spike| spike.channel)),
            [0, 8, 16, 24]
        );
    }
    assert!((0..frames.len()).all(|frame| code(frame) == truth.amplifier(0, 8, frame as u64)));
}

#[test]
fn wild_frames_change_nothing_but_their_timestamps() {
    let stamps = |options, stream: Stream| {
        let simulator = running(options, 1);
        write(&simulator, &[(Register::RunDigital, 1)]);
        let headers = headers(&after(&simulator, MS, stream));
        Vec::from_iter(headers.iter().map(|header| header.timestamp))
    };
    for (options, stream, error) in [
        ("wild=3+2", Stream::Samples, 500_000_000),
        (
            "wild_digital=3+2,wild_by=-50ms",
            Stream::Digital,
            TIMESTAMP_MODULUS - 5_000_000,
        ),
    ] {
        let mut expected = stamps("", stream);
        expected[3..5].iter_mut().for_each(|stamp| *stamp += error);
        assert_eq!(stamps(options, stream), expected);
    }
    let random = stamps("wild=3+2,wild_by=random", Stream::Samples);
    assert!(random[3].abs_diff(random[4]) > 1000 * PERIOD);
}

#[test]
fn a_drifting_timebase_gains_on_the_host() {
    for (options, ticks) in [("drift=50", 100_005_000), ("drift=-20", 99_998_000)] {
        let simulator = running(options, 1);
        simulator.advance(1000 * MS);
        assert_eq!(simulator.timebase(), Some(ticks));
    }
}

#[test]
fn lanes_are_dead_without_power_and_at_half_scale_outside_the_taps() {
    let simulator = running("power=5ms,taps=4-7", 0x11);
    write(&simulator, &[(Register::MisoDelay, 0x34)]);
    let means = || {
        let bytes = after(&simulator, 3 * MS, Stream::Samples);
        let matrix = frames(&bytes).last().unwrap().rhd_matrix().unwrap();
        [0, 32].map(|channel| (f64::from(matrix.sample(channel).unwrap()) / 16384.0).round() as i32)
    };
    assert_eq!(means(), [2, 2]);
    assert_eq!(means(), [0, -1]);
}
