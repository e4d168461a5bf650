//! Near misses: labels and annotations that are misspelt, or that are where they do nothing. No review of a pod could
//! report these, since such a pod never reaches penstock.

use crate::config::affinity::AffinityConfig;
use crate::json::view::Meta;
use crate::model::fluid::keys;
use crate::model::opt_in::{self, OptIn};
use crate::model::text::{Message, Name, message};
use crate::model::{wants, well_known};

const OPT_INS: [&str; 2] = [well_known::INJECT, keys::FLUID_INJECT];
const POD_ANNOTATIONS: [&str; 3] = [well_known::WAIT_FOR, well_known::PATIENCE, well_known::ON_DEAD_MOUNT];
/// This many misplaced labels and annotations are looked at in one `metadata`.
const MAX_MISPLACED: usize = 16;

/// One of penstock's or Fluid's labels or annotations, where no pod gets it.
pub struct Misplaced {
    pub key: Name,
    /// The path of the field that holds it.
    pub place: String,
    /// The label was meant to keep penstock away.
    pub opts_out: bool,
}

impl Misplaced {
    pub fn new(key: &str, value: &str, place: String) -> Self {
        Self {
            key: key.into(),
            place,
            opts_out: key == well_known::IGNORE || key == well_known::INJECT && value == "false",
        }
    }
}

/// Returns whether a label or an annotation would mean something on a pod.
pub fn applies_to_pods(key: &str, value: &str) -> bool {
    let is_switch = OPT_INS.contains(&key) || key == well_known::IGNORE;
    is_switch && value == "true"
        || key == well_known::INJECT && value == "false"
        || keys::scheduled_dataset(key).is_some()
        || POD_ANNOTATIONS.contains(&key)
}

/// Finds the labels and annotations in the metadata at `path`.
pub fn misplaced_in(path: &str, meta: &Meta) -> Vec<Misplaced> {
    let labels = meta.labels.iter().map(|(key, value)| (key, &**value, "labels"));
    let annotations = meta.annotations.iter().map(|(key, value)| (key, value.get().trim_matches('"'), "annotations"));
    let found = labels.chain(annotations).filter(|(key, value, _)| applies_to_pods(key, value));
    found.take(MAX_MISPLACED).map(|(key, value, map)| Misplaced::new(key, value, format!("{path}.{map}"))).collect()
}

/// Returns the near misses of a pod.
pub fn near_misses(config: &AffinityConfig, pod: &Meta, is_opted_in: bool, misplaced: &[Misplaced]) -> Vec<Message> {
    // A cache's workload can be ignored as a whole.
    if well_known::is_ignored(pod) || pod.label(keys::COMPONENT_NAME).is_some() {
        return Vec::new();
    }
    let is_placed = config.enabled && OptIn::from_labels(pod) != OptIn::Refused;
    let is_missed = |Misplaced { key, opts_out, .. }: &&Misplaced| {
        let has_own = pod.label(key).is_some() || pod.annotations.get(key).is_some();
        **key == *well_known::IGNORE
            || is_placed && !has_own && (!OPT_INS.contains(&&**key) || is_opted_in == *opts_out)
    };
    let warning = |Misplaced { key, place, .. }: &Misplaced| {
        message!("{key} is in {place}, which does not reach the pods: put it in the pod template")
    };
    let mut hints: Vec<_> = misplaced.iter().filter(is_missed).map(warning).collect();
    if is_placed {
        hints.extend(in_the_wrong_map(pod));
    }
    if config.enabled && opt_in::is_serverless(pod) && wants::sched_labels(pod).next().is_some() {
        hints.push(
            "its .sched label does nothing: a serverless pod gets a FUSE sidecar from Fluid, and no node affinity"
                .into(),
        );
    }
    if is_placed && !is_opted_in {
        hints.extend(near_miss(pod).map(|cause| message!("it gets no cache affinity: {cause}")));
    }
    hints
}

fn in_the_wrong_map(pod: &Meta) -> Vec<Message> {
    let annotations = pod.annotations.iter().map(|(key, _)| key);
    let scheds = annotations.filter(|key| keys::scheduled_dataset(key).is_some()).take(MAX_MISPLACED);
    let mut hints: Vec<_> = scheds
        .filter(|key| pod.label(key).is_none())
        .map(|key| message!("{key} must be a label, not an annotation"))
        .collect();
    for key in POD_ANNOTATIONS {
        if pod.label(key).is_some() && pod.annotations.get(key).is_none() {
            hints.push(message!("{key} must be an annotation, not a label"));
        }
    }
    hints
}

fn near_miss(pod: &Meta) -> Option<Message> {
    let of_label = OPT_INS.into_iter().find_map(|key| match pod.label(key) {
        Some("false") => None,
        Some("true") => Some(message!("affinity.fluidLabel is off, so {key} does not count")),
        Some(value) => Some(message!("{key} must be \"true\", not {value:?}")),
        None => pod.annotations.get(key).map(|_| message!("{key} must be a label, not an annotation")),
    });
    let needs = |what: &str| message!("its {what} needs {}: \"true\" too", well_known::INJECT);
    of_label
        .or_else(|| wants::sched_labels(pod).next().map(|_| needs(".sched label")))
        .or_else(|| pod.annotations.get(well_known::WAIT_FOR).map(|_| needs(well_known::WAIT_FOR)))
}

/// Returns whether a pod has said nothing either way about placement.
pub fn is_undecided(config: &AffinityConfig, pod: &Meta) -> bool {
    let has_spoken = OPT_INS.iter().any(|key| pod.label(key).is_some()) || OptIn::from_labels(pod) == OptIn::Refused;
    config.enabled && !has_spoken && pod.label(keys::COMPONENT_NAME).is_none()
}

/// Tells a pod that has not opted in what it is missing.
pub fn not_opted_in(dataset: &str) -> Message {
    message!("it mounts Dataset {dataset} and has not opted in; {}", how_to_opt_in())
}

pub fn how_to_opt_in() -> Message {
    message!("the label {}: \"true\" on the pod would send it to the cache", well_known::INJECT)
}
