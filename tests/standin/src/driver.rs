//! The boards behind the library, and the rules that the real driver has for their use.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use kdi::link::{Link, LinkError};
use kdi::sim::{Simulator, UsbPort};

use crate::settings::Settings;
use crate::timing;

/// What the caller holds as a pointer. It is only ever compared, so a stale one is harmless.
pub type Token = usize;

/// FrontPanel's error codes.
#[derive(Clone, Copy)]
pub enum Failure {
    Failed = -1,
    CommunicationError = -5,
    InvalidBitstream = -6,
    DeviceNotOpen = -8,
    InvalidEndpoint = -9,
    UnsupportedFeature = -15,
    InvalidParameter = -20,
    FrontPanelNotEnabled = -26,
}

/// What a token names.
#[derive(Clone, Copy)]
#[repr(usize)]
pub enum Via {
    Handle,
    #[allow(dead_code, reason = "5.x has no data port")]
    Port,
}

pub struct Driver {
    settings: Settings,
    pub boards: Vec<Board>,
}

pub struct Board {
    pub simulator: Simulator,
    pub serial: String,
    /// `None` until the board has a bitstream.
    usb: Option<UsbPort>,
    /// By [`Via`], or 0 while the board is closed.
    tokens: [Token; 2],
    in_transfer: bool,
    /// The host's copies, which only an update exchanges with the board.
    pub wire_ins: [u32; 32],
    pub wire_outs: [u32; 32],
}

static DRIVER: Mutex<Option<Driver>> = Mutex::new(None);

fn new_token() -> Token {
    static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
    NEXT.fetch_add(0x10, Relaxed)
}

/// Replaces every board. Bad options leave none, and are explained on stderr.
pub fn set_up(options: &str) -> Result<(), Failure> {
    let driver = Driver::new(options);
    let result = driver.as_ref().map(drop).ok_or(Failure::InvalidParameter);
    *DRIVER.lock().unwrap_or_else(PoisonError::into_inner) = driver;
    result
}

pub fn with_driver<T>(
    action: impl FnOnce(&mut Driver) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let mut driver = DRIVER.lock().unwrap_or_else(PoisonError::into_inner);
    if driver.is_none() {
        *driver = Driver::new(&std::env::var("KDI_STANDIN").unwrap_or_default());
    }
    action(driver.as_mut().ok_or(Failure::Failed)?)
}

pub fn with_board<T>(
    via: Via,
    token: Token,
    action: impl FnOnce(&mut Board) -> Result<T, Failure>,
) -> Result<T, Failure> {
    with_driver(|driver| {
        let index = driver.find_idle(via, token)?;
        action(&mut driver.boards[index])
    })
}

/// One USB round trip. The board sees it at once, and the caller gets the result after `time`.
pub fn transfer<T>(
    via: Via,
    token: Token,
    time: Duration,
    action: impl FnOnce(&mut UsbPort, [u32; 32], &mut [u32; 32]) -> Result<T, LinkError>,
) -> Result<T, Failure> {
    let (start, cpu) = (Instant::now(), timing::thread_cpu_nanos());
    let (result, must_wait) = with_driver(|driver| {
        let index = driver.find_idle(via, token)?;
        let board = &mut driver.boards[index];
        let usb = board.usb.as_mut().ok_or(Failure::FrontPanelNotEnabled)?;
        let result = action(usb, board.wire_ins, &mut board.wire_outs);
        board.in_transfer = !board.simulator.skip(time) && driver.settings.timed;
        Ok((result, board.in_transfer))
    })?;
    if must_wait {
        timing::wait_until(start + time);
        with_driver(|driver| {
            let index = driver.find(via, token)?;
            driver.boards[index].in_transfer = false;
            Ok(())
        })?;
    }
    timing::ROUND_TRIPS.fetch_add(1, Relaxed);
    timing::OWN_CPU_NANOS.fetch_add(timing::thread_cpu_nanos() - cpu, Relaxed);
    result.or(Err(Failure::CommunicationError))
}

impl Driver {
    fn new(options: &str) -> Option<Self> {
        let build = || {
            let settings = Settings::parse(options)?;
            let boards = (0..settings.boards.into())
                .map(|index| Board::power_on(&settings, index, false))
                .collect::<Result<_, String>>()?;
            Ok(Self { settings, boards })
        };
        let explain = |why: &String| eprintln!("kdi stand-in driver: {why}");
        build().inspect_err(explain).ok()
    }

    fn find(&self, via: Via, token: Token) -> Result<usize, Failure> {
        let holds = |board: &Board| token != 0 && board.tokens[via as usize] == token;
        self.boards
            .iter()
            .position(holds)
            .ok_or(Failure::DeviceNotOpen)
    }

    /// Calls on one device must not overlap. The real driver may not say so; this one fails them.
    fn find_idle(&self, via: Via, token: Token) -> Result<usize, Failure> {
        let index = self.find(via, token)?;
        if self.boards[index].in_transfer {
            return Err(Failure::Failed);
        }
        Ok(index)
    }

    /// An empty serial is the first board. A board has one holder at a time.
    pub fn open(&mut self, serial: &[u8]) -> Result<Token, Failure> {
        let board = (self.boards.iter_mut())
            .find(|board| serial.is_empty() || board.serial.as_bytes() == serial)
            .filter(|board| !self.settings.busy && board.tokens == [0; 2])
            .ok_or(Failure::Failed)?;
        board.tokens = [new_token(), new_token()];
        (board.wire_ins, board.wire_outs) = ([0; 32], [0; 32]);
        Ok(board.tokens[Via::Handle as usize])
    }

    /// The board keeps running: its run bits outlive the host.
    pub fn close(&mut self, handle: Token) -> Result<(), Failure> {
        let index = self.find_idle(Via::Handle, handle)?;
        self.boards[index].tokens = [0; 2];
        if self.settings.report {
            let (trips, cpu) = (
                timing::ROUND_TRIPS.load(Relaxed),
                timing::OWN_CPU_NANOS.load(Relaxed),
            );
            eprintln!("kdi stand-in driver: round_trips={trips} own_cpu_ns={cpu}");
        }
        Ok(())
    }

    /// Any bitstream gives a fresh simulator, and retires the data port.
    pub fn configure(&mut self, handle: Token, bytes: usize) -> Result<(), Failure> {
        let index = self.find_idle(Via::Handle, handle)?;
        if bytes == 0 {
            return Err(Failure::InvalidBitstream);
        }
        timing::BITSTREAM_BYTES.fetch_add(bytes as u64, Relaxed);
        self.boards[index] = Board {
            tokens: [handle, new_token()],
            ..Board::power_on(&self.settings, index, true).or(Err(Failure::Failed))?
        };
        Ok(())
    }
}

impl Board {
    fn power_on(settings: &Settings, index: usize, flashed: bool) -> Result<Self, String> {
        let simulator = Simulator::new(settings.options(index, flashed)?);
        Ok(Self {
            serial: simulator.link().serial().unwrap_or_default(),
            usb: (flashed || !settings.blank).then(|| UsbPort::new(&simulator)),
            simulator,
            tokens: [0; 2],
            in_transfer: false,
            wire_ins: [0; 32],
            wire_outs: [0; 32],
        })
    }

    pub fn data_port(&self) -> Result<Token, Failure> {
        let port = self.usb.as_ref().map(|_| self.tokens[Via::Port as usize]);
        port.ok_or(Failure::FrontPanelNotEnabled)
    }
}
