//! The gateware: registers and streams, with time passed in.

use std::sync::Arc;
use std::time::Duration;

use super::SimOptions;
use super::artifacts::LaneFaults;
use super::firmware::Firmware;
use super::pipe::{Pipe, Production, Run};
use super::render::Content;
use super::truth::Truth;
use crate::contract::{Access, Capability, ErrorToken, Rate, Register, Stream, StreamStatus};
use crate::frame::{Cadence, Header, TICKS_PER_SECOND};

const DIGITAL_CADENCE: Cadence = Cadence::new(10_000, 3).unwrap();

pub struct Board {
    pub options: SimOptions,
    pub firmware: Firmware,
    pub now: Duration,
    pub unplugged: bool,
    pub stalled_until: Duration,
    truth: Arc<Truth>,
    written: [u32; Register::COUNT],
    rate: Option<Rate>,
    engine_is_inherited: bool,
    run_id: u16,
    /// When the timebase last restarted, which it does when a stream starts alone.
    epoch: Duration,
    pipes: [Option<Pipe>; Stream::COUNT],
    finished: [Vec<Run>; Stream::COUNT],
}

impl Board {
    pub fn new(options: SimOptions, truth: Arc<Truth>) -> Self {
        let mut board = Self {
            firmware: Firmware::default(),
            now: Duration::ZERO,
            unplugged: false,
            stalled_until: Duration::ZERO,
            truth,
            written: [0; _],
            rate: (!options.has(Capability::RateControl)).then_some(Rate::DEFAULT),
            engine_is_inherited: false,
            run_id: 0,
            epoch: Duration::ZERO,
            pipes: Default::default(),
            finished: Default::default(),
            options,
        };
        if board.options.stale_lease {
            board.firmware.lease_holder = Some("a killed process".into());
        }
        if board.options.inherited {
            board.rate = Some(Rate::DEFAULT);
            board.engine_is_inherited = board.has(Register::Quiesce);
            board.written[Register::LanesSamples as usize] = u32::MAX;
            for stream in Stream::ALL {
                board.written[stream.run() as usize] = 1;
                board.start(stream);
            }
        }
        board
    }

    /// Brings the board up to `now`. Call it before and after every change of its settings.
    pub fn advance(&mut self, now: Duration) {
        self.now = now;
        let Some(tick) = self.timebase() else {
            return;
        };
        self.unplugged |= self.options.unplug.is_some_and(|at| now - self.epoch >= at);
        for stream in Stream::ALL {
            let production = self.production(stream);
            if let Some(pipe) = &mut self.pipes[stream as usize] {
                pipe.advance(tick, production, self.truth.faults(stream));
            }
        }
    }

    pub fn timebase(&self) -> Option<u64> {
        let ticks = self.run_time()?.as_nanos() as u64 / (1_000_000_000 / TICKS_PER_SECOND);
        let gained = (ticks as f64 * self.options.drift_ppm / 1e6) as i64;
        Some(self.options.start_tick + ticks.saturating_add_signed(gained))
    }

    fn run_time(&self) -> Option<Duration> {
        let running = self.pipes.iter().any(Option::is_some);
        running.then(|| self.now - self.epoch)
    }

    fn production(&self, stream: Stream) -> Option<Production> {
        let (content, cadence) = match stream {
            Stream::Samples => {
                let lanes = self.written[Register::LanesSamples as usize];
                let (num, den) = self.rate.filter(|_| lanes != 0)?.board_period();
                (
                    Content::Samples {
                        lanes,
                        faults: self.lane_faults(),
                    },
                    Cadence::new(num, den)?,
                )
            }
            Stream::Digital if self.options.has(Capability::TtlIn) => {
                (self.firmware.pins.digital_lanes(), DIGITAL_CADENCE)
            }
            Stream::Digital => (Content::Digital { jacks: 0, high: 0 }, DIGITAL_CADENCE),
        };
        self.is_ready().then_some(Production {
            content,
            cadence,
            thinned: self.engine_is_inherited && stream == Stream::Samples,
        })
    }

    fn lane_faults(&self) -> LaneFaults {
        let mut faults = self.truth.lane_faults;
        if !self.has_headstage_power() {
            faults.dead = u32::MAX;
        }
        for slot in 0..8 {
            let tap = self.written[Register::MisoDelay as usize] >> (4 * slot) & 0xf;
            if self.has(Register::MisoDelay) && !self.options.good_taps.contains(&tap) {
                faults.half_scale |= 0xf << (4 * slot);
            }
        }
        faults
    }

    pub fn has_headstage_power(&self) -> bool {
        self.now >= self.options.power
    }

    pub fn is_ready(&self) -> bool {
        self.now >= self.options.ready
    }

    fn has(&self, register: Register) -> bool {
        use Register::*;
        let options = &self.options;
        match register {
            RateMd | RateApply | RateReady => options.has(Capability::RateControl),
            MisoDelay => !options.is_early(),
            Quiesce => !options.is_early() && options.has(Capability::CleanFrame),
            RunSamples | RunDigital | LanesSamples | BurstSamples | BurstDigital
            | StreamStatusSamples | StreamStatusDigital => options.has(Capability::CleanFrame),
            _ => true,
        }
    }

    pub fn read(&self, register: Register) -> Result<u32, ErrorToken> {
        let status = |stream| StreamStatus {
            words: u16::try_from(self.readable_bytes(stream) / 4).unwrap_or(u16::MAX),
            overrun: self.pipes[stream as usize]
                .as_ref()
                .is_some_and(|pipe| pipe.overrun),
        };
        Ok(match register {
            _ if !self.has(register) => return Err(ErrorToken::NoSuchRegister),
            Register::ContractVersion => self.options.version.to_register(),
            Register::Caps => (Capability::ALL.into_iter())
                .filter(|&capability| self.options.has(capability))
                .fold(u32::from(self.options.is_newer()) << 31, |caps, one| {
                    caps | one.mask()
                }),
            Register::GatewareSha => self.options.sha,
            Register::ContractReady => self.is_ready().into(),
            Register::RateReady => self.rate.is_some().into(),
            Register::StreamStatusSamples => status(Stream::Samples).to_register(),
            Register::StreamStatusDigital => status(Stream::Digital).to_register(),
            Register::Occupancy => (self.readable_bytes(Stream::Samples) / 2).min(0xffff) as u32,
            Register::Overflow => Stream::ALL.into_iter().any(|s| status(s).overrun).into(),
            Register::ConsoleTxDrop => self.firmware.dropped_output.into(),
            _ => self.written[register as usize],
        })
    }

    pub fn write(&mut self, register: Register, value: u32) -> Result<(), ErrorToken> {
        if !self.has(register) {
            return Err(ErrorToken::NoSuchRegister);
        }
        if register.info().access == Access::ReadOnly {
            return Err(ErrorToken::RoRegister);
        }
        let value = value & (register.info().endpoint).map_or(u32::MAX, |field| field.max_value());
        let before = std::mem::replace(&mut self.written[register as usize], value);
        let stream = Stream::ALL
            .into_iter()
            .find(|stream| stream.run() == register);
        match (register, stream, before, value) {
            (Register::RateApply, _, _, 1) => self.apply_rate(),
            (Register::Quiesce, _, _, 1) => self.quiesce(),
            (_, Some(stream), 0, 1) => self.start(stream),
            (_, Some(stream), 1, 0) => self.stop(stream),
            _ => {}
        }
        self.firmware.holder_seen = self.now;
        self.advance(self.now);
        Ok(())
    }

    fn apply_rate(&mut self) {
        match self.options.rate_failures.checked_sub(1) {
            Some(failures_left) => self.options.rate_failures = failures_left,
            None => {
                let asked = Rate::from_register(self.written[Register::RateMd as usize]);
                self.rate = Some(asked.unwrap_or_default());
            }
        }
    }

    /// The run bits stay set, so a stream starts again only after its bit has fallen.
    fn quiesce(&mut self) {
        Stream::ALL.into_iter().for_each(|stream| self.stop(stream));
        self.engine_is_inherited = false;
        self.rate
            .take_if(|_| self.options.has(Capability::RateControl));
    }

    fn start(&mut self, stream: Stream) {
        if self.written[Register::Quiesce as usize] == 1 {
            return;
        }
        if self.run_time().is_none() {
            self.run_id = self.run_id.wrapping_add(1);
            self.epoch = self.now;
        }
        let header = Header {
            run_id: self.run_id,
            layout: 1,
            contract_rev: self.options.version.minor,
            ..Header::default()
        };
        let burst = self.written[stream.burst() as usize];
        self.pipes[stream as usize] = Some(Pipe::new(header, self.options.buffer, burst));
        self.advance(self.now);
    }

    fn stop(&mut self, stream: Stream) {
        let pipe = self.pipes[stream as usize].take();
        self.finished[stream as usize].extend(pipe.map(|pipe| pipe.run));
    }

    fn is_stalled(&self) -> bool {
        let stalls = &self.options.stalls;
        let planned = |time| stalls.iter().any(|stall| stall.contains(&time));
        self.now < self.stalled_until || self.run_time().is_some_and(planned)
    }

    pub fn readable_bytes(&self, stream: Stream) -> u64 {
        match &self.pipes[stream as usize] {
            Some(pipe) if !self.is_stalled() => pipe.readable_bytes(),
            _ => 0,
        }
    }

    /// A stall hides bytes from the count, but never takes back those that were counted before it.
    pub fn read_stream(&mut self, stream: Stream, out: &mut [u8]) -> usize {
        self.firmware.holder_seen = self.now;
        match &mut self.pipes[stream as usize] {
            Some(pipe) => pipe.read(out, &self.truth, self.truth.faults(stream)),
            None => 0,
        }
    }

    pub fn runs(&self, stream: Stream) -> Vec<Run> {
        let current = self.pipes[stream as usize].as_ref().map(|pipe| pipe.run);
        self.finished[stream as usize]
            .iter()
            .copied()
            .chain(current)
            .collect()
    }
}
