//! Whether the FUSE pod through which a pod reads its dataset is down.

use jiff::Timestamp;

use crate::drift::diagnosis;
use crate::model::fluid::component::Component;
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::cache_pod::CachePod;
use crate::model::index::record::Stored;
use crate::model::kind::{Key, Kind};

/// Returns a pod and the cause of its failure, if it is a FUSE pod of this runtime and is down.
pub fn failure(runtime: &str, text: &str) -> Option<(Key, String)> {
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
