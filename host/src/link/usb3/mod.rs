//! The usb3 link, through Opal Kelly's FrontPanel library.

mod bus;
mod console;
mod driver;
mod port;

use std::path::PathBuf;

pub(crate) use bus::{BusBoard, scan_bus};
use console::Console;
pub(crate) use driver::Driver;
use port::DataPort;
pub(super) use port::describe_code;

use super::{Link, LinkError, Reply, Request, SHALLOW_BYTES};
use crate::contract::{
    Descriptor, Endpoint, EndpointKind, ErrorToken, Register, Stream, StreamStatus,
};

/// The words of a command that go out between two reads of deep buffers: 3.2 ms of the link.
const WORDS_AT_ONCE: usize = 8;

pub(crate) struct Usb3Link {
    serial: String,
    port: DataPort,
    registers: [Option<Endpoint>; Register::COUNT],
    pipes: [Option<Endpoint>; Stream::COUNT],
    console: Option<Console>,
    /// The streams that have been read since the last poll, so that their counts are out of date.
    was_read: [bool; Stream::COUNT],
    is_running: [bool; Stream::COUNT],
    /// The streams whose status has shown more than a shallow buffer could hold.
    is_deep: [bool; Stream::COUNT],
}

/// The serials of the boards that the driver lists.
pub(crate) fn list(driver_dirs: &[PathBuf]) -> Result<Vec<String>, LinkError> {
    let serials = Driver::load(driver_dirs)?.serials();
    match serials
        .is_empty()
        .then(|| bus::explain_absence(""))
        .flatten()
    {
        Some(error) => Err(error),
        None => Ok(serials),
    }
}

/// The serial of the board that [`open`] would choose.
pub(crate) fn find(serial: &str, driver_dirs: &[PathBuf]) -> Result<String, LinkError> {
    choose(serial, Driver::load(driver_dirs)?.serials())
}

/// Opens the board with this serial, or the only one if it is empty, after loading `image` onto it.
pub(crate) fn open(
    serial: &str,
    descriptor: &Descriptor,
    driver_dirs: &[PathBuf],
    image: Option<&[u8]>,
) -> Result<Usb3Link, LinkError> {
    let driver = Driver::load(driver_dirs)?;
    let serial = choose(serial, driver.serials())?;
    let Some(board) = driver.open(&serial) else {
        return Err(bus::explain_absence(&serial).unwrap_or(LinkError::InUse(serial)));
    };
    if let Some(image) = image {
        board.configure(image)?;
    }
    let port = DataPort::new(board, descriptor.read_alignment as usize);
    Ok(Usb3Link {
        port: port.ok_or_else(|| LinkError::Unconfigured(serial.clone()))?,
        serial,
        registers: Register::ALL.map(|register| descriptor.endpoint(register.name())),
        pipes: Stream::ALL.map(|stream| descriptor.stream(stream.name())?.endpoint),
        console: descriptor.console.map(Console::new),
        was_read: Default::default(),
        is_running: Default::default(),
        is_deep: Default::default(),
    })
}

fn choose(wanted: &str, mut found: Vec<String>) -> Result<String, LinkError> {
    if wanted.is_empty() && found.len() > 1 {
        return Err(LinkError::SeveralBoards(found));
    }
    let is_wanted = |serial: &String| wanted.is_empty() || serial.eq_ignore_ascii_case(wanted);
    match found.iter().position(is_wanted) {
        Some(index) => Ok(found.swap_remove(index)),
        None => Err(
            bus::explain_absence(wanted).unwrap_or(match found.is_empty() {
                true => LinkError::NoBoard,
                false => LinkError::NoSuchBoard {
                    serial: wanted.into(),
                    found,
                },
            }),
        ),
    }
}

impl Usb3Link {
    fn endpoint(&self, register: Register) -> Result<Endpoint, LinkError> {
        self.registers[register as usize].ok_or_else(LinkError::no_such_register)
    }
}

impl Link for Usb3Link {
    fn name(&self) -> String {
        format!("usb3:{}", self.serial)
    }

    fn serial(&self) -> Option<String> {
        Some(self.serial.clone())
    }

    fn commands_pause_streams(&self) -> bool {
        true
    }

    fn poll(&mut self) -> Result<(), LinkError> {
        self.was_read = Default::default();
        if let Some(console) = &mut self.console {
            console.note_poll();
        }
        self.port.update_wire_outs()?;
        for stream in Stream::ALL {
            let status =
                StreamStatus::from_register(self.read_register(stream.status()).unwrap_or(0));
            self.is_deep[stream as usize] |= status.bytes() > 2 * SHALLOW_BYTES;
        }
        Ok(())
    }

    fn read_register(&mut self, register: Register) -> Result<u32, LinkError> {
        match self.endpoint(register)? {
            endpoint if endpoint.kind == EndpointKind::WireOut => Ok(self.port.wire_out(endpoint)),
            _ => Err(LinkError::no_such_register()),
        }
    }

    fn write_register(&mut self, register: Register, value: u32) -> Result<(), LinkError> {
        let endpoint = self.endpoint(register)?;
        if let Some(stream) = Stream::ALL
            .into_iter()
            .find(|stream| stream.run() == register)
        {
            self.is_running[stream as usize] = value != 0;
        }
        match endpoint.kind {
            EndpointKind::WireIn => {
                self.port.set_wire_in(endpoint, value)?;
                self.port.update_wire_ins()
            }
            // A trigger falls by itself.
            EndpointKind::TriggerIn if value == 0 => Ok(()),
            EndpointKind::TriggerIn => self.port.trigger(endpoint),
            _ => Err(LinkError::Refused(ErrorToken::RoRegister.name().into())),
        }
    }

    fn read_stream(
        &mut self,
        stream: Stream,
        buffer: &mut [u8],
    ) -> Result<Option<usize>, LinkError> {
        let pipe = self.pipes[stream as usize].ok_or_else(LinkError::no_such_register)?;
        let resident = StreamStatus::from_register(self.read_register(stream.status())?).bytes();
        // Reading more than is resident would put zeros into the stream.
        let length = resident.min(buffer.len()) / self.port.alignment * self.port.alignment;
        if std::mem::replace(&mut self.was_read[stream as usize], true) || length == 0 {
            return Ok(Some(0));
        }
        self.port.read_pipe(pipe, &mut buffer[..length]).map(Some)
    }

    fn send(&mut self, request: &Request) -> Result<(), LinkError> {
        let console = self
            .console
            .as_mut()
            .ok_or_else(LinkError::no_such_register)?;
        console.queue(request)
    }

    fn receive(&mut self) -> Result<Option<Reply>, LinkError> {
        let is_at_risk = |stream: usize| self.is_running[stream] && !self.is_deep[stream];
        let most_words = match (0..Stream::COUNT).any(is_at_risk) {
            // A shallow buffer is read first, and can spare the time of only one word.
            true if !self.was_read.contains(&true) => return Ok(None),
            true => 1,
            false if self.is_running.contains(&true) => WORDS_AT_ONCE,
            false => usize::MAX,
        };
        let console = self
            .console
            .as_mut()
            .ok_or_else(LinkError::no_such_register)?;
        console.step(&self.port, most_words)
    }
}
