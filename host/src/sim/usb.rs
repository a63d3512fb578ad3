//! The simulator as FrontPanel sees it: wires, triggers, pipes and the console.

use std::collections::VecDeque;

use super::Simulator;
use super::board::Board;
use super::firmware::Pending;
use crate::command::{self, ConsoleStatus, MAX_LINE_BYTES, MAX_REPLY_BYTES, RxWord};
use crate::contract::{CONSOLE, Capability, Endpoint, EndpointKind, Register, Stream};
use crate::link::{LinkError, Request};

const FIRST_WIRE_OUT: usize = 0x20;
const RX_FIFO_BYTES: usize = 64;
const TX_FIFO_BYTES: usize = 4096;
const BANNER: &[u8] = b"\r\n*** libkdi simulator ***\r\n";
const PROMPT: &[u8] = b"\r\nuart:~$ ";

/// A simulated board's USB endpoints, for a stand-in driver to sit on.
///
/// Every call fails with [`LinkError::Disconnected`] once the board is unplugged.
pub struct UsbPort {
    simulator: Simulator,
    wire_ins: [u32; 32],
    console: Console,
}

/// The shell that commands share with a person: it echoes, prompts, and runs one line at a time.
#[derive(Default)]
struct Console {
    rx: VecDeque<u8>,
    line: Vec<u8>,
    running: Option<Pending>,
    /// Packed words.
    tx: Vec<u8>,
}

impl UsbPort {
    /// Plugs into a board that has just printed its banner.
    pub fn new(simulator: &Simulator) -> Self {
        let mut console = Console::default();
        console.print(&mut simulator.lock().board, &[BANNER, PROMPT].concat());
        Self {
            simulator: simulator.clone(),
            wire_ins: [0; 32],
            console,
        }
    }

    /// Sets all WireIns, from address 0x00, at once.
    pub fn set_wire_ins(&mut self, words: [u32; 32]) -> Result<(), LinkError> {
        self.wire_ins = words;
        self.simulator.access(|board| {
            // A run that starts now must see the bound and the lanes that arrive with it.
            let is_run = |register| Stream::ALL.iter().any(|stream| stream.run() == register);
            for runs in [false, true] {
                for (register, field) in fields(EndpointKind::WireIn) {
                    let value = field.extract(words[usize::from(field.address)]);
                    if is_run(register) == runs
                        && board.read(register).is_ok_and(|old| old != value)
                    {
                        board.write(register, value)?;
                    }
                }
            }
            Ok(())
        })
    }

    /// All WireOuts, from address 0x20. Those that the board lacks read 0.
    pub fn wire_outs(&mut self) -> Result<[u32; 32], LinkError> {
        self.simulator.access(|board| {
            self.console.run(board);
            let status = ConsoleStatus {
                tx_words: (self.console.tx.len() / 4) as u16,
                rx_free: (RX_FIFO_BYTES - self.console.rx.len()) as u16,
            };
            let mut words = [0; 32];
            let registers = fields(EndpointKind::WireOut)
                .map(|(register, field)| (field, board.read(register).unwrap_or(0)));
            for (field, value) in registers.chain([(CONSOLE.status, status.to_register())]) {
                words[usize::from(field.address) - FIRST_WIRE_OUT] |= value << field.shift;
            }
            Ok(words)
        })
    }

    /// Pulses one bit of a TriggerIn.
    pub fn trigger(&mut self, address: u8, bit: u8) -> Result<(), LinkError> {
        let is_pulsed = |field: Endpoint| (field.address, field.shift) == (address, bit);
        self.simulator.access(|board| {
            if is_pulsed(CONSOLE.rx_push) {
                let word = RxWord {
                    data: self.wire_ins[usize::from(CONSOLE.rx_data.address)],
                    count: self.wire_ins[usize::from(CONSOLE.rx_count.address)],
                };
                let free = RX_FIFO_BYTES - self.console.rx.len();
                self.console.rx.extend(word.bytes().take(free));
                self.console.run(board);
            }
            for (register, field) in fields(EndpointKind::TriggerIn) {
                if is_pulsed(field) && board.read(register).is_ok() {
                    board.write(register, 1)?;
                }
            }
            Ok(())
        })
    }

    /// Fills `out` from a pipe. Whatever lies past the resident bytes reads 0.
    pub fn read_pipe(&mut self, address: u8, out: &mut [u8]) -> Result<(), LinkError> {
        let is_piped = |stream: &Stream| {
            stream
                .info()
                .endpoint
                .is_some_and(|pipe| pipe.address == address)
        };
        self.simulator.access(|board| {
            let filled = match Stream::ALL.into_iter().find(is_piped) {
                Some(stream) => board.read_stream(stream, out),
                None if address == CONSOLE.tx_pipe.address => {
                    let length = self.console.tx.len().min(out.len());
                    out[..length].copy_from_slice(self.console.tx.drain(..length).as_slice());
                    length
                }
                None => 0,
            };
            out[filled..].fill(0);
            Ok(())
        })
    }
}

fn fields(kind: EndpointKind) -> impl Iterator<Item = (Register, Endpoint)> {
    Register::ALL.into_iter().filter_map(move |register| {
        let field = register.info().endpoint?;
        (field.kind == kind).then_some((register, field))
    })
}

impl Console {
    /// Works through the input. A slow command leaves it waiting in the FIFO.
    fn run(&mut self, board: &mut Board) {
        loop {
            if let Some(pending) = self.running.take_if(|pending| pending.due <= board.now) {
                self.reply(board, &pending);
            }
            if self.running.is_some() {
                return;
            }
            match self.rx.pop_front() {
                None => return,
                Some(b'\r' | b'\n') => self.submit(board),
                Some(byte) if self.line.len() < MAX_LINE_BYTES => self.line.push(byte),
                Some(_) => {}
            }
        }
    }

    fn submit(&mut self, board: &mut Board) {
        let line = std::mem::take(&mut self.line);
        self.print(board, &[&line, b"\r\n".as_slice()].concat());
        match command::Request::parse(&line) {
            Some(parsed) if board.options.has(Capability::CommandProtocol) => {
                let request = Request {
                    id: parsed.id.into(),
                    name: parsed.name.into(),
                    args: parsed
                        .args()
                        .map(|arg| (String::new(), arg.into()))
                        .collect(),
                    token: None,
                };
                self.running = Some(board.execute(&request, true));
            }
            _ => self.print(board, PROMPT),
        }
    }

    fn reply(&mut self, board: &mut Board, pending: &Pending) {
        let body = serde_json::to_vec(&pending.reply).expect("a reply has only string keys");
        let mut framed = [0; MAX_REPLY_BYTES];
        let length = command::write_reply(&body, &mut framed).expect("the body is an object");
        let kept = if pending.cut_short {
            length / 2
        } else {
            length
        };
        self.print(board, &[&framed[..kept], PROMPT].concat());
    }

    fn print(&mut self, board: &mut Board, text: &[u8]) {
        let start = self.tx.len();
        self.tx.resize(TX_FIFO_BYTES, 0);
        let packed = command::pack_tx(text, &mut self.tx[start..]);
        self.tx.truncate(start + packed.written);
        board.firmware.dropped_output |= packed.consumed < text.len();
    }
}
