//! Lets other processes of the same user reach a running acquisition, by the link `attach`.
//!
//! The process that has the device starts a [`Server`]. The others open a
//! [`Device`](crate::Device) as usual, and read its streams, send commands and add marks.

mod client;
mod find;
mod guest;
mod message;
mod recorder;
mod server;
#[cfg_attr(unix, path = "socket.rs")]
#[cfg_attr(windows, path = "pipe.rs")]
mod system;

pub(crate) use client::open;
pub use server::{MAX_CONNECTIONS, MAX_READERS, Server};
