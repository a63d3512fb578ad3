//! Contract 0.7. Each name is written here and nowhere else.

use core::fmt;

use heapless::Vec;

use super::Access::{ReadOnly, ReadWrite, WriteOnly};
use super::EndpointKind::{PipeOut, TriggerIn, WireIn, WireOut};
use super::{
    Access, Arg, ArgType, CapabilityInfo, CommandInfo, Console, Descriptor, Endpoint, ErrorInfo,
    List, RegisterInfo, StreamInfo, Version,
};

/// The facts of contract 0.7.
pub static BUILT_IN: Descriptor<'static> = Descriptor {
    version: Version::CURRENT,
    vendor: "keyvast",
    compatible: "keyvast-a75",
    board_id: Some(0xa75),
    ready_timeout_ms: 3000,
    read_alignment: 16,
    console: Some(CONSOLE),
    capabilities: Vec::from_array(Capability::ROWS),
    registers: Vec::from_array(Register::ROWS),
    streams: Vec::from_array(Stream::ROWS),
    errors: Vec::from_array(ErrorToken::ROWS),
    commands: Vec::from_array(Command::ROWS),
};

/// The console of contract 0.7.
pub const CONSOLE: Console = Console {
    status: wire_out(0x30),
    tx_pipe: Endpoint::word(PipeOut, 0xa1),
    rx_data: wire_in(0x0f),
    rx_count: wire_in(0x10),
    rx_push: trigger(0x43, 0),
};

/// Defines an enum together with the table that it indexes, so that the two cannot drift apart.
macro_rules! table {
    ($(#[$doc:meta])* $name:ident: $info:ident { $($(#[$row_doc:meta])* $variant:ident = $row:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
        pub enum $name {
            $($(#[$row_doc])* $variant,)*
        }

        impl $name {
            /// How many there are. `value as usize` is below this.
            pub const COUNT: usize = [$(Self::$variant),*].len();
            /// Every one, in the descriptor's order.
            pub const ALL: [Self; Self::COUNT] = [$(Self::$variant),*];
            const ROWS: [$info<'static>; Self::COUNT] = [$(*Self::$variant.info()),*];

            /// Its row of the built-in table.
            pub const fn info(self) -> &'static $info<'static> {
                match self {
                    $(Self::$variant => &const { $row },)*
                }
            }

            /// The contract's name for it.
            pub const fn name(self) -> &'static str {
                self.info().name
            }

            /// The one of this name, if contract 0.7 has it.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.into_iter().find(|entry| entry.name() == name)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

table! {
    /// Something that a build of the gateware may have.
    Capability: CapabilityInfo {
        /// It streams format 2 frames.
        CleanFrame = capability("clean_frame", 0),
        /// It answers commands.
        CommandProtocol = capability("command_protocol", 1),
        /// Its streams are buffered in DDR3.
        Ddr3 = capability("ddr3", 2),
        /// It has analogue and digital I/O modules.
        Adio = capability("adio", 3),
        /// It has the grounding board.
        Grounding = capability("grounding", 4),
        /// Its TTL inputs reach the digital stream.
        TtlIn = capability("ttl_in", 5),
        /// It reports each slot's presence and power.
        SlotHealth = capability("slot_health", 6),
        /// Reserved, for updates over the wire.
        FieldUpdate = capability("field_update", 7),
        /// The host can set its rate, and must do so before it sends samples.
        RateControl = capability("rate_control", 8),
    }
}

impl Capability {
    /// Its bit of the `caps` register, as a mask.
    pub const fn mask(self) -> u32 {
        1 << self.info().bit
    }
}

table! {
    /// A register of contract 0.7.
    Register: RegisterInfo {
        /// The device's [`Version`].
        ContractVersion = register("contract_version", ReadOnly, wire_out(0x35)),
        /// One bit a [`Capability`].
        Caps = register("caps", ReadOnly, wire_out(0x36)),
        /// Identifies the gateware's build.
        GatewareSha = register("gateware_sha", ReadOnly, wire_out(0x37)),
        /// Sets once the device has booted and calibrated.
        ContractReady = register("contract_ready", ReadOnly, wire_out(0x31).bit(1)),
        /// Each port's sampling tap: see [`miso_delay_word`](super::miso_delay_word).
        MisoDelay = register("miso_delay", ReadWrite, wire_in(0x04)),
        /// Chooses a [`Rate`](super::Rate).
        RateMd = register("rate_md", ReadWrite, wire_in(0x03)),
        /// Puts the chosen rate into effect.
        RateApply = register("rate_apply", WriteOnly, trigger(0x40, 0)),
        /// Sets once a rate is in effect.
        RateReady = register("rate_ready", ReadOnly, wire_out(0x3b).bit(0)),
        /// A pulse flushes both streams, stops the engine and drops the rate.
        Quiesce = register("quiesce", ReadWrite, wire_in(0x00).bit(0)),
        /// Runs the sample stream.
        RunSamples = register("run_samples", ReadWrite, wire_in(0x11).bit(1)),
        /// Runs the digital stream.
        RunDigital = register("run_digital", ReadWrite, wire_in(0x11).bit(0)),
        /// One bit a lane of the sample stream.
        LanesSamples = register("lanes_samples", ReadWrite, wire_in(0x12)),
        /// Frames in a run of the sample stream, or 0 for no bound.
        BurstSamples = register("burst_samples", ReadWrite, wire_in(0x13).bits(31, 16)),
        /// Frames in a run of the digital stream, or 0 for no bound.
        BurstDigital = register("burst_digital", ReadWrite, wire_in(0x13).bits(15, 0)),
        /// The sample stream's [`StreamStatus`](super::StreamStatus).
        StreamStatusSamples = register("stream_status_samples", ReadOnly, wire_out(0x39)),
        /// The digital stream's [`StreamStatus`](super::StreamStatus).
        StreamStatusDigital = register("stream_status_digital", ReadOnly, wire_out(0x38)),
        /// The 16-bit words buffered, up to 0xffff.
        Occupancy = register("occupancy", ReadOnly, wire_out(0x20)),
        /// Stays set once a frame was dropped.
        Overflow = register("overflow", ReadOnly, wire_out(0x31).bit(0)),
        /// Stays set once console output was dropped.
        ConsoleTxDrop = register("console_tx_drop", ReadOnly, wire_out(0x31).bit(2)),
    }
}

table! {
    /// A stream of contract 0.7.
    Stream: StreamInfo {
        /// Amplifier and auxiliary samples.
        Samples = stream(Stream::Samples, "samples", 2408, 0xa3),
        /// The levels of the digital inputs.
        Digital = stream(Stream::Digital, "digital", 88, 0xa2),
    }
}

impl Stream {
    /// The register whose rise starts a run and whose fall flushes it.
    pub const fn run(self) -> Register {
        match self {
            Self::Samples => Register::RunSamples,
            Self::Digital => Register::RunDigital,
        }
    }

    /// The register that bounds a run's frames.
    pub const fn burst(self) -> Register {
        match self {
            Self::Samples => Register::BurstSamples,
            Self::Digital => Register::BurstDigital,
        }
    }

    /// The register that holds its [`StreamStatus`](super::StreamStatus).
    pub const fn status(self) -> Register {
        match self {
            Self::Samples => Register::StreamStatusSamples,
            Self::Digital => Register::StreamStatusDigital,
        }
    }
}

table! {
    /// An error that a device of contract 0.7 may answer.
    ErrorToken: ErrorInfo {
        /// The arguments do not suit the command.
        BadArgs = permanent("bad_args"),
        /// This build lacks the command.
        UnknownCmd = permanent("unknown_cmd"),
        /// The command needs an unlock, or an unlock was refused.
        TierLocked = permanent("tier_locked"),
        /// The slot is empty.
        NotPresent = permanent("not_present"),
        /// The slot's I/O core is silent.
        NoIp = permanent("no_ip"),
        /// A peripheral is not ready yet.
        NoDevice = retryable("no_device"),
        /// An I2C device did not acknowledge.
        I2cNak = retryable("i2c_nak"),
        /// The I2C bus is stuck.
        I2cTimeout = permanent("i2c_timeout"),
        /// The firmware has a fault.
        Internal = permanent("internal"),
        /// Another host has the lease.
        Busy = retryable("busy"),
        /// The command needs the lease.
        NotClaimed = permanent("not_claimed"),
        /// The command needs a confirmation.
        ConfirmRequired = permanent("confirm_required"),
        /// The device is still starting.
        NotReady = retryable("not_ready"),
        /// The register cannot be written.
        RoRegister = permanent("ro_register"),
        /// The device has no register or stream of that name.
        NoSuchRegister = permanent("no_such_register"),
        /// The reply was too long to send.
        ResponseTooLarge = permanent("response_too_large"),
    }
}

/// The contract's name for a failure that the host itself detects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum HostErrorToken {
    /// Nothing came before the deadline.
    Timeout,
    /// The link delivered less than was declared.
    ShortRead,
    /// The stream's overrun flag was set.
    Overflow,
    /// An argument was refused before it was sent.
    UnsafeArg,
}

impl HostErrorToken {
    /// Every one, in the descriptor's order.
    pub const ALL: [Self; 4] = [
        Self::Timeout,
        Self::ShortRead,
        Self::Overflow,
        Self::UnsafeArg,
    ];

    /// The contract's name for it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Timeout => "host_timeout",
            Self::ShortRead => "host_short_read",
            Self::Overflow => "host_overflow",
            Self::UnsafeArg => "host_unsafe_arg",
        }
    }
}

const SLOT: Arg<'static> = integer("slot", 0, 7);
const MODES: &[&str] = &["off", "in", "out", "adc", "dac"];
const SEGMENTS: &[&str] = &[
    "main", "slot0", "slot1", "slot2", "slot3", "slot4", "slot5", "slot6", "slot7",
];
const GRANT: &[Arg<'static>] = &[
    choice("tier", &["service", "factory"]),
    integer("nonce", 0, u32::MAX as u64),
    integer("dna", 0, u64::MAX),
    required("sig", ArgType::Hex { bytes: Some(64) }),
];
const HELLO: &[&str] = &["proto", "cmdset", "kdi", "board_id", "fw", "gw", "tiers"];
const MODE_ARGS: &[Arg<'static>] = &[SLOT, choice("ch1", MODES), choice("ch2", MODES)];
const ADC_ARGS: &[Arg<'static>] = &[
    SLOT,
    integer("ch", 0, 1),
    Arg {
        optional: true,
        default: Some(1),
        ..integer("n", 1, 16)
    },
];

table! {
    /// A published command of contract 0.7.
    Command: CommandInfo {
        /// Takes the lease.
        SysClaim = attended("sys.claim", &[], &["ok"]),
        /// Gives the lease up.
        SysRelease = attended("sys.release", &[], &["ok"]),
        /// Asks for a nonce to sign.
        SysChallenge = query("sys.challenge", &[], &["nonce", "dna"]),
        /// Raises the tier with a signed grant.
        SysUnlock = within(10_000, attended("sys.unlock", GRANT, &["ok", "tier"])),
        /// Identifies the firmware.
        SysHello = query("sys.hello", &[], HELLO),
        /// Lists the boards on one I2C segment.
        IdBoards = query("id.boards", &const { [choice("seg", SEGMENTS)] }, &["boards"]),
        /// Says which slots hold a module.
        PowerStatus = within(50, query("power.status", &[], &["present", "reverify"])),
        /// Powers the modules.
        PowerUp = within(1400, attended("power.up", &[], &["ok", "present"])),
        /// Sets the modes of a slot's two channels.
        AdioMode = attended("adio.mode", MODE_ARGS, &["slot", "ch_mode"]),
        /// Connects a slot's two channels to each other, or to their jacks.
        AdioFb = attended("adio.fb", &const { [SLOT, integer("on", 0, 1)] }, &["slot", "fb"]),
        /// Drives a slot's outputs and reads its pins.
        AdioDout = attended("adio.dout", &const { [SLOT, integer("mask", 0, 3)] }, &["slot", "dout", "din"]),
        /// Samples a channel's ADC.
        AdioAdc = within(5, query("adio.adc", ADC_ARGS, &["slot", "ch", "codes", "valid"])),
    }
}

const fn wire_in(address: u8) -> Endpoint {
    Endpoint::word(WireIn, address)
}

const fn wire_out(address: u8) -> Endpoint {
    Endpoint::word(WireOut, address)
}

const fn trigger(address: u8, bit: u8) -> Endpoint {
    Endpoint::word(TriggerIn, address).bit(bit)
}

const fn capability(name: &str, bit: u8) -> CapabilityInfo<'_> {
    CapabilityInfo { name, bit }
}

const fn register(name: &str, access: Access, endpoint: Endpoint) -> RegisterInfo<'_> {
    RegisterInfo {
        name,
        access,
        endpoint: Some(endpoint),
    }
}

const fn stream(stream: Stream, name: &str, max_frame_bytes: u32, pipe: u8) -> StreamInfo<'_> {
    StreamInfo {
        name,
        run: stream.run().name(),
        burst: stream.burst().name(),
        status: stream.status().name(),
        lanes: match stream {
            Stream::Samples => Some(Register::LanesSamples.name()),
            Stream::Digital => None,
        },
        max_frame_bytes,
        endpoint: Some(Endpoint::word(PipeOut, pipe)),
    }
}

const fn permanent(name: &str) -> ErrorInfo<'_> {
    ErrorInfo {
        name,
        retryable: false,
    }
}

const fn retryable(name: &str) -> ErrorInfo<'_> {
    ErrorInfo {
        name,
        retryable: true,
    }
}

const fn query<'a>(name: &'a str, args: &'a [Arg<'a>], returns: &'a [&'a str]) -> CommandInfo<'a> {
    CommandInfo {
        name,
        tier: "public",
        safety: "ro",
        worst_ms: None,
        args: List::of(args),
        returns: List::of(returns),
    }
}

const fn attended<'a>(
    name: &'a str,
    args: &'a [Arg<'a>],
    returns: &'a [&'a str],
) -> CommandInfo<'a> {
    CommandInfo {
        safety: "attended",
        ..query(name, args, returns)
    }
}

const fn within(worst_ms: u32, command: CommandInfo<'_>) -> CommandInfo<'_> {
    CommandInfo {
        worst_ms: Some(worst_ms),
        ..command
    }
}

const fn required<'a>(name: &'a str, kind: ArgType<'a>) -> Arg<'a> {
    Arg {
        name,
        kind,
        optional: false,
        default: None,
    }
}

const fn integer(name: &str, min: u64, max: u64) -> Arg<'_> {
    required(name, ArgType::Integer { min, max })
}

const fn choice<'a>(name: &'a str, words: &'a [&'a str]) -> Arg<'a> {
    required(name, ArgType::Enum(List::of(words)))
}
