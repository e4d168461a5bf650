//! Where the index comes from: watches, live reads, or files.

pub mod api;
pub mod cached;
pub mod documents;
pub mod files;
pub mod live;
pub mod watch;
