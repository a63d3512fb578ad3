//! Plays a recording or a capture back as a device. Each reader gets all of it, at its own pace.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{Ending, Input, Recording};
use crate::acquire::{
    Aftermath, Batch, Demand, End, Entry, Opened, Settings, Supplier, Supplies, Supply,
};
use crate::contract::{Capability, RATES, Stream, Version};
use crate::device::{self, Device, Identity, Journal, Options, Supplied, Tuning};
use crate::error::Error;
use crate::frame::Cadence;
use crate::link::{LinkError, Pace};
use crate::signal::Layout;
use crate::store::StreamFile;
use crate::stream::Event;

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
    let mut files = [const { None }; Stream::COUNT];
    for stream in Stream::ALL {
        files[stream as usize] = Some(input.file(stream).map_err(failed)?);
    }
    let cadences = first_cadences(&input).map_err(failed)?;
    if input.metadata().is_none() && cadences != [None; _] {
        // A bare capture plays on the streams that its first frame has sections of.
        for (file, cadence) in files.iter_mut().zip(cadences) {
            file.take_if(|_| cadence.is_none());
        }
    }
    let hertz = cadences[Stream::Samples as usize].map(Cadence::rate_hz);
    let rate = hertz.and_then(|hertz| RATES.into_iter().find(|rate| rate.matches(hertz)));
    let supplied = Supplied {
        scale: input.scale(),
        tuning: Tuning {
            nominal_rate: rate.map(|rate| rate.nominal()),
            miso_delay: None,
        },
        owner: None,
        streams: Box::new(Supplies::new(Replay { input, files })),
    };
    Device::from_supplied(supplied, identity, Pace::Recorded, options)
}

/// Each stream's cadence, in the first frame of the samples' file that holds either.
fn first_cadences(input: &Input) -> Result<[Option<Cadence>; Stream::COUNT], Error> {
    let mut reader = input.samples()?;
    while let Some(event) = reader.next_event(usize::MAX)? {
        if let Event::Frames(block) = event {
            let first = |stream| Layout::sections(&block.first(), stream).next();
            let cadences = Stream::ALL.map(|stream| first(stream).map(|one| one.cadence()));
            if cadences != [None; _] {
                return Ok(cadences);
            }
        }
    }
    Ok([None; _])
}

fn failed(error: Error) -> LinkError {
    LinkError::Io {
        action: "cannot replay".into(),
        source: io::Error::other(error),
    }
}

struct Replay {
    input: Input,
    files: [Option<Arc<StreamFile>>; Stream::COUNT],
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
                file: self.files[stream as usize].clone(),
                offset: 0,
            }),
            entry: Entry::Recorded {
                lost: totals.lost_at_start,
            },
            // A recording waits where it is.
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
        let mut aftermath = Aftermath {
            lost: totals.lost_at_end,
            lost_in_all: 0,
            missing_bytes: totals.bytes.saturating_sub(self.offset),
            cut_short: matches!(ending, Ending::Failed | Ending::Killed),
            is_growing: ending == Ending::Growing,
        };
        if self.stream == Stream::Digital && self.input.metadata().is_some() {
            // What the digital stream lacks at its ends shows only against the samples.
            let recording = Recording::open(self.input.path())?;
            aftermath.lost_in_all = recording.summary()?.verdict.lost_digital_frames;
            aftermath.lost = 0;
        }
        Ok(Batch {
            overrun: totals.device_overrun,
            end: Some(End::Replayed(aftermath)),
            ..Batch::default()
        })
    }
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
