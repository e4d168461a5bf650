//! Values and object shapes, with no I/O: what the rules reason about.

pub mod block;
pub mod component;
pub mod dataset;
pub mod index;
pub mod json;
pub mod keys;
pub mod kind;
pub mod names;
pub mod node;
pub mod patch;
pub mod pod;
pub mod quantity;
pub mod record;
pub mod resources;
pub mod runtime;
mod scan;
pub mod selector;
mod skim;
pub mod tiers;
pub mod view;
pub mod workload;
