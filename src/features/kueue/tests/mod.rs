//! What Kueue's Workloads get, in process.

mod queues;
mod workloads;
