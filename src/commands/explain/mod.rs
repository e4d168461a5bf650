//! Gathers what `penstock explain` says of a pod or a job.

pub mod explainer;
mod family;
pub mod job;
pub mod pod;
mod reads;
