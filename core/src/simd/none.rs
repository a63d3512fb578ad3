//! What stands in for the kernels on a CPU that has none.

use super::Kernel;
use crate::extract::samples::Samples;

pub(crate) trait Store {}

impl<T> Store for T {}

pub(super) fn kernel() -> Kernel {
    Kernel::Portable
}

pub(crate) fn extract<T>(_samples: &mut Samples<T>) -> bool {
    false
}
