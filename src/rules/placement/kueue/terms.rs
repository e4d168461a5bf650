//! The edits that give one pod set its terms.

use super::{data, patience::Patience, pod_sets::PodSet, reach::Reach, workload::Trigger};
use crate::{
    model::{edit::Edit, text::message},
    rules::{
        case::Context,
        placement::{
            affinity::{AffinityEditor, Stage},
            desired::DesiredAffinity,
        },
        reason::{Effect, Reason},
        subject::Subject,
        verdict::{Note, Notes, Verdict},
    },
};

/// With `patience`, the pod set is to require the caches that it prefers.
pub fn place(context: &Context, reach: &Reach, patience: Option<Patience>, trigger: Trigger) -> Verdict {
    let editor = AffinityEditor::new(&Subject::stored_pod(reach.set.meta, reach.set.spec), Stage::PodSet);
    // While a cache moves, no node may have it. Without its old terms, the job would be admitted just anywhere.
    let is_between_nodes =
        patience.and(reach.unlabelled).is_some() || data::awaited(context, reach).lacks_a_required_cache();
    if is_between_nodes && trigger != Trigger::Release && !editor.ours.record.is_empty() {
        return Verdict::default();
    }
    let mut verdict: Verdict = reach.notes.iter().cloned().collect();
    if let Some(cause) = &reach.unmet {
        verdict.note(Reason::WorkloadUnplaced, message!("its pods cannot run: {cause}"));
    }
    let required = reach.terms(if patience.is_some() { &reach.preferred } else { &reach.required });
    editor.apply(DesiredAffinity { required, preferred: Vec::new() }, &mut verdict);
    for_the_workload(reach.set, patience, verdict)
}

/// Addresses a pod set's verdict to its Workload, which is never denied.
fn for_the_workload(set: &PodSet, patience: Option<Patience>, Verdict { mut edits, mut notes }: Verdict) -> Verdict {
    if let Some(denial) = notes.iter().find(|note| note.reason.effect() == Effect::Deny) {
        (edits, notes) = (
            Vec::new(),
            Notes::from_iter([Note::new(Reason::WorkloadUnplaced, message!("left alone: {}", denial.message))]),
        );
    }
    for note in notes.iter_mut() {
        if let Some(patience) = patience.filter(|_| note.reason == Reason::CacheTried) {
            note.message = message!("for {patience}, {}", note.message);
        }
        note.message = set.titled(&note.message);
    }
    Verdict { edits: Vec::from_iter((!edits.is_empty()).then_some(Edit::InPodSet(set.position, edits))), notes }
}
