//! How long work reports its progress, and how it is cancelled.

use std::ops::ControlFlow;

use crate::error::{Error, ErrorKind};

/// Called often during long work, with the bytes of input that have been read so far.
/// [`ControlFlow::Break`] cancels the work, which then fails with [`ErrorKind::Cancelled`].
pub type Progress<'a> = &'a mut dyn FnMut(u64) -> ControlFlow<()>;

/// The [`Progress`] of a caller that neither watches nor cancels: pass `&mut kdi::unwatched`.
pub fn unwatched(_bytes_read: u64) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

pub(crate) fn report(progress: Progress<'_>, bytes_read: u64) -> Result<(), Error> {
    let go_on = progress(bytes_read).continue_value();
    go_on.ok_or_else(|| Error::new(ErrorKind::Cancelled, "interrupted"))
}
