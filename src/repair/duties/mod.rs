//! The loop's jobs. Each has its own tables and its own pace, so that none waits for another.

mod bindings;
mod diagnosis;
mod gates;
mod headroom;
mod hold;
mod idleness;
mod nodes;
mod placeholders;
mod pod_resize;
mod warm;
mod workloads;

use super::{leader::Leader, turn};
use bindings::BindingDuty;
use diagnosis::DiagnosisDuty;
use gates::GateDuty;
use headroom::HeadroomDuty;
use nodes::NodeDuty;
use placeholders::PlaceholderDuty;
use workloads::WorkloadDuty;

pub use hold::finish_holds;

/// Runs every duty, for ever.
pub async fn run_all(leader: &Leader) {
    tokio::join!(
        turn::run(leader, WorkloadDuty::default()),
        turn::run(leader, HeadroomDuty::default()),
        turn::run(leader, PlaceholderDuty::default()),
        turn::run(leader, GateDuty::default()),
        turn::run(leader, BindingDuty::default()),
        turn::run(leader, NodeDuty::default()),
        turn::run(leader, DiagnosisDuty::default()),
    );
}
