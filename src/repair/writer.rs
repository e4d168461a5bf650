//! Every patch that the loop sends. Each needs the lease, and names the version that it was made for.

use std::{sync::Arc, time::Duration};

use http::{Method, header::CONTENT_TYPE};
use kube::Client;

use super::{approved::Approved, lease::Lease};
use crate::{
    admission::patch::{Outline, Patch, PodSpecAt},
    cluster::{
        error::ApiError,
        requests::{self, Call},
    },
    drift::{finding::Finding, resize::PodMove},
    json::view::{Meta, Spec},
    model::{
        edit::{Edit, SpecEdit},
        index::{
            cache_pod::{CachePod, REVISION_LABEL},
            handle::Handle,
            record::Stored,
        },
        kind::Key,
        marks,
        progress::Progress,
    },
};

/// The API server gives up on a patch after this long, so a lost one cannot land much later.
pub const PATCH_TIMEOUT: Duration = Duration::from_secs(20);

/// A client for writes.
pub struct Writer {
    client: Client,
    lease: Option<Arc<Lease>>,
}

impl Writer {
    /// Makes the loop's writer, which abandons a write if the term ends first.
    pub(super) fn under(lease: Arc<Lease>, client: Client) -> Self {
        Self { client, lease: Some(lease) }
    }

    /// Makes a command's writer, which needs no lease.
    pub fn unguarded(client: Client) -> Self {
        Self { client, lease: None }
    }

    pub(super) async fn send(&self, call: Call) -> Result<String, ApiError> {
        let request = requests::fetch(&self.client, call);
        match &self.lease {
            Some(lease) => lease.guard(request).await,
            None => request.await,
        }
    }
}

/// Returns the edit that marks a pod as having the template of this revision.
pub fn revision_label(revision: &str) -> Edit {
    Edit::SetLabel { key: REVISION_LABEL.into(), value: revision.into() }
}

/// Sends a repair together with its progress, so that no crash can leave one without the other.
pub async fn repair(writer: &Writer, approved: &Approved, progress: &Progress, more: &[Edit]) -> Result<(), ApiError> {
    let Finding { key, target, remedy, .. } = approved.finding();
    let spec = approved.finding().workload().map(|workload| workload.pod_spec()).unwrap_or_default();
    let outline = Outline::of_stored(target.handle(), PodSpecAt::Template(&spec));
    send(writer, key, Route::Object, &Patch::new(&outline, &[remedy.edits(), more, &[recording(progress)]].concat()))
        .await
        .map(drop)
}

/// Returns the edit that stores a repair's progress.
pub fn recording(progress: &Progress) -> Edit {
    Edit::SetAnnotation { key: marks::REPAIR, value: progress.to_annotation() }
}

/// Stores a repair's progress or, given none, removes it.
pub async fn record(
    writer: &Writer,
    key: &Key,
    handle: &Handle,
    progress: Option<&Progress>,
) -> Result<Handle, ApiError> {
    let edit = progress.map_or(Edit::RemoveAnnotation { key: marks::REPAIR }, recording);
    mark(writer, key, handle, edit).await
}

/// Sets a revision label, or one of penstock's annotations. Returns the object's new handle.
pub async fn mark(writer: &Writer, key: &Key, handle: &Handle, edit: Edit) -> Result<Handle, ApiError> {
    mark_all(writer, key, handle, &[edit]).await
}

/// Asks, with a dry run, whether [`mark`] would be allowed.
pub async fn rehearse(writer: &Writer, key: &Key, handle: &Handle, edit: Edit) -> Result<(), ApiError> {
    let patch = Patch::new(&Outline::of_stored(handle, PodSpecAt::Nowhere), &[edit]);
    send(writer, key, Route::DryRun, &patch).await.map(drop)
}

/// Makes edits outside the pod spec.
pub async fn mark_all(writer: &Writer, key: &Key, handle: &Handle, edits: &[Edit]) -> Result<Handle, ApiError> {
    send(writer, key, Route::Object, &Patch::new(&Outline::of_stored(handle, PodSpecAt::Nowhere), edits)).await
}

/// Changes a running pod's resources. `handle` may be newer than `pod`, if only its metadata has changed since.
pub async fn resize(writer: &Writer, pod: &PodMove, handle: &Handle, edits: Vec<SpecEdit>) -> Result<Handle, ApiError> {
    let spec = pod.cache().map(CachePod::spec).unwrap_or_default();
    let edits: Vec<_> = edits.into_iter().map(Edit::Spec).collect();
    send(writer, &pod.key, Route::Resize, &Patch::new(&Outline::of_stored(handle, PodSpecAt::Pod(&spec)), &edits)).await
}

/// Gives a gated pod its terms, and removes its gate.
pub async fn ungate(
    writer: &Writer,
    key: &Key,
    meta: &Meta<'_>,
    spec: &Spec<'_>,
    edits: &[Edit],
) -> Result<(), ApiError> {
    let handle = Handle::of(meta);
    send(writer, key, Route::Object, &Patch::new(&Outline::of_stored(&handle, PodSpecAt::Pod(spec)), edits))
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

async fn send(writer: &Writer, key: &Key, route: Route, patch: &Patch) -> Result<Handle, ApiError> {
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
    let patched = writer.send(call).await?;
    Ok(Stored::read(&patched).map(|stored| Handle::of(&stored.meta)).unwrap_or_default())
}
