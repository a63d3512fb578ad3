//! Made-up recordings, and ways to read back what was made of them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kdi::Error;
use kdi::export::{self, Exported, Format, Options};
use kdi::frame::{self, Cadence, Flags, Header, Kind, SectionSpec, TIMESTAMP_MODULUS, Values};
use kdi::recording::{Input, Part};
use kdi::timeline::Summary;
pub use kdi::unwatched;
use tempfile::TempDir;

/// The default period, in ticks.
pub const MS: u64 = 100_000;
/// The most false timestamps in a row that the manual promises to recognise.
pub const MAX_WILD_FRAMES: usize = 16;

/// The sample that a channel has in the frame with this timestamp.
pub fn value(timestamp: u64, channel: usize) -> i16 {
    (timestamp % TIMESTAMP_MODULUS % 30_011) as i16 - 7 * channel as i16
}

/// The auxiliary ADC's code, as sampled at this time.
pub fn adc(tick: u64, lane: usize) -> u16 {
    (tick / MS * 100 + lane as u64) as u16
}

/// Builds one stream, frame by frame.
pub struct Stream {
    pub bytes: Vec<u8>,
    pub lanes: Vec<u16>,
    pub run_id: u16,
    /// The flags of the next frame.
    pub flags: Flags,
    cadence: Cadence,
    origin: u64,
    frames: u64,
}

impl Stream {
    /// One lane at 1 kHz, from this tick.
    pub fn at(origin: u64) -> Self {
        Self {
            bytes: Vec::new(),
            lanes: vec![0],
            run_id: 1,
            flags: Flags::NONE,
            cadence: Cadence::new(MS as u32, 1).unwrap(),
            origin,
            frames: 0,
        }
    }

    /// The time of the next frame.
    pub fn tick(&self) -> u64 {
        let (num, den) = (self.cadence.tick_num(), self.cadence.tick_den());
        self.origin + self.frames * u64::from(num) / u64::from(den)
    }

    pub fn jump_to(&mut self, tick: u64) -> &mut Self {
        (self.origin, self.frames) = (tick, 0);
        self
    }

    pub fn cadence(&mut self, num: u32, den: u16) -> &mut Self {
        self.jump_to(self.tick()).cadence = Cadence::new(num, den).unwrap();
        self
    }

    pub fn lanes(&mut self, lanes: impl IntoIterator<Item = u16>) -> &mut Self {
        self.lanes = lanes.into_iter().collect();
        self
    }

    pub fn new_run(&mut self, tick: u64) -> &mut Self {
        self.run_id += 1;
        self.flags = Flags::FIRST_OF_RUN;
        self.jump_to(tick)
    }

    pub fn lose(&mut self, frames: u64) -> &mut Self {
        self.frames += frames;
        self
    }

    /// Adds frames that hold [`value`] and [`adc`].
    pub fn samples(&mut self, frames: usize) -> &mut Self {
        self.signal(frames, value)
    }

    pub fn signal(&mut self, frames: usize, signal: impl Fn(u64, usize) -> i16) -> &mut Self {
        let ids = self.lanes.clone();
        let mut codes = vec![0; 35 * ids.len()];
        for _ in 0..frames {
            let tick = self.tick();
            for (row, codes) in codes.chunks_mut(ids.len()).enumerate() {
                for (lane, code) in codes.iter_mut().enumerate() {
                    *code = match row {
                        0 => adc(tick.saturating_sub(MS), lane),
                        33 => 3300 + lane as u16,
                        34 => 44_000 + lane as u16,
                        _ => signal(tick, lane * 32 + row - 1).cast_unsigned() ^ 0x8000,
                    };
                }
            }
            self.frame(&[(Kind::RHD_MATRIX, &ids, 35, Values::U16(&codes))]);
        }
        self
    }

    /// Adds digital frames that hold one word.
    pub fn levels(&mut self, frames: usize, word: u16) -> &mut Self {
        let ids: Vec<u16> = (0x1000..0x1010).collect();
        let bits: Vec<u8> = (0..16).map(|line| (word >> line & 1) as u8).collect();
        for _ in 0..frames {
            self.frame(&[(Kind::ADIO_DIG, &ids, 1, Values::Bits(&bits))]);
        }
        self
    }

    /// Adds one frame with a false timestamp, in the place of the next.
    pub fn wild(&mut self, tick: u64, add: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let (origin, frames) = (self.origin, self.frames);
        add(self.jump_to(tick)).jump_to(origin).lose(frames + 1)
    }

    pub fn frame(&mut self, sections: &[(Kind, &[u16], u16, Values)]) -> &mut Self {
        let header = Header {
            timestamp: self.tick() % TIMESTAMP_MODULUS,
            flags: std::mem::take(&mut self.flags),
            run_id: self.run_id,
            ..Header::default()
        };
        let sections = sections
            .iter()
            .map(|&(kind, lane_ids, rows, values)| SectionSpec {
                kind,
                lane_ids,
                rows,
                cadence: self.cadence,
                values,
            });
        let mut out = [0; 8192];
        let length = frame::encode(&header, sections, &mut out).unwrap();
        self.bytes.extend(&out[..length]);
        self.lose(1)
    }
}

/// An input in a temporary folder that has room for outputs too.
pub struct Saved {
    folder: TempDir,
    pub input: Input,
}

impl Saved {
    pub fn capture(samples: &Stream) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("in"), &samples.bytes).unwrap();
        Self::open(folder).compressed_if_asked()
    }

    /// A recording whose amplifier scale is 0.25 µV a code.
    pub fn recording(samples: &Stream, digital: &Stream) -> Self {
        Self::plain_recording(samples, digital).compressed_if_asked()
    }

    /// For a test that changes the streams' files.
    pub fn plain_recording(samples: &Stream, digital: &Stream) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("in");
        fs::create_dir(&path).unwrap();
        fs::write(path.join("samples.kdi"), &samples.bytes).unwrap();
        fs::write(path.join("digital.kdi"), &digital.bytes).unwrap();
        let facts = include_str!("../record/version-1/recording.json");
        let mut facts: serde_json::Value = serde_json::from_str(facts).unwrap();
        facts["end"]["samples"]["bytes"] = samples.bytes.len().into();
        facts["end"]["digital"]["bytes"] = digital.bytes.len().into();
        facts["scale"]["amplifier_microvolts"] = 0.25.into();
        fs::write(path.join("recording.json"), facts.to_string()).unwrap();
        Self::open(folder)
    }

    fn open(folder: TempDir) -> Self {
        let input = Input::open(folder.path().join("in")).unwrap();
        Self { folder, input }
    }

    /// `.ci/run compression` runs the tests again on compressed inputs.
    pub fn compressed_if_asked(self) -> Self {
        if std::env::var_os("KDI_TEST_COMPRESSED").is_none() {
            return self;
        }
        let (path, small) = (&self.path("in"), self.path("small"));
        kdi::recording::compress(&Input::open(path).unwrap(), &small, &mut unwatched).unwrap();
        let removed = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        removed.and_then(|()| fs::rename(small, path)).unwrap();
        Self::open(self.folder)
    }

    /// The recording's samples, as they were received.
    pub fn sample_bytes(&self) -> Vec<u8> {
        fs::read(self.path("in/samples.kdi")).unwrap_or_else(|_| {
            let (packed, mut plain) = (Input::open(self.path("in/samples.kdz")), Vec::new());
            kdi::recording::decompress_to_writer(&packed.unwrap(), &mut plain, &mut unwatched)
                .unwrap();
            plain
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    /// The names beside the input, sorted.
    pub fn outputs(&self) -> Vec<String> {
        let entries = fs::read_dir(self.folder.path()).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| name != "in").collect();
        names.sort();
        names
    }

    pub fn summary(&self, part: &Part) -> Result<Summary, Error> {
        self.input.read(part, unwatched)?.finish()
    }

    pub fn export(&self, name: &str, options: &Options) -> Result<Exported, Error> {
        export::to_path(&self.input, self.path(name), options, &mut unwatched)
    }

    /// The raw export of a part that is one segment.
    pub fn raw(&self, part: Part, aux: bool) -> Vec<i16> {
        let mut bytes = Vec::new();
        let options = Options {
            aux,
            ..options(Format::Raw, part)
        };
        export::to_writer(&self.input, &mut bytes, &options, &mut unwatched).unwrap();
        elements(&bytes, i16::from_le_bytes)
    }
}

/// Asserts that `result` is an error with these words.
#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, words: &str) {
    let message = kdi::explain(&result.unwrap_err());
    assert!(message.contains(words), "{message}");
}

pub fn options(format: Format, part: Part) -> Options {
    Options {
        format,
        part,
        aux: false,
    }
}

pub fn all() -> Part {
    Part::default()
}

/// The part that starts and lasts so many milliseconds.
pub fn during(start: u64, duration: u64) -> Part {
    Part {
        start: Duration::from_millis(start),
        duration: Some(Duration::from_millis(duration)),
        ..all()
    }
}

pub fn choosing(channels: &str, part: Part) -> Part {
    let channels = Some(channels.parse().unwrap());
    Part { channels, ..part }
}

/// The rows of so many channels that frames with these timestamps hold.
pub fn rows(timestamps: impl IntoIterator<Item = u64>, channels: usize) -> Vec<i16> {
    let row = |timestamp| (0..channels).map(move |channel| value(timestamp, channel));
    timestamps.into_iter().flat_map(row).collect()
}

pub fn elements<T, const N: usize>(bytes: &[u8], convert: fn([u8; N]) -> T) -> Vec<T> {
    let (whole, rest) = bytes.as_chunks();
    assert!(rest.is_empty());
    whole.iter().copied().map(convert).collect()
}

pub fn samples_in(path: &Path) -> Vec<i16> {
    elements(&fs::read(path).unwrap(), i16::from_le_bytes)
}
