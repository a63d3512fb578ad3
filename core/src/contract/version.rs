//! Contract versions.

use core::fmt;

use crate::command::decimal;

/// A contract version. Only the major decides compatibility: a minor only adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Version {
    /// Changes when a host written for the previous one would misread the device.
    pub major: u16,
    /// Changes when something is added.
    pub minor: u16,
}

impl Version {
    /// The version that this library implements.
    pub const CURRENT: Self = Self { major: 0, minor: 7 };

    /// Reads `major.minor`.
    pub fn parse(text: &str) -> Option<Self> {
        let (major, minor) = text.split_once('.')?;
        Some(Self {
            major: decimal(major)?.try_into().ok()?,
            minor: decimal(minor)?.try_into().ok()?,
        })
    }

    /// Reads the `contract_version` register. Zero means that the bitstream is not KDI.
    pub const fn from_register(word: u32) -> Option<Self> {
        match word {
            0 => None,
            _ => Some(Self {
                major: (word >> 16) as u16,
                minor: word as u16,
            }),
        }
    }

    /// The value of the `contract_version` register.
    pub const fn to_register(self) -> u32 {
        (self.major as u32) << 16 | self.minor as u32
    }

    /// Whether this library can bind to a device of this version.
    pub const fn is_supported(self) -> bool {
        self.major == Self::CURRENT.major
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
