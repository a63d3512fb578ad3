//! What a bound device says about itself.

use serde::{Serialize, Serializer};

use crate::contract::{Descriptor, Version};

/// A device's identity, read when it was opened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Identity {
    /// The link string that opens it again.
    pub link: String,
    /// Its serial number, if the link knows one.
    pub serial: Option<String>,
    /// The contract version that it implements.
    #[serde(serialize_with = "major_minor")]
    pub contract: Version,
    /// The low 32 bits of its gateware's git hash.
    #[serde(serialize_with = "eight_hex_digits")]
    pub gateware_sha: u32,
    /// The `caps` register, which may have bits that are newer than this library.
    pub caps: u32,
    /// The names of the bits that are set and known.
    pub capabilities: Vec<String>,
}

impl Identity {
    pub(crate) fn new(
        link: String,
        serial: Option<String>,
        contract: Version,
        caps: u32,
        gateware_sha: u32,
        descriptor: &Descriptor,
    ) -> Self {
        let known = descriptor.capabilities().iter();
        let present = known.filter(|capability| caps >> capability.bit & 1 == 1);
        Self {
            link,
            serial,
            contract,
            gateware_sha,
            caps,
            capabilities: present.map(|capability| capability.name.into()).collect(),
        }
    }
}

fn major_minor<S: Serializer>(version: &Version, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(version)
}

fn eight_hex_digits<S: Serializer>(sha: &u32, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{sha:08x}"))
}
