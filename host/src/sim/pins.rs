//! The ADIO modules' pins: two channels in each of eight slots.

use super::render::Content;

/// In each mask, a pin has bit `2 * slot + channel`.
#[derive(Clone, Copy, Default)]
pub struct Pins {
    pub inputs: u16,
    pub outputs: u16,
    pub converters: u16,
    pub driven_high: u16,
    pub tied: u16,
}

impl Pins {
    /// The lines that are high because they are outputs, or tied to one.
    pub fn pads(self) -> u16 {
        let high = self.outputs & self.driven_high;
        let partners = (high & 0x5555) << 1 | (high & 0xaaaa) >> 1;
        high | partners & self.tied & !self.outputs
    }

    /// Only an input shows on its lane, and a tie takes it off its jack.
    pub fn digital_lanes(self) -> Content {
        Content::Digital {
            jacks: self.inputs & !self.tied,
            high: self.inputs & self.pads(),
        }
    }
}

/// Sets a slot's two bits of a mask.
pub fn set_slot(mask: &mut u16, slot: u64, bits: u16) {
    *mask = *mask & !(3 << (2 * slot)) | bits << (2 * slot);
}
