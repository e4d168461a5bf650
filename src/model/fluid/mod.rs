//! Fluid's objects and conventions. `docs/concepts.md` explains the terms.

pub mod class;
pub mod component;
pub mod csi;
pub mod dataset;
pub mod keys;
pub mod load;
pub mod node_label;
pub mod role;
pub mod runtimes;
pub mod tiers;
