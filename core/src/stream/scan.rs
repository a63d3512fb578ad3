//! Decides what the bytes at the front of the stream are. A decision never rests on more bytes
//! than it asked for, which is why the result cannot depend on the reads.

use core::mem;

use self::Stretch::{Noise, Proven, Tail};
use super::continuity::Tracker;
use super::repeat::Repeats;
use super::{Block, Continuity, Counters, Event};
use crate::crc::{self, Crc, RESIDUE};
use crate::frame::compact::{FIRMWARE, JOINS_BLOCKS, add};
use crate::frame::validate::{self, Fault};
use crate::frame::wire::{self, header};
use crate::frame::{Flags, Frame, RejectReason};

/// Few enough to be still in cache when they are extracted, and enough for channel-major output to
/// fill whole cache lines.
const BLOCK_FRAMES: usize = 128;

/// What a step needs from the decoder's caller.
pub(super) struct Caller<'a> {
    /// How many frames it takes, given the first of them.
    pub(super) room: &'a mut dyn FnMut(Frame, &Continuity) -> usize,
    pub(super) crc: &'a mut dyn Crc,
    /// Bytes after the window that a block may take in.
    pub(super) joinable: &'a [u8],
}

pub(super) enum Step {
    /// The caller has no room for the frame that comes next.
    Declined,
    /// Nothing can be decided with fewer bytes than this.
    Need(usize),
    /// What this many bytes are.
    Found(Stretch, usize, Finding),
}

/// An event without its place in the stream.
#[derive(Clone, Copy)]
pub(super) enum Finding {
    Nothing,
    /// The noise before this place has ended.
    EndOfNoise,
    Frames {
        frame_bytes: usize,
        len: usize,
        continuity: Continuity,
    },
    Fault(Fault),
    UnknownFormat {
        format: u16,
        proven_bytes: usize,
    },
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
    /// How many of the undecided bytes also ended the last frame: see `pass`.
    shared: usize,
    /// How far `give_up` has searched the last window of the input.
    searched: usize,
    pub(super) tracker: Tracker,
    /// The bytes that may still be examined, if there is a limit.
    pub(super) allowance: Option<usize>,
}

impl Scanner {
    /// `window` is not empty, and no frame longer than `capacity` is accepted. Apart from a block,
    /// one step examines no more than that. `ended` says that no bytes follow the window.
    #[inline]
    pub(super) fn step(
        &mut self,
        window: &[u8],
        capacity: usize,
        ended: bool,
        caller: &mut Caller,
    ) -> Step {
        let mut examined = next_anchor(window.get(..capacity).unwrap_or(window));
        let step = if examined > 0 {
            Step::Found(Noise, examined, Finding::Nothing)
        } else if self.skipped > 0 {
            match window.len() < wire::MAGIC.len() && !ended {
                true => Step::Need(wire::MAGIC.len()),
                false => Step::Found(Noise, 0, Finding::EndOfNoise),
            }
        } else {
            match validate::claimed_bytes(window).map(usize::from) {
                Some(claimed) if claimed <= capacity => match window.get(..claimed) {
                    Some(frame) => {
                        examined = claimed;
                        self.judge(frame, window, caller)
                    }
                    None if ended => {
                        examined = window.len();
                        self.give_up(window, caller.crc)
                    }
                    None => Step::Need(claimed),
                },
                claimed => {
                    add(&mut self.counters.oversized, claimed.is_some().into());
                    Step::Found(Noise, wire::MAGIC.len(), Finding::Fault(Fault::BAD_LENGTH))
                }
            }
        };
        if let Some(allowance) = &mut self.allowance {
            if let (true, Step::Found(_, bytes, _)) = (JOINS_BLOCKS, &step) {
                examined = examined.max(*bytes);
            }
            *allowance = allowance.saturating_sub(examined.max(wire::MIN_FRAME_BYTES));
        }
        step
    }

    /// Decides on a `window` whose frame is longer than the rest of the input. If a whole frame lies
    /// inside it, its length was damaged; otherwise it was cut short. Each call tries one magic.
    fn give_up(&mut self, window: &[u8], crc: &mut dyn Crc) -> Step {
        self.searched += 1 + next_anchor(wire::tail(window, self.searched + 1));
        let rest = wire::tail(window, self.searched);
        let frame = validate::claimed_bytes(rest).and_then(|claimed| rest.get(..claimed.get()));
        match frame {
            Some(frame) if crc.checksum(frame) == RESIDUE => {
                Step::Found(Noise, self.searched, Finding::Fault(Fault::BAD_LENGTH))
            }
            _ if rest.is_empty() => Step::Found(Tail, window.len(), Finding::Nothing),
            _ => Step::Need(0),
        }
    }

    /// Accounts for `bytes` that were found, and says how many of them can be dropped.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(super) fn pass(&mut self, stretch: Stretch, bytes: &[u8], finding: &Finding) -> usize {
        let unshared = bytes.len() - mem::take(&mut self.shared);
        match stretch {
            // A frame that is cut inside its CRC can be completed by the next one's magic, so an
            // end that could begin a magic is looked at again.
            Proven => self.shared = wire::anchor_bytes_at_end(bytes),
            Noise => {
                add(&mut self.skipped, unshared);
                add(&mut self.counters.resync_bytes, unshared);
            }
            Tail => add(&mut self.counters.tail_bytes, unshared),
        }
        if unshared > 0 {
            self.tracker.is_interrupted = !matches!(finding, Finding::Frames { .. });
        }
        let done = bytes.len() - self.shared;
        add(&mut self.offset, done);
        self.searched = 0;
        done
    }

    /// Counts a finding in `bytes`, which begin at `offset`, and makes its event.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(super) fn report<'a>(
        &mut self,
        finding: Finding,
        offset: u64,
        bytes: &'a [u8],
    ) -> Option<Event<'a>> {
        match finding {
            Finding::Nothing => None,
            Finding::EndOfNoise => {
                let bytes = mem::take(&mut self.skipped);
                let offset = offset - bytes;
                (bytes > 0).then_some(Event::Skipped { offset, bytes })
            }
            Finding::Frames {
                frame_bytes,
                len,
                continuity,
            } => Some(Event::Frames(Block {
                bytes,
                frame_bytes,
                len,
                offset,
                continuity,
            })),
            Finding::Fault(fault) => {
                if let Some(count) = self.counters.rejected.get_mut(fault.0 as usize) {
                    add(count, 1);
                }
                Some(Event::Reject(fault.in_frame_at(offset)))
            }
            Finding::UnknownFormat {
                format,
                proven_bytes,
            } => {
                add(&mut self.counters.format_skipped, 1);
                Some(Event::UnknownFormat {
                    offset,
                    bytes: proven_bytes as u64,
                    format,
                })
            }
        }
    }

    /// Where a frame's length is in doubt, only its start is passed over, as noise.
    #[inline]
    fn judge(&mut self, claimed: &[u8], window: &[u8], caller: &mut Caller) -> Step {
        let format = wire::u16_at(claimed, header::FORMAT);
        let unknown_format = |proven_bytes| Finding::UnknownFormat {
            format,
            proven_bytes,
        };
        let crc_error = caller.crc.checksum(claimed) ^ RESIDUE;
        if crc_error != 0 {
            let finding = match may_have_another_trailer(claimed, format, crc_error) {
                true => unknown_format(0),
                false => Finding::Fault(Fault::bad_crc(claimed)),
            };
            return Step::Found(Noise, wire::MAGIC.len(), finding);
        }
        if format != wire::FORMAT {
            return Step::Found(Proven, claimed.len(), unknown_format(claimed.len()));
        }
        match validate::check_structure(claimed) {
            Ok(()) => self.deliver(Frame::already_validated(claimed), window, caller),
            Err(fault) => Step::Found(Proven, claimed.len(), Finding::Fault(fault)),
        }
    }

    #[inline]
    fn deliver(&mut self, first: Frame, window: &[u8], caller: &mut Caller) -> Step {
        let frame_bytes = first.bytes().len();
        let (cadence, unknown_kinds) = first.cadence_and_unknown_kinds();
        let fields = first.header();
        let Some(arrival) = self.tracker.relate(&fields, cadence) else {
            let fault = Fault(RejectReason::FirstOfRunDup, header::FLAGS);
            return Step::Found(Proven, frame_bytes, Finding::Fault(fault));
        };
        let max_frames = (caller.room)(first, &arrival.continuity);
        if max_frames == 0 {
            return Step::Declined;
        }
        self.tracker
            .admit(&fields, cadence, &arrival, &mut self.counters);

        let mut len = 1;
        let following = match wire::tail(window, frame_bytes) {
            [] if !FIRMWARE => caller.joinable,
            following => following,
        };
        if JOINS_BLOCKS
            && let Some(cadence) = cadence
            && max_frames > 1
            && following.len() >= frame_bytes
            && fields.flags == Flags::NONE
        {
            let repeats = Repeats {
                first,
                following,
                limit: max_frames.min(BLOCK_FRAMES) - 1,
                one_period: cadence.one_period(),
            };
            let count = repeats.count(caller.crc);
            if let Some(before_last) = count.checked_sub(1) {
                let last = wire::u64_at(following, before_last * frame_bytes + header::TIMESTAMP);
                self.tracker.advance_to(last, count);
                len += count;
            }
        }

        add(&mut self.counters.frames, len);
        add(&mut self.counters.unknown_kind, unknown_kinds * len);
        let finding = Finding::Frames {
            frame_bytes,
            len,
            continuity: arrival.continuity,
        };
        Step::Found(Proven, len * frame_bytes, finding)
    }
}

/// Whether a frame whose CRC is off by `crc_error` can be counted as one of a future format, which
/// need not end in this CRC. Not if another frame might begin inside it, and not if it is a format
/// 2 frame with only that field damaged.
fn may_have_another_trailer(claimed: &[u8], format: u16, crc_error: u32) -> bool {
    let from_format = wire::tail(claimed, header::FORMAT);
    format != wire::FORMAT
        && next_anchor(from_format) == from_format.len()
        && crc::effect_of_flip(format ^ wire::FORMAT, from_format.len()) != crc_error
}

/// Where the first magic begins, even one that the end of `bytes` cuts short; else their length.
#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline)]
fn next_anchor(bytes: &[u8]) -> usize {
    let mut rest = bytes;
    while let [_, after @ ..] = rest
        && !wire::begins_like_anchor(rest)
    {
        rest = after;
        #[cfg(feature = "std")]
        {
            let found = memchr::memchr(wire::MAGIC[0], rest);
            rest = wire::tail(rest, found.unwrap_or(rest.len()));
        }
    }
    bytes.len() - rest.len()
}
