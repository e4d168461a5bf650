//! Where pods are sent, in process.

mod placement;
mod references;
mod room;
mod self_service;
mod terms;
mod waiting;
mod warm;
