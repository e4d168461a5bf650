//! Fluid's runtimes, each of which runs the cache of one Dataset.
//!
//! All that differs between the kinds is in [`kind`]: one entry for each, which names the function
//! that reads its spec. The rest of the crate sees only a [`runtime::Runtime`].

mod cache_runtime;
mod engines;
pub mod kind;
pub mod overrides;
pub mod runtime;
pub mod spec;
