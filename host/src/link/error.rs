//! What can go wrong on a link.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::contract::ErrorToken;
use crate::error::{ErrorKind, explain};

/// A link could not be opened, or failed while in use.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// The link string is wrong. The text says how.
    #[error("{0}")]
    BadName(String),
    /// The device answered with an error token, such as `no_such_register`.
    #[error("the device refused the request: {0}")]
    Refused(String),
    /// The device has gone away.
    #[error("the device was disconnected ({0}); check its cable and power, then open it again")]
    Disconnected(String),
    /// A udp or tcp device that had answered is gone.
    #[error(
        "the connection to {link} was lost ({why}); check that the device's program still runs and that the network is up, then open it again"
    )]
    ConnectionLost {
        /// The link string.
        link: String,
        /// What the system said.
        why: String,
    },
    /// The device's handle was closed, or its thread has ended.
    #[error("the device's handle was closed; keep it open for as long as its streams are read")]
    Closed,
    /// The device did not answer in time.
    #[error("{0} does not answer; check the address, and that the device is running")]
    Silent(String),
    /// The device's answer breaks the binding's rules.
    #[error("the device does not speak KDI: {0}")]
    Protocol(String),
    /// Nothing listens at a udp or tcp address.
    #[error("nothing listens at {0}; check the address, or run `kdi list`")]
    NotListening(String),
    /// The connection ended in mid-message.
    #[error("the device hung up in the middle of a reply; open it again")]
    ShortRead,
    /// No board is on the USB bus.
    #[error("no board is connected; check its USB cable and its power{}", match cfg!(all(target_os = "linux", not(feature = "rusb"))) {
        true => ", and that a udev rule lets this user open it",
        false => "",
    })]
    NoBoard,
    /// No board has this serial.
    #[error("no board has the serial `{serial}`; the driver lists {}", found.join(", "))]
    NoSuchBoard {
        /// The serial asked for.
        serial: String,
        /// The serials that there are.
        found: Vec<String>,
    },
    /// There are several boards, and no serial to choose by.
    #[error("several boards are connected; name one of usb3:{}", .0.join(", usb3:"))]
    SeveralBoards(Vec<String>),
    /// A board is on the bus, but this user may not open it.
    #[error(
        "a board is connected, but this user has no permission to open it; on Linux, put SUBSYSTEM==\"usb\", ATTR{{idVendor}}==\"151f\", MODE=\"0660\", GROUP=\"plugdev\", TAG+=\"uaccess\" in /etc/udev/rules.d/60-opalkelly.rules and plug it in again. Over ssh and in a service, the user must also be in the group plugdev"
    )]
    NoPermission,
    /// Another program has this board open.
    #[error(
        "board {0} is in use; close the other program that has it open, or open the link `attach` if that program is recording"
    )]
    InUse(String),
    /// This board's FPGA holds no FrontPanel bitstream.
    #[error(
        "board {0} runs no bitstream, or one that is not KDI; load a KDI release with `kdi flash`"
    )]
    Unconfigured(String),
    /// The FrontPanel library was not found. The text is the loader's.
    #[error(
        "the FrontPanel driver is missing ({0}); install Opal Kelly's FrontPanel 5.2.3 or newer, and point KDI_DRIVER_DIR at the folder of its library"
    )]
    DriverMissing(String),
    /// The FrontPanel library is there but does not load.
    #[error(
        "the FrontPanel driver {} is broken ({why}); install what it lacks, often libudev, or reinstall it for this platform",
        path.display()
    )]
    DriverBroken {
        /// The library.
        path: PathBuf,
        /// The loader's message.
        why: String,
    },
    /// The FrontPanel library is version 5.0 or older.
    #[error(
        "the FrontPanel driver {} is too old, version 5.0 or older; install FrontPanel 5.2.3 or newer, and point KDI_DRIVER_DIR at the folder of its library",
        .0.display()
    )]
    DriverTooOld(PathBuf),
    /// A FrontPanel call failed.
    #[error("FrontPanel's {call} failed with {}{}", super::usb3::describe_code(*code), match code {
        -3 | -6 => "; check that the image is a whole bitstream for this board's FPGA",
        _ => "",
    })]
    Driver {
        /// The function.
        call: &'static str,
        /// Its error code.
        code: i32,
    },
    /// The link `attach` failed, or something failed in the program that it reaches.
    #[error("{message}")]
    Attach {
        /// Which kind of failure it is.
        kind: ErrorKind,
        /// Its cause and remedy.
        message: String,
        /// The contract's token for it.
        token: Option<String>,
    },
    /// A file or socket failed.
    #[error("{action}")]
    Io {
        /// What was being done, such as "cannot read samples.kdi".
        action: String,
        /// The operating system's error.
        source: io::Error,
    },
}

impl LinkError {
    /// The answer to a register that this device does not have.
    pub fn no_such_register() -> Self {
        Self::Refused(ErrorToken::NoSuchRegister.name().into())
    }

    /// For the readers of a stream that it ends. The system's text is looked up now, because that
    /// allocates and a read may not.
    pub(crate) fn into_shared(mut self) -> Arc<Self> {
        if let Self::Io { source, .. } = &mut self {
            *source = io::Error::new(source.kind(), explain(source));
        }
        Arc::new(self)
    }
}
