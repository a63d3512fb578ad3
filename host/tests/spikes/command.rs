use std::collections::BTreeSet;

use kdi::frame::Frame;
use kdi::sim::Simulator;
use kdi::spikes::Units;

use crate::folder::Folder;

/// The simulator's period at its default rate, in milliseconds.
const PERIOD: f64 = 0.03375;
/// Lanes 1 and 6 of the mask, which have the ids 0x01 and 0x12.
const LANES: u32 = 0x42;

impl Folder {
    /// Records a second, and returns the time of its first frame in milliseconds.
    fn record(&self, code: i32, name: &str, options: &str) -> f64 {
        let rest = format!("--seconds 1 --lanes {LANES:#x} --ttl 0,1");
        self.kdi(
            code,
            &format!("record {name} --device sim:{options} {rest}"),
        );
        let capture = self.bytes(&format!("{name}/samples.kdi"));
        Frame::parse(&capture).unwrap().header().timestamp as f64 / 1e5
    }

    /// The node and the frame of each spike in a file of a recording that starts at `start_ms`.
    fn frames(&self, name: &str, start_ms: f64) -> Vec<(u64, u64)> {
        let spikes = self.train(name).spikes.into_iter();
        spikes
            .map(|spike| {
                (
                    spike.node_id,
                    ((spike.time - start_ms) / PERIOD).round() as u64,
                )
            })
            .collect()
    }
}

/// The node and the frame of each spike that the simulator makes in its first second.
fn truth(options: &str) -> Vec<(u64, u64)> {
    let simulator = Simulator::new(options.parse().unwrap());
    let spikes = simulator.truth().spikes(LANES, 0..29_630).into_iter();
    let node = |lane: usize, channel: usize| ((lane / 4 * 16 + lane % 4) * 32 + channel) as u64;
    spikes
        .map(|spike| (node(spike.lane, spike.channel), spike.frame))
        .collect()
}

/// Those of `spikes` that `others` lack. Noise moves the simulator's broad troughs by up to 0.1 ms.
fn unmatched(spikes: &[(u64, u64)], others: &[(u64, u64)]) -> Vec<(u64, u64)> {
    let same = |a: &(u64, u64), b: &(u64, u64)| a.0 == b.0 && a.1.abs_diff(b.1) <= 3;
    let alone = spikes
        .iter()
        .filter(|spike| !others.iter().any(|other| same(spike, other)));
    alone.copied().collect()
}

#[test]
fn the_simulators_spikes_are_found_on_their_channels_at_their_times() {
    let folder = Folder::new();
    folder.record(0, "in", "speed=max");
    folder.kdi(0, "spikes detect in out.h5");
    assert_eq!(folder.train("out.h5").units, Units::Milliseconds);
    let (found, truth) = (folder.frames("out.h5", 0.0), truth("speed=max"));
    assert!(truth.len() > 400);
    assert_eq!(unmatched(&truth, &found), []);
    assert_eq!(found.len(), truth.len());

    let said = folder.kdi(0, "spikes detect in out.json --step 33.75us");
    assert!(said.contains("steps of 0.03375 ms"), "{said}");
    let steps = folder.train("out.json");
    assert_eq!(steps.units.step_ms(), Some(PERIOD));
    let steps = steps
        .spikes
        .iter()
        .map(|spike| (spike.node_id, spike.time as u64));
    assert!(steps.eq(found));
}

#[test]
fn loss_and_a_dead_lane_make_no_false_spikes() {
    let options = "speed=max,drop=0.003,drop=9000+700,dead=0x2";
    let folder = Folder::new();
    folder.record(3, "in", options);
    let said = folder.kdi(3, "spikes detect in out.csv");
    assert!(said.contains("Lost sample frames"), "{said}");
    let (found, truth) = (folder.frames("out.csv", 0.0), truth(options));
    assert_eq!(unmatched(&found, &truth), []);
    assert!(found.len() > truth.len() * 9 / 10);
}

#[test]
fn times_run_on_across_the_wrap_and_count_from_the_first_sample() {
    let options = format!("speed=max,start={}", (1u64 << 48) - 50_000_000);
    let folder = Folder::new();
    folder.record(0, "in", &options);
    folder.kdi(0, "spikes detect in out.csv");
    assert_eq!(
        unmatched(&truth(&options), &folder.frames("out.csv", 0.0)),
        []
    );
    let said = folder.kdi(1, "spikes detect in out.json --step 10ns");
    assert!(said.contains("fits"), "{said}");
    folder.kdi(0, "spikes detect in out.json");
}

#[test]
fn rising_edges_are_further_nodes() {
    let folder = Folder::new();
    let start = folder.record(0, "in", "speed=max");
    let tick = |ms: f64| ((start + ms) * 1e5).round() as u64;
    folder.kdi(0, "spikes detect in out.csv --ttl");
    let spikes = folder.train("out.csv").spikes;
    let edges = spikes
        .iter()
        .filter(|spike| spike.node_id >= 0x1000 * 32 && tick(spike.time) < 99_000_000);
    let edges: BTreeSet<_> = edges.map(|edge| (edge.node_id, tick(edge.time))).collect();

    let simulator = Simulator::new("speed=max".parse().unwrap());
    let truth = simulator
        .truth()
        .ttl_edges(tick(0.0)..99_000_000)
        .into_iter();
    let node = |line: u64| (0x1000 + line / 2 * 16 + line % 2) * 32;
    let rises = truth.filter(|edge| edge.rising && edge.line < 4);
    assert_eq!(
        edges,
        rises
            .map(|edge| (node(edge.line.into()), edge.tick))
            .collect()
    );
    assert!(edges.len() > 30);
}

#[test]
fn each_run_gets_its_own_file() {
    let folder = Folder::new();
    // The second run starts earlier on its clock, so that its `first_of_run` is a repeat.
    let runs = ["speed=max,seed=1,start=100000000", "speed=max,seed=2"];
    folder.record(0, "a", runs[0]);
    folder.record(0, "b", runs[1]);
    // The second run follows the first at once, less its refused first frame.
    let starts = [0.0, 29_629.0 * PERIOD];
    folder.write(
        "both.kdi",
        ["a/samples.kdi", "b/samples.kdi"]
            .map(|name| folder.bytes(name))
            .concat(),
    );
    // The joined runs share a run id, which the decoder counts as damage.
    folder.kdi(3, "spikes detect both.kdi out.csv");
    for (run, name) in ["out.csv", "out-2.csv"].into_iter().enumerate() {
        assert_eq!(
            unmatched(&folder.frames(name, starts[run]), &truth(runs[run])),
            []
        );
    }
}

#[test]
fn a_part_has_the_spikes_that_the_whole_has_there() {
    let folder = Folder::new();
    folder.record(3, "in", "speed=max,hum=50+300uV,drop=15000+300");
    let said = folder.kdi(3, "spikes detect in whole.csv --notch 50");
    assert!(said.contains("10.1 ms lay in gaps"), "{said}");
    let part = "--notch 50 --channels 20-50 --start 0.6 --duration 250ms";
    folder.kdi(0, &format!("spikes detect in part.csv {part}"));
    let mut expected = folder.train("whole.csv").spikes;
    let is_chosen = |node| (52..64).contains(&node) || (576..=594).contains(&node);
    expected.retain(|spike| is_chosen(spike.node_id) && (600.0..850.0).contains(&spike.time));
    assert!(expected.len() > 40);
    assert_eq!(folder.train("part.csv").spikes, expected);
}

#[test]
fn dense_numbers_a_silent_channel_too() {
    let folder = Folder::new();
    folder.record(0, "in", "speed=max,flat=33");
    folder.kdi(0, "spikes detect in out.json --dense --channels 0-2");
    let map = b"node_id,original_id\n0,32\n1,33\n2,34\n";
    assert_eq!(folder.bytes("out.json.nodes.csv"), map);
    let fired = folder.train("out.json").spikes.into_iter();
    let fired = BTreeSet::from_iter(fired.map(|spike| spike.node_id));
    assert_eq!(fired, BTreeSet::from([0, 2]));
}

#[test]
fn dense_numbers_a_digital_line_that_never_rises_too() {
    let folder = Folder::new();
    folder.record(0, "in", "speed=max");
    for (name, part) in [("whole", ""), ("short", " --start 0.3001 --duration 100us")] {
        folder.kdi(
            0,
            &format!("spikes detect in {name}.csv --dense --ttl --channels 0{part}"),
        );
    }
    assert!(folder.train("short.csv").spikes.len() < 2);
    let map = String::from_utf8(folder.bytes("short.csv.nodes.csv")).unwrap();
    assert!(map.contains("\n1,131072\n2,131104\n"), "{map}");
    assert_eq!(map.as_bytes(), folder.bytes("whole.csv.nodes.csv"));
}

#[test]
fn health_sees_the_noise_the_hum_and_the_spikes_and_lists_bad_channels_first() {
    let folder = Folder::new();
    folder.record(0, "in", "speed=max,hum=60+400uV,noisy=37,half_scale=0x40");
    let report = folder.kdi(0, "inspect in --channels --json");
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let channels = report["samples"]["channels"].as_array().unwrap();
    assert_eq!(channels.len(), 64);
    for (index, channel) in channels.iter().enumerate() {
        assert_eq!(channel["noisy"], index == 5, "{channel}");
        assert_eq!(channel["half_scale"], index >= 32, "{channel}");
        let value = |key: &str| channel[key].as_f64().unwrap();
        if index < 32 && index != 5 {
            // The spike band holds 0.6 of the 10 µV of white noise.
            assert!((5.5..6.8).contains(&value("noise_microvolts")), "{channel}");
            let hum = 400.0 * (1.0 - index as f64 / 128.0);
            assert!((value("hum_60_microvolts") - hum).abs() < 4.0, "{channel}");
            assert!(value("hum_50_microvolts") < 4.0, "{channel}");
            assert!((6.0..9.0).contains(&value("spike_rate_hz")), "{channel}");
        }
    }
    let text = folder.kdi(0, "inspect in --channels");
    assert!(text.find("s0u1c05").unwrap() < text.find("s0u1c00").unwrap());
}
