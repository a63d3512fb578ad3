//! What the contract says: registers, streams, capabilities, error tokens, commands and rates.
//!
//! [`BUILT_IN`] holds contract 0.7. [`Descriptor::parse`] reads the same facts from a
//! `descriptor.json`. The enums ([`Register`], [`Stream`], [`Capability`], [`ErrorToken`] and
//! [`Command`]) name the rows of the built-in table; a descriptor is searched by name, because a
//! newer one may hold more.
//!
//! ```
//! use kdi_core::contract::{BUILT_IN, Register};
//!
//! let burst = BUILT_IN.endpoint(Register::BurstSamples.name()).unwrap();
//! assert_eq!(burst.insert(0x0000_0007, 2), Some(0x0002_0007));
//! ```

mod built_in;
mod commands;
mod descriptor;
mod endpoint;
mod list;
mod parse;
mod rate;
mod request;
mod version;

pub use built_in::{
    BUILT_IN, CONSOLE, Capability, Command, ErrorToken, HostErrorToken, Register, Stream,
};
pub use commands::{Arg, ArgError, ArgType, CommandInfo};
pub use descriptor::{
    Access, CapabilityInfo, Console, Descriptor, ErrorInfo, MAX_ENTRIES, MAX_STREAMS, RegisterInfo,
    StreamInfo,
};
pub use endpoint::{Endpoint, EndpointKind, StreamStatus};
pub use list::List;
pub use parse::{DescriptorError, MAX_DESCRIPTOR_BYTES, Problem};
pub use rate::{DEFAULT_CABLE_METRES, RATES, Rate, miso_delay_word};
pub use request::{CheckedRequest, MAX_ARGS, check_request};
pub use version::Version;
