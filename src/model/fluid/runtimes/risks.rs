//! Settings that Fluid accepts in any kind of runtime, and that will not work.

use crate::model::fluid::role::Role;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{Resources, Side};

/// The kubelet counts an `emptyDir` on disk against this limit.
const EPHEMERAL_STORAGE: &str = "ephemeral-storage";

pub fn disk_beyond_limit(role: Role, on_disk: Quantity, resources: &Resources) -> Option<String> {
    let limit =
        resources[Side::Limit].get(EPHEMERAL_STORAGE).filter(|limit| Quantity::ZERO < **limit && **limit < on_disk)?;
    let [on_disk, limit] = [on_disk, *limit].map(Quantity::readable);
    Some(format!(
        "its {role} is evicted when its {on_disk} of emptyDir tiers pass its {EPHEMERAL_STORAGE} limit of {limit}"
    ))
}

pub fn quota_without_unit(quota: Quantity) -> Option<String> {
    (quota.is_byte_count() && Quantity::ZERO < quota && quota < Quantity::mebibytes(1)).then(|| {
        format!(
            "a quota of {} bytes caches nothing; give it a unit, such as Mi or Gi",
            quota.times(Quantity::thousandths(1000))
        )
    })
}
