//! The last time that penstock raised a pod's memory limit in place. It is kept on the pod.
//!
//! A resize that finds the container stopped never reaches the pod's cgroup, although the kubelet reports that it did
//! (kubernetes#138760). Only this record can tell, afterwards, whether the container ran throughout.

use get_size2::GetSize;
use serde::{Deserialize, Serialize};

use crate::json::view::Meta;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::well_known;

/// The value of the annotation `penstock.dev/resize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, GetSize)]
pub struct LastResize {
    /// The container's position in the pod's spec.
    pub container: usize,
    /// The limit that was in force before.
    pub from: Quantity,
    pub limit: Quantity,
    /// The first run of the container that has the limit, as `restartCount` numbers them.
    pub run: u32,
    pub state: ResizeState,
    /// How many resizes in a row have missed the cgroup before this one.
    pub misses: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, GetSize)]
pub enum ResizeState {
    /// The resize will have reached the cgroup, if the container is still in the same run when the kubelet is done.
    Sent,
    Reached,
    Missed,
}

impl LastResize {
    /// Tenants can write the annotation, so a malformed one counts as absent.
    pub fn from_annotation(pod: &Meta) -> Option<Self> {
        serde_json::from_str(&pod.annotation(well_known::RESIZE)?).ok()
    }

    pub fn to_annotation(self) -> String {
        serde_json::to_string(&self).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_is_stable() {
        for state in ["Sent", "Reached", "Missed"] {
            let stored =
                format!(r#"{{"container":0,"from":"2Gi","limit":"3Gi","run":2,"state":"{state}","misses":1}}"#);
            assert_eq!(serde_json::from_str::<LastResize>(&stored).unwrap().to_annotation(), stored);
        }
    }
}
