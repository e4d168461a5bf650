//! The loop's part in keeping caches alive.

pub mod execute;
pub mod pods;
pub mod refusals;
