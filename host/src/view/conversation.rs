//! Answers the requests of one connection, and keeps what it needs from one to the next.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::channel::{Clip, DETAIL_SECONDS};
use super::health::{self, HEALTH_SECONDS};
use super::live::{Events, Live};
use super::picture::Picture;
use super::protocol::{self, BandChoice, OneChannel, Reply, Request, channel_at, span};
use super::pyramid::Pyramid;
use super::status;
use super::stored::Stored;
use super::sweep::Sweep;
use super::tap::Rows;
use crate::error::Error;
use crate::signal::{Channel, Channels};
use crate::threads::lock;

/// How much of a recording's sound one reply holds.
const SOUND_SECONDS: f64 = 0.25;
/// Pages share a measurement of a live stream's health for this long.
const HEALTH_AGE: Duration = Duration::from_millis(900);

/// What a viewer shows.
#[derive(Clone)]
pub(super) enum Subject {
    Live(Arc<Live>),
    Stored(Arc<Stored>),
}

impl Subject {
    pub(super) fn channels(&self) -> Vec<Channel> {
        match self {
            Self::Live(live) => live.rows().signal().channels.clone(),
            Self::Stored(stored) => stored.channels.clone(),
        }
    }
}

pub(super) struct Conversation {
    subject: Subject,
    sweep: Option<Sweep>,
    paused: Option<(Arc<dyn Rows>, Events)>,
    clip: Option<Clip>,
    pyramid: Option<Arc<Pyramid>>,
}

impl Conversation {
    pub(super) fn new(subject: Subject) -> Self {
        Self {
            subject,
            sweep: None,
            paused: None,
            clip: None,
            pyramid: None,
        }
    }

    pub(super) fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        let unknown = |error| Error::argument("the request is not understood").caused_by(error);
        let request = serde_json::from_slice(request).map_err(unknown);
        protocol::encode(
            request.and_then(|request| match (request, self.subject.clone()) {
                (Request::Describe, subject) => Ok(Reply::of(status::describe(&subject))),
                (Request::Status, subject) => Ok(Reply::of(status::status(&subject))),
                (Request::Choose { list }, subject) => {
                    let mut lanes = Vec::from_iter(subject.channels().iter().map(|one| one.lane));
                    lanes.dedup();
                    list.parse::<Channels>()?.resolve(&lanes).map(Reply::of)
                }
                (request, Subject::Live(live)) => self.about_device(request, &live),
                (request, Subject::Stored(stored)) => self.about_recording(request, &stored),
            }),
        )
    }

    fn about_device(&mut self, request: Request, live: &Live) -> Result<Reply, Error> {
        let rows = live.rows();
        let channels = &rows.signal().channels;
        let subject_of = |asked: OneChannel, band| {
            channel_at(channels, asked.channel)
                .map(|channel| (channel, asked.filter.with_band(band)))
        };
        let done = || Reply::of(Value::Null);
        match request {
            Request::Sweep { traces, restart } => {
                self.paused = None;
                let kept = self
                    .sweep
                    .take()
                    .filter(|sweep| !restart && sweep.suits(live, &traces));
                let sweep = kept.map_or_else(|| Sweep::new(live, traces), Ok)?;
                self.sweep.insert(sweep).advance(live)
            }
            Request::Pause => {
                let times = self.paused.insert(live.freeze()).0.times();
                Ok(Reply::of(json!({"from": times.start, "to": times.end})))
            }
            Request::Picture { traces, from } => {
                let running = || Error::argument("pause the traces first");
                let (rows, events) = self.paused.as_ref().ok_or_else(running)?;
                let mut picture = Picture::new(&traces, &rows.signal().channels, from.0)?;
                picture.draw(rows)?;
                Ok(picture.send(&events.lines, events.known(), events.marks.iter()))
            }
            Request::Health { .. } => {
                let (mut kept, layout) = (lock(&live.health), live.layout());
                kept.take_if(|(made, of, _)| made.elapsed() > HEALTH_AGE || *of != layout);
                if kept.is_none() {
                    let times = rows.times();
                    if times.end - times.start < HEALTH_SECONDS / 2.0 {
                        return Err(Error::argument("waiting for samples to measure"));
                    }
                    let health =
                        health::measure(&rows, channels, times.end - HEALTH_SECONDS..times.end)?;
                    *kept = Some((Instant::now(), layout, health));
                }
                Ok(Reply::of(kept.as_ref().map(|(_, _, health)| health)))
            }
            Request::Detail(asked) => Clip::follow(
                &mut self.clip,
                &rows,
                subject_of(asked, BandChoice::Wide)?,
                DETAIL_SECONDS,
            )?
            .detail(),
            Request::Sound(asked) => Clip::follow(
                &mut self.clip,
                &rows,
                subject_of(asked, BandChoice::Spikes)?,
                0.0,
            )?
            .sound(),
            Request::Record { folder, pre_roll } => live
                .recorder
                .start(&live.device, &folder, pre_roll.0)
                .map(|()| done()),
            Request::Stop { folder } => {
                // A page that was asked long ago must not stop a later recording.
                let shown = status::recording(live)?.filter(|one| one.status["folder"] == folder);
                let other = || Error::argument(format_args!("{folder:?} is not being recorded"));
                live.device
                    .stop_recording(&shown.ok_or_else(other)?.folder)?;
                Ok(done())
            }
            Request::Mark { text } => Ok(live.device.mark(&text).map(|_| done())?),
            _ => Err(Error::argument("only a recording can do that")),
        }
    }

    fn about_recording(&mut self, request: Request, stored: &Stored) -> Result<Reply, Error> {
        // A measurement near a segment's end starts earlier, so that it has its full length.
        let whole_span = |at, seconds: f64| {
            let wanted = span(at, seconds);
            let rows = stored.rows_at(wanted.start);
            let start = wanted
                .start
                .min(rows.times().end - seconds)
                .max(rows.times().start);
            (rows, start..start + seconds)
        };
        let clip = |asked: OneChannel, band, (rows, times)| {
            let channel = channel_at(&stored.channels, asked.channel)?;
            Clip::new(rows, channel, asked.filter.with_band(band), times)
        };
        match request {
            Request::Picture { traces, from } => stored.picture(&traces, from.0, &mut self.pyramid),
            Request::Find {
                landmark,
                from,
                forward,
            } => Ok(Reply::of(stored.find(landmark, from.0, forward))),
            Request::Health { at } => {
                let (rows, times) = whole_span(at, HEALTH_SECONDS);
                health::measure(rows, &stored.channels, times).map(Reply::of)
            }
            Request::Detail(asked) => clip(
                asked,
                BandChoice::Wide,
                whole_span(asked.at, DETAIL_SECONDS),
            )?
            .detail(),
            Request::Sound(asked) => {
                let times = span(asked.at, SOUND_SECONDS);
                clip(
                    asked,
                    BandChoice::Spikes,
                    (stored.rows_at(times.start + 1e-6), times),
                )?
                .sound()
            }
            _ => Err(Error::argument("only a device can do that")),
        }
    }
}
