//! Every patch and eviction that penstock sends. Each patch names the `resourceVersion` that it was made for.

use std::sync::Arc;

use http::Method;
use http::header::CONTENT_TYPE;
use kube::Client;
use kube::api::PostParams;
use serde_json::json;

use super::lease::Lease;
use super::timing::PATCH_TIMEOUT;
use crate::cluster::error::ApiError;
use crate::cluster::requests::{self, Call};
use crate::model::edit::Edit;
use crate::model::index::handle::Handle;
use crate::model::index::record::Stored;
use crate::model::kind::Key;
use crate::model::stored::progress::Progress;
use crate::model::well_known;
use crate::patch::{Outline, Patch, PodSpecAt};

#[derive(Clone)]
pub struct Writer {
    client: Client,
    lease: Option<Arc<Lease>>,
}

/// Where a patch is sent.
#[derive(Clone, Copy)]
pub enum Route {
    Object,
    /// The patch goes to the object, and is not stored.
    DryRun,
    Resize,
    Status,
}

impl Writer {
    /// Makes the loop's writer, which abandons a write if the term ends first.
    pub fn under(lease: Arc<Lease>, client: Client) -> Self {
        Self { client, lease: Some(lease) }
    }

    /// Makes a command's writer, which needs no lease.
    pub fn unguarded(client: Client) -> Self {
        Self { client, lease: None }
    }

    pub async fn send(&self, call: Call) -> Result<String, ApiError> {
        let request = requests::fetch(&self.client, call);
        match &self.lease {
            Some(lease) => lease.guard(request).await,
            None => request.await,
        }
    }

    /// Makes edits outside the pod spec. Like the others, it returns the object's new handle.
    pub async fn patch(&self, key: &Key, handle: &Handle, edits: &[Edit]) -> Result<Handle, ApiError> {
        self.patch_with_spec(key, handle, PodSpecAt::Nowhere, edits).await
    }

    pub async fn patch_with_spec(
        &self,
        key: &Key,
        handle: &Handle,
        pod_spec: PodSpecAt<'_>,
        edits: &[Edit],
    ) -> Result<Handle, ApiError> {
        self.send_patch(key, Route::Object, &Outline::from_stored(handle, pod_spec), edits).await
    }

    /// Evicts a pod, unless it has been replaced by a namesake or a disruption budget forbids it.
    pub async fn evict(&self, pod: &Key, uid: &str) -> Result<(), ApiError> {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name},
            "deleteOptions": {"preconditions": {"uid": uid}}});
        let pods = requests::collection(pod.kind, &pod.namespace);
        let call = pods.create_subresource("eviction", &pod.name, &PostParams::default(), eviction.to_string().into());
        self.send(call.map_err(kube::Error::BuildRequest)?).await.map(drop)
    }

    pub async fn send_patch(
        &self,
        key: &Key,
        route: Route,
        outline: &Outline<'_>,
        edits: &[Edit],
    ) -> Result<Handle, ApiError> {
        let (subresource, dry_run) = match route {
            Route::Object => ("", ""),
            Route::DryRun => ("", "dryRun=All&"),
            Route::Resize => ("/resize", ""),
            Route::Status => ("/status", ""),
        };
        let collection = requests::collection(key.kind, &key.namespace).url_path;
        let manager = well_known::FIELD_MANAGER;
        let seconds = PATCH_TIMEOUT.as_secs();
        let call = http::Request::builder()
            .method(Method::PATCH)
            .uri(format!("{collection}/{}{subresource}?{dry_run}fieldManager={manager}&timeout={seconds}s", key.name))
            .header(CONTENT_TYPE, "application/json-patch+json")
            .body(Patch::new(outline, edits).as_json().into())
            .map_err(kube::Error::HttpError)?;
        let patched = self.send(call).await?;
        Ok(Stored::read(&patched).map(|stored| Handle::from_meta(&stored.meta)).unwrap_or_default())
    }
}

/// Returns the edits that store a repair's progress or, given none, remove it.
pub fn progress_edits(handle: &Handle, progress: Option<&Progress>) -> Vec<Edit> {
    let edit = |key, is_present: bool, progress: Option<&Progress>| match progress {
        Some(progress) => Some(Edit::SetAnnotation { key, value: progress.to_annotation() }),
        None => is_present.then_some(Edit::RemoveAnnotation { key }),
    };
    let while_paused = progress.filter(|progress| progress.pause().is_some());
    let repair = edit(well_known::REPAIR, handle.has_repair_annotation, progress);
    repair.into_iter().chain(edit(well_known::PAUSE, handle.has_pause_annotation, while_paused)).collect()
}
