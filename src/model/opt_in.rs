//! Which pods ask to be placed.

use super::fluid::component::Component;
use super::fluid::keys;
use super::well_known;
use crate::json::view::Meta;

/// Pods with one of these labels are left to Fluid's own sidecar injection.
const SERVERLESS: [&str; 3] =
    ["done.sidecar.fluid.io/inject", "serverless.fluid.io/inject", "fuse.sidecar.fluid.io/inject"];

pub fn is_serverless(pod: &Meta) -> bool {
    SERVERLESS.iter().any(|key| pod.label_is_true(key))
}

/// What a pod's own marks say about placement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptIn {
    /// The pod has penstock's opt-in label.
    Penstock,
    /// The pod has only Fluid's, which counts under `affinity.fluidLabel`.
    Fluid,
    Absent,
    /// The pod has opted out, whatever other labels it has.
    Refused,
}

impl OptIn {
    pub fn from_labels(pod: &Meta) -> Self {
        if is_serverless(pod) || pod.label("fluid.io/enable-injection") == Some("false") || well_known::is_ignored(pod)
        {
            Self::Refused
        } else if pod.label_is_true(well_known::INJECT) {
            Self::Penstock
        } else if pod.label_is_true(keys::FLUID_INJECT) {
            Self::Fluid
        } else {
            Self::Absent
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamespaceOptIn(pub bool);

impl NamespaceOptIn {
    pub fn from_labels(namespace: &Meta) -> Self {
        Self(namespace.label_is_true(well_known::INJECT))
    }

    /// Returns whether a namespace's label counts for a pod. It does not for Fluid's own, or one that has said no.
    ///
    /// Any value of the pod's own label stays. Its controller may select by it, and would replace the pod for ever.
    pub fn reaches(pod: &Meta) -> bool {
        let is_fluids = [keys::MANAGED_BY, keys::RUNTIME_NAME].iter().any(|key| pod.label(key).is_some())
            || Component::from_engine_labels(pod).is_some();
        !is_fluids && pod.label(well_known::INJECT).is_none() && OptIn::from_labels(pod) != OptIn::Refused
    }
}
