//! The chart and the kustomize base.

pub mod chart;
pub mod manifests;
