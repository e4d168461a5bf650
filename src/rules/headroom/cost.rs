//! The cases in which a higher memory limit is not free, so that a pod gets one only after it has been OOM-killed.

use std::fmt;

use super::need::Need;
use crate::model::fluid::role::Role;
use crate::model::kind::Key;
use crate::model::kubernetes::quantity::Quantity;

/// What a higher limit would take from other pods.
pub enum LimitCost {
    /// The pod is Guaranteed, so its request would rise too, and take room on its node.
    Request,
    /// This ResourceQuota counts memory limits.
    Quota(Key),
}

impl fmt::Display for LimitCost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request => f.write_str("its request would have to follow"),
            Self::Quota(quota) => write!(f, "{quota} counts limits"),
        }
    }
}

impl LimitCost {
    /// Tells the runtime's owner how to give its pods the limit themselves.
    pub fn remedy(&self, role: Role, need: &Need, limit: Quantity) -> String {
        let value = need.value_for_runtime(limit);
        match self {
            Self::Quota(_) => format!("set the {role}'s memory limit in the runtime to {value}"),
            Self::Request if role == Role::Client => {
                format!("set the {role}'s memory request and limit in the runtime to {value}")
            }
            Self::Request => {
                format!(
                    "set the {role}'s memory request and limit in the runtime to {value}, or turn on headroom.reserve"
                )
            }
        }
    }
}
