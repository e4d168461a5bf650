//! Finds orphans: the placeholders that were admitted without their owner.

use super::originator::{self, Originator};
use crate::config::Config;
use crate::model::edit::Edit;
use crate::model::gang::{Membership, Part};
use crate::model::index::Index;
use crate::model::index::gangs::{Candidates, GangId};
use crate::model::kind::Key;
use crate::model::text;
use crate::rules::difference::Difference;
use crate::rules::finding::{Finding, Target};

/// Checks every placeholder that lacks its owner.
pub fn survey(index: &Index, config: &Config) -> Vec<Finding> {
    let orphans = index.gangs.all_orphans();
    orphans.iter().filter_map(|key| check(index, config, key, &index.gangs.candidates(&gang_of(index, key)?))).collect()
}

/// Returns the gang of a placeholder that lacks its owner.
pub fn gang_of(index: &Index, key: &Key) -> Option<GangId> {
    Some(GangId::new(&key.namespace, index.gang_pods.get(&key.namespace, &key.name)?.orphan_of()?))
}

/// Returns `None` for a pod that is not a placeholder, or has its owner. `candidates` are its gang's.
pub fn check(index: &Index, config: &Config, key: &Key, candidates: &Candidates) -> Option<Finding> {
    if !config.owners.enabled {
        return None;
    }
    let pod = index.gang_pods.get(&key.namespace, &key.name)?;
    let Some(Membership { application, part: Part::Orphan { owners } }) = &pod.gang else { return None };
    let gang = GangId::new(&key.namespace, application);
    let mut finding = Finding::new(key.clone(), Target::Placeholder(pod.clone()), config.only_reports(&key.namespace));
    let difference = |should, why| Difference { field: "owner".into(), is: Some(owners.to_string()), should, why };
    match originator::choose(&gang, candidates) {
        // A later run that reuses the application's id did not make this placeholder.
        Ok(later) if later.pod.created() > pod.created() => {
            let why = format!("its originator is gone: {} is younger than it is", later.owner.key);
            finding.unfixable.push(difference(None, why));
        }
        Ok(Originator { owner, .. }) => {
            let why = format!("the originator of application {application}");
            finding.differences.push(difference(Some(owner.key.to_string()), why));
            finding.revision = Some(text::fingerprint(&owner.uid));
            finding.edits.push(Edit::SetOwner(owner));
        }
        Err(cause) => finding.unfixable.push(difference(None, cause.to_string())),
    }
    Some(finding)
}
