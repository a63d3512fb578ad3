//! The stream decoder
//!
//! Feed it a read of any size, then take events until KDI_END. Frames are verified where they lie,
//! unless one is split between reads. No intact frame is lost to damage beside it.

use core::mem::{MaybeUninit, offset_of};
use core::ptr;

use kdi_core::frame::RejectReason;
use kdi_core::stream::{Continuity, Counters, Decoder, Event, HOST_CARRY_BYTES};

use crate::boundary::{Hidden, input, output};
use crate::crc::Unit;
use crate::failure::{Failure, Result, call, reject_status};
use crate::frame::{NoFrames, kdi_block};
use crate::status::*;

/// A good size for the carry of kdi_decoder_init on a PC. Today's longest frame has 2,360 bytes.
pub const KDI_HOST_CARRY_BYTES: usize = 262_144;
/// Values of kdi_event.type: verified frames, a rejected frame, bytes that belong to no frame, and
/// a frame of another format. After crc_err and bad_length, the frame's bytes are then skipped.
pub const KDI_EVENT_FRAMES: u16 = 1;
pub const KDI_EVENT_REJECT: u16 = 2;
pub const KDI_EVENT_SKIPPED: u16 = 3;
pub const KDI_EVENT_UNKNOWN_FORMAT: u16 = 4;
/// What can happen between two frames. Across the first three, lost frames cannot be counted.
pub const KDI_BREAK_NEW_RUN: u32 = 1;
pub const KDI_BREAK_CADENCE_CHANGED: u32 = 2;
pub const KDI_BREAK_BACKWARDS: u32 = 4;
pub const KDI_BREAK_WRAPPED: u32 = 8;
/// The timestamp advanced by no more than half a period.
pub const KDI_BREAK_EARLY: u32 = 16;
/// The device says that it dropped data.
pub const KDI_BREAK_WORDS_DROPPED: u32 = 32;
/// The length of kdi_counters.rejected that is in use.
pub const KDI_REJECT_REASONS: usize = 11;

same! {
    KDI_HOST_CARRY_BYTES == HOST_CARRY_BYTES,
    KDI_REJECT_REASONS == RejectReason::ALL.len(),
}

/// Lives in your storage, and needs no closing.
#[repr(C)]
pub struct kdi_decoder {
    pub opaque: MaybeUninit<[u64; 48]>,
}

#[repr(C)]
pub struct kdi_event {
    pub r#type: u16,
    /// For KDI_EVENT_UNKNOWN_FORMAT, the frame's format number.
    pub format: u16,
    /// A reject's KDI_REJECT_* status.
    pub reason: kdi_status,
    /// Its offset in the stream and its length, in bytes. A reject's length is given as 0.
    pub offset: u64,
    pub size: u64,
    /// For a reject, the offset in the stream of the field that is wrong.
    pub fault_offset: u64,
    pub reserved: [u64; 2],
    /// The frames. In other events it is empty, and extracting it writes nothing.
    pub block: kdi_block,
}

/// Totals since kdi_decoder_init. They do not depend on how the input was divided into reads.
#[repr(C)]
pub struct kdi_counters {
    pub frames: u64,
    /// Missing by the timestamps, whether the device dropped them or they arrived damaged.
    pub lost_frames: u64,
    /// Element n counts the status KDI_REJECT_CRC_ERR - n.
    pub rejected: [u64; 16],
    /// The bad_length rejects that claimed more than the carry holds.
    pub oversized: u64,
    /// Bytes that were skipped, those of damaged frames included.
    pub resync_bytes: u64,
    /// Sections of unknown kind, frames of another format, and frames with KDI_FLAG_WORDS_DROPPED.
    pub unknown_kind: u64,
    pub format_skipped: u64,
    pub words_dropped: u64,
    /// Bytes of an unfinished frame at the end of the input.
    pub tail_bytes: u64,
    /// 1 if anything was lost, rejected, skipped as noise, cut short or wrongly timed.
    pub any_damage: u32,
    pub reserved: [u32; 1],
    /// Frames whose timestamp stood still, went back, or advanced by half a period or less.
    pub stuck_timestamps: u64,
    pub backward_timestamps: u64,
    pub early_timestamps: u64,
}

/// carry is where the decoder joins a frame that is split between reads, so it must outlive the
/// decoder. A frame longer than capacity is rejected as bad_length.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_decoder_init(
    decoder: Option<&mut kdi_decoder>,
    carry: *mut u8,
    capacity: usize,
) -> kdi_status {
    call(|| {
        require!(decoder);
        // SAFETY: a buffer comes with its size, and the caller gives this one up.
        decoder.init(unsafe { output(carry, capacity, "carry") }?, Unit::SOFTWARE)
    })
}

/// Gives the decoder the next read. The bytes must not change until kdi_decoder_next gives KDI_END.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_decoder_feed(
    decoder: Option<&mut kdi_decoder>,
    bytes: *const u8,
    size: usize,
) -> kdi_status {
    call(|| {
        require!(decoder);
        let feeder = Feeder::reveal_mut(&mut decoder.opaque)?;
        if feeder.finishing || !feeder.input.is_empty() {
            let remedy = "events are waiting: call kdi_decoder_next until it gives KDI_END";
            return Err(Failure::new(KDI_ERR_ORDER, remedy));
        }
        // SAFETY: a buffer comes with its size, and the caller keeps this one until it is used up.
        feeder.input = unsafe { input(bytes, size, "bytes") }?;
        Ok(())
    })
}

/// Says that the input has ended. Then take events again: the carry may still hold frames.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_decoder_finish(decoder: Option<&mut kdi_decoder>) -> kdi_status {
    call(|| {
        require!(decoder);
        Feeder::reveal_mut(&mut decoder.opaque)?.finishing = true;
        Ok(())
    })
}

/// The next event, with at most max_frames frames, or KDI_END. Its block lasts until the next call.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_decoder_next(
    decoder: Option<&mut kdi_decoder>,
    max_frames: usize,
    event: Option<&mut MaybeUninit<kdi_event>>,
) -> kdi_status {
    call(|| {
        require!(decoder, event);
        let feeder = Feeder::reveal_mut(&mut decoder.opaque)?;
        if max_frames == 0 {
            return Err(Failure::argument("max_frames", "is 0"));
        }
        match &feeder.decoder.decode(&mut feeder.input, max_frames) {
            Some(next) => describe(next, event),
            None if feeder.finishing => return feeder.finish(event),
            None => return Err(feeder.why_no_event()),
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_decoder_counters(
    decoder: Option<&kdi_decoder>,
    counters: Option<&mut MaybeUninit<kdi_counters>>,
) -> kdi_status {
    call(|| {
        require!(decoder, counters);
        let totals = decoder.get()?.counters();
        // SAFETY: every field is an integer, so zero is valid.
        let out = counters.write(unsafe { core::mem::zeroed() });
        out.any_damage = totals.any_damage().into();
        // Field by field, this would take twice the flash.
        let (from, to) = (
            ptr::from_ref(totals).cast::<u64>(),
            ptr::from_mut(out).cast::<u64>(),
        );
        for (index, &place) in COUNTER_PLACES.iter().enumerate() {
            // SAFETY: `Counters` is that many `u64`, and each place is that of a `u64` in `out`.
            unsafe { to.byte_add(place.into()).write(from.add(index).read()) };
        }
        Ok(())
    })
}

/// Where each `u64` of [`Counters`] lies in `kdi_counters`.
const COUNTER_PLACES: [u8; size_of::<Counters>() / 8] = {
    let mut places = [u8::MAX; _];
    macro_rules! place {
        ($($field:ident),+) => {
            $(places[offset_of!(Counters, $field) / 8] = offset_of!(kdi_counters, $field) as u8;)+
        };
    }
    place!(
        frames,
        lost_frames,
        rejected,
        oversized,
        resync_bytes,
        unknown_kind,
        format_skipped
    );
    place!(
        words_dropped,
        tail_bytes,
        stuck_timestamps,
        backward_timestamps,
        early_timestamps
    );
    let (first_reject, mut index) = (offset_of!(Counters, rejected) / 8, 0);
    while index < places.len() {
        if first_reject < index && index < first_reject + KDI_REJECT_REASONS {
            places[index] = places[index - 1] + 8;
        }
        assert!(places[index] != u8::MAX, "a counter has no place");
        index += 1;
    }
    places
};

type CoreDecoder = Decoder<&'static mut [u8], Unit>;

impl kdi_decoder {
    #[inline(never)]
    pub(crate) fn init(&mut self, carry: &'static mut [u8], crc: Unit) -> Result {
        let feeder = Feeder {
            decoder: Decoder::with_crc(carry, crc)?,
            input: &[],
            finishing: false,
        };
        feeder.hide_in(&mut self.opaque);
        Ok(())
    }

    pub(crate) fn get(&self) -> Result<&CoreDecoder> {
        Ok(&Feeder::reveal(&self.opaque)?.decoder)
    }

    pub(crate) fn get_mut(&mut self) -> Result<&mut CoreDecoder> {
        Ok(&mut Feeder::reveal_mut(&mut self.opaque)?.decoder)
    }
}

/// A decoder with what is left of its read, which a Rust caller would keep in a variable.
struct Feeder {
    decoder: CoreDecoder,
    input: &'static [u8],
    finishing: bool,
}

impl Feeder {
    /// Cold, so that the many calls of short reads do not pay for it.
    #[cold]
    fn finish(&mut self, event: &mut MaybeUninit<kdi_event>) -> Result {
        let Some(next) = &self.decoder.finish() else {
            self.finishing = self.decoder.is_paused();
            return Err(self.why_no_event());
        };
        describe(next, event);
        Ok(())
    }

    #[inline]
    fn why_no_event(&self) -> Failure {
        match self.decoder.is_paused() {
            true => Failure::TIMEOUT,
            false => Failure::END,
        }
    }
}

impl Hidden for Feeder {
    const TAG: u32 = u32::from_le_bytes(*b"kdec");
}

/// Firmware keeps it out of line, so that its stack is not added to the decoder's.
#[cfg_attr(not(feature = "host"), inline(never))]
fn describe(event: &Event, out: &mut MaybeUninit<kdi_event>) {
    // SAFETY: every field is an integer or a raw pointer, so zero is valid.
    let out = out.write(unsafe { core::mem::zeroed() });
    NoFrames.hide_in(&mut out.block.opaque);
    (out.r#type, out.offset, out.size) = match *event {
        Event::Frames(ref block) => {
            out.block.show(block);
            (KDI_EVENT_FRAMES, block.offset(), out.block.size as u64)
        }
        Event::Reject(reject) => {
            out.reason = reject_status(reject.reason);
            out.fault_offset = reject.offset;
            (KDI_EVENT_REJECT, reject.frame_offset, 0)
        }
        Event::Skipped { offset, bytes } => (KDI_EVENT_SKIPPED, offset, bytes),
        Event::UnknownFormat {
            offset,
            bytes,
            format,
        } => {
            out.format = format;
            (KDI_EVENT_UNKNOWN_FORMAT, offset, bytes)
        }
    };
}

#[inline]
pub(crate) fn breaks(continuity: Continuity) -> u32 {
    let bit = |is_set, bit| u32::from(is_set) * bit;
    bit(continuity.new_run, KDI_BREAK_NEW_RUN)
        | bit(continuity.cadence_changed, KDI_BREAK_CADENCE_CHANGED)
        | bit(continuity.backwards, KDI_BREAK_BACKWARDS)
        | bit(continuity.wrapped, KDI_BREAK_WRAPPED)
        | bit(continuity.early, KDI_BREAK_EARLY)
        | bit(continuity.words_dropped, KDI_BREAK_WORDS_DROPPED)
}
