//! Emits an Event for a cache that is down while pods use it.
//!
//! A pod that mounts a dataset has one of its FUSE pods on its node. So while a cache is down, those nodes' pods are
//! watched. A pod that has opted in counts wherever it is, and even before it has a node.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::cluster::node_watches::NodeWatch;
use crate::controller::context::Context;
use crate::controller::event::Event;
use crate::controller::reconciler::{self, Error, PerKey, Reconciler, Requeue, StatusGuard};
use crate::controller::timing;
use crate::features::health::Sight;
use crate::features::health::cache::Cache;
use crate::features::health::fault::Part;
use crate::features::{health, memory};
use crate::model::fluid::dataset::{Binding, Dataset};
use crate::model::fluid::role::Role;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::index::{Change, Index, locality, users};
use crate::model::kind::{Key, Kind};
use crate::model::text::message;

/// The Event names the users, so it is rewritten at most this often as they come and go.
const REST: Duration = Duration::from_secs(5);

/// Fluid makes a Dataset's claim a moment after it has bound it.
const CLAIM_GRACE: Duration = Duration::from_secs(20);

/// This reconciler's keys are Datasets.
pub struct Outages<'a> {
    context: &'a Context,
    states: PerKey<Outage>,
}

#[derive(Default)]
struct Outage {
    down_since: Option<Timestamp>,
    watches: BTreeMap<String, Arc<NodeWatch>>,
    guards: Vec<StatusGuard>,
    rests_until: Timestamp,
}

impl reconciler::KeyState for Outage {
    fn is_empty(&self) -> bool {
        self.down_since.is_none()
    }
}

#[async_trait(?Send)]
impl Reconciler for Outages<'_> {
    fn name(&self) -> &'static str {
        "outages"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        index.datasets.keys()
    }

    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key> {
        let namespace = &change.key.namespace;
        let mut used = Vec::new();
        for record in change.records() {
            match record {
                Record::Pod(pod) if Table::OPTED.contains(&change.table) => {
                    used.extend(pod.claims().iter().filter_map(|claim| cache_behind(index, namespace, claim)));
                }
                Record::NodePod(pod) => {
                    used.extend(
                        pod.mounts.iter().filter_map(|mount| cache_behind(index, &pod.namespace, &mount.claim)),
                    );
                }
                Record::Load(load) => used.push(Key::new(Kind::Dataset, namespace, &load.dataset)),
                Record::CachePod(pod) => used.push(Key::new(Kind::Dataset, namespace, &pod.component.runtime)),
                _ => {}
            }
        }
        used.retain(|dataset| self.states.has(dataset));
        used.extend(health::dataset_behind(change));
        used
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.states.with(key, async |outage| self.step(key, outage)).await
    }
}

impl<'a> Outages<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, states: PerKey::default() }
    }

    fn step(&self, key: &Key, outage: &mut Outage) -> Result<Requeue, Error> {
        let context = self.context;
        context.require_current(&memory::check::tables(), &key.namespace)?;
        // A reference's users count as those of the Dataset that it mounts.
        let is_a_cache = |dataset: &Dataset| {
            dataset.reference.is_none() && dataset.binding != Binding::None && !health::is_in_setup(dataset)
        };
        let sees_all = context.config.watch.is_complete(Kind::Pod, &key.namespace);
        let uid = context.index().dataset(key).filter(|it| sees_all && is_a_cache(it)).map(|it| it.uid.clone());
        let has_claims =
            context.config.affinity.enabled && context.config.watch.is_complete(Kind::Claim, &key.namespace);
        if has_claims {
            context.require_current(&[Kind::Claim.into()], &key.namespace)?;
        }
        let sight = Sight { has_claims, now: Some(context.now()) };
        let fault = health::check(&context.index(), key, None, sight).into_iter().find(|fault| fault.stops_reads);
        let Some((uid, fault)) = uid.zip(fault) else {
            *outage = Outage::default();
            return Ok(Requeue::OnChange);
        };
        let down_since = *outage.down_since.get_or_insert(context.now());
        let claim_is_due = timing::after(down_since, CLAIM_GRACE);
        if fault.part == Part::Claim && context.now() < claim_is_due {
            return Ok(Requeue::At(claim_is_due));
        }

        if context.now() < outage.rests_until {
            return Ok(Requeue::At(outage.rests_until));
        }

        let nodes = fuse_nodes(&context.index(), key);
        let watches = nodes.iter().filter_map(|node| Some((node.clone(), context.node_watches.hold(node)?)));
        outage.watches = watches.collect();
        let users = users::describe(key, users_of(&context.index(), key, &nodes));
        outage.guards = users.map_or_else(Vec::new, |users| {
            outage.rests_until = timing::after(context.now(), REST);
            let event = Event::warning(key, &uid, "CacheDown", "", message!("{fault}. The cache is used by {users}"));
            vec![context.metrics.show_cache_down(key), context.events.emit_ongoing(event)]
        });
        Ok(Requeue::OnChange)
    }
}

/// Returns the Dataset whose cache serves a claim.
fn cache_behind(index: &Index, namespace: &str, claim: &str) -> Option<Key> {
    let dataset = Key::new(Kind::Dataset, namespace, users::dataset_of(index, namespace, claim)?);
    locality::serving(index, &dataset).map(|(key, _)| key)
}

fn fuse_nodes(index: &Index, dataset: &Key) -> Vec<String> {
    let Some(cache) = Cache::find(index, dataset) else { return Vec::new() };
    let nodes = cache.pods(Role::Client).filter_map(|(_, pod)| pod.served_node());
    nodes.filter(|node| Key::new(Kind::Node, "", node).is_valid()).map(Into::into).collect()
}

/// Returns the pods and DataLoads that use a cache, as far as the index shows them.
fn users_of(index: &Index, dataset: &Key, nodes: &[String]) -> Vec<Key> {
    let is_its_claim = |namespace: &str, claim: &str| cache_behind(index, namespace, claim).as_ref() == Some(dataset);
    let mut users = Vec::new();
    for (_, pod) in nodes.iter().flat_map(|node| index.node_pods.in_namespace(node)) {
        if pod.mounts.iter().any(|mount| is_its_claim(&pod.namespace, &mount.claim)) {
            users.push(Key::new(Kind::Pod, &pod.namespace, &pod.name));
        }
    }
    for Key { namespace, name, .. } in users::with_references(index, dataset) {
        for (pod_name, pod) in
            index.opted_pods.in_namespace(&namespace).chain(index.fluid_opted_pods.in_namespace(&namespace))
        {
            if pod.claims().iter().any(|claim| users::dataset_of(index, &namespace, claim) == Some(&name)) {
                users.push(Key::new(Kind::Pod, &namespace, pod_name));
            }
        }
        let loads = index.loads.in_namespace(&namespace).filter(|(_, load)| load.is_running && load.dataset == name);
        users.extend(loads.map(|(load, _)| Key::new(Kind::DataLoad, &namespace, load)));
    }
    users
}
