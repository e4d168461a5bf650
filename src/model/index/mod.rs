//! The cluster as penstock knows it.
//!
//! Each object is *projected* as it arrives: reduced to a small record of what the rules read.
//! Watches and files fill the same tables, so the rules cannot tell them apart.
//!
//! ```text
//! an object's JSON -> record::Stored -> record::Record -> store::Index[table][namespace][name]
//! ```

pub mod cache_pod;
mod finished_loads;
pub mod gangs;
pub mod handle;
mod kept_spec;
pub mod node;
pub mod pod;
pub mod pod_status;
pub mod query;
pub mod record;
pub mod store;
pub mod table;
pub mod workload;
