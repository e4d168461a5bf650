//! Finds a cache node with room for a pod whose data is ready, and nominates it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use serde_json::json;
use tokio::time::timeout;
use tracing::warn;

use super::waiter::Waiter;
use crate::cluster::error::ApiError;
use crate::cluster::requests;
use crate::cluster::shared::Readings;
use crate::controller::context::{ANSWER_LIFETIME, Context};
use crate::controller::writer::{Route, Writer};
use crate::features::affinity::line::{Applicant, Line};
use crate::features::affinity::{datasets, nomination};
use crate::json;
use crate::model::edit::Edit;
use crate::model::index::Index;
use crate::model::index::handle::Handle;
use crate::model::index::unscheduled::Fit;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::node_facts::NodeFilter;
use crate::model::kubernetes::required_terms::Withdrawal;
use crate::model::text::Message;
use crate::model::wants::Wants;
use crate::model::well_known;
use crate::patch::{Outline, PodSpecAt};
use crate::rules::case::{RuleContext, Source};
use crate::rules::facts::Facts;
use crate::rules::verdict::Verdict;

/// A pod is ungated with no nomination if the API server takes longer than this over a request for one.
const REQUEST_TIMEOUT: Duration = Duration::from_millis(800);

#[derive(Default)]
pub struct Nominator {
    line: RefCell<Line>,
    volumes: Readings<Key, Rc<Volume>>,
}

pub enum Search {
    /// Room has been set aside for the pod on this node.
    Found(String),
    /// The pod is in line, and the pods of some of its nodes are not known yet.
    Looking,
    /// The pod is in line, and none of its nodes has room.
    Full {
        /// This says what a patient pod waits for.
        wait: Message,
        /// The room that FUSE pods take has been counted.
        with_fuse: bool,
    },
    /// No node of its caches could take the pod, or it needs no nomination.
    Nothing,
}

/// Where the volume of a claim that is no dataset's lets a pod run.
enum Volume {
    Anywhere,
    Only(NodeFilter),
    Missing,
}

impl Nominator {
    pub async fn search(
        &self,
        pod: &Waiter<'_>,
        wants: &Wants,
        fit: &Fit,
        priority: i32,
        patience: Option<Duration>,
    ) -> Result<Search, ApiError> {
        let context = pod.context;
        if let Some(node) = self.line.borrow().reservation(pod.key, pod.uid) {
            return Ok(Search::Found(node.into()));
        }
        let look_up = |facts: &Facts| {
            let rules = RuleContext { config: &context.config, facts, source: Source::Cluster };
            let usage = datasets::resolve(facts, &pod.key.namespace, wants, &mut Verdict::default());
            if patience.is_none() && !nomination::is_useful(&rules, &usage) {
                return None;
            }
            let is_datasets = |claim: &str| usage.mounted.iter().any(|mounted| mounted.claims.contains(&claim));
            let others: Vec<_> = wants.claims.iter().filter(|claim| !is_datasets(claim)).collect();
            let wait = nomination::describe(&rules, &usage, patience.unwrap_or_default());
            Some((nomination::candidates(&rules, &usage, fit), usage.fuse_pods(), others, wait))
        };
        let Some((mut candidates, fuse_pods, other_claims, wait)) = context.resolve(look_up).await? else {
            return Ok(Search::Nothing);
        };
        for claim in other_claims {
            let key = Key::new(Kind::Claim, &pod.key.namespace, claim);
            let volume = self.volumes.read(key.clone(), ANSWER_LIFETIME, read_volume(context, &key));
            match &*timeout(REQUEST_TIMEOUT, volume).await.map_err(|_| ApiError::timeout())?? {
                Volume::Anywhere => {}
                Volume::Only(filter) => candidates.retain(|candidate| candidate.node.passes(filter)),
                Volume::Missing => candidates.clear(),
            }
        }
        if candidates.is_empty() {
            return Ok(Search::Nothing);
        }
        let applicant = Applicant {
            key: pod.key.clone(),
            uid: pod.uid.into(),
            priority,
            created: pod.created,
            requests: fit.requests.clone(),
            fuse_pods,
            candidates,
        };
        Ok(self.apply(context, &applicant.into(), wait))
    }

    /// Reserves room for a pod or puts it in line, and watches the nodes that it needs to know about.
    fn apply(&self, context: &Context, pod: &Rc<Applicant>, wait: Message) -> Search {
        let mut line = self.line.borrow_mut();
        // Room may have been offered to the pod while its volumes were read.
        if let Some(node) = line.reservation(&pod.key, &pod.uid) {
            return Search::Found(node.into());
        }
        let chosen = line.choose(&context.index(), pod);
        let is_known = |node: &str| context.index().node_requests.get(node).is_some();
        let unknown = nomination::worth_watching(&pod.candidates, chosen, is_known);
        let known = pod.candidates.iter().map(|candidate| candidate.node.name()).filter(|node| is_known(node));
        for node in known.chain(unknown.iter().copied()) {
            context.node_watches.keep(node);
        }
        let node = if unknown.is_empty() { chosen.map(|chosen| chosen.node.name()) } else { None };
        line.add(pod.clone(), node);
        match node {
            Some(node) => Search::Found(node.into()),
            None if unknown.is_empty() => Search::Full { wait, with_fuse: !pod.fuse_pods.is_empty() },
            None => Search::Looking,
        }
    }

    /// Returns the pods to wake now that a node has more room, or its pods have become known.
    pub fn offer(&self, index: &Index, node: &str, is_newly_known: bool) -> Vec<Key> {
        let mut line = self.line.borrow_mut();
        let facts = index.nodes.get("", node).and_then(|node| node.facts.as_ref());
        let mut pods = facts.map(|facts| line.offer(index, facts)).unwrap_or_default();
        if is_newly_known {
            pods.extend(line.waiting_for(node));
        }
        pods
    }

    /// Takes a pod out of the line, and gives back its room. Returns the pods that get that room.
    pub fn forget(&self, index: &Index, pod: &Key) -> Vec<Key> {
        let freed = self.line.borrow_mut().remove(pod);
        freed.map(|node| self.offer(index, &node, false)).unwrap_or_default()
    }

    pub fn reservation(&self, pod: &Key, uid: &str) -> Option<String> {
        self.line.borrow().reservation(pod, uid).map(Into::into)
    }
}

/// No watch has PersistentVolumes, and only a pod with a claim beside its datasets needs one.
async fn read_volume(context: &Context, claim: &Key) -> Result<Rc<Volume>, ApiError> {
    let client = &context.live.api.client;
    let claims = kube::Api::<PersistentVolumeClaim>::namespaced(client.clone(), &claim.namespace);
    let found = if claim.is_valid() { requests::bounded(claims.get_opt(&claim.name)).await? } else { None };
    let Some(found) = found else { return Ok(Volume::Missing.into()) };
    let Some(name) =
        found.spec.and_then(|spec| spec.volume_name).filter(|name| Key::new(Kind::Node, "", name).is_valid())
    else {
        return Ok(Volume::Anywhere.into());
    };
    let volume = requests::bounded(kube::Api::<PersistentVolume>::all(client.clone()).get_opt(&name)).await?;
    let Some(required) = volume.and_then(|volume| volume.spec?.node_affinity?.required) else {
        return Ok(Volume::Anywhere.into());
    };
    // A volume's node affinity has the shape of a pod's.
    let text =
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}).to_string();
    Ok(Volume::Only(NodeFilter::from_spec(&json::parse(&text).unwrap_or_default(), &Withdrawal::default())).into())
}

/// Has the scheduler try a node first for a pod. Returns the pod's new handle, if that worked.
pub async fn nominate(Waiter { context, key, .. }: &Waiter<'_>, handle: &Handle, node: &str) -> Option<Handle> {
    let edits = [Edit::Nominate(node.into()), Edit::SetAnnotation { key: well_known::NOMINATED, value: node.into() }];
    let outline = Outline::from_stored(handle, PodSpecAt::Nowhere);
    let nominated =
        timeout(REQUEST_TIMEOUT, context.writer.send_patch(key, Route::Status, &outline, &edits)).await.ok()?;
    if let Some(error) = nominated.as_ref().err().filter(|error| error.is_refusal()) {
        warn!(object = %key, error = error.to_string(), "cannot nominate a node; pods go with only their preference");
    }
    nominated.ok()
}

/// Withdraws penstock's nomination, for which the scheduler keeps room from other pods.
pub async fn withdraw(writer: &Writer, key: &Key, handle: &Handle) -> Result<(), ApiError> {
    let edits = [Edit::Nominate(String::new()), Edit::RemoveAnnotation { key: well_known::NOMINATED }];
    writer.send_patch(key, Route::Status, &Outline::from_stored(handle, PodSpecAt::Nowhere), &edits).await.map(drop)
}
