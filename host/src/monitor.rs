//! Follows a device beside its other readers, for the viewer and the LSL outlet: its samples, the
//! changes of its digital lines, and its marks.
#![cfg_attr(not(all(feature = "lsl", feature = "view")), allow(dead_code))]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::acquire::{Buffers, Lanes, LiveSource, Reader, Settings, StreamHandle};
use crate::contract::Stream;
use crate::device::Device;
use crate::error::{Error, ErrorKind};
use crate::signal::{Channels, Mark, Samples, Signal, Source, tick_near, ticks_in};

/// Shorter chunks make the device's thread poll more often.
const CHUNK_SECONDS: f64 = 0.01;
const READ_TIMEOUT: Duration = Duration::from_millis(50);
/// The digital stream is read only as far as the samples have come, so it waits while they lag.
const DIGITAL_BUFFER: Duration = Duration::from_secs(30);
const DIGITAL_FRAMES: usize = 4096;

/// A digital event or a mark. Its tick compares directly with the samples' ticks.
pub(crate) enum TimedEvent {
    /// The lines have these levels from now on. They may be the same as before a loss.
    Levels {
        tick: i64,
        levels: u16,
    },
    /// The levels are unknown from now on, because so many digital frames were lost.
    DigitalLoss {
        tick: i64,
        frames: u64,
    },
    Mark {
        tick: i64,
        text: String,
    },
}

/// What a [`Monitor`] passes on after each read.
pub(crate) struct Update<'a> {
    /// At least one row.
    pub samples: &'a Samples,
    pub events: &'a mut Vec<TimedEvent>,
    /// How far the digital stream has come, while there is one.
    pub digital_tick: Option<i64>,
}

pub(crate) struct Monitor {
    device: Arc<Device>,
    source: LiveSource,
    digital: Option<Reader>,
    levels: Option<u16>,
    digital_tick: Option<i64>,
    words: Vec<u16>,
    timestamps: Vec<u64>,
    marks_seen: u64,
}

impl Monitor {
    /// Starts both streams, or joins them.
    pub(crate) fn start(
        device: &Arc<Device>,
        settings: &Settings,
        channels: Option<&Channels>,
    ) -> Result<Self, Error> {
        // Finding the lanes restarts the timebase, which it can only do while nothing runs.
        let mask = device.lanes_for(settings.lanes)?;
        let lanes = mask.map_or(settings.lanes, Lanes::Mask);
        let mut digital = match device.start(
            Stream::Digital,
            &Settings {
                buffer: DIGITAL_BUFFER,
                ..*settings
            },
        ) {
            // The owner may have started only the samples.
            Err(_) if device.is_attached() => None,
            started => Some(started?),
        };
        // It is read with a timeout of zero, which would ask for polls without any rest.
        digital.iter_mut().for_each(Reader::relax);
        let samples = device.start(Stream::Samples, &Settings { lanes, ..*settings })?;
        Ok(Self {
            device: device.clone(),
            source: samples.into_source(channels)?,
            digital,
            levels: None,
            digital_tick: None,
            words: vec![0; DIGITAL_FRAMES],
            timestamps: vec![0; DIGITAL_FRAMES],
            marks_seen: 0,
        })
    }

    pub(crate) fn signal(&self) -> Result<&Arc<Signal>, Error> {
        let none = || Error::new(ErrorKind::NotFound, "the source has no samples");
        self.source.signal().ok_or_else(none)
    }

    pub(crate) fn handle(&self) -> StreamHandle {
        self.source.reader().handle()
    }

    /// Passes all that comes to `take`, on a thread of its own. `end` is called once, last.
    pub(crate) fn spawn(
        mut self,
        name: &str,
        mut take: impl FnMut(Update) -> Result<(), Error> + Send + 'static,
        end: impl FnOnce(&Result<(), Error>) + Send + 'static,
    ) -> Result<Monitoring, Error> {
        let rows = self.signal()?.segment.rate_hz() * CHUNK_SECONDS;
        let mut samples = Samples::with_rows(rows as usize);
        let handle = self.handle();
        let is_over = Arc::new(AtomicBool::new(false));
        let over = is_over.clone();
        let mut run = move || {
            let mut events = Vec::new();
            while self.source.read(&mut samples, READ_TIMEOUT)? {
                if samples.rows() > 0 {
                    self.gather(&samples, &mut events)?;
                    take(Update {
                        samples: &samples,
                        events: &mut events,
                        digital_tick: self.digital_tick,
                    })?;
                    events.clear();
                }
            }
            Ok(())
        };
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            let outcome = run();
            drop(run);
            end(&outcome);
            over.store(true, Ordering::Relaxed);
            outcome
        })?;
        Ok(Monitoring {
            handle,
            is_over,
            thread: Some(thread),
        })
    }

    fn gather(&mut self, samples: &Samples, events: &mut Vec<TimedEvent>) -> Result<(), Error> {
        let segment = &samples.signal().segment;
        let now = segment.tick_of(samples.first() + samples.rows() as u64);
        let is_of_this_run = |mark: &Mark| mark.run_id == segment.run_id;
        let marks = self.device.marks_since(&mut self.marks_seen).into_iter();
        events.extend(marks.filter(is_of_this_run).map(|mark| TimedEvent::Mark {
            tick: tick_near(now, mark.tick),
            text: mark.text,
        }));
        // A replay's digital stream could otherwise run far ahead.
        while self.digital_tick.is_none_or(|tick| tick < now) && self.read_digital(now, events)? {}
        Ok(())
    }

    /// Turns the waiting digital frames into events, and says whether there were any.
    fn read_digital(&mut self, now: i64, events: &mut Vec<TimedEvent>) -> Result<bool, Error> {
        let Some(digital) = &mut self.digital else {
            return Ok(false);
        };
        let buffers = Buffers {
            digital: Some(&mut self.words),
            timestamps: Some(&mut self.timestamps),
            ..Buffers::default()
        };
        // If the device has failed, the samples say so once they have all been read.
        let Ok(Some(chunk)) = digital.read(buffers, Duration::ZERO) else {
            (self.digital, self.digital_tick) = (None, None);
            return Ok(false);
        };
        if let Some(tick) = self.digital_tick.filter(|_| chunk.lost.total() > 0) {
            events.push(TimedEvent::DigitalLoss {
                tick,
                frames: chunk.lost.total(),
            });
            self.levels = None;
        }
        let frames = self.words.iter().zip(&self.timestamps).take(chunk.frames);
        for (&levels, &timestamp) in frames {
            if self.levels.replace(levels) != Some(levels) {
                let tick = tick_near(now, timestamp);
                events.push(TimedEvent::Levels { tick, levels });
            }
        }
        if let Some(&last) = self.timestamps[..chunk.frames].last() {
            self.digital_tick = Some(tick_near(now, last) + ticks_in(chunk.cadence, 1));
        }
        Ok(chunk.frames > 0)
    }
}

/// A running [`Monitor`]. Dropping it ends its readers, and no others.
pub(crate) struct Monitoring {
    pub handle: StreamHandle,
    is_over: Arc<AtomicBool>,
    thread: Option<JoinHandle<Result<(), Error>>>,
}

impl Monitoring {
    pub(crate) fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    /// Passes on what the device has made until now, and then ends.
    pub(crate) fn finish(&mut self) -> Result<(), Error> {
        self.handle.stop();
        let died = |_| Err(Error::new(ErrorKind::Io, "a reader's thread panicked"));
        let thread = self.thread.take();
        thread.map_or(Ok(()), |thread| thread.join().unwrap_or_else(died))
    }
}

impl Drop for Monitoring {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}
