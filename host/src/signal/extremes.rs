//! The least and greatest code of each channel, from which plots and the viewer draw.

/// The extremes of some channels, in two arrays so that the loops over them vectorise. A channel
/// without a sample has them the wrong way round, or lies past the end.
#[derive(Clone, Default)]
pub(crate) struct Extremes {
    pub least: Vec<i16>,
    pub greatest: Vec<i16>,
}

impl Extremes {
    /// Takes in the extremes of the channels from `first` on.
    #[inline(always)]
    pub(crate) fn widen(&mut self, first: usize, least: &[i16], greatest: &[i16]) {
        if self.least.len() < first + least.len() {
            self.least.resize(first + least.len(), i16::MAX);
            self.greatest.resize(first + least.len(), i16::MIN);
        }
        for (old, &new) in self.least[first..].iter_mut().zip(least) {
            *old = new.min(*old);
        }
        for (old, &new) in self.greatest[first..].iter_mut().zip(greatest) {
            *old = new.max(*old);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.widen(0, &other.least, &other.greatest);
    }

    /// The least and the greatest code of a channel, if it has any sample.
    #[cfg(feature = "plot")]
    pub(crate) fn of(&self, channel: usize) -> Option<(i16, i16)> {
        let (least, greatest) = (*self.least.get(channel)?, self.greatest[channel]);
        (least <= greatest).then_some((least, greatest))
    }
}

#[cfg(feature = "view")]
impl Extremes {
    /// Takes in interleaved rows of `channels` codes.
    pub(crate) fn take_rows(&mut self, codes: &[i16], channels: usize) {
        crate::simd::widest(
            #[inline(always)]
            || {
                for row in codes.chunks_exact(channels) {
                    self.widen(0, row, row);
                }
            },
        );
    }

    pub(crate) fn clear(&mut self) {
        self.least.clear();
        self.greatest.clear();
    }
}
