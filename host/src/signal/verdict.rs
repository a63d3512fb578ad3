//! Whether data is whole. Every command's exit code comes from here.

use std::fmt;

use serde::Serialize;

/// What is missing or wrong in a stream, a recording or a part of one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Frames of samples that are missing.
    pub lost_frames: u64,
    /// Digital frames that are missing, so that the lines' levels are unknown.
    pub lost_digital_frames: u64,
    /// Frames of either stream whose timestamps were false. They keep their samples and places.
    pub bad_timestamps: u64,
    /// Bytes made no usable frame, or the device dropped data that no timestamp counts.
    pub damaged: bool,
    /// The recording was killed, or ended by an error.
    pub cut_short: bool,
}

impl Verdict {
    /// Whether nothing is missing or wrong.
    pub fn is_clean(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Display for Verdict {
    /// One sentence for each finding.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            ("Lost sample frames", self.lost_frames),
            ("Lost digital frames", self.lost_digital_frames),
            ("Bad timestamps", self.bad_timestamps),
        ];
        let flags = [
            ("The data is damaged or incomplete.", self.damaged),
            (
                "The recording was killed, or ended by an error.",
                self.cut_short,
            ),
            ("Nothing is lost or damaged.", self.is_clean()),
        ];
        let counts = counts.into_iter().filter(|&(_, count)| count > 0);
        let counts = counts.map(|(what, count)| format!("{what}: {count}."));
        let flags = flags.into_iter().filter(|&(_, is_set)| is_set);
        let sentences = counts.chain(flags.map(|(sentence, _)| sentence.to_owned()));
        f.write_str(&Vec::from_iter(sentences).join(" "))
    }
}
