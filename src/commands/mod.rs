//! What each command reads and does. The words of its answer come from pure modules, and `cli` prints them.

pub mod doctor;
pub mod error;
pub mod explain;
pub mod https;
pub mod installed;
mod paused;
pub mod preview;
pub mod reader;
pub mod release;
pub mod snapshot;
