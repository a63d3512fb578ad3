//! Acquisition
//!
//! A thread of the library drains the device into a buffer, and reads take gapless chunks from it.
//! A read waits until its arrays are full or its time is up, but stops at a gap, so that the next
//! chunk can say what was lost. It gives KDI_TIMEOUT and an empty chunk if nothing came, and KDI_END
//! once the stream has ended and all is read. If the link fails, reads give the frames that had
//! arrived, and then the error.
//!
//! Any number of kdi_streams and recorders can share a running stream. Each has its own buffer and
//! its own count of loss, and the last to close stops it.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Duration;

use kdi::acquire::{Buffers, Chunk, Lanes, Layout, Loss, Reader, Settings, StreamHandle};
use kdi::contract::Stream;
use kdi::device::Error;
use kdi::frame::Aux;

use super::device::kdi_device;
use super::{close, given, open, timeout};
use crate::boundary::{fill, output, unused};
use crate::extract::{kdi_aux, order};
use crate::failure::{Failure, Result, call};
use crate::frame::{kdi_block, kdi_cadence, kdi_lane};
use crate::status::*;
use crate::stream::breaks;

/// The two streams. They can run at once, and share a timebase.
pub const KDI_SAMPLES: u32 = 1;
pub const KDI_DIGITAL: u32 = 2;
/// In a lane mask, a lane is bit 4 * slot + unit. The default mask, 0, takes the lanes that are
/// already running, or else those that have a chip.
pub const KDI_ALL_LANES: u32 = 0xffff_ffffu32;
/// A timeout_ms that never runs out.
pub const KDI_FOREVER: u32 = 0xffff_ffffu32;

pub struct kdi_stream {
    reader: Mutex<Reader>,
    /// These two serve other threads while a read holds the reader.
    handle: StreamHandle,
    layout: Mutex<Layout>,
}

#[repr(C)]
#[derive(Default)]
pub struct kdi_stream_settings {
    /// The lane mask of KDI_SAMPLES.
    pub lanes: u32,
    /// How long you may go without reading before frames are lost. The default is 4000.
    pub buffer_ms: u32,
    /// Ends this reader after this many frames, lost ones included. The default is never.
    pub frames: u64,
    /// While this reader is open, the stream keeps this much of its past for readers that rewind.
    pub history_ms: u32,
    /// A reader that joins a running stream starts this far back, if that much history is kept.
    pub rewind_ms: u32,
    pub reserved: [u64; 3],
}

/// What a stream's frames hold, as they themselves declare.
#[repr(C)]
pub struct kdi_layout {
    pub lanes: usize,
    /// Amplifier channels, or digital lines.
    pub channels: usize,
    /// The true rate.
    pub rate_hz: f64,
    pub cadence: kdi_cadence,
    pub reserved: [u64; 4],
}

/// The arrays for a read to fill, as kdi_extract_* would. Give at least one, and leave the others
/// NULL. The one with room for the fewest frames sets the size of the chunk.
#[repr(C)]
pub struct kdi_buffers {
    pub codes: *mut i16,
    pub codes_capacity: usize,
    pub microvolts: *mut f32,
    pub microvolts_capacity: usize,
    /// The stride of codes and microvolts. The default is KDI_INTERLEAVED.
    pub stride: usize,
    pub aux: *mut kdi_aux,
    pub aux_capacity: usize,
    pub digital: *mut u16,
    pub digital_capacity: usize,
    pub timestamps: *mut u64,
    pub timestamps_capacity: usize,
    pub reserved: [usize; 5],
}

/// Lost frames, in total and by cause.
#[repr(C)]
pub struct kdi_loss {
    pub total: u64,
    /// They never arrived.
    pub device: u64,
    /// They arrived damaged.
    pub damage: u64,
    /// This reader's buffer was full.
    pub host: u64,
}

#[repr(C)]
pub struct kdi_chunk {
    /// 0 if only a loss is left to report.
    pub frames: usize,
    pub channels: usize,
    /// The first frame's time, in ticks.
    pub timestamp: u64,
    /// What was lost just before the first frame, and KDI_BREAK_* bits for what else happened.
    pub lost: kdi_loss,
    pub breaks: u32,
    /// 1 if the lanes or the cadence differ from the last chunk's.
    pub layout_changed: u32,
    /// Frames whose timestamps were false. They keep their places, and get the times they were due.
    pub bad_timestamps: u64,
    pub reserved: [u64; 3],
}

/// Frames and losses are counted as you read.
#[repr(C)]
pub struct kdi_totals {
    pub frames: u64,
    pub lost: kdi_loss,
    pub damaged_bytes: u64,
    pub received_bytes: u64,
    /// How full this reader's buffer is, from 0 to 1.
    pub buffer_fill: f64,
    /// 1 if the device says that it dropped data. A loss just before a stop shows only here.
    pub overrun: u32,
    /// 1 if anything was lost, damaged or falsely stamped, or a replayed recording was cut short.
    pub any_damage: u32,
    pub bad_timestamps: u64,
    /// Frames that have arrived and are not yet read.
    pub waiting_frames: u64,
    pub reserved: [u64; 2],
}

/// The block lasts until the function returns.
pub type kdi_visitor = Option<unsafe extern "C" fn(context: *mut c_void, block: *const kdi_block)>;

/// Starts KDI_SAMPLES or KDI_DIGITAL, and returns once its first frame has shown the layout.
/// If the stream is already running it joins it, and asking for other lanes gives KDI_ERR_ARGUMENT.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_stream_start(
    device: Option<&kdi_device>,
    which: u32,
    settings: Option<&kdi_stream_settings>,
    stream: Option<&mut MaybeUninit<*mut kdi_stream>>,
) -> kdi_status {
    open(stream, "stream", || {
        require!(device);
        let which = match which {
            KDI_SAMPLES => Stream::Samples,
            KDI_DIGITAL => Stream::Digital,
            _ => {
                return Err(Failure::argument(
                    "which",
                    "is neither KDI_SAMPLES nor KDI_DIGITAL",
                ));
            }
        };
        let settings = settings.unwrap_or(&Default::default()).get()?;
        let reader = device.device.start(which, &settings)?;
        Ok(kdi_stream {
            handle: reader.handle(),
            layout: Mutex::new(reader.layout().clone()),
            reader: Mutex::new(reader),
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_stream_layout(
    stream: Option<&kdi_stream>,
    layout: Option<&mut MaybeUninit<kdi_layout>>,
) -> kdi_status {
    call(|| {
        require!(stream, layout);
        let known = stream.layout.lock().unwrap_or_else(PoisonError::into_inner);
        layout.write(kdi_layout {
            lanes: known.lane_ids.len(),
            channels: known.channels,
            rate_hz: known.cadence.rate_hz(),
            cadence: known.cadence.into(),
            reserved: [0; _],
        });
        Ok(())
    })
}

/// The lanes in the order of their channels: channel n belongs to lane n / 32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_stream_lanes(
    stream: Option<&kdi_stream>,
    out: *mut kdi_lane,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(stream, count);
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, capacity, "out") }?;
        let known = stream.layout.lock().unwrap_or_else(PoisonError::into_inner);
        fill(known.lane_ids.iter().map(|&id| id.into()), out, count)
    })
}

/// Reads the next chunk. A second read at the same time gives KDI_ERR_ORDER, and KDI_ERR_CAPACITY
/// loses no frames. With a timeout of 0 it never waits. It allocates only if the layout changes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_stream_read(
    stream: Option<&kdi_stream>,
    buffers: Option<&kdi_buffers>,
    timeout_ms: u32,
    chunk: Option<&mut MaybeUninit<kdi_chunk>>,
) -> kdi_status {
    call(|| {
        require!(stream, buffers, chunk);
        // SAFETY: each buffer comes with its size.
        let buffers = unsafe { buffers.get() }?;
        stream.read(chunk, |reader| reader.read(buffers, timeout(timeout_ms)))
    })
}

/// A read without a copy: lends up to max_frames frames to visit, a block at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_stream_visit(
    stream: Option<&kdi_stream>,
    max_frames: usize,
    timeout_ms: u32,
    visit: kdi_visitor,
    context: *mut c_void,
    chunk: Option<&mut MaybeUninit<kdi_chunk>>,
) -> kdi_status {
    call(|| {
        require!(stream, visit, chunk);
        stream.read(chunk, |reader| {
            reader.read_frames(max_frames, timeout(timeout_ms), |&block| {
                // SAFETY: the caller vouches for its function.
                unsafe { visit(context, &block.into()) }
            })
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_stream_totals(
    stream: Option<&kdi_stream>,
    totals: Option<&mut MaybeUninit<kdi_totals>>,
) -> kdi_status {
    call(|| {
        require!(stream, totals);
        totals.write((&stream.handle).into());
        Ok(())
    })
}

/// A handle for an event loop: a file descriptor that polls as readable, or on Windows an event's
/// HANDLE. It is raised while at least `frames` are waiting, and at the end of the stream. Then read
/// with a timeout of 0. Only wait on it: the stream closes it. A later call changes `frames`.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_stream_notifier(
    stream: Option<&kdi_stream>,
    frames: usize,
    handle: Option<&mut MaybeUninit<i64>>,
) -> kdi_status {
    call(|| {
        require!(stream, handle);
        let notifier = stream.reader()?.notifier(frames)?;
        #[cfg(unix)]
        handle.write(std::os::fd::AsRawFd::as_raw_fd(&notifier) as i64);
        #[cfg(windows)]
        handle.write(std::os::windows::io::AsRawHandle::as_raw_handle(&notifier) as i64);
        Ok(())
    })
}

/// Makes the read under way, or else the next one, give KDI_ERR_CANCELLED. A read that already has
/// frames returns them first. The stream runs on, and nothing is lost.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_stream_cancel(stream: Option<&kdi_stream>) -> kdi_status {
    call(|| {
        require!(stream);
        stream.handle.cancel();
        Ok(())
    })
}

/// Ends this reader. Reads still give all that the device made until now, and then KDI_END. What
/// cannot be fetched in 2 s is counted as lost.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_stream_stop(stream: Option<&kdi_stream>) -> kdi_status {
    call(|| {
        require!(stream);
        stream.handle.stop();
        Ok(())
    })
}

/// Stops and frees this reader. Frames that it has not read are dropped.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_stream_close(stream: Option<Box<kdi_stream>>) {
    close(stream);
}

impl kdi_stream {
    fn reader(&self) -> Result<MutexGuard<'_, Reader>> {
        self.reader.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Failure::new(KDI_ERR_ORDER, "another read of this stream is under way")
            }
            TryLockError::Poisoned(_) => Failure::new(
                KDI_ERR_INTERNAL,
                "an earlier fault spoiled this stream: close it",
            ),
        })
    }

    fn read(
        &self,
        out: &mut MaybeUninit<kdi_chunk>,
        read: impl FnOnce(&mut Reader) -> std::result::Result<Option<Chunk>, Error>,
    ) -> Result {
        let mut reader = self.reader()?;
        let chunk = read(&mut reader);
        // A new layout may also be why the read failed: its frames need longer arrays.
        if !matches!(
            chunk,
            Ok(Some(Chunk {
                layout_changed: false,
                ..
            }))
        ) {
            let mut known = self.layout.lock().unwrap_or_else(PoisonError::into_inner);
            if *known != *reader.layout() {
                known.clone_from(reader.layout());
            }
        }
        let chunk = match chunk {
            // In C a device is closed on purpose, and its streams can then be read to their end.
            Ok(None) | Err(Error::Closed) => return Err(Failure::END),
            Ok(Some(chunk)) => chunk,
            Err(error) => return Err(error.into()),
        };
        out.write(kdi_chunk {
            frames: chunk.frames,
            channels: chunk.channels,
            timestamp: chunk.timestamp,
            lost: chunk.lost.into(),
            breaks: breaks(chunk.continuity),
            layout_changed: chunk.layout_changed.into(),
            bad_timestamps: chunk.bad_timestamps as u64,
            reserved: [0; _],
        });
        match (chunk.frames, chunk.lost.total()) {
            (0, 0) => Err(Failure::TIMEOUT),
            _ => Ok(()),
        }
    }
}

impl kdi_stream_settings {
    pub(super) fn get(&self) -> Result<Settings> {
        unused(&self.reserved)?;
        let buffer = given(self.buffer_ms).map(|ms| Duration::from_millis(ms.into()));
        Ok(Settings {
            lanes: lanes(self.lanes),
            frames: given(self.frames),
            buffer: buffer.unwrap_or(Settings::default().buffer),
            history: Duration::from_millis(self.history_ms.into()),
            rewind: Duration::from_millis(self.rewind_ms.into()),
        })
    }
}

pub(super) fn lanes(mask: u32) -> Lanes {
    match mask {
        0 => Lanes::Auto,
        KDI_ALL_LANES => Lanes::All,
        _ => Lanes::Mask(mask),
    }
}

impl kdi_buffers {
    /// # Safety
    /// As for [`output`], with each array.
    unsafe fn get(&self) -> Result<Buffers<'_>> {
        unused(&self.reserved)?;
        // SAFETY: the caller vouches for the arrays, and `kdi_aux` is laid out as `Aux` is.
        let buffers = unsafe {
            Buffers {
                codes: array(self.codes, self.codes_capacity, "codes")?,
                microvolts: array(self.microvolts, self.microvolts_capacity, "microvolts")?,
                order: order(self.stride),
                aux: array(self.aux.cast::<Aux>(), self.aux_capacity, "aux")?,
                digital: array(self.digital, self.digital_capacity, "digital")?,
                timestamps: array(self.timestamps, self.timestamps_capacity, "timestamps")?,
            }
        };
        // Without any, a read would throw frames away.
        match buffers {
            Buffers {
                codes: None,
                microvolts: None,
                aux: None,
                digital: None,
                timestamps: None,
                ..
            } => Err(Failure::new(
                KDI_ERR_NULL,
                "every array in `buffers` is NULL",
            )),
            _ => Ok(buffers),
        }
    }
}

/// # Safety
/// As for [`output`].
unsafe fn array<'a, T>(data: *mut T, capacity: usize, name: &str) -> Result<Option<&'a mut [T]>> {
    // SAFETY: the caller vouches for the array.
    let array = unsafe { output(data, capacity, name) }?;
    Ok((!data.is_null()).then_some(array))
}

impl From<&StreamHandle> for kdi_totals {
    fn from(stream: &StreamHandle) -> Self {
        let counted = stream.totals();
        Self {
            frames: counted.frames,
            lost: counted.lost.into(),
            damaged_bytes: counted.damaged_bytes,
            received_bytes: counted.received_bytes,
            buffer_fill: stream.buffer_fill(),
            overrun: counted.overrun.into(),
            any_damage: (!counted.is_clean()).into(),
            bad_timestamps: counted.bad_timestamps,
            waiting_frames: stream.waiting_frames(),
            reserved: [0; _],
        }
    }
}

impl From<Loss> for kdi_loss {
    fn from(loss: Loss) -> Self {
        Self {
            total: loss.total(),
            device: loss.device,
            damage: loss.damage,
            host: loss.host,
        }
    }
}
