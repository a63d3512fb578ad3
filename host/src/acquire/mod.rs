//! The acquire module.
