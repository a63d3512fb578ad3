//! What can go wrong on a link.

use std::io;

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
    /// The device did not answer in time.
    #[error("{0} does not answer; check the address, and that the device is running")]
    Silent(String),
    /// The device's answer breaks the binding's rules.
    #[error("the device does not speak KDI: {0}")]
    Protocol(String),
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
        Self::Refused("no_such_register".into())
    }
}
