//! A simulated instrument that emits real wire bytes, with faults on request.
//!
//! One seeded model serves the `sim` link, the udp and tcp [`Server`] and the stand-in driver.
//! [`SimOptions`] choose the board, and [`Truth`] says what it emits.

mod artifacts;
mod board;
mod faults;
mod firing;
mod firmware;
mod grid;
mod link;
mod options;
mod pins;
mod pipe;
mod playback;
mod render;
mod server;
mod truth;
mod truth_files;
mod ttl;
mod usb;
mod values;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::contract::{ErrorToken, Register, Stream};
use crate::link::{Link, LinkError};
use crate::threads::lock;
use board::Board;
use options::Speed;

pub use firmware::sign_grant;
pub use options::{SimOptions, SimOptionsError};
pub use pipe::Run;
pub use server::{Server, ServerError};
pub use truth::{TrueSpike, Truth, TtlEdge};
#[doc(hidden)]
pub use usb::UsbPort;

/// Opens the link `sim:OPTIONS`, on a board of its own.
pub(crate) fn open(options: &str) -> Result<impl Link + use<>, LinkError> {
    let bad_name = |error: SimOptionsError| LinkError::BadName(error.to_string());
    Ok(Simulator::new(options.parse().map_err(bad_name)?).link())
}

/// A simulated board. Clones share it, so a test keeps one while a host uses another.
#[derive(Clone)]
pub struct Simulator {
    state: Arc<Mutex<State>>,
    truth: Arc<Truth>,
}

struct State {
    board: Board,
    powered_on: Instant,
    skipped: Duration,
}

impl Simulator {
    /// Powers a board on.
    pub fn new(options: SimOptions) -> Self {
        let truth = Arc::new(Truth::new(&options));
        let state = State {
            board: Board::new(options, truth.clone()),
            powered_on: Instant::now(),
            skipped: Duration::ZERO,
        };
        let state = Arc::new(Mutex::new(state));
        Self { state, truth }
    }

    /// A new in-process link to this board.
    pub fn link(&self) -> impl Link + use<> {
        link::SimLink::new(self.clone())
    }

    /// What the board emits.
    pub fn truth(&self) -> &Truth {
        &self.truth
    }

    /// The board's account of every run of `stream` so far, oldest first.
    pub fn runs(&self, stream: Stream) -> Vec<Run> {
        self.lock().board.runs(stream)
    }

    /// A register's value, even one that a host can only write. `None` if the board lacks it.
    pub fn register(&self, register: Register) -> Option<u32> {
        self.lock().board.read(register).ok()
    }

    /// Whether a host holds the lease.
    pub fn is_claimed(&self) -> bool {
        self.lock().board.firmware.lease_holder.is_some()
    }

    /// The timestamp that a frame made now would get, before the 48-bit wrap, if a stream runs.
    pub fn timebase(&self) -> Option<u64> {
        self.lock().board.timebase()
    }

    /// The [`timebase`](Self::timebase) when the last `adio.dout` reached the pins.
    pub fn driven_at(&self) -> Option<u64> {
        self.lock().board.firmware.driven_at
    }

    /// Moves device time forward at once. With `speed=0`, nothing else moves it.
    pub fn advance(&self, time: Duration) {
        self.lock().skipped += time;
    }

    /// Passes no stream data for `time`, while the board goes on making frames.
    pub fn stall(&self, time: Duration) {
        let board = &mut self.lock().board;
        board.stalled_until = board.now.saturating_add(time);
    }

    /// Makes every later call fail, as if the cable had been pulled.
    pub fn unplug(&self) {
        self.lock().board.unplugged = true;
    }

    /// With `speed=max`, lets `time` pass on the device and returns true. A link that has a
    /// clock of its own calls this in place of waiting.
    #[doc(hidden)]
    pub fn skip(&self, time: Duration) -> bool {
        let mut state = self.lock();
        let is_virtual = state.board.options.speed == Speed::Max;
        if is_virtual {
            state.skipped += time;
        }
        is_virtual
    }

    /// The state, with the board brought up to the present.
    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        let elapsed = match state.board.options.speed {
            Speed::Times(factor) => state.powered_on.elapsed().mul_f64(factor),
            Speed::Max => Duration::ZERO,
        };
        let now = elapsed + state.skipped;
        state.board.advance(now);
        state
    }

    /// Reaches the board as a host does, which fails once it is unplugged.
    fn access<T>(
        &self,
        operation: impl FnOnce(&mut Board) -> Result<T, ErrorToken>,
    ) -> Result<T, LinkError> {
        let board = &mut self.lock().board;
        if board.unplugged {
            return Err(LinkError::Disconnected(
                "the simulator was unplugged".into(),
            ));
        }
        operation(board).map_err(|token| LinkError::Refused(token.name().into()))
    }
}
