//! Sends a running stream to one attached reader.
//!
//! It is a reader like any other, so when its process is frozen, only its own queue overflows.

use std::io;
use std::time::{Duration, Instant};

use super::message::{Delivery, Fetch, Join, Messenger, failure};
use super::system::Connection;
use crate::acquire::{Lanes, QueuedSpan, Role, Settings, Subscription, Taken};
use crate::contract::Stream;
use crate::device::{Device, Error};
use crate::error::ErrorKind;

/// A fetch is answered after this long even without bytes, so that the reader can ask for a stop.
const LONGEST_WAIT: Duration = Duration::from_millis(20);

/// The longest buffer and history of an attached reader. They take the recording process's memory.
const LONGEST_BUFFER: Duration = Duration::from_secs(10);

pub(super) struct Guest {
    /// A piece that did not fit one delivery, and how much of it has been sent.
    unsent: Option<(QueuedSpan, usize)>,
    subscription: Subscription,
    pub(super) run_timestamp: u64,
}

impl Guest {
    pub(super) fn join(device: &Device, join: &Join) -> Result<Self, Error> {
        let stream = Stream::from_name(&join.stream);
        let stream = stream.ok_or_else(|| Error::Argument("there is no such stream".into()))?;
        if join.history > LONGEST_BUFFER {
            return Err(Error::Argument(format!(
                "an attached program can have at most {} s of history kept, since the memory is the other program's; ask for less, or have that program keep it",
                LONGEST_BUFFER.as_secs()
            )));
        }
        let settings = Settings {
            lanes: join.lane_mask.map_or(Lanes::Auto, Lanes::Mask),
            frames: None,
            buffer: join.buffer.min(LONGEST_BUFFER),
            history: join.history,
            rewind: join.rewind,
        };
        let joined = device.join(stream, &settings, Role::Guest)?;
        let (subscription, run) = joined.ok_or_else(|| not_running(device, stream))?;
        Ok(Self {
            unsent: None,
            subscription,
            run_timestamp: run.first_timestamp,
        })
    }

    /// Answers fetches until the stream's end has been sent.
    pub(super) fn serve(
        mut self,
        device: &Device,
        messenger: &mut Messenger<Connection>,
        is_closing: impl Fn() -> bool,
    ) -> io::Result<()> {
        loop {
            let queue = &self.subscription.queue;
            // The next fetch arrives during this wait, so reading it afterwards needs no wake-up.
            let mut delivery = Delivery::default();
            if self.unsent.is_none() {
                match queue.take(1, Some(Instant::now() + LONGEST_WAIT)) {
                    Taken::Bytes(piece, _) => {
                        delivery.dropped_before = piece.dropped_before;
                        self.unsent = Some((piece, 0));
                    }
                    Taken::End(end, dropped) => {
                        (delivery.end, delivery.dropped_before) = (Some(end.into()), dropped);
                    }
                    Taken::TimedOut | Taken::Cancelled => {}
                }
            }
            let fetch: Fetch = messenger.receive()?;
            (queue.begin_read(fetch.demand.max_latency)).map_err(io::Error::other)?;
            if let Some(length) = fetch.demand.capture {
                queue.expect_capture(length);
            }
            if fetch.demand.stop || is_closing() {
                queue.stop();
            }
            let rest = self
                .unsent
                .as_ref()
                .map_or(&[][..], |(piece, sent)| &piece.span.bytes()[*sent..]);
            delivery.bytes = rest.len().min(fetch.room);
            delivery.overrun = queue.totals().overrun;
            delivery.elapsed = queue.elapsed();
            delivery.marks = device.journal().mark_page(fetch.marks_from);
            messenger.send_with_bytes(&delivery, &rest[..delivery.bytes])?;
            if delivery.end.is_some() {
                return Ok(());
            }
            self.unsent.take_if(|(piece, sent)| {
                *sent += delivery.bytes;
                *sent == piece.span.bytes().len()
            });
        }
    }
}

pub(super) fn not_running(device: &Device, stream: Stream) -> Error {
    let why = match device.supplied() {
        Some(_) => format!(
            "that program reads the link `{}`; open that link instead",
            device.identity().link
        ),
        None => format!(
            "that program is not running the {stream} stream, and an attached one cannot start it"
        ),
    };
    failure(ErrorKind::NotFound, why).into()
}
