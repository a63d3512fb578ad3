//! Plays a recording or a capture back as a device. Each reader gets all of it, at its own pace.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::{Ending, Input, Recording};
use crate::acquire::{
    Batch, Demand, End, Entry, Opened, RecordedEnd, Settings, Supplier, Supplies, Supply,
};
use crate::contract::{Capability, RATES, Stream, Version};
use crate::device::{self, Device, Identity, Journal, Options, Supplied, Tuning};
use crate::error::Error;
use crate::link::{LinkError, Pace};
use crate::signal::Layout;
use crate::store::StreamFile;
use crate::timeline::{LineEvent, Summary};

/// Opens `replay:PATH`. The device has no commands, and the rate and lanes that were recorded.
pub(crate) fn replay(path: &Path, options: &Options) -> Result<Device, device::Error> {
    let input = Input::open(path).map_err(failed)?;
    let recorded = input.metadata().map(|facts| &facts.device);
    let sha = recorded.and_then(|device| u32::from_str_radix(&device.gateware_sha, 16).ok());
    let identity = Identity::new(
        format!("replay:{}", path.display()),
        recorded.and_then(|device| device.serial.clone()),
        Version::CURRENT,
        Capability::CleanFrame.mask(),
        sha.unwrap_or(0),
        &*options.descriptor()?,
    );
    input.file(Stream::Digital).map_err(failed)?;
    let layout = first_layout(&input, Stream::Samples).map_err(failed)?;
    let hertz = layout.as_ref().map(|layout| layout.cadence.rate_hz());
    let rate = hertz.and_then(|hertz| RATES.into_iter().find(|rate| rate.matches(hertz)));
    let supplied = Supplied {
        scale: input.scale(),
        tuning: Tuning {
            nominal_rate: rate.map(|rate| rate.nominal()),
            miso_delay: None,
        },
        owner: None,
        streams: Box::new(Supplies::new(Replay {
            input,
            has_samples: layout.is_some(),
            has_lines: OnceLock::new(),
        })),
    };
    Device::from_supplied(supplied, identity, Pace::Recorded, options)
}

fn first_layout(input: &Input, stream: Stream) -> Result<Option<Layout>, Error> {
    input.events(stream)?.find_layout(stream)
}

fn failed(error: Error) -> LinkError {
    LinkError::Io {
        action: "cannot replay".into(),
        source: io::Error::other(error),
    }
}

struct Replay {
    input: Input,
    has_samples: bool,
    /// Whether a bare capture has digital frames. To learn that it has none, all of it is read.
    has_lines: OnceLock<bool>,
}

impl Replay {
    /// A bare capture plays on the streams that it has frames of, or on both if it has none.
    fn file(&self, stream: Stream) -> Result<Option<Arc<StreamFile>>, Error> {
        let plays = self.input.metadata().is_some()
            || match stream {
                Stream::Samples => self.has_samples || !self.has_lines()?,
                Stream::Digital => !self.has_samples || self.has_lines()?,
            };
        plays.then(|| self.input.file(stream)).transpose()
    }

    fn has_lines(&self) -> Result<bool, Error> {
        if let Some(&known) = self.has_lines.get() {
            return Ok(known);
        }
        let found = first_layout(&self.input, Stream::Digital)?.is_some();
        Ok(*self.has_lines.get_or_init(|| found))
    }
}

impl Supplier for Replay {
    fn open(
        &self,
        stream: Stream,
        _: &Settings,
        _: &Arc<Journal>,
    ) -> Result<Opened, device::Error> {
        let totals = self.input.totals(stream).unwrap_or_default();
        Ok(Opened {
            supply: Box::new(Playback {
                input: self.input.clone(),
                stream,
                file: self.file(stream).map_err(failed)?,
                offset: 0,
            }),
            entry: Entry::Recorded {
                lost: totals.lost_at_start,
            },
            // A file needs no buffer: it is read only as fast as the caller takes it.
            buffer: Duration::ZERO,
        })
    }

    fn lane_mask(&self) -> Result<Option<u32>, device::Error> {
        Ok(None)
    }
}

struct Playback {
    input: Input,
    stream: Stream,
    file: Option<Arc<StreamFile>>,
    offset: u64,
}

impl Playback {
    fn next(&mut self, room: &mut [u8]) -> Result<Batch, Error> {
        let bytes = (self.file.as_ref()).map_or(Ok(0), |file| file.read_at(self.offset, room))?;
        self.offset += bytes as u64;
        if bytes > 0 {
            return Ok(Batch {
                bytes,
                ..Batch::default()
            });
        }
        let (totals, ending) = (self.input.totals(self.stream), self.input.ending());
        let totals = totals.unwrap_or_default();
        let mut recorded_end = RecordedEnd {
            lost: totals.lost_at_end,
            lost_in_all: 0,
            missing_bytes: totals.bytes.saturating_sub(self.offset),
            cut_short: matches!(ending, Ending::Failed | Ending::Killed),
            is_growing: ending == Ending::Growing,
        };
        if self.stream == Stream::Digital && self.input.metadata().is_some() {
            // What the digital stream lacks at its ends shows only against the samples.
            let recording = Recording::open(self.input.path())?;
            let summary = recording.summary()?;
            recorded_end.lost_in_all = summary.verdict.lost_digital_frames;
            recorded_end.lost = lost_after_the_last_level(summary);
        }
        Ok(Batch {
            overrun: totals.device_overrun,
            end: Some(End::Replayed(recorded_end)),
            ..Batch::default()
        })
    }
}

/// The frames in a digital gap that lasts until the samples end.
fn lost_after_the_last_level(summary: &Summary) -> u64 {
    let (Some(segment), Some(events)) = (summary.segments.last(), summary.lines.last()) else {
        return 0;
    };
    let end = segment.end_tick();
    let trailing = events.iter().rev().find_map(|event| match *event {
        LineEvent::Gap {
            tick,
            ticks,
            frames,
        } if tick.saturating_add(ticks) >= end => Some(frames),
        _ => None,
    });
    trailing.unwrap_or(0)
}

impl Supply for Playback {
    fn fetch(&mut self, room: &mut [u8], demand: Demand) -> Result<Batch, LinkError> {
        match demand.stop {
            true => Ok(Batch {
                end: Some(End::Stopped),
                ..Batch::default()
            }),
            false => self.next(room).map_err(failed),
        }
    }
}
