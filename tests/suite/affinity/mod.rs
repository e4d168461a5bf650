//! Where pods are sent, and what they wait for.

pub mod nominations;
pub mod placement;
pub mod self_service;
mod warm;
