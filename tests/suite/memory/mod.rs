//! Headroom, the rescue after an OOM kill, and refused pods.

pub mod corrections;
pub mod headroom;
pub mod refusals;
