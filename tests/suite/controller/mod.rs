//! The loop, apart from any one feature.

pub mod leadership;
