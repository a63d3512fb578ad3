//! The truth as files, for checks written in other languages.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde_json::json;

use super::Simulator;
use super::render::{Content, Renderer};
use crate::contract::{RATES, Stream};
use crate::error::Error;
use crate::output::Output;

impl Simulator {
    /// Writes the truth about a run's first `frames` sample frames to a new `folder`.
    ///
    /// `amplifier.i16` holds the interleaved little-endian codes of the lane mask `lanes`, or of
    /// every live lane, lost frames included.
    /// `truth.json` holds `lane_ids`, `lost_frames`, `spikes` and `ttl_edges`. An edge's `line`
    /// counts from 0, as in [`TtlEdge`](super::TtlEdge).
    pub fn write_truth(&self, folder: &Path, lanes: Option<u32>, frames: u64) -> Result<(), Error> {
        let truth = self.truth();
        let options = self.lock().board.options.clone();
        let start = options.start_tick;
        if options.evoked.is_some() {
            let why = "evoked spikes depend on when a host starts the stream, so no file can hold them in advance; leave `evoked` out";
            return Err(Error::writing(folder)(io::Error::other(why)));
        }
        let faults = truth.lane_faults;
        let lanes = lanes.unwrap_or(!faults.dead);
        // Enough edges for the slowest rate, and for samples that start a second after the epoch.
        let ticks = (frames + 1000).saturating_mul(RATES[0].board_period().0.into());
        let lost = (0..frames).filter(|&frame| truth.is_lost(Stream::Samples, frame));
        let facts = json!({
            "lane_ids": Renderer::new(Content::Samples { lanes, faults }).lane_ids,
            "lost_frames": lost.collect::<Vec<_>>(),
            "spikes": truth.spikes(lanes, 0..frames),
            "ttl_edges": truth.ttl_edges(start..start.saturating_add(ticks)),
        });

        let mut output = Output::default();
        let draft = output.folder(folder)?;
        let write = || -> io::Result<()> {
            fs::write(draft.join("truth.json"), facts.to_string())?;
            let mut file =
                BufWriter::with_capacity(1 << 18, File::create(draft.join("amplifier.i16"))?);
            for frame in 0..frames {
                let samples = truth.amplifiers(lanes, frame..frame + 1);
                let bytes: Vec<_> = samples.into_iter().map(i16::to_le_bytes).collect();
                file.write_all(bytes.as_flattened())?;
            }
            file.flush()
        };
        write().map_err(Error::writing(folder))?;
        output.commit()
    }
}
