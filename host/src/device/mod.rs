//! The device module.
