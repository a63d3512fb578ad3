//! Binning times into a network's steps, and what KNP can read of them.

use std::time::Duration;

use super::{SpikeTrain, Units};

/// The step length used where none is chosen.
pub const DEFAULT_STEP: Duration = Duration::from_millis(1);

/// KNP reads times as `f32`, which holds every whole number up to here.
const LAST_STEP: f64 = (1 << 24) as f64;
/// KNP reads ids as `i32`.
const LAST_NODE_ID: u64 = i32::MAX as u64;

/// Why spikes cannot be given to KNP as steps.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum StepError {
    /// The step has no length.
    #[error("a step must last at least 1 ns")]
    Empty,
    /// The times are not steps yet.
    #[error("KNP's JSON holds whole steps, not {0}: bin the times first")]
    NotSteps(&'static str),
    /// A step is past 2^24.
    #[error(
        "KNP would round step {step}, as it does any above {LAST_STEP}: a step of {} fits{}",
        spell(*.fits),
        assumption(*.length)
    )]
    TooLate {
        /// The latest step.
        step: f64,
        /// The length of these steps. If unknown, `fits` takes it to be [`DEFAULT_STEP`].
        length: Option<Duration>,
        /// A round step length that would do.
        fits: Duration,
    },
    /// A time lies between two steps.
    #[error(
        "KNP would misplace spike {index} at step {step}, which is not whole: \
         binned again, a step of {} fits{}",
        spell(*.fits),
        assumption(*.length)
    )]
    Fractional {
        /// Which spike, from 0.
        index: usize,
        /// Its time.
        step: f64,
        /// The length of these steps. If unknown, `fits` takes it to be [`DEFAULT_STEP`].
        length: Option<Duration>,
        /// A step length that would do.
        fits: Duration,
    },
    /// A time lies before the network starts.
    #[error("spike {index} is at step {step}, and KNP starts at 0: no step length fits")]
    Negative {
        /// Which spike, from 0.
        index: usize,
        /// Its time.
        step: f64,
    },
    /// An id is 2^31 or more.
    #[error(
        "KNP would abort on node id {0}, as on any above {LAST_NODE_ID}: \
         renumber the nodes, or write .csv"
    )]
    NodeId(u64),
}

/// A duration as the command line takes it.
fn spell(length: Duration) -> String {
    format!("{length:?}").replace('µ', "u")
}

fn assumption(length: Option<Duration>) -> String {
    match length {
        Some(_) => String::new(),
        None => format!(", if the present steps last {}", spell(DEFAULT_STEP)),
    }
}

impl SpikeTrain {
    /// Moves each spike to the step that it falls in: step n starts at n times `step`.
    ///
    /// Steps of unknown length stay as they are, and are taken to last `step`.
    pub fn bin(&mut self, step: Duration) -> Result<(), StepError> {
        if step.is_zero() {
            return Err(StepError::Empty);
        }
        if let Some(unit) = self.units.length() {
            let steps_per_unit = unit.as_nanos() as f64 / step.as_nanos() as f64;
            for spike in &mut self.spikes {
                spike.time = step_holding(spike.time * steps_per_unit);
            }
        }
        self.units = Units::Steps(Some(step));
        Ok(())
    }

    /// Fails unless these are steps and ids that KNP reads exactly.
    pub(super) fn check_for_knp(&self) -> Result<(), StepError> {
        let Units::Steps(length) = self.units else {
            return Err(StepError::NotSteps(self.units.name()));
        };
        let mut fractional = None;
        let mut latest = 0f64;
        for (index, spike) in self.spikes.iter().enumerate() {
            let step = spike.time;
            if spike.node_id > LAST_NODE_ID {
                return Err(StepError::NodeId(spike.node_id));
            } else if step < 0.0 {
                return Err(StepError::Negative { index, step });
            } else if step != f64::from(step as u32) {
                fractional.get_or_insert((index, step));
            }
            latest = latest.max(step);
        }
        let present = length.unwrap_or(DEFAULT_STEP);
        match fractional {
            _ if latest > LAST_STEP => Err(StepError::TooLate {
                step: latest,
                length,
                fits: round_step(present.as_nanos() as f64 * latest / LAST_STEP),
            }),
            Some((index, step)) => Err(StepError::Fractional {
                index,
                step,
                length,
                fits: present,
            }),
            None => Ok(()),
        }
    }
}

/// Rounds down, but takes a quotient such as 0.3 / 0.1, which is 2.9999999999999996, as whole.
fn step_holding(steps: f64) -> f64 {
    let nearest = steps.round();
    if (steps - nearest).abs() <= 4.0 * f64::EPSILON * nearest.abs() {
        nearest
    } else {
        steps.floor()
    }
}

/// The least of 1, 2, 5, 10, 20... nanoseconds that reaches `nanoseconds`.
fn round_step(nanoseconds: f64) -> Duration {
    (0..19)
        .flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)))
        .find(|&round| round as f64 >= nanoseconds)
        .map_or(Duration::MAX, Duration::from_nanos)
}
