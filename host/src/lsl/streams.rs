//! What the two streams say of themselves, and what is sent on them.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::Library;
use super::clock::SmoothClock;
use super::library::{Element, Publisher, StreamInfo};
use crate::device::{Device, read_with_instant};
use crate::error::{Error, ErrorKind};
use crate::extract::Edges;
use crate::monitor::{TimedEvent, Update};
use crate::signal::{Samples, Signal, seconds, tick_near};

/// Rows are converted and sent in pieces that stay in the cache.
const PIECE_VALUES: usize = 64 << 10;
/// liblsl drops what it has not yet sent when an outlet closes.
const LINGER: Duration = Duration::from_millis(300);

pub(super) struct OutletStreams {
    library: Library,
    device: Arc<Device>,
    signal: Arc<Signal>,
    samples: Publisher,
    markers: Publisher,
    clock: Option<SmoothClock>,
    microvolts: Vec<f32>,
    times: Vec<f64>,
    levels: Option<u16>,
    /// The tick at which the next row is due.
    due: Option<i64>,
    /// The time and the frames of a gap that may go on in the next chunk.
    gap: Option<(f64, u64)>,
}

impl OutletStreams {
    pub(super) fn publish(
        library: &Library,
        device: &Arc<Device>,
        signal: &Arc<Signal>,
        name: &str,
    ) -> Result<Self, Error> {
        let value = |name, text: &str| Element::Value(name, text.into());
        let identity = device.identity();
        let serial = identity.serial.as_deref().unwrap_or(&identity.link);
        let acquisition = || {
            let facts = vec![
                value("manufacturer", "Keyvast"),
                value("serial_number", serial),
            ];
            Element::Group("acquisition", facts)
        };
        let channels = signal.channels.iter().map(|channel| {
            let label = value("label", &channel.name());
            let facts = vec![label, value("unit", "microvolts"), value("type", "EEG")];
            Element::Group("channel", facts)
        });
        // An inlet takes up a stream again by its id, so other channels or another rate get a new one.
        let names = Vec::from_iter(signal.channels.iter().map(|channel| channel.name()));
        let shape = format!("{} {}", signal.segment.rate_hz(), names.join(","));
        let shape = hex::encode(&<sha2::Sha256 as sha2::Digest>::digest(shape)[..4]);
        let samples = library.publish(&StreamInfo {
            name,
            kind: "EEG",
            source_id: &format!("{name}-{serial}-{shape}"),
            channels: signal.channels.len(),
            rate_hz: Some(signal.segment.rate_hz()),
            description: vec![
                Element::Group("channels", channels.collect()),
                acquisition(),
            ],
        })?;
        let markers = library.publish(&StreamInfo {
            name: &format!("{name}-markers"),
            kind: "Markers",
            source_id: &format!("{name}-{serial}-markers"),
            channels: 1,
            rate_hz: None,
            description: vec![acquisition()],
        })?;
        Ok(Self {
            library: *library,
            device: device.clone(),
            signal: signal.clone(),
            samples,
            markers,
            clock: None,
            microvolts: Vec::new(),
            times: Vec::new(),
            levels: None,
            due: None,
            gap: None,
        })
    }

    pub(super) fn send(&mut self, update: Update) -> Result<(), Error> {
        let samples = update.samples;
        self.follow_segment(samples)?;
        let first = samples.signal().segment.tick_of(samples.first());
        let target = self.estimate_time(first);
        let mut clock = self.clock.take().unwrap_or(SmoothClock::new(first, target));
        clock.steer(first, target);
        self.send_rows(samples, &clock)?;
        self.send_losses(samples, &clock)?;
        for event in update.events.drain(..) {
            self.send_event(event, &clock)?;
        }
        self.clock = Some(clock);
        Ok(())
    }

    fn follow_segment(&mut self, samples: &Samples) -> Result<(), Error> {
        let (old, new) = (&self.signal, samples.signal());
        if (&old.channels, old.segment.cadence) != (&new.channels, new.segment.cadence) {
            let why = "the rate or the channels changed, which an LSL stream cannot follow";
            return Err(Error::new(ErrorKind::Unsupported, why));
        }
        if old.segment.run != new.segment.run {
            (self.clock, self.due) = (None, None);
        }
        self.signal = new.clone();
        Ok(())
    }

    fn estimate_time(&self, tick: i64) -> f64 {
        let (instant, now) = read_with_instant(|| self.library.now());
        self.device.clock().map_or(now, |pair| {
            let ahead = pair.instant.saturating_duration_since(instant);
            let behind = instant.saturating_duration_since(pair.instant);
            let time_of_pair = now + ahead.as_secs_f64() - behind.as_secs_f64();
            time_of_pair + seconds(tick - tick_near(tick, pair.tick))
        })
    }

    fn send_rows(&mut self, samples: &Samples, clock: &SmoothClock) -> Result<(), Error> {
        if !self.samples.has_consumers() {
            return Ok(());
        }
        let Signal { segment, channels } = &*self.signal;
        let scale = channels[0].microvolts_per_code as f32;
        let rows = PIECE_VALUES.div_ceil(channels.len());
        let mut end = samples.first();
        for codes in samples.codes().chunks(rows * channels.len()) {
            let first = end;
            end += (codes.len() / channels.len()) as u64;
            self.microvolts.clear();
            (self.microvolts).extend(codes.iter().map(|&code| f32::from(code) * scale));
            self.times.clear();
            (self.times).extend((first..end).map(|row| clock.time_of(segment.tick_of(row))));
            self.samples.push_rows(&self.microvolts, &self.times)?;
        }
        Ok(())
    }

    /// One marker for each gap, at its start, sent once its length is known.
    fn send_losses(&mut self, samples: &Samples, clock: &SmoothClock) -> Result<(), Error> {
        let segment = &samples.signal().segment;
        let tick_of = |row: usize| segment.tick_of(samples.first() + row as u64);
        if let Some(due) = self.due.replace(tick_of(samples.rows()))
            && let frames @ 1.. = segment.cadence.periods((tick_of(0) - due).max(0) as u64)
        {
            self.gap.get_or_insert((clock.time_of(due), 0)).1 += frames;
        }
        let mut end = 0;
        for rows in samples.gaps() {
            if rows.start > 0 {
                self.end_gap()?;
            }
            let start = clock.time_of(tick_of(rows.start));
            self.gap.get_or_insert((start, 0)).1 += rows.len() as u64;
            end = rows.end;
        }
        if end < samples.rows() {
            self.end_gap()?;
        }
        Ok(())
    }

    fn end_gap(&mut self) -> Result<(), Error> {
        self.gap.take().map_or(Ok(()), |(time, frames)| {
            (self.markers).push_text(&format!("lost frames: {frames}"), time)
        })
    }

    fn send_event(&mut self, event: TimedEvent, clock: &SmoothClock) -> Result<(), Error> {
        let send = |text: String, tick| self.markers.push_text(&text, clock.time_of(tick));
        match event {
            TimedEvent::Mark { tick, text } => send(format!("mark: {text}"), tick),
            TimedEvent::DigitalLoss { tick, frames } => {
                send(format!("lost digital frames: {frames}"), tick)
            }
            TimedEvent::Levels { tick, levels } => {
                let before = self.levels.replace(levels).unwrap_or(levels);
                Edges::new(before, &[levels], &[0]).try_for_each(|edge| {
                    let level = if edge.rising { "high" } else { "low" };
                    send(format!("line {} {level}", edge.line + 1), tick)
                })
            }
        }
    }
}

impl Drop for OutletStreams {
    fn drop(&mut self) {
        let _ = self.end_gap();
        if self.samples.has_consumers() || self.markers.has_consumers() {
            thread::sleep(LINGER);
        }
    }
}
