//! Whether the FUSE pod through which a pod reads its dataset is down.

use jiff::Timestamp;

use super::{given::DatasetUse, inquiry::Inquiry};
use crate::{
    cli::error::CommandError,
    drift::diagnosis,
    model::{
        fluid::{component::Component, role::Role, runtimes::runtime::Runtime},
        index::{cache_pod::CachePod, query::Query, record::Stored},
        kind::{Key, Kind},
    },
};

/// Describes each FUSE pod on a node that serves one of these datasets and has failed.
pub async fn faults(inquiry: &Inquiry, node: &str, datasets: &[DatasetUse]) -> Result<Vec<String>, CommandError> {
    let mut faults = Vec::new();
    for DatasetUse { name, cache, .. } in datasets {
        let query = Query::new(Kind::Pod.into()).within(&cache.namespace).with_fields(&format!("spec.nodeName={node}"));
        let look = |text: &str| {
            if let Some((pod, cause)) = failure(&cache.name, text) {
                faults.push(format!("The FUSE pod {} of Dataset {name} is down on its node: {cause}", pod.name));
            }
        };
        inquiry.snapshot.texts(&query, look).await?;
    }
    faults.dedup();
    Ok(faults)
}

fn failure(runtime: &str, text: &str) -> Option<(Key, String)> {
    let meta = Stored::read(text).ok()?.meta;
    let component = Component::of(&meta).or_else(|| Component::of_engine(&meta));
    let component = component.filter(|it| it.role == Role::Client && it.runtime == runtime)?;
    let (key, pod) =
        (Key::new(Kind::Pod, &meta.namespace, &meta.name), CachePod::project(component, &meta, text).ok()?);
    // An exit from which its container has recovered is no fault now.
    let diagnosis =
        diagnosis::diagnose(&key, &pod, &Runtime::default(), Timestamp::MAX).filter(|_| !pod.health.ready)?;
    Some((key, diagnosis.cause))
}
