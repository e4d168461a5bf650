//! Finds strays: the placeholders that were admitted without their owner.

use std::sync::Arc;

use super::finding::{Finding, Remedy, Target};
use crate::{
    config::Config,
    model::{
        edit::Edit,
        gang::{Membership, Part},
        index::{
            gangs::{Candidates, GangId, GangPod, StrayGang},
            pod::Pod,
        },
        kind::{Key, Kind},
        text,
    },
    rules::{
        difference::Difference,
        owners::originator::{self, Originator},
    },
};

pub fn survey(gangs: &[StrayGang], config: &Config) -> Vec<Finding> {
    if !config.owners.enabled {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for StrayGang { id, strays, candidates } in gangs {
        let check =
            |GangPod { name, pod }: &GangPod| check(config, &Key::new(Kind::Pod, &id.namespace, name), pod, candidates);
        findings.extend(strays.iter().filter_map(check));
    }
    findings
}

/// Returns `None` for a pod that is not a stray.
pub fn check(config: &Config, key: &Key, pod: &Arc<Pod>, candidates: &Candidates) -> Option<Finding> {
    let Some(Membership { application, part: Part::Stray { owners } }) = &pod.gang else { return None };
    let mut finding = Finding::new(key.clone(), Target::Placeholder(pod.clone()), config.only_reports(&key.namespace));
    let difference = |should, why| Difference { field: "owner".into(), is: Some(owners.to_string()), should, why };
    match originator::choose(&GangId::new(&key.namespace, application), candidates) {
        // A later run that reuses the application's id did not make this placeholder.
        Ok(later) if later.pod.created > pod.created => {
            let why = format!("its originator is gone: {} is younger than it is", later.owner.key);
            finding.stale.push(difference(None, why));
        }
        Ok(Originator { owner, .. }) => {
            let why = format!("the originator of application {application}");
            finding.differences.push(difference(Some(owner.key.to_string()), why));
            finding.revision = Some(text::fingerprint(&owner.uid));
            finding.remedy = Remedy::NeedsLiveRead(vec![Edit::SetOwner(owner)]);
        }
        Err(cause) => finding.stale.push(difference(None, cause.to_string())),
    }
    Some(finding)
}
