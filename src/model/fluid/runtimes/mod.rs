//! Fluid's runtimes, each of which runs the cache of one Dataset.
//!
//! Each kind has a file of its own, which follows what Fluid renders for it. The rest of the crate sees only a
//! [`runtime::Runtime`].

mod alluxio;
mod cache_runtime;
mod efc;
pub mod engine;
mod goosefs;
mod jindo;
mod juicefs;
pub mod jvm;
pub mod kind;
pub mod overrides;
pub mod risks;
pub mod runtime;
pub mod spec;
mod thin;
mod view;
mod vineyard;
