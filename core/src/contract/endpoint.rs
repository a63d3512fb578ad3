//! Where a name lives on the usb3 binding.

use core::fmt;

use crate::command::decimal;

/// How FrontPanel reaches an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum EndpointKind {
    /// A word that the host writes and cannot read back.
    WireIn,
    /// A word that the host reads.
    WireOut,
    /// A one-cycle pulse on one bit.
    TriggerIn,
    /// A byte stream that must not be block-read.
    PipeOut,
    /// A block-throttled byte stream.
    BlockPipeOut,
}

impl EndpointKind {
    const ALL: [Self; 5] = [
        Self::WireIn,
        Self::WireOut,
        Self::TriggerIn,
        Self::PipeOut,
        Self::BlockPipeOut,
    ];

    /// The descriptor's spelling.
    pub const fn name(self) -> &'static str {
        match self {
            Self::WireIn => "wirein",
            Self::WireOut => "wireout",
            Self::TriggerIn => "triggerin",
            Self::PipeOut => "okPipeOut",
            Self::BlockPipeOut => "okBTPipeOut",
        }
    }

    /// Whether the endpoint carries a byte stream, not a word.
    pub(super) const fn is_pipe(self) -> bool {
        matches!(self, Self::PipeOut | Self::BlockPipeOut)
    }
}

/// A FrontPanel endpoint, or a field of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Endpoint {
    /// How it is reached.
    pub kind: EndpointKind,
    /// Its FrontPanel address.
    pub address: u8,
    /// The field's lowest bit, 0 to 31.
    pub shift: u8,
    /// The field's number of bits, 1 to 32.
    pub width: u8,
}

impl Endpoint {
    pub(super) const fn word(kind: EndpointKind, address: u8) -> Self {
        Self {
            kind,
            address,
            shift: 0,
            width: 32,
        }
    }

    pub(super) const fn bits(self, high: u8, low: u8) -> Self {
        Self {
            shift: low,
            width: high - low + 1,
            ..self
        }
    }

    pub(super) const fn bit(self, bit: u8) -> Self {
        self.bits(bit, bit)
    }

    /// Reads `kind:0xNN`, `kind:0xNN.b` or `kind:0xNN[hi:lo]`.
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, rest) = text.split_once(':')?;
        let kind = EndpointKind::ALL
            .into_iter()
            .find(|known| known.name() == kind)?;
        let rest = rest.strip_prefix("0x")?;
        let digits = rest.bytes().take_while(u8::is_ascii_hexdigit).count();
        let (address, field) = rest.split_at_checked(digits)?;
        let word = Self::word(kind, u8::from_str_radix(address, 16).ok()?);
        if field.is_empty() {
            return Some(word);
        }
        let (high, low) = match field.strip_prefix('.') {
            Some(bit) => (bit, bit),
            None => field
                .strip_prefix('[')?
                .strip_suffix(']')?
                .split_once(':')?,
        };
        let (high, low) = (decimal(high)?, decimal(low)?);
        (low <= high && high < 32 && !kind.is_pipe()).then(|| word.bits(high as u8, low as u8))
    }

    /// The largest value that the field holds.
    pub const fn max_value(self) -> u32 {
        !u32::MAX.unbounded_shl(self.width as u32)
    }

    /// The field's bits within its word.
    pub const fn mask(self) -> u32 {
        self.max_value().unbounded_shl(self.shift as u32)
    }

    /// The field's value, taken from its word.
    pub const fn extract(self, word: u32) -> u32 {
        word.unbounded_shr(self.shift as u32) & self.max_value()
    }

    /// `word` with the field set to `value` and its neighbours kept, or `None` if it does not fit.
    pub const fn insert(self, word: u32, value: u32) -> Option<u32> {
        if value > self.max_value() {
            return None;
        }
        Some(word & !self.mask() | value.unbounded_shl(self.shift as u32))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:#04x}", self.kind.name(), self.address)?;
        match self.width {
            32 => Ok(()),
            1 => write!(f, ".{}", self.shift),
            width => write!(
                f,
                "[{}:{}]",
                i16::from(self.shift) + i16::from(width) - 1,
                self.shift
            ),
        }
    }
}

/// The value of a stream's status register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct StreamStatus {
    /// The 32-bit words that can be read now.
    pub words: u16,
    /// Whether the device has dropped data since the run began.
    pub overrun: bool,
}

impl StreamStatus {
    /// Reads the register.
    pub const fn from_register(word: u32) -> Self {
        Self {
            words: word as u16,
            overrun: word >> 16 & 1 == 1,
        }
    }

    /// The register's value.
    pub const fn to_register(self) -> u32 {
        (self.overrun as u32) << 16 | self.words as u32
    }

    /// The bytes that can be read now, before rounding down to the read alignment.
    pub const fn bytes(self) -> usize {
        self.words as usize * 4
    }
}
