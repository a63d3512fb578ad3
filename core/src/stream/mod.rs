//! The stream decoder. It turns reads of any size into verified frames, and reports all other bytes.
//!
//! An intact frame is delivered whatever happens to its neighbours. Take three frames of 136 bytes,
//! with one bit flipped in the second:
//!
//! ```text
//! bytes    0..136   Frames, with nothing lost
//! byte   136        Reject (crc_err). Its length may be wrong too, so its bytes are searched
//! bytes  136..272   Skipped, when the search finds the next magic
//! bytes  272..408   Frames, with 1 lost by the timestamps
//! ```

mod block;
mod continuity;
mod counters;
pub(crate) mod repeat;
mod scan;

use core::fmt;

pub use block::Block;
pub use continuity::{Continuity, Period};
pub use counters::Counters;
use scan::{Caller, Finding, Scanner, Step, Stretch};

use crate::frame::{Crc, Frame, Reject, SoftwareCrc, compact, wire};

/// The size of a host's carry buffer, and so the longest frame that it accepts. Today's longest is
/// 2,360 bytes. It is limited because each damaged length costs a CRC of up to this many bytes.
pub const HOST_CARRY_BYTES: usize = 256 * 1024;

/// The smallest carry, which holds the shortest frame.
pub const MIN_CARRY_BYTES: usize = wire::MIN_FRAME_BYTES;

/// A read of fewer frames than this is short.
const SHORT_READ_FRAMES: usize = 16;

/// What the decoder found next. Offsets count bytes from the start of the stream.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum Event<'a> {
    /// Verified frames.
    Frames(Block<'a>),
    /// A frame that breaks a rule. After `crc_err` and `bad_length` its length is in doubt, so its
    /// bytes are searched for other frames and then reported as skipped.
    Reject(Reject),
    /// Bytes that belong to no frame.
    Skipped {
        /// Where they begin.
        offset: u64,
        /// How many they are.
        bytes: u64,
    },
    /// A frame of a format other than 2.
    UnknownFormat {
        /// Where it begins.
        offset: u64,
        /// Its length, or 0 if its CRC fails. Then it may be a damaged frame instead, so its bytes
        /// are reported as skipped.
        bytes: u64,
        /// The format that it declares.
        format: u16,
    },
}

/// The carry buffer is shorter than [`MIN_CARRY_BYTES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct CarryTooSmall;

/// Decodes one stream. Frames are verified where they lie. One that is split between reads is
/// copied into the carry buffer `B`, and so are those that join its block from a short read.
#[derive(Clone)]
pub struct Decoder<B, C = SoftwareCrc> {
    carry: B,
    crc: C,
    state: State,
}

impl<B: AsMut<[u8]>> Decoder<B> {
    /// A decoder that accepts frames as long as `carry`. A longer one is rejected at once as
    /// `bad_length`, and counted as `oversized`.
    pub fn new(carry: B) -> Result<Self, CarryTooSmall> {
        Self::with_crc(carry, SoftwareCrc)
    }
}

impl<B: AsMut<[u8]>, C: Crc> Decoder<B, C> {
    /// Like [`new`](Decoder::new), for a chip with a CRC unit. Where the CPU has instructions for
    /// the job, as x86-64 does, those check the frames of a block after its first.
    #[inline]
    pub fn with_crc(mut carry: B, crc: C) -> Result<Self, CarryTooSmall> {
        if carry.as_mut().len() < MIN_CARRY_BYTES {
            return Err(CarryTooSmall);
        }
        Ok(Self {
            carry,
            crc,
            state: State::default(),
        })
    }

    /// Makes it as good as new, for input that begins `offset` bytes into a stream.
    pub fn restart_at(&mut self, offset: u64) {
        self.state = State::default();
        self.state.scanner.offset = offset;
    }

    /// Bounds the work of the calls that follow: the decoder pauses once it has examined `bytes`
    /// more bytes. `None` lifts the bound.
    ///
    /// Damaged bytes can be examined many times, and each step counts as at least 40 bytes. The
    /// bound may be exceeded by the carry's length, or by one block.
    #[inline]
    pub fn allow(&mut self, bytes: Option<usize>) {
        self.state.scanner.allowance = bytes;
    }

    /// Whether the allowance is spent. Decoding and finishing then give `None`, and lose nothing:
    /// [`allow`](Self::allow) more, and call again with what is left of the input.
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.state.scanner.allowance == Some(0)
    }

    /// The next event, with `input` advanced past what it used. Call it until it gives `None`:
    /// then all of `input` is used. A block has at most `max_frames` frames, and at least one.
    #[inline]
    pub fn decode<'event, 'input: 'event>(
        &'event mut self,
        input: &mut &'input [u8],
        max_frames: usize,
    ) -> Option<Event<'event>> {
        self.decode_with(input, at_most(max_frames))
    }

    /// Like [`decode`](Self::decode), but `room` sees each block's first frame and says how many
    /// frames to take at most. If it says 0 the result is `None`, and the same frame comes again
    /// from the next call, which must be given what is left of `input`.
    #[inline]
    pub fn decode_with<'event, 'input: 'event>(
        &'event mut self,
        input: &mut &'input [u8],
        room: impl FnMut(Frame, Continuity) -> usize,
    ) -> Option<Event<'event>> {
        let (state, carry) = (&mut self.state, self.carry.as_mut());
        // Most short reads only add to the carry, which need not cost a call of the scanner.
        if !compact::FIRMWARE && state.held < state.needed {
            state.top_up(carry, input)?;
        }
        let (room, crc) = (&mut by_reference(room), &mut self.crc);
        state.next(carry, input, false, room, crc)
    }

    /// The next event after the input has ended. The carry may still hold frames, behind a damaged
    /// length. Call it until it gives `None`: then the carry is empty, and the decoder can take a
    /// restarted stream. Each block has one frame.
    pub fn finish(&mut self) -> Option<Event<'_>> {
        self.finish_with(at_most(1))
    }

    /// Like [`finish`](Self::finish), with the `room` of [`decode_with`](Self::decode_with).
    pub fn finish_with(
        &mut self,
        room: impl FnMut(Frame, Continuity) -> usize,
    ) -> Option<Event<'_>> {
        let (carry, crc) = (self.carry.as_mut(), &mut self.crc);
        self.state
            .next(carry, &mut &[][..], true, &mut by_reference(room), crc)
    }

    /// The totals so far.
    #[inline]
    pub fn counters(&self) -> &Counters {
        &self.state.scanner.counters
    }

    /// The declared and the measured period, once a frame has declared one.
    #[inline]
    pub fn period(&self) -> Option<Period> {
        self.state.scanner.tracker.period()
    }
}

/// Room for that many frames, and at least one. Its callers share one type, so firmware inlines it.
#[inline]
fn at_most(frames: usize) -> impl FnMut(Frame, Continuity) -> usize {
    move |_, _| frames.max(1)
}

/// Copying a `Continuity` that was just written stalls the CPU, and most callers never read it.
#[inline]
fn by_reference(
    mut room: impl FnMut(Frame, Continuity) -> usize,
) -> impl FnMut(Frame, &Continuity) -> usize {
    move |frame, continuity| room(frame, *continuity)
}

#[derive(Clone, Debug, Default)]
struct State {
    scanner: Scanner,
    /// The undecided bytes are `carry[start..start + held]`, and then the input.
    start: usize,
    held: usize,
    /// What `held` must reach before the scanner can decide.
    needed: usize,
}

impl State {
    /// `ended` says that no bytes will follow, and then `input` is empty.
    fn next<'event, 'input: 'event>(
        &mut self,
        carry: &'event mut [u8],
        input: &mut &'input [u8],
        ended: bool,
        room: &mut dyn FnMut(Frame, &Continuity) -> usize,
        crc: &mut dyn Crc,
    ) -> Option<Event<'event>> {
        let mut caller = Caller {
            room,
            crc,
            joinable: &[],
        };
        loop {
            if self.scanner.allowance == Some(0) {
                return None;
            }
            if self.held < self.needed && !ended {
                self.top_up(carry, input)?;
            }
            let (start, mut held, unread) = (self.start, self.held, *input);
            let offset = self.scanner.offset;
            if !compact::FIRMWARE {
                caller.joinable = self.joinable(carry, unread);
            }
            let window = undecided(carry, start, held, unread);
            let step = match window.is_empty() {
                true if ended => Step::Found(Stretch::Noise, 0, Finding::EndOfNoise),
                true => return None,
                false => self.scanner.step(window, carry.len(), ended, &mut caller),
            };
            match step {
                Step::Declined => return None,
                Step::Need(needed) => self.needed = needed,
                Step::Found(stretch, bytes, finding) => {
                    let found = if compact::FIRMWARE || bytes <= window.len() {
                        wire::span(window, 0, bytes)
                    } else {
                        (self.needed, held) = (bytes, bytes);
                        self.top_up(carry, input)?;
                        wire::span(carry, start, bytes)
                    };
                    let done = self.scanner.pass(stretch, found, &finding);
                    match held {
                        0 => {
                            *input = wire::tail(unread, bytes);
                            self.keep(carry, bytes - done);
                        }
                        _ => self.release(done),
                    }
                    if !matches!(finding, Finding::Nothing) {
                        let found = wire::span(undecided(carry, start, held, unread), 0, bytes);
                        return self.scanner.report(finding, offset, found);
                    }
                }
            }
        }
    }

    /// The input that may be copied after a frame in the carry, so that a short read makes one block
    /// and not two. The copy costs less than a second pass over channel-major output.
    #[inline]
    fn joinable<'a>(&self, carry: &[u8], input: &'a [u8]) -> &'a [u8] {
        let spare = carry.len() - self.start - self.held;
        match input.len() / SHORT_READ_FRAMES < self.held {
            true => input.get(..spare).unwrap_or(input),
            false => &[],
        }
    }

    /// Moves input to the carry until it holds what is needed; `None` if the input ends first.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    fn top_up(&mut self, carry: &mut [u8], input: &mut &[u8]) -> Option<()> {
        if self.start + self.needed > carry.len() {
            compact::move_to_front(carry.get_mut(..self.start + self.held)?, self.start);
            self.start = 0;
        }
        let (moved, rest) = input.split_at_checked(input.len().min(self.needed - self.held))?;
        let place = carry.get_mut(self.start + self.held..)?;
        // The copy comes last, so that few values must outlive its call.
        (self.held, *input) = (self.held + moved.len(), rest);
        compact::copy(moved, place)?;
        (self.held == self.needed).then_some(())
    }

    /// A frame's last `bytes` may also begin the next magic. They go to the empty carry, so that the
    /// caller's input can still move past the whole frame.
    #[inline]
    fn keep(&mut self, carry: &mut [u8], bytes: usize) {
        wire::put(carry, 0, wire::MAGIC);
        self.held = bytes;
    }

    #[inline]
    fn release(&mut self, bytes: usize) {
        self.held -= bytes;
        self.start = if self.held == 0 {
            0
        } else {
            self.start + bytes
        };
        self.needed = 0;
    }
}

/// The bytes to judge next: those that the carry holds, if any, else the input.
#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline)]
fn undecided<'a>(carry: &'a [u8], start: usize, held: usize, input: &'a [u8]) -> &'a [u8] {
    match held {
        0 => input,
        _ => wire::span(carry, start, held),
    }
}

impl<B, C> fmt::Debug for Decoder<B, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder")
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}

#[cfg(all(feature = "defmt", target_os = "none"))]
impl<B, C> defmt::Format for Decoder<B, C> {
    fn format(&self, f: defmt::Formatter<'_>) {
        let Scanner {
            offset, counters, ..
        } = &self.state.scanner;
        defmt::write!(f, "Decoder(at byte {=u64}, {})", *offset, counters);
    }
}

impl fmt::Display for CarryTooSmall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the carry buffer must hold the longest frame, and at least {MIN_CARRY_BYTES} bytes"
        )
    }
}

impl core::error::Error for CarryTooSmall {}
