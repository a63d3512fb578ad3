//! Made-up streams and recordings.

use std::fs;
use std::path::{Path, PathBuf};

pub use kdi::explain as message;
use kdi::frame::{self, Cadence, Flags, Header, Kind, SectionSpec, TIMESTAMP_MODULUS, Values};
use kdi::inspect::inspect;
use kdi::recording::{Input, Report, StreamReport};
use serde_json::Value;
use tempfile::TempDir;

/// Builds a stream frame by frame, at 1 kHz unless `period` is changed.
pub struct Capture {
    pub bytes: Vec<u8>,
    pub timestamp: u64,
    pub period: u32,
    pub run_id: u16,
    /// The flags of the next frame.
    pub flags: Flags,
}

impl Capture {
    pub fn new() -> Self {
        Self {
            bytes: Vec::new(),
            timestamp: 7,
            period: 100_000,
            run_id: 1,
            flags: Flags::FIRST_OF_RUN,
        }
    }

    /// Adds frames whose samples are `signal(frame, channel)`.
    pub fn signal(
        &mut self,
        lane_ids: &[u16],
        frames: usize,
        signal: impl Fn(usize, usize) -> i16,
    ) -> &mut Self {
        let lanes = lane_ids.len();
        for frame in 0..frames {
            let mut codes = vec![123; 35 * lanes];
            for channel in 0..32 * lanes {
                let code = signal(frame, channel).cast_unsigned() ^ 0x8000;
                codes[(1 + channel % 32) * lanes + channel / 32] = code;
            }
            self.frame(Kind::RHD_MATRIX, lane_ids, 35, Values::U16(&codes));
        }
        self
    }

    /// Adds one-lane frames of [`FRAME`] bytes.
    pub fn frames(&mut self, frames: usize) -> &mut Self {
        self.signal(&[0], frames, |frame, channel| (frame + channel) as i16)
    }

    pub fn lose(&mut self, frames: u64) -> &mut Self {
        self.timestamp += frames * u64::from(self.period);
        self
    }

    pub fn frame(&mut self, kind: Kind, lane_ids: &[u16], rows: u16, values: Values) {
        let header = Header {
            timestamp: self.timestamp % TIMESTAMP_MODULUS,
            flags: std::mem::replace(&mut self.flags, Flags::NONE),
            run_id: self.run_id,
            layout: 1,
            contract_rev: 7,
            desc_words: 8,
        };
        let section = SectionSpec {
            kind,
            lane_ids,
            rows,
            cadence: Cadence::new(self.period, 1).unwrap(),
            values,
        };
        let mut out = vec![0; 128 + 80 * lane_ids.len()];
        let length = frame::encode(&header, [section], &mut out).unwrap();
        self.bytes.extend(&out[..length]);
        self.lose(1);
    }
}

/// The length of a one-lane frame.
pub const FRAME: usize = 136;

/// A capture file, and the folder that keeps it alive.
pub fn saved(bytes: &[u8]) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("capture.kdi");
    fs::write(&path, bytes).unwrap();
    // `.ci/run compression` runs the tests again on compressed inputs.
    if std::env::var_os("KDI_TEST_COMPRESSED").is_some() {
        let (plain, mut small) = (Input::open(&path).unwrap(), Vec::new());
        kdi::recording::compress_to_writer(&plain, &mut small, &mut kdi::unwatched).unwrap();
        fs::write(&path, small).unwrap();
    }
    (folder, path)
}

/// A recording that the first release wrote. It must never be changed.
pub fn version_1() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/record/version-1")
}

/// A copy of [`version_1`], with its `recording.json` edited.
pub fn edited_recording(edit: impl FnOnce(&mut Value)) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["samples.kdi", "digital.kdi"] {
        fs::copy(version_1().join(name), folder.path().join(name)).unwrap();
    }
    let text = fs::read(version_1().join("recording.json")).unwrap();
    let mut json = serde_json::from_slice(&text).unwrap();
    edit(&mut json);
    fs::write(folder.path().join("recording.json"), json.to_string()).unwrap();
    folder
}

pub fn report_on(path: &Path) -> Report {
    inspect(&Input::open(path).unwrap(), false, &mut kdi::unwatched).unwrap()
}

pub fn is_damaged(bytes: &[u8]) -> bool {
    report_on(&saved(bytes).1).is_damaged()
}

pub fn report_on_bytes(bytes: &[u8]) -> StreamReport {
    let (_folder, path) = saved(bytes);
    report_on(&path).samples().clone()
}

/// Far longer than anything takes, even on a loaded machine.
pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(120);

#[cfg(feature = "sim")]
pub fn wait_until(mut done: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !done() {
        assert!(started.elapsed() < PATIENCE);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}
