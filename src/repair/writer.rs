//! Every patch that penstock sends. Each names the `resourceVersion` that it was made for.

use std::{sync::Arc, time::Duration};

use http::{Method, header::CONTENT_TYPE};
use kube::Client;

use super::lease::Lease;
use crate::cluster::error::ApiError;
use crate::cluster::requests::{self, Call};
use crate::drift::pause::Resumption;
use crate::drift::resize::{self, PodResize};
use crate::model::edit::Edit;
use crate::model::index::cache_pod::REVISION_LABEL;
use crate::model::index::handle::Handle;
use crate::model::index::record::Stored;
use crate::model::index::workload::Workload;
use crate::model::kind::Key;
use crate::model::marks;
use crate::model::stored::last_resize::LastResize;
use crate::model::stored::progress::Progress;
use crate::patch::{Outline, Patch, PodSpecAt};

/// The API server gives up on a patch after this long, so a lost one cannot land much later.
pub const PATCH_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Writer {
    client: Client,
    lease: Option<Arc<Lease>>,
}

/// Where a patch is sent.
#[derive(Clone, Copy)]
enum Route {
    Object,
    /// The patch goes to the object, and is not stored.
    DryRun,
    Resize,
    Status,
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

    /// Makes edits outside the pod spec. Like the others, it returns the object's new handle.
    pub(super) async fn patch(&self, key: &Key, handle: &Handle, edits: &[Edit]) -> Result<Handle, ApiError> {
        self.patch_with_spec(key, handle, PodSpecAt::Nowhere, edits).await
    }

    pub(super) async fn patch_with_spec(
        &self,
        key: &Key,
        handle: &Handle,
        pod_spec: PodSpecAt<'_>,
        edits: &[Edit],
    ) -> Result<Handle, ApiError> {
        self.send_patch(key, Route::Object, &Outline::of_stored(handle, pod_spec), edits).await
    }

    /// Stores the progress of a resize on its pod, with all that nothing would show once the resize is made.
    pub(super) async fn prepare_resize(
        &self,
        resize @ PodResize { key, pod, .. }: &PodResize,
        progress: &Progress,
    ) -> Result<Handle, ApiError> {
        let (mut handle, raise) = (pod.handle.clone(), resize.record());
        if let Some(limit) = raise
            .filter(|_| pod.admitted_limit.is_none())
            .and_then(|raise| resize::admitted_limit(pod, raise.container))
        {
            let edit = Edit::AddCondition {
                name: marks::ADMITTED_LIMIT,
                message: limit.to_string(),
                is_first: !pod.has_conditions,
            };
            handle =
                self.send_patch(key, Route::Status, &Outline::of_stored(&handle, PodSpecAt::Nowhere), &[edit]).await?;
        }
        let notes = [
            (marks::TMPFS_CAP, pod.tmpfs_cap.filter(|_| pod.is_capped()).map(|cap| cap.to_string())),
            (marks::RESIZE, raise.map(LastResize::to_annotation)),
            (marks::ASKED, Some(resize.asked().to_annotation())),
        ];
        let mut edits = storing(&handle, Some(progress));
        edits.extend(notes.into_iter().filter_map(|(key, value)| Some(Edit::SetAnnotation { key, value: value? })));
        self.patch(key, &handle, &edits).await
    }

    /// Changes a running pod's resources.
    pub(super) async fn resize(
        &self,
        PodResize { key, pod, edits, .. }: &PodResize,
        handle: &Handle,
    ) -> Result<Handle, ApiError> {
        let edits: Vec<_> = edits.iter().cloned().map(Edit::Spec).collect();
        self.send_patch(key, Route::Resize, &Outline::of_stored(handle, PodSpecAt::Pod(&pod.spec())), &edits).await
    }

    /// Has the scheduler try a node first for a pod. An empty name withdraws that.
    pub(super) async fn nominate(&self, key: &Key, handle: &Handle, node: &str) -> Result<Handle, ApiError> {
        let outline = Outline::of_stored(handle, PodSpecAt::Nowhere);
        self.send_patch(key, Route::Status, &outline, &[Edit::Nominate(node.into())]).await
    }

    /// Asks, with a dry run, whether a pod may be given another revision hash.
    pub(super) async fn try_relabel(&self, key: &Key, handle: &Handle) -> Result<Handle, ApiError> {
        let outline = Outline::of_stored(handle, PodSpecAt::Nowhere);
        self.send_patch(key, Route::DryRun, &outline, &[revision_label("dry-run")]).await
    }

    /// Relabels a paused workload's resized pods, so that they stay, and then takes the pause off.
    pub(super) async fn resume(
        &self,
        key: &Key,
        workload: &Workload,
        resumption: &Resumption,
        progress: &Progress,
    ) -> Result<Handle, ApiError> {
        for (key, pod) in &resumption.relabel {
            self.patch(key, &pod.handle, &[revision_label(&workload.update_revision)]).await?;
        }
        let mut edits = storing(&workload.handle, Some(progress));
        edits.extend(resumption.strategy.clone());
        self.patch(key, &workload.handle, &edits).await
    }

    async fn send_patch(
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
        let (manager, seconds) = (marks::FIELD_MANAGER, PATCH_TIMEOUT.as_secs());
        let call = http::Request::builder()
            .method(Method::PATCH)
            .uri(format!("{collection}/{}{subresource}?{dry_run}fieldManager={manager}&timeout={seconds}s", key.name))
            .header(CONTENT_TYPE, "application/json-patch+json")
            .body(Patch::new(outline, edits).as_json().into())
            .map_err(kube::Error::HttpError)?;
        let patched = self.send(call).await?;
        Ok(Stored::read(&patched).map(|stored| Handle::of(&stored.meta)).unwrap_or_default())
    }
}

/// Returns the edits that store a repair's progress or, given none, remove it.
pub fn storing(handle: &Handle, progress: Option<&Progress>) -> Vec<Edit> {
    let edit = |key, is_present: bool, progress: Option<&Progress>| match progress {
        Some(progress) => Some(Edit::SetAnnotation { key, value: progress.to_annotation() }),
        None => is_present.then_some(Edit::RemoveAnnotation { key }),
    };
    let while_paused = progress.filter(|progress| progress.pause().is_some());
    let repair = edit(marks::REPAIR, handle.has_repair_annotation, progress);
    repair.into_iter().chain(edit(marks::PAUSE, handle.has_pause_annotation, while_paused)).collect()
}

fn revision_label(revision: &str) -> Edit {
    Edit::SetLabel { key: REVISION_LABEL.into(), value: revision.into() }
}
