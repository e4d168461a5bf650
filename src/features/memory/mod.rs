//! Keeps a cache's pods from being OOM-killed, and gives them more memory after a kill.
//!
//! **At admission**, a new pod gets its [`headroom`], its [`jvm_flags`] and, if that is on, its [`priority`].
//! [`need`] works out the amounts, starting from an [`estimate`]. A pod goes without the changes that a policy has
//! refused, which [`refusals`] keeps track of.
//!
//! **In the loop**, `reconciler::pods` resizes running pods in place. The rescue after an OOM kill takes the same path:
//!
//! 1. [`check`] looks at one pod, and returns a finding.
//! 2. If the pod was killed, [`rescue`] doubles its headroom. That is a *correction*. It is stored in the annotation
//!    `penstock.dev/memory` of the pod's workload, where [`need`] finds it for running and new pods.
//!    A pod that is Guaranteed, or is under a quota of limits, gets it only once it has been killed itself.
//! 3. [`target`] compares the pod with its need, and [`resize`] checks that Kubernetes can make the change in place.
//! 4. [`next_step`] picks one action, and `reconciler::execute` sends it.
//!
//! `reconciler::refusals` finds out which changes a policy refuses, when a workload lacks pods.

pub mod check;
pub mod estimate;
pub mod headroom;
pub mod jvm_flags;
pub mod need;
pub mod next_step;
pub mod priority;
pub mod reconciler;
pub mod refusals;
pub mod rescue;
pub mod resize;
pub mod target;
#[cfg(test)]
mod tests;

use super::sizing;
use crate::rules::case::Case;
use crate::rules::verdict::Verdict;

/// Sizing and headroom both set a container's memory limit, so headroom starts from the plan that sizing makes.
pub fn decide(case: &Case) -> Verdict {
    match sizing::plan(case) {
        Ok(plan) => headroom::add(plan, case).into(),
        Err(skip) => skip.into(),
    }
}
