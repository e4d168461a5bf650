//! Emits Events about what is broken. These reconcilers write nothing else.

pub mod evictions;
pub mod failures;
pub mod mounts;
pub mod outages;
