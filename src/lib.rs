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
//! | `server` | Serves HTTPS, within limits on connections and memory. | |
//! | `repair` | Runs the controller that puts drift right, on the replica that holds the lease. | |
//! | `admission` | Turns a review into a reply, and edits into one JSON Patch. | |
//! | `cluster` | Fills the index from watches, and makes live reads. | |
//! | `input` | Fills the index from files. | |
//! | `drift` | Compares what is stored with what the rules want. | yes |
//! | `rules` | Decides what an object should get, and why. | yes |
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
mod config;
mod drift;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod input;
mod json;
mod metrics;
mod model;
mod patch;
mod repair;
mod rules;
mod server;
mod tasks;
#[cfg(test)]
mod testing;

pub use cli::run;
