//! The repair of a CacheRuntime's workloads.

pub mod budget;
pub mod in_place;
pub mod lowering;
pub mod pauses;
pub mod repair;
pub mod restarts;
