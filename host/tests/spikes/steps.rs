use std::time::Duration;

use kdi::spikes::{
    DEFAULT_STEP, FileError, Format, NodeMap, Sorting, SpikeTrain, StepError, Units,
};

use crate::train;

fn refusal(train: &mut SpikeTrain) -> Option<StepError> {
    match train.write_to(Vec::new(), Format::Json, Sorting::None) {
        Ok(()) => None,
        Err(FileError::Steps(error)) => Some(error),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn a_spike_lands_in_the_step_that_holds_it() {
    let times = [0.0, 0.099, 0.3, 0.7, 4.35, 4.399_999];
    let mut spikes = train(Units::Milliseconds, &times.map(|time| (0, time)));
    spikes.bin(Duration::from_micros(100)).unwrap();
    let steps: Vec<_> = spikes.spikes.iter().map(|spike| spike.time).collect();
    assert_eq!(steps, [0.0, 0.0, 3.0, 7.0, 43.0, 43.0]);
}

#[test]
fn a_step_of_one_sample_gives_each_sample_its_own_number() {
    let numbers = (0..1 << 24).step_by(997);
    let times = numbers.clone().map(|n: u64| (n, (n * 3375) as f64 / 1e5));
    let mut spikes = train(Units::Milliseconds, &times.collect::<Vec<_>>());
    spikes.bin(Duration::from_nanos(33_750)).unwrap();
    assert!(
        spikes
            .spikes
            .iter()
            .map(|spike| spike.time as u64)
            .eq(numbers)
    );
}

#[test]
fn the_step_length_that_a_refusal_names_fits() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let original = train(Units::Seconds, &[(0, 16_778.0 + random.f64() * 3e6)]);
        let (mut first, mut second) = (original.clone(), original);
        first.bin(DEFAULT_STEP).unwrap();
        let Some(StepError::TooLate { fits, .. }) = refusal(&mut first) else {
            panic!("{first:?}");
        };
        second.bin(fits).unwrap();
        assert_eq!(refusal(&mut second), None);
        assert!(second.spikes[0].time > f64::from(1 << 22));
    }
}

#[test]
fn only_what_knp_reads_exactly_is_written() {
    let refusal = |id, step| refusal(&mut train(Units::Steps(None), &[(id, step)]));
    assert_eq!(refusal((1 << 31) - 1, 16_777_216.0), None);
    assert_eq!(refusal(1 << 31, 0.0), Some(StepError::NodeId(1 << 31)));
    let late = refusal(0, 16_777_217.0).unwrap().to_string();
    assert!(late.contains("a step of 2ms fits"), "{late}");
    assert!(matches!(
        refusal(0, 0.5),
        Some(StepError::Fractional { .. })
    ));
    assert!(matches!(refusal(0, -1.0), Some(StepError::Negative { .. })));
}

#[test]
fn json_never_holds_other_units() {
    let mut spikes = train(Units::Milliseconds, &[(0, 1.0)]);
    assert_eq!(refusal(&mut spikes), Some(StepError::NotSteps("ms")));
}

#[test]
fn a_node_has_one_number_in_every_run_and_a_silent_one_keeps_its_place() {
    let mut runs = [70, 50].map(|id| train(Units::Seconds, &[(id, 0.0)]));
    let nodes = NodeMap::renumber(&mut runs, &[60, 50]);
    assert_eq!(nodes.original_ids(), [50, 60, 70]);
    assert_eq!(runs.map(|run| run.spikes[0].node_id), [2, 0]);
}
