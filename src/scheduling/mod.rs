//! A model of the scheduler: whether a pod fits a node, and which condition leaves it with none.

pub mod capacity;
pub mod gang;
pub mod kueue;
pub mod pending;
