//! Kubernetes' own value types, with the semantics that the API server and the scheduler give them.

pub mod duration;
pub mod expression;
pub mod memory_policy;
pub mod names;
pub mod node_facts;
pub mod priority;
pub mod quantity;
pub mod required_terms;
pub mod resources;
pub mod selector;
pub mod taints;
pub mod totals;
