//! The manifest module.
