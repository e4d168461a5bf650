//! The answers of the commands, as the data that `-o json` prints.

pub mod caches;
pub mod drift;
pub mod placement;
pub mod queue;
pub mod rights;
