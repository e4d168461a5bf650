//! A placeholder reserves room where the pod that it stands for can run.
//!
//! A placeholder is never denied or gated, since one refusal ends its whole gang's reservation.

use std::sync::Arc;

use super::editor::AffinityEditor;
use super::terms::{self, DesiredAffinity};
use super::{datasets, waiting, warnings};
use crate::features::owners::originator;
use crate::model::edit::Owner;
use crate::model::gang;
use crate::model::index::gangs::GangId;
use crate::model::index::pod::Pod;
use crate::model::kind::{Key, Kind};
use crate::model::opt_in::OptIn;
use crate::model::text::{self, MAX_NAME_BYTES, message};
use crate::model::wants::Wants;
use crate::rules::case::{Case, Subject};
use crate::rules::reason::Reason;
use crate::rules::verdict::{Note, Verdict};

pub fn decide(case: &Case, editor: &AffinityEditor) -> Verdict {
    let Case { context, subject, .. } = case;
    let config = &context.config.affinity;
    let mut verdict = Verdict::default();
    let wants = wants_of(case).unwrap_or_default();
    let usage = datasets::resolve(context.facts, subject.namespace, &wants, &mut verdict);
    for unready in &usage.unready {
        verdict.notes.push(unplaced(&unready.state));
    }
    let desired = DesiredAffinity { preferred: Vec::new(), ..terms::gather(config, &usage, &mut verdict) };
    warnings::check_nodes(case, &usage, &desired, &mut verdict);
    editor.apply(desired, &mut verdict);
    waiting::set_gate(subject.spec, None, &mut verdict);
    let refusal = verdict.denials().next().map(|denial| unplaced(&denial.message));
    refusal.map_or(verdict, Verdict::from)
}

fn unplaced(cause: &str) -> Note {
    Note::new(Reason::PlaceholderUnplaced, message!("the placeholder may reserve room away from the cache: {cause}"))
}

/// A placeholder mounts nothing, so its `.sched` labels stand in for claims. With none, it follows its originator.
fn wants_of(case: &Case) -> Option<Wants> {
    let Subject { meta, spec, .. } = case.subject;
    let own = Wants::from_pod(meta, spec).with_claims_of_labels(meta);
    if OptIn::from_labels(meta) == OptIn::Refused {
        None
    } else if own.claims.is_empty() {
        wants_of_originator(case)
    } else {
        datasets::opted_in_by(case.context, case.subject.namespace, meta).map(|_| own)
    }
}

fn wants_of_originator(Case { context, subject, .. }: &Case) -> Option<Wants> {
    let Subject { meta, namespace, .. } = subject;
    let group = text::abbreviate(&meta.annotation(gang::TASK_GROUP)?, MAX_NAME_BYTES);
    let (name, uid) = if let Some(owner) = meta.sole_owner_pod() {
        (owner.name.to_string(), owner.uid.to_string())
    } else {
        let gang = GangId::new(namespace, &gang::application(namespace, meta)?);
        let Owner { key, uid } = originator::confirmed(context, &gang).ok()?;
        (key.name, uid)
    };
    let is_the_owner = |pod: &Arc<Pod>| *pod.handle.uid == *uid;
    let watched = context.facts.with_index(|index| index.gang_pods.get(namespace, &name).cloned());
    let originator =
        watched.filter(is_the_owner).or_else(|| context.facts.confirmed_pod(&Key::new(Kind::Pod, namespace, &name)));
    let consumer = originator.as_ref().filter(|pod| is_the_owner(pod))?.consumer.as_ref()?;
    (consumer.placed_group.as_deref() == Some(&group)).then(|| consumer.wants.clone())
}
