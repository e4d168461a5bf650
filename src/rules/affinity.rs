//! Rule 3: a pod that mounts a dataset goes to its cache, and one that does not stays off cache nodes.

use std::borrow::Cow;

use super::{
    Context, Shape, Subject,
    component::Cache,
    datasets::{self, Mounted},
    terms::{MAX_TERMS, Terms},
    verdict::{Reason, Verdict},
};
use crate::{
    config::{Affinity, FUSE_LOCALITY, NODE_LOCALITY},
    model::{
        json::write_string,
        keys::{self, DatasetId},
        runtime::Expression,
        view::Meta,
    },
};

const IN_USE: &str = "fluid.io/datasets-in-use";
/// Pods that Fluid's own sidecar injection handles.
const SERVERLESS: [&str; 3] =
    ["done.sidecar.fluid.io/inject", "serverless.fluid.io/inject", "fuse.sidecar.fluid.io/inject"];

/// Something to add to the pod's node affinity, on behalf of `dataset`.
struct Wish<'a> {
    reason: Reason,
    dataset: &'a str,
    /// `None` for a requirement, which any one of the expressions meets.
    weight: Option<i64>,
    expressions: Vec<Cow<'a, Expression>>,
}

pub fn opted_in(config: &Affinity, meta: &Meta) -> bool {
    (meta.labelled(keys::INJECT) || config.fluid_label && meta.labelled(keys::FLUID_INJECT)) && !opted_out(meta)
}

pub fn opted_out(meta: &Meta) -> bool {
    meta.label("fluid.io/enable-injection") == Some("false") || SERVERLESS.iter().any(|key| meta.labelled(key))
}

pub(super) fn apply(context: &Context, subject: &Subject, _: Option<&Cache>, verdict: &mut Verdict) {
    let config = &context.config.affinity;
    if subject.shape != Shape::Pod || !config.enabled || !opted_in(config, subject.meta) {
        return;
    }
    let datasets = datasets::resolve(context.facts, subject, verdict);
    if verdict.denial().is_some() {
        return;
    }
    let mut wishes = Vec::with_capacity(datasets.mounted.len() * (config.preferred.len() + 1));
    for mounted in &datasets.mounted {
        wish_for(config, subject.namespace, mounted, &mut wishes, verdict);
    }
    if datasets.none && config.avoid_cache_nodes {
        let expressions = vec![Cow::Owned(Expression::absent(keys::DATASET_NUM))];
        wishes.push(Wish { reason: Reason::CacheAvoided, dataset: "", weight: Some(100), expressions });
    }
    // Plain requirements go first, since one may settle a later choice and so save terms.
    wishes.sort_by_key(|wish| (wish.weight.is_some(), wish.weight.is_none() && wish.expressions.len() > 1));
    grant(config, subject, &wishes, verdict);
    if config.mount_propagation {
        propagate_mounts(subject, &datasets.mounted, verdict);
    }
    if config.datasets_in_use {
        record_use(subject.meta, &datasets.mounted, verdict);
    }
}

fn wish_for<'a>(
    config: &Affinity,
    namespace: &str,
    mounted: &'a Mounted,
    wishes: &mut Vec<Wish<'a>>,
    verdict: &mut Verdict,
) {
    let Mounted { name, runtime, .. } = mounted;
    let mut unusable =
        |cause: String| verdict.note(Reason::LocalityUnusable, format!("Dataset {namespace}/{name}: {cause}"));
    let mut wish = |reason, weight, expressions| wishes.push(Wish { reason, dataset: name, weight, expressions });
    let id = DatasetId { namespace, name, uid: &mounted.dataset.uid };
    let mut keep_valid = |mut expressions: Vec<Cow<'a, Expression>>| {
        for invalid in expressions.extract_if(.., |expression| !expression.is_valid) {
            unusable(format!("{invalid} is left out, since it is not a valid node selector"));
        }
        expressions
    };
    let located = |locality: &str| {
        let prefix = match locality {
            NODE_LOCALITY => keys::CACHE_PREFIX,
            FUSE_LOCALITY => keys::FUSE_PREFIX,
            label => {
                return runtime.cache_affinity.iter().filter(|found| found.key == label).map(Cow::Borrowed).collect();
            }
        };
        // A manifest has no uid yet. The stand-in makes an invalid key, which is reported.
        vec![Cow::Owned(Expression::equals(id.key(prefix).unwrap_or_else(|| format!("{prefix}<uid>")), "true"))]
    };

    if config.fuse_selector {
        for expression in keep_valid(runtime.fuse_selector.iter().map(Cow::Borrowed).collect()) {
            wish(Reason::FuseRequired, None, vec![expression]);
        }
    }
    if config.cache_locality && mounted.required {
        let alternatives = keep_valid(config.required.iter().flat_map(|locality| located(locality)).collect());
        if alternatives.is_empty() {
            unusable(format!(
                "it cannot be required, since its cache has none of affinity.required [{}]",
                config.required.join(", ")
            ));
        } else {
            wish(Reason::CacheRequired, None, alternatives);
        }
    } else if config.cache_locality {
        for preference in &config.preferred {
            wish(Reason::CachePreferred, Some(preference.weight), keep_valid(located(&preference.name)));
        }
    }
}

fn grant(config: &Affinity, subject: &Subject, wishes: &[Wish], verdict: &mut Verdict) {
    let mut terms = Terms::of(subject.spec);
    let own_locality = config.localities().find(|locality| terms.pod_uses(locality));
    if let Some(key) = own_locality.filter(|_| wishes.iter().any(|wish| wish.reason == Reason::CachePreferred)) {
        verdict.note(Reason::OwnLocality, format!("no cache preference is added: the pod already selects by {key}"));
    }
    for Wish { reason, dataset, weight, expressions } in wishes {
        let Some(weight) = *weight else {
            match terms.require(expressions) {
                Ok(false) => {}
                Ok(true) => {
                    verdict.change(*reason, dataset, || {
                        let any_of = expressions.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
                        let what = if *reason == Reason::FuseRequired { "FUSE client" } else { "cache" };
                        format!("requires {any_of} (the {what} of Dataset {dataset})")
                    });
                }
                Err(_) => {
                    let message = format!(
                        "with Dataset {dataset}, the pod would have more than {MAX_TERMS} required node selector terms"
                    );
                    return verdict.note(Reason::TooManyTerms, message);
                }
            }
            continue;
        };
        if *reason == Reason::CachePreferred && own_locality.is_some() {
            continue;
        }
        for expression in expressions.iter().filter(|expression| terms.prefer(weight, expression)) {
            let why = if *reason == Reason::CacheAvoided { "it mounts no dataset" } else { "the cache of Dataset " };
            verdict
                .change(*reason, &expression.key, || format!("prefers {expression}, weight {weight} ({why}{dataset})"));
        }
    }
    terms.write(&mut verdict.patch);
}

/// So that a container sees the mount come back when the FUSE client restarts.
fn propagate_mounts(subject: &Subject, datasets: &[Mounted], verdict: &mut Verdict) {
    let mut volumes: Vec<&str> = datasets.iter().flat_map(|mounted| mounted.volumes.iter().copied()).collect();
    volumes.sort_unstable();
    for (field, containers) in
        [("initContainers", &subject.spec.init_containers), ("containers", &subject.spec.containers)]
    {
        for (index, container) in containers.iter().enumerate() {
            for (at, mount) in container.volume_mounts.iter().enumerate() {
                let recursive = matches!(&*mount.recursive_read_only, "Enabled" | "IfPossible");
                if mount.mount_propagation.is_empty() && !recursive && volumes.binary_search(&&*mount.name).is_ok() {
                    verdict.patch.add_written(
                        format_args!("/spec/{field}/{index}/volumeMounts/{at}/mountPropagation"),
                        |out| {
                            write_string(out, "HostToContainer");
                        },
                    );
                    verdict.change(Reason::MountPropagation, &mount.name, || {
                        format!(
                            "volume {} in {} gets HostToContainer (to outlive a FUSE restart)",
                            mount.name, container.name
                        )
                    });
                }
            }
        }
    }
}

fn record_use(meta: &Meta, datasets: &[Mounted], verdict: &mut Verdict) {
    let before = meta.annotation(IN_USE).unwrap_or_default();
    let listed = before.split(',').map(str::trim).filter(|name| !name.is_empty());
    let mut names: Vec<&str> = listed.chain(datasets.iter().map(|mounted| &*mounted.name)).collect();
    names.sort_unstable();
    names.dedup();
    let after = names.join(",");
    if !datasets.is_empty() && before != *after {
        verdict.patch.insert("/metadata/annotations", meta.annotations.is_empty(), IN_USE, &after);
        verdict.change(Reason::DatasetsInUse, &after, || format!("{IN_USE} is {after} (the datasets that it mounts)"));
    }
}
