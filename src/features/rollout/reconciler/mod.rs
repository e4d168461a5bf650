//! The loop's part in repairing workloads.

pub mod budget;
pub mod classes;
pub mod context;
pub mod execute;
pub mod observe;
pub mod resume;
pub mod workloads;
