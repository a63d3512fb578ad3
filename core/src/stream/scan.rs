//! Decides what the bytes at the front of the stream are. A decision never rests on more bytes
//! than it asked for, which is why the result cannot depend on the reads.

use core::mem;

use self::Stretch::{Noise, Proven, Tail};
use super::continuity::Tracker;
use super::repeat::Repeats;
use super::{Block, Continuity, Counters, Event};
use crate::crc;
use crate::frame::compact::FIRMWARE;
use crate::frame::wire::{self, header};
use crate::frame::{Flags, Frame, ParseError, Reject, RejectReason, validate};

/// Few enough to be still in cache when they are extracted, and enough for channel-major output to
/// fill whole cache lines.
const BLOCK_FRAMES: usize = 128;

/// How many frames the caller takes, given the first of them.
pub(super) type Room<'a> = &'a mut dyn FnMut(Frame, Continuity) -> usize;

pub(super) enum Step {
    /// The caller has no room for the frame that comes next.
    Declined,
    /// Nothing can be decided with fewer bytes than this.
    Need(usize),
    /// What this many bytes are. A block in the event has yet to be given them.
    Found(Stretch, usize, Option<Event<'static>>),
}

#[derive(Clone, Copy)]
pub(super) enum Stretch {
    /// Frames whose CRC proves their length. Their samples may contain the magic, so they are not
    /// searched.
    Proven,
    Noise,
    /// A frame that the end of the input cut short.
    Tail,
}

#[derive(Clone, Debug, Default)]
#[repr(C)] // With the totals first, firmware clears them in place and links no `memcpy`.
pub(super) struct Scanner {
    pub(super) counters: Counters,
    /// Where the undecided bytes begin in the stream.
    pub(super) offset: u64,
    /// The bytes passed over just before `offset`, and not yet reported.
    skipped: u64,
    /// How many of the undecided bytes are the end of the last frame too.
    shared: usize,
    tracker: Tracker,
}

impl Scanner {
    /// `window` is not empty, and no frame longer than `capacity` is accepted.
    #[inline]
    pub(super) fn step(&mut self, window: &[u8], capacity: usize, room: Room) -> Step {
        let noise = next_anchor(window);
        if noise > 0 {
            return Step::Found(Noise, noise, None);
        }
        if self.skipped > 0 {
            return match window.len() < wire::MAGIC.len() {
                true => Step::Need(wire::MAGIC.len()),
                false => Step::Found(Noise, 0, self.report_skipped()),
            };
        }
        match validate::claimed(window) {
            Ok(claimed) if claimed.len() <= capacity => self.judge(claimed, window, room),
            Err(ParseError::Incomplete { needed }) if needed <= capacity => Step::Need(needed),
            refusal => {
                self.counters.oversized +=
                    u64::from(!matches!(refusal, Err(ParseError::Rejected(_))));
                self.reject(validate::bad_length(), Noise, wire::MAGIC.len())
            }
        }
    }

    /// Settles a `window` that needs more bytes than will ever come. If a whole frame lies inside
    /// it, its length was false; otherwise it is a frame cut short.
    pub(super) fn give_up(&mut self, window: &[u8]) -> Step {
        if self.skipped > 0 {
            return Step::Found(Noise, 0, self.report_skipped());
        }
        let mut at = 0;
        while at < window.len() {
            at += 1 + next_anchor(wire::tail(window, at + 1));
            if validate::claimed(wire::tail(window, at)).is_ok_and(|frame| crc::holds(&[frame])) {
                return self.reject(validate::bad_length(), Noise, at);
            }
        }
        Step::Found(Tail, window.len(), None)
    }

    /// Accounts for `bytes` that were found, and says how many of them are done with.
    #[inline]
    pub(super) fn pass(&mut self, stretch: Stretch, bytes: &[u8]) -> usize {
        let unshared = (bytes.len() - mem::take(&mut self.shared)) as u64;
        match stretch {
            // A frame that is cut inside its CRC can be completed by the next one's magic, so an
            // end that could begin a magic is looked at again.
            Proven => self.shared = wire::anchor_bytes_at_end(bytes),
            Noise => {
                self.skipped += unshared;
                self.counters.resync_bytes += unshared;
            }
            Tail => self.counters.tail_bytes += unshared,
        }
        let done = bytes.len() - self.shared;
        self.offset += done as u64;
        done
    }

    pub(super) fn report_skipped(&mut self) -> Option<Event<'static>> {
        let bytes = mem::take(&mut self.skipped);
        (bytes > 0).then(|| Event::Skipped {
            offset: self.offset - bytes,
            bytes,
        })
    }

    #[inline]
    fn judge(&mut self, claimed: &[u8], window: &[u8], room: Room) -> Step {
        match validate::check(claimed) {
            Ok(()) => self.deliver(Frame::already_validated(claimed), window, room),
            Err(ParseError::Rejected(reject)) if reject.reason != RejectReason::CrcErr => {
                self.reject(reject, Proven, claimed.len())
            }
            Err(ParseError::Rejected(reject)) if !may_have_another_trailer(claimed) => {
                self.reject(reject, Noise, wire::MAGIC.len())
            }
            Err(error) => {
                let is_proven = matches!(error, ParseError::UnknownFormat { .. });
                self.counters.format_skipped += 1;
                let event = Some(Event::UnknownFormat {
                    offset: self.offset,
                    bytes: if is_proven { claimed.len() as u64 } else { 0 },
                    format: wire::u16_at(claimed, header::FORMAT),
                });
                match is_proven {
                    true => Step::Found(Proven, claimed.len(), event),
                    false => Step::Found(Noise, wire::MAGIC.len(), event),
                }
            }
        }
    }

    #[inline]
    fn deliver(&mut self, first: Frame, window: &[u8], room: Room) -> Step {
        let frame_bytes = first.bytes().len();
        let cadence = first.cadence();
        let mut tracker = self.tracker;
        let Some(continuity) = tracker.admit(&first, cadence) else {
            let reject = RejectReason::FirstOfRunDup.at(header::FLAGS);
            return self.reject(reject, Proven, frame_bytes);
        };

        let max_frames = room(first, continuity);
        if max_frames == 0 {
            return Step::Declined;
        }
        self.tracker = tracker;

        let mut len = 1;
        let following = wire::tail(window, frame_bytes);
        // Where the CRC is a table walk, the fast path would cost more flash than its time is worth.
        if !FIRMWARE
            && let Some(cadence) = cadence
            && max_frames > 1
            && following.len() >= frame_bytes
            && first.header().flags == Flags::NONE
        {
            let limit = max_frames.min(BLOCK_FRAMES) - 1;
            len += Repeats {
                first,
                following,
                limit,
                one_period: cadence.one_period(),
            }
            .count();
            let last = wire::tail(window, (len - 1) * frame_bytes);
            self.tracker
                .advance_to(wire::u64_at(last, header::TIMESTAMP));
        }

        let unknown = first
            .sections()
            .filter(|section| section.kind().name().is_none())
            .count();
        let counters = &mut self.counters;
        counters.frames += len as u64;
        counters.unknown_kind += (unknown * len) as u64;
        counters.words_dropped += u64::from(continuity.words_dropped);
        counters.lost_frames = counters.lost_frames.saturating_add(continuity.lost);
        let block = Block {
            bytes: &[],
            frame_bytes,
            len,
            offset: self.offset,
            continuity,
        };
        Step::Found(Proven, len * frame_bytes, Some(Event::Frames(block)))
    }

    /// Where a rejected frame's length is in doubt, only its start is passed over, as noise.
    fn reject(&mut self, reject: Reject, stretch: Stretch, bytes: usize) -> Step {
        if let Some(count) = self.counters.rejected.get_mut(reject.reason as usize) {
            *count += 1;
        }
        let reject = Reject {
            frame_offset: self.offset,
            offset: self.offset + reject.offset,
            ..reject
        };
        Step::Found(stretch, bytes, Some(Event::Reject(reject)))
    }
}

/// Whether a frame whose CRC fails can be counted as one of a future format, which need not
/// end in this CRC. Not if another frame might begin inside it, and not if it is a format 2 frame
/// with only that field damaged.
fn may_have_another_trailer(claimed: &[u8]) -> bool {
    let inside = wire::tail(claimed, wire::MAGIC.len());
    let after_format = wire::tail(claimed, header::FLAGS);
    wire::u16_at(claimed, header::FORMAT) != wire::FORMAT
        && next_anchor(inside) == inside.len()
        && !crc::holds(&[&wire::MAGIC, &wire::FORMAT.to_le_bytes(), after_format])
}

/// Where the first magic begins, even one that the end of `bytes` cuts short; else their length.
#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline)]
fn next_anchor(bytes: &[u8]) -> usize {
    let mut at = 0;
    while !wire::begins_like_anchor(wire::tail(bytes, at)) {
        let rest = wire::tail(bytes, at + 1);
        #[cfg(feature = "std")]
        let found = memchr::memchr(wire::MAGIC[0], rest);
        #[cfg(not(feature = "std"))]
        let found = rest.iter().position(|&byte| byte == wire::MAGIC[0]);
        at += 1 + found.unwrap_or(rest.len());
    }
    at
}
