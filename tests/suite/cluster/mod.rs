//! How penstock reads a cluster.

pub mod agreement;
pub mod outages;
pub mod watches;
