//! A link that plays a recording or a capture back, as fast as the caller takes it.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use super::Input;
use crate::contract::{Capability, Register, Stream, Version};
use crate::error::Error;
use crate::frame::Kind;
use crate::link::{Link, LinkError, Pace, Reply, Request};
use crate::stream::Event;

/// Opens `replay:PATH`. The device that it shows has no commands, and one rate and set of lanes.
pub(crate) fn replay(path: &Path) -> Result<impl Link + use<>, LinkError> {
    ReplayLink::open(path).map_err(|error| LinkError::Io {
        action: "cannot replay".into(),
        source: io::Error::other(error),
    })
}

struct ReplayLink {
    path: PathBuf,
    serial: Option<String>,
    gateware_sha: u32,
    tracks: [Option<Track>; Stream::COUNT],
}

struct Track {
    path: PathBuf,
    file: File,
    running: bool,
}

impl ReplayLink {
    fn open(path: &Path) -> Result<Self, Error> {
        let input = Input::open(path)?;
        input.file(Stream::Samples)?;
        let device = input.metadata().map(|facts| &facts.device);
        let streams = match device {
            Some(_) => &Stream::ALL[..],
            None => &[stream_of_capture(&input)?],
        };
        let mut tracks = [const { None }; Stream::COUNT];
        for &stream in streams {
            let path = input.file(stream)?.path().to_owned();
            tracks[stream as usize] = Some(Track {
                file: File::open(&path).map_err(Error::reading(&path))?,
                path,
                running: false,
            });
        }
        let sha = device.and_then(|device| u32::from_str_radix(&device.gateware_sha, 16).ok());
        Ok(Self {
            path: path.to_owned(),
            serial: device.and_then(|device| device.serial.clone()),
            gateware_sha: sha.unwrap_or(0),
            tracks,
        })
    }
}

/// A bare capture plays on the stream that its first frame with sections belongs to.
fn stream_of_capture(input: &Input) -> Result<Stream, Error> {
    let mut reader = input.samples()?;
    while let Some(event) = reader.next_event(usize::MAX)? {
        if let Event::Frames(block) = event {
            let has = |kind| block.first().sections().any(|one| one.kind() == kind);
            if has(Kind::RHD_MATRIX) {
                break;
            } else if has(Kind::ADIO_DIG) {
                return Ok(Stream::Digital);
            }
        }
    }
    Ok(Stream::Samples)
}

impl Track {
    fn failed(&self, source: io::Error) -> LinkError {
        LinkError::Io {
            action: format!("cannot read {}", self.path.display()),
            source,
        }
    }
}

impl Link for ReplayLink {
    fn name(&self) -> String {
        format!("replay:{}", self.path.display())
    }

    fn serial(&self) -> Option<String> {
        self.serial.clone()
    }

    fn pace(&self) -> Pace {
        Pace::Recorded
    }

    fn read_register(&mut self, register: Register) -> Result<u32, LinkError> {
        Ok(match register {
            Register::ContractVersion => Version::CURRENT.to_register(),
            Register::Caps => Capability::CleanFrame.mask(),
            Register::GatewareSha => self.gateware_sha,
            Register::ContractReady => 1,
            _ => 0,
        })
    }

    fn write_register(&mut self, register: Register, value: u32) -> Result<(), LinkError> {
        let stream = Stream::ALL.into_iter().find(|one| one.run() == register);
        if let Some(track) = stream.and_then(|one| self.tracks[one as usize].as_mut()) {
            if value != 0 && !track.running {
                track.file.rewind().map_err(|error| track.failed(error))?;
            }
            track.running = value != 0;
        }
        Ok(())
    }

    fn read_stream(
        &mut self,
        stream: Stream,
        buffer: &mut [u8],
    ) -> Result<Option<usize>, LinkError> {
        let Some(track) = &mut self.tracks[stream as usize] else {
            return Ok(None);
        };
        if !track.running || buffer.is_empty() {
            return Ok(Some(0));
        }
        match track.file.read(buffer) {
            Ok(count) => Ok((count > 0).then_some(count)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(Some(0)),
            Err(error) => Err(track.failed(error)),
        }
    }

    fn send(&mut self, _request: &Request) -> Result<(), LinkError> {
        Err(LinkError::Refused("a replay takes no commands".into()))
    }

    fn receive(&mut self) -> Result<Option<Reply>, LinkError> {
        Ok(None)
    }
}
