//! Every patch that the loop sends. Each needs the lease, and names the version that it was made for.

use std::time::Duration;

use http::{Method, header::CONTENT_TYPE};

use super::{approved::Approved, leader::Leader};
use crate::{
    admission::patch::{Outline, Patch, PodSpecAt},
    cluster::{error::ApiError, requests},
    drift::{finding::Finding, resize::PodMove},
    json::view::{Meta, Spec},
    model::{
        edit::{Edit, SpecEdit},
        index::{cache_pod::CachePod, handle::Handle, record::Stored},
        kind::Key,
        marks,
        progress::{Hold, Progress},
    },
};

/// The API server gives up on a patch after this long, so a lost one cannot land much later.
pub const PATCH_TIMEOUT: Duration = Duration::from_secs(20);

/// Sends a repair together with its progress, so that no crash can leave one without the other.
pub async fn repair(leader: &Leader, approved: &Approved, progress: &Progress, more: &[Edit]) -> Result<(), ApiError> {
    let Finding { key, target, remedy, .. } = approved.finding();
    let spec = approved.finding().workload().map(|workload| workload.pod_spec()).unwrap_or_default();
    let outline = Outline::of_stored(target.handle(), PodSpecAt::Template(&spec));
    send(leader, key, Route::Object, &Patch::new(&outline, &[remedy.edits(), more, &[recording(progress)]].concat()))
        .await
        .map(drop)
}

/// Returns the edit that stores a repair's progress.
pub fn recording(progress: &Progress) -> Edit {
    Edit::SetAnnotation { key: marks::REPAIR, value: progress.to_annotation() }
}

/// Stores a repair's progress or, given none, removes it.
pub async fn record(
    leader: &Leader,
    key: &Key,
    handle: &Handle,
    progress: Option<&Progress>,
) -> Result<Handle, ApiError> {
    let edit = progress.map_or(Edit::RemoveAnnotation { key: marks::REPAIR }, recording);
    mark(leader, key, handle, edit).await
}

/// Sets a revision label, or one of penstock's annotations. Returns the object's new handle.
pub async fn mark(leader: &Leader, key: &Key, handle: &Handle, edit: Edit) -> Result<Handle, ApiError> {
    send(leader, key, Route::Object, &Patch::new(&Outline::of_stored(handle, PodSpecAt::Nowhere), &[edit])).await
}

/// Asks, with a dry run, whether [`mark`] would be allowed.
pub async fn rehearse(leader: &Leader, key: &Key, handle: &Handle, edit: Edit) -> Result<(), ApiError> {
    let patch = Patch::new(&Outline::of_stored(handle, PodSpecAt::Nowhere), &[edit]);
    send(leader, key, Route::DryRun, &patch).await.map(drop)
}

/// Puts a held workload's update strategy back.
pub async fn release(
    leader: &Leader,
    key: &Key,
    handle: &Handle,
    hold: &Hold,
    progress: &Progress,
) -> Result<(), ApiError> {
    let edits = [Edit::SetUpdateStrategy(hold.strategy.clone()), recording(progress)];
    send(leader, key, Route::Object, &Patch::new(&Outline::of_stored(handle, PodSpecAt::Nowhere), &edits))
        .await
        .map(drop)
}

/// Changes a running pod's resources. `handle` may be newer than `pod`, if only its metadata has changed since.
pub async fn resize(leader: &Leader, pod: &PodMove, handle: &Handle, edits: Vec<SpecEdit>) -> Result<Handle, ApiError> {
    let spec = pod.cache().map(CachePod::spec).unwrap_or_default();
    let edits: Vec<_> = edits.into_iter().map(Edit::Spec).collect();
    send(leader, &pod.key, Route::Resize, &Patch::new(&Outline::of_stored(handle, PodSpecAt::Pod(&spec)), &edits)).await
}

/// Gives a gated pod its terms, and removes its gate.
pub async fn ungate(
    leader: &Leader,
    key: &Key,
    meta: &Meta<'_>,
    spec: &Spec<'_>,
    edits: &[Edit],
) -> Result<(), ApiError> {
    let handle = Handle::of(meta);
    send(leader, key, Route::Object, &Patch::new(&Outline::of_stored(&handle, PodSpecAt::Pod(spec)), edits))
        .await
        .map(drop)
}

/// Where a patch is sent.
#[derive(Clone, Copy)]
enum Route {
    Object,
    /// The patch goes to the object, and is not stored.
    DryRun,
    Resize,
}

async fn send(leader: &Leader, key: &Key, route: Route, patch: &Patch) -> Result<Handle, ApiError> {
    let (subresource, dry_run) = match route {
        Route::Object => ("", ""),
        Route::DryRun => ("", "dryRun=All&"),
        Route::Resize => ("/resize", ""),
    };
    let collection = requests::collection(key.kind, &key.namespace).url_path;
    let (manager, seconds) = (marks::FIELD_MANAGER, PATCH_TIMEOUT.as_secs());
    let call = http::Request::builder()
        .method(Method::PATCH)
        .uri(format!("{collection}/{}{subresource}?{dry_run}fieldManager={manager}&timeout={seconds}s", key.name))
        .header(CONTENT_TYPE, "application/json-patch+json")
        .body(patch.as_json().into())
        .map_err(kube::Error::HttpError)?;
    let patched = leader.write(call).await?;
    Ok(Stored::read(&patched).map(|stored| Handle::of(&stored.meta)).unwrap_or_default())
}
