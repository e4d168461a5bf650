//! A Kubernetes mutating admission webhook and repair loop for clusters that cache data with Fluid.
//!
//! The product is the `penstock` command. This library only holds its code, and exports only [`run`].
//! `docs/concepts.md` explains Fluid's terms. To follow one feature, start at its folder in `features`.
//!
//! # A map of the crate
//!
//! A module imports only from those below it. The pure ones see no runtime, client, clock or metrics.
//!
//! | Module | Its job | Pure |
//! |---|---|---|
//! | `cli` | Runs each command. | |
//! | `server` | Serves HTTPS, within limits on connections and memory. | |
//! | `admission` | Turns a review into a reply. | yes |
//! | `features` | Has each feature's admission rule and reconciler. | except the reconcilers |
//! | `controller` | Runs the reconcilers, on the replica that holds the lease. | |
//! | `input` | Fills the index from files. | |
//! | `cluster` | Fills the index from watches, and makes live reads. | |
//! | `patch` | Turns edits into one JSON Patch. | yes |
//! | `rules` | Defines what a rule is given, and what it returns. | yes |
//! | `scheduling` | Says whether a pod fits a node, as the scheduler would. | yes |
//! | `config` | Reads and checks the configuration. | yes |
//! | `model` | Defines quantities, Fluid's objects, edits, and the index, which is the cluster in memory. | yes |
//! | `json` | Reads a few fields out of JSON, quickly. | yes |
//!
//! `metrics` and `tasks` are plumbing that any impure module may use.
//!
//! ```text
//! a review -> server -> admission -> a feature's rule -> edits -> patch -> the reply
//!                                           ^
//!                     cluster or input -> index
//!                                           v
//!                     controller -> a feature's reconciler -> edits -> patch -> the API server
//! ```

mod admission;
mod cli;
mod cluster;
mod config;
mod controller;
mod features;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod input;
mod json;
mod metrics;
mod model;
mod patch;
mod rules;
mod scheduling;
mod server;
mod tasks;
#[cfg(test)]
mod testing;

pub use cli::run;
