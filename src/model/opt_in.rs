//! Which pods ask to be placed.

use super::{fluid::keys, marks};
use crate::json::view::Meta;

/// Pods with one of these labels are left to Fluid's own sidecar injection.
const SERVERLESS: [&str; 3] =
    ["done.sidecar.fluid.io/inject", "serverless.fluid.io/inject", "fuse.sidecar.fluid.io/inject"];

/// What a pod's own marks say about placement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptIn {
    /// It has penstock's opt-in label.
    Penstock,
    /// It has only Fluid's, which counts under `affinity.fluidLabel`.
    Fluid,
    Absent,
    /// It has opted out, whatever other labels it has.
    Refused,
}

impl OptIn {
    pub fn of(pod: &Meta) -> Self {
        let is_serverless = SERVERLESS.iter().any(|key| pod.label_is_true(key));
        if is_serverless || pod.label("fluid.io/enable-injection") == Some("false") || marks::is_ignored(pod) {
            Self::Refused
        } else if pod.label_is_true(marks::INJECT) {
            Self::Penstock
        } else if pod.label_is_true(keys::FLUID_INJECT) {
            Self::Fluid
        } else {
            Self::Absent
        }
    }
}
