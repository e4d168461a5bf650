//! Reads a cluster. The [`informers`] keep a cache of it in memory, and [`live`] reads go past that.

pub mod api;
pub mod connect;
pub mod error;
pub mod informers;
pub mod live;
pub mod node_watches;
pub mod queries;
pub mod requests;
pub mod shared;
pub mod users;
pub mod watch;
