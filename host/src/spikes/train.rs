//! Spikes in memory.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// One node firing once.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spike {
    /// The neuron, electrode or digital line.
    pub node_id: u64,
    /// When, in the train's [`Units`].
    pub time: f64,
}

/// What a spike's time counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Units {
    /// A network's steps, with their length if it is known.
    Steps(Option<Duration>),
    /// Seconds.
    Seconds,
    /// Milliseconds, which SONATA's users expect.
    Milliseconds,
    /// Microseconds.
    Microseconds,
}

impl Units {
    /// The name in a file: `step`, `s`, `ms` or `us`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Steps(_) => "step",
            Self::Seconds => "s",
            Self::Milliseconds => "ms",
            Self::Microseconds => "us",
        }
    }

    /// How long one unit lasts, if that is known.
    pub fn length(self) -> Option<Duration> {
        match self {
            Self::Steps(length) => length,
            Self::Seconds => Some(Duration::from_secs(1)),
            Self::Milliseconds => Some(Duration::from_millis(1)),
            Self::Microseconds => Some(Duration::from_micros(1)),
        }
    }

    /// The length of a step in milliseconds, if these are steps of a known length.
    pub fn step_ms(self) -> Option<f64> {
        match self {
            Self::Steps(length) => length.map(|length| length.as_nanos() as f64 / 1e6),
            _ => None,
        }
    }

    /// The units with this name, or with a usual spelling of it.
    pub fn from_name(name: &str) -> Option<Self> {
        match name.trim().to_lowercase().as_str() {
            "step" | "steps" => Some(Self::Steps(None)),
            "s" | "sec" | "second" | "seconds" => Some(Self::Seconds),
            "ms" | "msec" | "millisecond" | "milliseconds" => Some(Self::Milliseconds),
            "us" | "µs" | "μs" | "microsecond" | "microseconds" => Some(Self::Microseconds),
            _ => None,
        }
    }
}

/// The order of spikes in a file. The values are SONATA's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sorting {
    /// Any order.
    None = 0,
    /// By node, and then by time.
    ById = 1,
    /// By time, and then by node.
    #[default]
    ByTime = 2,
}

impl Sorting {
    pub(super) const ALL: [Self; 3] = [Self::None, Self::ById, Self::ByTime];

    /// The name in a file: `none`, `by_id` or `by_time`.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::ById => "by_id",
            Self::ByTime => "by_time",
        }
    }
}

impl fmt::Display for Sorting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl FromStr for Sorting {
    type Err = &'static str;

    /// Takes SONATA's names, and those of older writers.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.trim().to_lowercase().as_str() {
            "none" => Ok(Self::None),
            "by_id" | "by_gid" | "gid" => Ok(Self::ById),
            "by_time" | "by_timestamps" | "time" => Ok(Self::ByTime),
            _ => Err("choose by_time, by_id or none"),
        }
    }
}

/// Spikes, in any order, and the units of their times.
#[derive(Clone, Debug, PartialEq)]
pub struct SpikeTrain {
    /// The spikes.
    pub spikes: Vec<Spike>,
    /// What their times count.
    pub units: Units,
}

impl SpikeTrain {
    /// Sorts the spikes in place.
    pub fn sort(&mut self, sorting: Sorting) {
        let by_time = |a: &Spike, b: &Spike| a.time.total_cmp(&b.time);
        let by_id = |a: &Spike, b: &Spike| a.node_id.cmp(&b.node_id);
        match sorting {
            Sorting::None => {}
            Sorting::ById => sort_by(&mut self.spikes, by_id, by_time),
            Sorting::ByTime => sort_by(&mut self.spikes, by_time, by_id),
        }
    }

    /// Whether times, or ids, never fall. Ties may stand in any order.
    pub fn is_sorted(&self, sorting: Sorting) -> bool {
        match sorting {
            Sorting::None => true,
            Sorting::ById => self.spikes.is_sorted_by_key(|spike| spike.node_id),
            Sorting::ByTime => self.spikes.is_sorted_by_key(|spike| spike.time),
        }
    }

    /// The earliest and the latest time, unless there are no spikes.
    pub fn time_range(&self) -> Option<(f64, f64)> {
        let times = self.spikes.iter().map(|spike| (spike.time, spike.time));
        times.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    /// Each node that fires, once, in ascending order.
    pub fn node_ids(&self) -> Vec<u64> {
        // Passing over ids seen lately leaves little to sort, as most trains have few nodes.
        let mut seen = vec![None; 1 << 13];
        let is_new = |id: &u64| seen[*id as usize % (1 << 13)].replace(*id) != Some(*id);
        let mut ids: Vec<_> = (self.spikes.iter().map(|spike| spike.node_id))
            .filter(is_new)
            .collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}

/// Sorts by one key and then each tie by the other, which is quick when only ties are out of order.
fn sort_by(
    spikes: &mut [Spike],
    first: impl Fn(&Spike, &Spike) -> Ordering,
    second: impl Fn(&Spike, &Spike) -> Ordering,
) {
    spikes.sort_unstable_by(&first);
    for tie in spikes.chunk_by_mut(|a, b| first(a, b).is_eq()) {
        tie.sort_unstable_by(&second);
    }
}
