//! Output files that never overwrite and appear only when complete.
