//! What a pod asks of datasets, before anything is looked up.

use std::time::Duration;

use super::fluid::keys;
use super::kubernetes::{duration, names};
use super::text::Name;
use super::well_known;
use crate::json::view::{Meta, Spec};

/// A pod with this annotation is admitted although a dataset that it prefers is not bound.
pub const SKIP_PRECHECK: &str = "sidecar.fluid.io/skip-precheck";
/// A pod may wait for this many DataLoads.
pub const MAX_LOADS: usize = 16;
/// A watch keeps this many of a pod's claims, and of its `.sched` labels.
pub const MAX_KEPT: usize = 64;

/// All that placement reads of a pod, apart from its own affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wants {
    pub claims: Box<[Name]>,
    /// These datasets or claims are named by a `.sched` label with the value `required`. They are in order.
    pub required: Box<[Name]>,
    /// The DataLoads that it waits for.
    pub loads: Box<[Name]>,
    pub skips_precheck: bool,
    /// The pod's own patience, in milliseconds, which keeps a watched pod small.
    patience: Option<u32>,
}

impl Wants {
    pub fn from_pod(pod: &Meta, spec: &Spec) -> Self {
        let required = sched_labels(pod).filter(|(_, value)| *value == "required");
        let mut required: Vec<Name> = required.map(|(name, _)| name.into()).collect();
        required.sort_unstable();
        Self {
            claims: spec.claims().map(Into::into).collect(),
            required: required.into(),
            loads: awaited_loads(pod).unwrap_or_default().into(),
            skips_precheck: pod.annotation_is_true(SKIP_PRECHECK),
            patience: pod
                .annotation(well_known::PATIENCE)
                .and_then(|text| duration::parse(&text)?.as_millis().try_into().ok()),
        }
    }

    /// Returns the patience that the pod's annotation sets, if it has one that can be read.
    pub fn patience(&self) -> Option<Duration> {
        self.patience.map(|length| Duration::from_millis(length.into()))
    }

    /// Returns how long the pod itself waits for room. Under Kueue, the annotation is for its Workload.
    pub fn patience_for_room(&self, is_managed_by_kueue: bool) -> Option<Duration> {
        if is_managed_by_kueue { None } else { self.patience().filter(|patience| !patience.is_zero()) }
    }

    pub fn requires(&self, name: &str) -> bool {
        self.required.binary_search_by(|required| (**required).cmp(name)).is_ok()
    }

    /// Takes the names in the `.sched` labels for claims, for something that stands in for a pod and mounts nothing.
    pub fn with_claims_of_labels(mut self, pod: &Meta) -> Self {
        self.claims = self.claims.into_iter().chain(sched_labels(pod).map(|(name, _)| name.into())).collect();
        self
    }

    /// Leaves out more names than any real pod has, so that keeping the rest costs little.
    pub fn bounded(mut self) -> Self {
        for names in [&mut self.claims, &mut self.required] {
            *names = std::mem::take(names).into_iter().take(MAX_KEPT).collect();
        }
        self
    }
}

/// Returns the dataset or claim that each of a pod's `.sched` labels names, with the label's value.
pub fn sched_labels<'m>(pod: &'m Meta) -> impl Iterator<Item = (&'m str, &'m str)> {
    pod.labels.iter().filter_map(|(key, value)| Some((keys::scheduled_dataset(key)?, &**value)))
}

/// Reads a pod's list of DataLoads. Returns `None` if it has one that is too long, or holds something other than names.
pub fn awaited_loads(pod: &Meta) -> Option<Vec<Name>> {
    let list = pod.annotation(well_known::WAIT_FOR).unwrap_or_default();
    let listed = list.split(',').map(str::trim).filter(|name| !name.is_empty());
    let loads: Vec<Name> = listed.take(MAX_LOADS + 1).map(Into::into).collect();
    (loads.len() <= MAX_LOADS && loads.iter().all(|name| names::is_object_name(name))).then_some(loads)
}
