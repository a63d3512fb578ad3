//! Numbering nodes from 0, as the input layer of a network needs them.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::SpikeTrain;

/// The original ids of nodes that were numbered from 0, in ascending order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeMap(Vec<u64>);

impl NodeMap {
    /// Numbers the nodes of all `trains` from 0, in the order of their ids.
    ///
    /// Each of `known` gets a number even if it never fires, so that a silent channel does not
    /// shift the others from one recording to the next.
    pub fn renumber(trains: &mut [SpikeTrain], known: &[u64]) -> Self {
        let firing = trains.iter().flat_map(SpikeTrain::node_ids);
        let ids: BTreeSet<_> = firing.chain(known.iter().copied()).collect();
        let ids = Vec::from_iter(ids);
        for spike in trains.iter_mut().flat_map(|train| &mut train.spikes) {
            spike.node_id = ids.partition_point(|&id| id < spike.node_id) as u64;
        }
        Self(ids)
    }

    /// The original id of node 0, node 1 and so on.
    pub fn original_ids(&self) -> &[u64] {
        &self.0
    }

    pub(super) fn write(&self, mut out: impl Write) -> io::Result<()> {
        writeln!(out, "node_id,original_id")?;
        for (node, original) in self.0.iter().enumerate() {
            writeln!(out, "{node},{original}")?;
        }
        out.flush()
    }
}
