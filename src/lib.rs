//! A Kubernetes mutating admission webhook and repair loop for clusters that cache data with Fluid.
//!
//! The product is the `penstock` command. This library only holds its code, and exports only [`run`].
//! `docs/concepts.md` explains Fluid's terms, and the module `rules` says how to add a rule.
//!
//! # A map of the crate
//!
//! A module imports only from those below it. The pure ones see no runtime, client, clock or metrics.
//!
//! | Module | Its job | Pure |
//! |---|---|---|
//! | `cli` | Parses flags, wires the other modules together and prints. | |
//! | `commands` | Reads what a command needs, from a cluster or from files. | |
//! | `server` | Serves HTTPS, within limits on connections and memory. | |
//! | `repair` | Runs the controller that puts drift right, on the replica that holds the lease. | |
//! | `admission` | Turns a review into a reply. | yes |
//! | `input` | Fills the index from files. | |
//! | `cluster` | Fills the index from watches, and makes live reads. | |
//! | `report` | Words the answers of `caches`, `drift` and `explain`. | yes |
//! | `health` | Says whether a dataset can be read from a node. | yes |
//! | `drift` | Compares what is stored with what the rules want. | yes |
//! | `patch` | Turns edits into one JSON Patch. | yes |
//! | `rules` | Decides what an object should get, and why. | yes |
//! | `scheduling` | Says whether a pod fits a node, as the scheduler would. | yes |
//! | `config` | Reads and checks the configuration. | yes |
//! | `model` | Defines quantities, Fluid's objects, edits and the index. | yes |
//! | `json` | Reads a few fields out of JSON, quickly. | yes |
//!
//! `metrics` and `tasks` are plumbing that any impure module may use.
//!
//! ```text
//! a review -> server -> admission -> rules -> edits -> patch -> the reply
//!                                      ^
//!                cluster or input -> index
//!                                      v
//!                        repair  ->  drift -> edits -> patch -> the API server
//! ```

mod admission;
mod cli;
mod cluster;
mod commands;
mod config;
mod drift;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod health;
mod input;
mod json;
mod metrics;
mod model;
mod patch;
mod repair;
mod report;
mod rules;
mod scheduling;
mod server;
mod tasks;
#[cfg(test)]
mod testing;

pub use cli::run;
