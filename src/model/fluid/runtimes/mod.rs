//! Fluid's runtimes, each of which runs the cache of one Dataset.
//!
//! All that differs between the kinds is in [`kind`]: one entry for each, which names the function
//! in `readers` that reads its spec. The rest of the crate sees only a [`runtime::Runtime`].

pub mod kind;
mod readers;
pub mod runtime;
pub mod spec;
