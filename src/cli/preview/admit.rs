//! What admission would do to manifests, and to the pods that they would make.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::cluster::AppliedCluster;
use super::outcome::{Preview, Remark, Severity};
use super::submissions::{self, Submission};
use super::{misplaced, operators};
use crate::admission::templates;
use crate::cli::error::CommandError;
use crate::cli::reader::Reader;
use crate::cli::reader::rights::MissingRights;
use crate::features::affinity::datasets;
use crate::features::affinity::hints::{self, Misplaced};
use crate::input::manifests::{Manifest, Packed};
use crate::json;
use crate::json::view::{Object, Spec, TemplateOwner};
use crate::model::index::cache_nodes::CacheNodes;
use crate::model::kind::{Key, Kind};
use crate::model::wants::{self, Wants};
use crate::rules::facts::MAX_LOOKUPS;
use crate::rules::reason::Reason;
use crate::rules::verdict::{Note, Verdict};

#[derive(Default)]
pub struct Previewed {
    pub previews: Vec<Preview>,
    /// How many manifests of each kind lead to no pod that penstock can derive.
    pub skipped: BTreeMap<String, usize>,
    pub assumptions: BTreeSet<String>,
    pub missing_rights: Rc<MissingRights>,
}

/// Previews manifests, in a cluster to which they have all been applied.
pub async fn all(reader: Reader, manifests: &[Packed]) -> Result<Previewed, CommandError> {
    let mut all = Previewed { missing_rights: reader.missing_rights.clone(), ..Previewed::default() };
    let mut cluster = AppliedCluster::new(reader, manifests)?;
    for manifest in manifests.iter().map(Packed::open) {
        let own = match manifest.kind() {
            Some(kind @ (Kind::Runtime(_) | Kind::Class)) => preview_edit(&mut cluster, &manifest, kind).await?,
            Some(Kind::DataLoad) => {
                let notes = cluster.judge_edit(Key::new(Kind::DataLoad, manifest.namespace(), manifest.name())).await?;
                let title = submissions::title(&manifest);
                Vec::from_iter((!notes.is_empty()).then(|| Preview::remarks_only(title, notes.into_iter().collect())))
            }
            _ => preview_with_pods(&mut cluster, &manifest).await?,
        };
        if own.is_empty() {
            *all.skipped.entry(manifest.kind_name().into()).or_default() += 1;
        }
        all.previews.extend(own);
    }
    for note in all.previews.iter_mut().flat_map(|preview| preview.verdict.notes.iter_mut()) {
        all.missing_rights.qualify(note);
    }
    all.assumptions = cluster.overlay().assumptions.take();
    Ok(all)
}

/// A runtime or a class is never patched. What counts is its components, and what becomes of running caches.
async fn preview_edit(
    cluster: &mut AppliedCluster,
    manifest: &Manifest,
    kind: Kind,
) -> Result<Vec<Preview>, CommandError> {
    let mut previews = Vec::new();
    if kind == Kind::CACHE_RUNTIME {
        for (role, container) in cluster.components(manifest).await? {
            let mut preview = admit(cluster, manifest, submissions::component(manifest, role, &container), &[]).await?;
            if preview.verdict.notes.is_empty() {
                preview.unchanged = "no resources to set: neither the runtime nor its class declares any";
            }
            previews.push(preview);
        }
    }
    let mut notes = cluster.judge_edit(Key::new(kind, manifest.namespace(), manifest.name())).await?;

    // The components have shown their own arithmetic and faults.
    let is_shown = |note: &Note| {
        previews.iter().flat_map(|preview| &preview.verdict.notes).any(|shown| shown.reason == note.reason)
    };
    let is_repeated = |note: &Note| kind == Kind::CACHE_RUNTIME && note.reason == Reason::EditArithmetic;
    notes.retain(|note| !is_shown(note) && !is_repeated(note));
    for note in &mut notes {
        cluster.reader.missing_rights.qualify(note);
    }
    // A class may have more caches than a verdict has room for.
    let asides = notes.iter().map(Remark::from_note).collect();
    previews.push(Preview { asides, ..Preview::remarks_only(submissions::title(manifest), Verdict::default()) });
    Ok(previews)
}

async fn preview_with_pods(cluster: &mut AppliedCluster, manifest: &Manifest) -> Result<Vec<Preview>, CommandError> {
    let misplaced = misplaced::find(&manifest.value, &submissions::reaching_pods(manifest));
    if !submissions::is_understood(manifest) {
        return preview_operators_kind(cluster, manifest, &misplaced).await;
    }
    let mut previews = Vec::new();
    let mut admitted = manifest.value.clone();
    if submissions::is_reviewed(manifest) {
        let preview = admit(cluster, manifest, submissions::itself(manifest), &misplaced).await?;
        (_, admitted) = preview.before_and_after()?;
        previews.push(preview);
    }
    for pod in submissions::pods(manifest, &admitted)? {
        cluster.assume_claims(manifest.namespace(), &pod.claims);
        previews.push(admit(cluster, manifest, pod, &misplaced).await?);
    }
    // The executors come last.
    if let Some((executors, warning)) = previews.last_mut().zip(operators::unplaced_gang(manifest)) {
        executors.asides.push(Severity::Warning.says(warning));
    }
    add_workload(cluster, manifest, &mut previews).await?;
    let asides: Vec<_> =
        misplaced::without_pods(&misplaced).into_iter().map(|hint| Severity::Warning.says(hint)).collect();
    if previews.is_empty() && !asides.is_empty() {
        previews.push(Preview { asides, ..Preview::remarks_only(submissions::title(manifest), Verdict::default()) });
    }
    Ok(previews)
}

/// Shows the pod templates as they are written, and claims nothing that rests on what they lack.
async fn preview_operators_kind(
    cluster: &mut AppliedCluster,
    manifest: &Manifest,
    outside_templates: &[Misplaced],
) -> Result<Vec<Preview>, CommandError> {
    let mut previews = Vec::new();
    for pod in submissions::pods(manifest, &manifest.value)? {
        let mut preview = admit(cluster, manifest, pod, &[]).await?;
        if !outside_templates.is_empty() {
            preview.asides.clear();
        }
        let rests_on_volumes = |note: &Note| matches!(note.reason, Reason::CacheAvoided | Reason::RequiredNotMounted);
        let doubt =
            |note: &Note| Severity::Doubt.says(format!("only if its operator adds no dataset: {}", note.message));
        preview.asides.extend(preview.verdict.notes.iter().filter(|note| rests_on_volumes(note)).map(doubt));
        preview.verdict.notes.retain(|note| !rests_on_volumes(note));
        let caveat = "this is the template as it is written; penstock cannot tell what its operator adds";
        preview.asides.push(Severity::Doubt.says(caveat));
        previews.push(preview);
    }
    let doubts = misplaced::in_doubt(outside_templates, manifest.kind_name());
    if !doubts.is_empty() {
        let asides = doubts.into_iter().map(|doubt| Severity::Doubt.says(doubt)).collect();
        previews.push(Preview { asides, ..Preview::remarks_only(submissions::title(manifest), Verdict::default()) });
    }
    Ok(previews)
}

async fn admit(
    cluster: &mut AppliedCluster,
    manifest: &Manifest,
    submission: Submission,
    misplaced: &[Misplaced],
) -> Result<Preview, CommandError> {
    let Submission { title, object, controller, .. } = submission;
    let text = object.to_string();
    // The webhook would admit an unreadable object with a warning. In a file it is a mistake to name.
    let Object { metadata, spec } = json::parse(&text).map_err(|error| manifest.error(error))?;
    let mut asides = Vec::new();
    if let (Some(pod), true) = (metadata, object["kind"] == "Pod") {
        let is_opted_in = cluster
            .reader
            .decide(|context| datasets::opted_in_by(context, manifest.namespace(), &pod).is_some())
            .await?;
        let hints = hints::near_misses(&cluster.reader.config.affinity, &pod, is_opted_in, misplaced);
        asides.extend(hints.into_iter().map(|hint| Severity::Warning.says(hint)));
        if asides.is_empty() && !is_opted_in && hints::is_undecided(&cluster.reader.config.affinity, &pod) {
            for claim in spec.iter().flat_map(Spec::claims).take(MAX_LOOKUPS) {
                asides.extend(cluster.missed_through(manifest.namespace(), claim).await?);
            }
        }
        if is_opted_in
            && let Some(spec) = &spec
            && cluster
                .reader
                .list_caches_of(manifest.namespace(), &Wants::from_pod(&pod, spec), CacheNodes::rests_on_pods)
                .await?
        {
            cluster.learn_nodes().await?;
        }
        for claim in spec.iter().flat_map(Spec::claims).take(MAX_LOOKUPS) {
            asides.extend(cluster.missing_claim(manifest.namespace(), claim).await?);
        }
        if wants::sched_labels(&pod).next().is_some() {
            cluster.learn_nodes().await?;
            if spec.as_ref().is_some_and(|spec| !spec.priority_class_name.is_empty()) {
                cluster.learn_workers(manifest.namespace()).await?;
            }
        }
    }
    if manifest.kind() == Some(Kind::KueueWorkload) {
        cluster.learn_nodes().await?;
        cluster.reader.list_quota().await?;
    }
    let (mut verdict, patch) = cluster.admit(&object, controller.clone()).await?;
    // Only a pod that mounts some claim and no dataset is worth a list of Datasets.
    if spec.iter().flat_map(Spec::claims).next().is_some()
        && verdict.notes.iter().any(|note| note.reason == Reason::CacheAvoided)
    {
        cluster.learn_datasets(manifest.namespace()).await?;
        (verdict, _) = cluster.admit(&object, controller).await?;
    }
    Ok(Preview { title, before: text.into(), verdict, patch: Some(patch), unchanged: "no change", asides })
}

/// Puts the Workload before the previews of a job's pods, if Kueue will make one that penstock acts on.
pub async fn add_workload(
    cluster: &mut AppliedCluster,
    manifest: &Manifest,
    pods: &mut Vec<Preview>,
) -> Result<(), CommandError> {
    if !templates::is_known_kind(manifest.group(), manifest.kind_name()) {
        return Ok(());
    }
    let text = manifest.value.to_string();
    let owner: TemplateOwner = json::parse(&text).map_err(|error| manifest.error(error))?;
    if templates::queue_of(&owner.templates()).is_none() {
        return Ok(());
    }
    cluster.learn_nodes().await?;
    cluster.reader.list_quota().await?;
    let verdict =
        cluster.reader.decide(|context| templates::forecast_workload(context, manifest.namespace(), &owner)).await?;
    if verdict.notes.iter().any(|note| note.reason == Reason::Deactivated) {
        for pod in pods.iter_mut().filter(|pod| pod.verdict.notes.iter().any(|note| note.reason == Reason::Gated)) {
            pod.asides.push(Severity::Note.says("its Workload does the waiting, so the pods will need no gate"));
        }
    }
    for pod in pods.iter_mut().filter(|pod| pod.verdict.notes.iter().any(|note| note.reason == Reason::GatedForRoom)) {
        pod.asides.push(Severity::Note.says("under Kueue it is the Workload that waits for room, and never the pods"));
    }
    if !verdict.notes.is_empty() {
        let title = format!("{}: {}", submissions::title(manifest), templates::WORKLOAD);
        pods.insert(0, Preview::remarks_only(title, verdict));
    }
    Ok(())
}
