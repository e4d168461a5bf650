//! Follows a pod's reads to its data, and gathers what is broken on the way.

use super::explainer::Explainer;
use super::placement::DatasetUse;
use crate::cli::error::CommandError;
use crate::cli::{evidence, snapshot};
use crate::cluster::queries;
use crate::features::health::cache::Cache;
use crate::features::health::fault::{Fault, Part};
use crate::features::health::{self, mount};
use crate::json::view::Spec;
use crate::model::fluid::dataset::Binding;
use crate::model::fluid::keys;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::node_pods::ClaimMount;
use crate::model::index::pod_status::MountStatus;
use crate::model::index::query::Query;
use crate::model::index::table::Table;
use crate::model::index::{Index, locality, users};
use crate::model::kind::{Key, Kind};
use crate::model::wants::MAX_KEPT;

/// Returns the faults of an unfinished pod's datasets, and fills in how much of each is cached. `warning` is the
/// kubelet's last about the pod.
pub async fn follow(
    explainer: &Explainer<'_>,
    text: &str,
    spec: &Spec<'_>,
    warning: Option<&str>,
    datasets: &mut [DatasetUse],
) -> Result<Vec<Fault>, CommandError> {
    let reader = explainer.reader;
    let namespace = explainer.namespace;
    let mut index = Index::default();
    for claim in spec.claims().take(MAX_KEPT) {
        get(explainer, &mut index, &Key::new(Kind::Claim, namespace, claim)).await?;
        if let Some(dataset) =
            users::dataset_of(&index, namespace, claim).map(|name| Key::new(Kind::Dataset, namespace, name))
        {
            read_cache(explainer, &mut index, &dataset).await?;
        }
    }
    let nodes: Vec<_> =
        index.engine_pods.values().chain(index.cache_pods.values()).map(|pod| pod.node.clone()).collect();
    for node in nodes.iter().map(String::as_str).chain([&*spec.node_name]) {
        index.copy_from(&reader.listed.read(), Kind::Node, &Key::new(Kind::Node, "", node));
    }
    let status = MountStatus::from_pod(text);
    let check = |index: &Index| -> Vec<(Key, Fault)> {
        let mounts = mount::pod_mounts(index, namespace, &spec.node_name, &ClaimMount::all(spec), &status).into_iter();
        let of = |(dataset, mount): (Key, mount::Mount)| {
            let mut faults =
                health::check(index, &dataset, Some(&mount).filter(|mount| !mount.node.is_empty()), reader.sight());
            if let Some((warning, cache)) = warning.zip(Cache::find(index, &dataset))
                && !faults.iter().any(|fault| fault.stops_reads)
            {
                faults.extend(mount.never_served(&cache, warning));
            }
            faults.into_iter().map(move |fault| (dataset.clone(), fault))
        };
        mounts.flat_map(of).collect()
    };
    if check(&index).iter().any(|(_, fault)| fault.part == Part::Mount) {
        index.csi_plugins = reader.list(&[queries::full(&reader.config, Table::CsiPlugins)]).await?.csi_plugins;
    }
    if check(&index).iter().any(|(_, fault)| fault.part == Part::Claim) {
        reader.list_into(&mut index, &Query::new(Kind::ResourceQuota.into()).within(namespace)).await?;
    }
    // What may not be read must not be taken for gone.
    let is_hidden = reader.missing_rights.hides_any(|kind| matches!(kind, Kind::Runtime(_)));
    let faults: Vec<_> =
        check(&index).into_iter().filter(|(_, fault)| !is_hidden || fault.part != Part::Runtime).collect();
    for dataset in datasets {
        let named = Query::new(Kind::Dataset.into())
            .within(&dataset.cache.namespace)
            .with_fields(&format!("metadata.name={}", dataset.cache.name));
        if !reader.missing_rights.hides(Kind::Dataset) {
            let usage = snapshot::usage(reader, named).await?.remove(&dataset.cache).unwrap_or_default();
            dataset.usage = usage.for_cache(Some(&dataset.nodes));
        }
        dataset.is_broken = faults.iter().any(|(key, fault)| key.name == dataset.name && fault.stops_reads);
    }
    let mut faults: Vec<_> = faults.into_iter().map(|(_, fault)| fault).collect();
    evidence::add(reader, faults.iter_mut()).await;
    Ok(faults)
}

async fn get(explainer: &Explainer<'_>, index: &mut Index, key: &Key) -> Result<(), CommandError> {
    if key.is_valid() {
        index.set(key.kind, key, explainer.reader.get(key).await?);
    }
    Ok(())
}

/// Adds a Dataset to the index, with the one that it refers to, and that one's runtime, workloads and pods.
async fn read_cache(explainer: &Explainer<'_>, index: &mut Index, dataset: &Key) -> Result<(), CommandError> {
    get(explainer, index, dataset).await?;
    // The pod may mount another claim for the same volume.
    get(explainer, index, &dataset.with_kind(Kind::Claim)).await?;
    if let Some(referent) = index.dataset(dataset).and_then(|dataset| Some(dataset.reference.as_ref()?.key())) {
        get(explainer, index, &referent).await?;
        let own = dataset.with_kind(Kind::Runtime(RuntimeKind::Thin));
        index.set(own.kind, &own, explainer.reader.get_existing(&own).await?);
    }
    let Some((served, binding)) = locality::serving(index, dataset).map(|(key, it)| (key, it.binding.clone())) else {
        return Ok(());
    };
    let kinds = match binding {
        Binding::Known(kind) => vec![kind],
        Binding::None => RuntimeKind::ALL.into(),
        Binding::Assumed | Binding::Unknown(_) => Vec::new(),
    };
    for kind in kinds {
        let key = served.with_kind(Kind::Runtime(kind));
        // A runtime that is only guessed at would hide the real one of another kind.
        let record = if binding == Binding::None {
            explainer.reader.get_existing(&key).await?
        } else {
            explainer.reader.get(&key).await?
        };
        index.set(key.kind, &key, record);
    }
    let Some(runtime) = Cache::find(index, dataset).map(|cache| cache.key) else { return Ok(()) };
    let (label, tables) = if runtime.kind == Kind::CACHE_RUNTIME {
        (keys::RUNTIME_NAME, [&[Table::CachePods][..], &Kind::WORKLOADS.map(Table::Of)].concat())
    } else {
        (keys::RELEASE, [&[Table::EnginePods][..], &Table::ENGINE_WORKLOADS].concat())
    };
    for table in tables {
        let query = queries::full(&explainer.reader.config, table).within(&runtime.namespace);
        // Without its pods, a workload would seem to have made none.
        if !explainer.reader.list_into(index, &query.with_labels(&format!("{label}={}", runtime.name))).await? {
            break;
        }
    }
    Ok(())
}
