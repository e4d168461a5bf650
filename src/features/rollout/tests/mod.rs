//! The repair of workloads, in process.

mod plans;
mod steps;
