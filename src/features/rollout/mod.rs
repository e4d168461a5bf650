//! Repairs a CacheRuntime's workloads when their templates differ from what `sizing` wants.
//!
//! **At admission**, this feature does nothing. `sizing` keeps other writers from starting a rollout.
//!
//! **In the loop**, [`check`] finds the drift, and [`plan`] chooses between a resize in place and a restart.
//! [`next_step`] picks one action, and `reconciler::execute` sends it. A resize in place needs a [`pause`] of the
//! workload's rollout. A restart needs one of the budget's [`slots`], and one that stalls [`stops`] its class.

pub mod check;
pub mod next_step;
pub mod pause;
pub mod plan;
pub mod reconciler;
pub mod slots;
pub mod stops;
#[cfg(test)]
mod tests;
