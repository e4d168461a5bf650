//! A Kubernetes mutating admission webhook and repair loop for clusters that cache data with Fluid.
//!
//! The product is the `penstock` command. This library only holds its code, and exports only [`run`].

mod admission;
mod cli;
mod cluster;
mod config;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod metrics;
mod model;
mod repair;
mod rules;
mod server;

pub use cli::run;
