//! Reads a cluster. Watches keep a [`mirror`] of it in memory, and [`live`] reads go past that.

pub mod api;
pub mod connect;
pub mod error;
pub mod live;
pub mod lookups;
pub mod mirror;
pub mod requests;
pub mod watch;
