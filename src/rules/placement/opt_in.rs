//! Which pods ask to be placed.

use crate::{
    config::affinity::AffinityConfig,
    json::view::Meta,
    model::{fluid::keys, marks},
};

/// Pods with one of these labels are left to Fluid's own sidecar injection.
const SERVERLESS: [&str; 3] =
    ["done.sidecar.fluid.io/inject", "serverless.fluid.io/inject", "fuse.sidecar.fluid.io/inject"];

pub fn is_opted_in(config: &AffinityConfig, pod: &Meta) -> bool {
    let has_fluids_label = config.fluid_label && pod.label_is_true(keys::FLUID_INJECT);
    (pod.label_is_true(marks::INJECT) || has_fluids_label) && !is_opted_out(pod)
}

pub fn is_opted_out(pod: &Meta) -> bool {
    pod.label("fluid.io/enable-injection") == Some("false") || SERVERLESS.iter().any(|key| pod.label_is_true(key))
}
