//! Sets of lanes in words, such as `s0u0-s0u3, s1u0`.

use super::lane_name;
use crate::frame::LaneId;

pub(super) const UNITS_PER_SLOT: u16 = 4;

/// A lane's place when the four units of each slot are counted in turn, which is its bit in a mask
/// on every board that is known.
fn position(lane: LaneId) -> Option<u16> {
    let (slot, unit) = (lane.0 / 16, u16::from(lane.unit()));
    (unit < UNITS_PER_SLOT).then_some(slot * UNITS_PER_SLOT + unit)
}

/// The inverse of [`position`].
pub(super) fn lane_at(position: u16) -> LaneId {
    LaneId(position / UNITS_PER_SLOT * 16 + position % UNITS_PER_SLOT)
}

/// The lanes that a mask selects, if its bits count the four units of each slot in turn.
pub fn lanes_of_mask(mask: u32) -> Vec<LaneId> {
    let bits = (0..32).filter(|bit| mask >> bit & 1 == 1);
    Vec::from_iter(bits.map(lane_at))
}

/// Lanes by name, with neighbours joined into ranges: `s0u0-s0u3, s1u0`. A range spans several
/// slots only if it has all of their lanes.
pub fn lane_names(lanes: &[LaneId]) -> String {
    let is_whole = |lane: LaneId| {
        (0..UNITS_PER_SLOT).all(|unit| lanes.contains(&LaneId(lane.0 / 16 * 16 + unit)))
    };
    let follows = |&a: &LaneId, &b: &LaneId| {
        position(a).is_some_and(|a| position(b) == Some(a + 1))
            && (b.unit() > 0 || is_whole(a) && is_whole(b))
    };
    let ranges = lanes.chunk_by(follows).map(|range| match range {
        [first, .., last] => format!("{}-{}", lane_name(*first), lane_name(*last)),
        one => lane_name(one[0]),
    });
    match Vec::from_iter(ranges).join(", ") {
        names if names.is_empty() => "none".into(),
        names => names,
    }
}

/// The inverse of [`lane_names`], as a mask. A slot's name alone, such as `s2`, is its four lanes.
pub(crate) fn mask_of_names(names: &str) -> Option<u32> {
    let bits = |name: &str| {
        let name = name.trim().strip_prefix('s')?;
        let (slot, units) = match name.split_once('u') {
            Some((slot, unit)) => (slot, [unit.parse::<u8>().ok().filter(|&unit| unit < 4)?; 2]),
            None => (name, [0, 3]),
        };
        let slot = slot.parse::<u8>().ok().filter(|&slot| slot < 8)?;
        Some(units.map(|unit| slot * 4 + unit))
    };
    let lower = names.to_ascii_lowercase();
    lower.split(',').try_fold(0, |mask, range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let ([first, _], [_, last]) = (bits(first)?, bits(last)?);
        (first <= last).then(|| (first..=last).fold(mask, |mask, bit| mask | 1 << bit))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_join_and_every_mask_reads_back() {
        assert_eq!(lane_names(&lanes_of_mask(0x1f)), "s0u0-s0u3, s1u0");
        assert_eq!(lane_names(&lanes_of_mask(u32::MAX)), "s0u0-s7u3");
        assert_eq!(mask_of_names("S0u0-s0U3, s1u0,s7"), Some(0xf000_001f));
        let mut random = fastrand::Rng::with_seed(1);
        for mask in std::iter::repeat_with(|| random.u32(1..)).take(1000) {
            assert_eq!(mask_of_names(&lane_names(&lanes_of_mask(mask))), Some(mask));
        }
        for wrong in ["", "s8u0", "s0u4", "s1-s0", "s0u0,", "0", "s0u0c01"] {
            assert_eq!(mask_of_names(wrong), None, "{wrong}");
        }
    }
}
