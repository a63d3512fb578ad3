//! A slice that holds the latest values of a sequence, by their numbers in it.

/// Room for at least so many values. The length is a power of two.
pub(super) fn ring<T: Clone + Default>(least: usize) -> Vec<T> {
    vec![T::default(); least.next_power_of_two()]
}

/// It is on slices, so that a loop can keep the address and the length in registers.
pub(super) trait Ring<T> {
    fn at(&self, number: i64) -> &T;
    fn at_mut(&mut self, number: i64) -> &mut T;
}

impl<T> Ring<T> for [T] {
    #[inline(always)]
    fn at(&self, number: i64) -> &T {
        &self[number as usize & (self.len() - 1)]
    }

    #[inline(always)]
    fn at_mut(&mut self, number: i64) -> &mut T {
        &mut self[number as usize & (self.len() - 1)]
    }
}
