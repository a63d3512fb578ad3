//! The viewer's server, through its own protocol. tests/viewer drives the page in a browser.
#![cfg(all(feature = "view", feature = "sim"))]

mod access;
mod client;
mod live;
mod stored;
