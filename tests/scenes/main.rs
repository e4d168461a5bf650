//! Whatever runs without penstock runs with it. Each scene is played on three real nodes without penstock, and then
//! with it.
//!
//! `tests/fluid` plays them on all of Fluid. `tests/node` plays them on a [`stand_in`] for Fluid.

mod caches;
mod installs;
mod neighbours;
mod protections;
mod real;
mod stage;
mod stand_in;
mod witness;
