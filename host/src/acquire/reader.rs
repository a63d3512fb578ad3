//! The caller's side of a running stream.

use std::io::Write;
use std::time::{Duration, Instant};
use std::{fmt, mem};

use super::assembler::Assembler;
use super::broadcast::Subscription;
use super::end::End;
use super::loss::Entry;
use super::sink::{Copier, Extractor, Sink, Visitor};
use super::supply::PumpThread;
use super::{Buffers, Chunk, Notifier, StreamHandle, Totals};
use crate::contract::Stream;
use crate::device::Error;
use crate::signal::{Layout, Scale};
use crate::stream::Block;

/// One reader of a running stream, from [`Device::start`](crate::device::Device::start). It has
/// its own buffer and its own count of loss. Dropping the last reader stops the stream.
///
/// Every read waits until its chunk is full or its timeout is over, and returns early at a gap, so
/// that the next chunk can say what was lost. It gives `None` once the stream has ended and all is
/// read. If the link failed or the device was dropped, it gives the data that had arrived and then
/// the error.
///
/// A read with a timeout of zero never waits. It allocates only where the stream's layout changes.
///
/// ```
/// # #[cfg(feature = "sim")] {
/// use std::time::Duration;
/// use kdi::{Device, Settings, Stream};
///
/// let device = Device::open("sim")?;
/// let mut reader = device.start(Stream::Samples, &Settings::default())?;
/// let channels = reader.layout().channels;
/// let mut codes = vec![0; 30 * channels];
/// if let Some(chunk) = reader.read_i16(&mut codes, Duration::from_secs(1))? {
///     let first_channel = codes.iter().step_by(channels).take(chunk.frames);
///     println!("the highest code of channel 0: {:?}", first_channel.max());
/// }
/// # }
/// # Ok::<(), kdi::device::Error>(())
/// ```
pub struct Reader {
    // These three are dropped in this order: the pages in hand, the queue, and its thread.
    pub(super) assembler: Assembler,
    pub(super) subscription: Subscription,
    _pump: Option<PumpThread>,
    scale: Scale,
    /// The latency that the caller chose. Otherwise each read sets it.
    max_latency: Option<Duration>,
}

impl Reader {
    pub(super) fn open(
        subscription: Subscription,
        pump: Option<PumpThread>,
        stream: Stream,
        entry: Entry,
        scale: Scale,
    ) -> Result<Self, Error> {
        // Bound in this order so that a failure, too, ends the queue before it joins the thread.
        let (pump, subscription) = (pump, subscription);
        let mut reader = Self {
            assembler: Assembler::open(&subscription.queue, stream, entry)?,
            subscription,
            _pump: pump,
            scale,
            max_latency: None,
        };
        let layout = reader.layout();
        let bytes_per_second = layout.frame_bytes as f64 * layout.cadence.rate_hz();
        reader
            .subscription
            .broadcast
            .expect_rate(bytes_per_second)?;
        reader.publish(&Chunk::empty(layout));
        Ok(reader)
    }

    /// What the frames hold. A replayed stream without any frame has no lanes.
    pub fn layout(&self) -> &Layout {
        &self.assembler.layout
    }

    /// The microvolts of one code. A replay has the scale of its recording.
    pub fn scale(&self) -> Scale {
        self.scale
    }

    /// The counts so far.
    pub fn totals(&self) -> Totals {
        self.subscription.queue.totals()
    }

    /// The frames that have arrived and are not yet read: see [`StreamHandle::waiting_frames`].
    pub fn waiting_frames(&self) -> u64 {
        self.subscription.queue.waiting_frames()
    }

    /// A handle for other threads.
    pub fn handle(&self) -> StreamHandle {
        StreamHandle(self.subscription.queue.clone())
    }

    /// A handle for an event loop to wait on. It is raised while at least `frames` are waiting, and
    /// once the stream has ended or a read is cancelled. Then read with a timeout of zero.
    ///
    /// A later call gives the same handle, and changes `frames`.
    pub fn notifier(&mut self, frames: usize) -> Result<Notifier, Error> {
        let frames = frames.max(1);
        self.max_latency = Some(self.duration_of(frames as u64) / 4);
        self.subscription.queue.notifier(frames)
    }

    /// Ends this reader `frames` frames after its start, as [`Settings::frames`](super::Settings)
    /// does, for a caller that needs the true rate to work that number out.
    pub fn limit(&mut self, frames: u64) {
        let limit = &mut self.assembler.counter.limit;
        let frames = *limit.insert(limit.map_or(frames, |limit| limit.min(frames)));
        let queue = &self.subscription.queue;
        queue.expect_capture(self.duration_of(frames));
        queue.end_read(self.assembler.position(), |_| {});
    }

    /// Lets the device be polled as seldom as is safe, which saves CPU time and adds up to 5 ms of
    /// latency. By default, smaller reads and shorter timeouts make it be polled more often.
    pub fn relax(&mut self) {
        self.max_latency = Some(Duration::MAX);
    }

    /// Reads interleaved amplifier codes: `codes[frame * channels + channel]`, where 0 is 0 V.
    pub fn read_i16(
        &mut self,
        codes: &mut [i16],
        timeout: Duration,
    ) -> Result<Option<Chunk>, Error> {
        let codes = Some(codes);
        self.read(
            Buffers {
                codes,
                ..Buffers::default()
            },
            timeout,
        )
    }

    /// Reads interleaved amplifier samples in µV.
    pub fn read_f32(
        &mut self,
        microvolts: &mut [f32],
        timeout: Duration,
    ) -> Result<Option<Chunk>, Error> {
        let microvolts = Some(microvolts);
        self.read(
            Buffers {
                microvolts,
                ..Buffers::default()
            },
            timeout,
        )
    }

    /// Reads one word of digital levels for each frame. Bit 0 is line 1, and bit 15 is line 16.
    pub fn read_digital(
        &mut self,
        digital: &mut [u16],
        timeout: Duration,
    ) -> Result<Option<Chunk>, Error> {
        let digital = Some(digital);
        self.read(
            Buffers {
                digital,
                ..Buffers::default()
            },
            timeout,
        )
    }

    /// Reads into several arrays at once, or in channel-major order.
    pub fn read(&mut self, buffers: Buffers, timeout: Duration) -> Result<Option<Chunk>, Error> {
        let scale = self.scale.amplifier_microvolts as f32;
        self.pull(&mut Extractor(buffers, scale), timeout)
    }

    /// Lends up to `max_frames` verified frames to `visit`, a block at a time, without a copy.
    pub fn read_frames(
        &mut self,
        max_frames: usize,
        timeout: Duration,
        visit: impl FnMut(&Block),
    ) -> Result<Option<Chunk>, Error> {
        self.pull(&mut Visitor(max_frames, visit), timeout)
    }

    /// Writes up to `max_frames` frames to `out` exactly as they arrived, with any damaged bytes
    /// among them. Only a frame that a stop cut in half is left out.
    pub fn read_bytes(
        &mut self,
        out: &mut impl Write,
        max_frames: usize,
        timeout: Duration,
    ) -> Result<Option<Chunk>, Error> {
        self.pull(&mut Copier(max_frames, out), timeout)
    }

    pub(super) fn pull(
        &mut self,
        sink: &mut impl Sink,
        timeout: Duration,
    ) -> Result<Option<Chunk>, Error> {
        let mut chunk = Chunk::empty(self.layout());
        if self.assembler.end.is_none() {
            let filled = self.fill(&mut chunk, sink, timeout);
            let passed_on = self.assembler.feed.pass_on(sink);
            self.publish(&chunk);
            if self.assembler.counter.remaining() == 0 {
                self.end_capture(timeout);
            }
            filled?;
            passed_on.map_err(Error::Write)?;
        }
        match &self.assembler.end {
            None => Ok(Some(chunk)),
            Some(_) if chunk.frames > 0 || chunk.lost.total() > 0 => Ok(Some(chunk)),
            Some(_) if self.assembler.counter.remaining() == 0 => Ok(None),
            Some(End::Failed(error)) => Err(Error::Link(error.clone())),
            Some(_) if self.subscription.queue.is_orphaned() => Err(Error::Closed),
            Some(_) => Ok(None),
        }
    }

    fn fill(
        &mut self,
        chunk: &mut Chunk,
        sink: &mut impl Sink,
        timeout: Duration,
    ) -> Result<(), Error> {
        let deadline = Instant::now().checked_add(timeout);
        let room = sink.room(self.layout())?;
        let by_this_read = || self.duration_of(room as u64).min(timeout) / 4;
        let queue = &self.subscription.queue;
        queue.begin_read(self.max_latency.unwrap_or_else(by_this_read))?;
        self.assembler.fill(queue, chunk, sink, room, deadline)
    }

    /// Adds a chunk to the totals, and lets other threads see how far the reader has come.
    fn publish(&mut self, chunk: &Chunk) {
        let assembler = &mut self.assembler;
        (self.subscription.queue).end_read(assembler.position(), |totals| {
            totals.frames += chunk.frames as u64;
            totals.lost += chunk.lost;
            totals.lost.device += mem::take(&mut assembler.counter.lost_elsewhere);
            totals.bad_timestamps += chunk.bad_timestamps as u64;
            totals.damaged_bytes += mem::take(&mut assembler.counter.damaged_bytes);
            totals.has_uncounted_drop = assembler.counter.has_uncounted_drop;
            totals.cut_short = matches!(assembler.end, Some(End::Replayed(end)) if end.cut_short);
        });
    }

    fn end_capture(&mut self, timeout: Duration) {
        let queue = &self.subscription.queue;
        if queue.totals().lost.device == 0 {
            queue.excuse_overrun();
        }
        self.assembler.end = Some(End::Stopped);
        self.subscription.abandon();
        if !timeout.is_zero() {
            queue.stop();
        }
    }

    fn duration_of(&self, frames: u64) -> Duration {
        let seconds = frames as f64 / self.layout().cadence.rate_hz();
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("stream", &self.layout().stream)
            .field("totals", &self.totals())
            .finish_non_exhaustive()
    }
}
