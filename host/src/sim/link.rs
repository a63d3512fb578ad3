//! The simulator as an in-process link.

use std::collections::VecDeque;
use std::time::Duration;

use super::Simulator;
use super::firmware::Pending;
use super::options::Speed;
use crate::contract::{Register, Stream};
use crate::link::{Link, LinkError, Pace, Reply, Request};

pub struct SimLink {
    simulator: Simulator,
    name: String,
    serial: String,
    pace: Pace,
    pending: VecDeque<Pending>,
}

impl SimLink {
    pub fn new(simulator: Simulator) -> Self {
        let options = simulator.lock().board.options.clone();
        Self {
            simulator,
            name: match options.text.as_str() {
                "" => "sim".into(),
                text => format!("sim:{text}"),
            },
            serial: options.serial,
            pace: match (options.speed, options.buffer) {
                (Speed::Max, _) => Pace::Virtual,
                (_, None) => Pace::Patient,
                (_, Some(_)) => Pace::Live,
            },
            pending: VecDeque::new(),
        }
    }
}

impl Link for SimLink {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn serial(&self) -> Option<String> {
        Some(self.serial.clone())
    }

    fn pace(&self) -> Pace {
        self.pace
    }

    fn advance(&mut self, time: Duration) {
        self.simulator.advance(time);
    }

    fn read_register(&mut self, register: Register) -> Result<u32, LinkError> {
        self.simulator.access(|board| board.read(register))
    }

    fn write_register(&mut self, register: Register, value: u32) -> Result<(), LinkError> {
        self.simulator.access(|board| board.write(register, value))
    }

    fn read_stream(
        &mut self,
        stream: Stream,
        buffer: &mut [u8],
    ) -> Result<Option<usize>, LinkError> {
        self.simulator.access(|board| {
            let length = board.readable_bytes(stream).min(buffer.len() as u64) as usize;
            Ok(Some(board.read_stream(stream, &mut buffer[..length])))
        })
    }

    fn send(&mut self, request: &Request) -> Result<(), LinkError> {
        let pending = self
            .simulator
            .access(|board| Ok(board.execute(request, false)))?;
        self.pending
            .extend(Some(pending).filter(|pending| !pending.cut_short));
        Ok(())
    }

    fn receive(&mut self) -> Result<Option<Reply>, LinkError> {
        let now = self.simulator.access(|board| Ok(board.now))?;
        let ready = self.pending.pop_front_if(|pending| pending.due <= now);
        Ok(ready.map(|pending| pending.reply))
    }
}
