//! Reads straight from the API server, for what the informers lack or must not be trusted with.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Event;
use kube::{Client, api::ListParams};
use parking_lot::RwLock;

use super::{
    api::{Api, Item, Listed},
    error::ApiError,
    queries, requests,
};
use crate::config::Config;
use crate::drift::node_labels::sources;
use crate::model::fluid::component::Component;
use crate::model::fluid::{keys, node_label};
use crate::model::index::Index;
use crate::model::index::gangs::{CandidatesByGang, GangId, GangPod};
use crate::model::index::query::Query;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::kind::{Key, Kind};
use crate::rules::facts::{Answer, Lookup};

/// A controller merges the Events that repeat, so a workload has far fewer than this.
const MAX_EVENTS: u32 = 100;

/// The reader that goes past the informers.
pub struct Live {
    pub api: Api,
    pub config: Arc<Config>,
}

impl Live {
    pub fn new(client: Client, config: Arc<Config>) -> Self {
        Self { api: Api::new(client, &config), config }
    }

    pub async fn read(&self, lookup: &Lookup) -> Result<Answer, ApiError> {
        match lookup {
            Lookup::Object(key) => self.api.get(key).await.map(Answer::Object),
            Lookup::MemoryPolicy(namespace) => {
                let mut index = Index::default();
                for kind in [Kind::LimitRange, Kind::ResourceQuota] {
                    self.list_into(&mut index, &Query::new(kind.into()).within(namespace)).await?;
                }
                Ok(Answer::MemoryPolicy(index.memory_policy(namespace)))
            }
            Lookup::Gang(GangId { namespace, application }) => {
                Ok(Answer::Gang(self.gangs(namespace).await?.remove(application).unwrap_or_default()))
            }
        }
    }

    /// Adds one object to an index, if it exists. Its name may come from a tenant.
    pub async fn get_into(&self, index: &mut Index, key: &Key) -> Result<(), ApiError> {
        if key.is_valid() {
            let record = match self.api.get(key).await {
                Err(ApiError::Undecodable(_)) => Some(Record::Unreadable),
                other => other?,
            };
            index.set(key.kind, key, record);
        }
        Ok(())
    }

    /// Adds the objects of a query to an index.
    pub async fn list_into(&self, index: &mut Index, query: &Query) -> Result<Listed, ApiError> {
        let store = |Item { key, record, .. }| {
            index.set(query.table, &key, record.unwrap_or(Some(Record::Unreadable)));
        };
        self.api.list(query, store).await
    }

    /// Lists whole tables, however the watches are narrowed.
    pub async fn tables(&self, tables: &[Table]) -> Result<Index, ApiError> {
        let mut index = Index::default();
        for table in tables {
            self.list_into(&mut index, &queries::full(&self.config, *table)).await?;
        }
        Ok(index)
    }

    /// No selector can pick out one gang, so this reads all of a namespace's at once.
    pub async fn gangs(&self, namespace: &str) -> Result<CandidatesByGang, ApiError> {
        let mut gangs = CandidatesByGang::new();
        let query = queries::full(&self.config, Table::GangPods).within(namespace);
        let offer = |item: Item| {
            if let Ok(Some(Record::Pod(pod))) = item.record
                && let Some(application) = pod.candidate_for()
            {
                gangs.entry(application.into()).or_default().offer(GangPod { name: item.key.name.into(), pod });
            }
        };
        self.api.list(&query, offer).await?;
        Ok(gangs)
    }

    /// Reads a workload, its pods, its runtime, its Dataset and its class. The largest nodes come from `watched`.
    pub async fn workload(&self, key: &Key, watched: &RwLock<Index>) -> Result<Index, ApiError> {
        let mut index = watched.read().with_largest_nodes();
        self.get_into(&mut index, key).await?;
        let Some(component) = index.workload(key).and_then(|workload| workload.component.clone()) else {
            return Ok(index);
        };
        let own = format!("{}={}-{}", keys::COMPONENT_NAME, component.runtime, component.role);
        let pods = queries::full(&self.config, Table::CachePods).within(&key.namespace).with_labels(&own);
        self.list_into(&mut index, &pods).await?;
        let runtime = component.runtime_key(&key.namespace);
        self.get_into(&mut index, &runtime.with_kind(Kind::Dataset)).await?;
        self.get_with_class(&mut index, &runtime).await?;
        Ok(index)
    }

    /// Reads a cache's pod, its node, its workload, its runtime, that runtime's class, and the namespace's quotas.
    pub async fn cache_pod(&self, key: &Key, component: &Component) -> Result<Index, ApiError> {
        let (mut index, table) = (Index::default(), Table::pods_of(component.kind));
        if let Some(text) = self.api.get_text(key).await? {
            index.set(table, key, self.api.item(table, &text).record?);
        }
        let Some(pod) = index.cache_pod(key).cloned() else { return Ok(index) };
        self.get_into(&mut index, &Key::new(Kind::Node, "", &pod.node)).await?;
        if let Some(controller) = &pod.controller {
            self.get_into(&mut index, &controller.key).await?;
        }
        let runtime = component.runtime_key(&key.namespace);
        self.get_with_class(&mut index, &runtime).await?;
        if self.config.protects_pods() {
            self.list_into(&mut index, &Query::new(Kind::ResourceQuota.into()).within(&key.namespace)).await?;
        }
        Ok(index)
    }

    /// Returns the last Event in which a workload's controller told that it could not create a pod.
    pub async fn last_failed_create(&self, workload: &Key) -> Result<Option<Event>, ApiError> {
        // A Deployment's pods are created by its ReplicaSets, whose names begin with its own.
        let (kind, name) = match workload.kind {
            Kind::Deployment => ("ReplicaSet", String::new()),
            kind => (kind.name(), format!(",involvedObject.name={}", workload.name)),
        };
        let params = ListParams::default()
            .fields(&format!("reason=FailedCreate,involvedObject.kind={kind}{name}"))
            .limit(MAX_EVENTS);
        let events = kube::Api::<Event>::namespaced(self.api.client.clone(), &workload.namespace);
        let events = requests::bounded(events.list(&params)).await?.into_iter();
        let is_its_own =
            |event: &Event| event.involved_object.name.as_ref().is_some_and(|name| name.starts_with(&workload.name));
        Ok(events.filter(is_its_own).max_by(|left, right| left.last_timestamp.cmp(&right.last_timestamp)))
    }

    async fn get_with_class(&self, index: &mut Index, runtime: &Key) -> Result<(), ApiError> {
        self.get_into(index, runtime).await?;
        match index.runtime(runtime).and_then(|runtime| Some(Key::new(Kind::Class, "", &runtime.cache()?.class))) {
            Some(class) => self.get_into(index, &class).await,
            None => Ok(()),
        }
    }

    /// Reads a node, the caches' pods on it, and whatever its labels may speak of.
    pub async fn node(&self, key: &Key) -> Result<Index, ApiError> {
        let mut index = Index::default();
        self.get_into(&mut index, key).await?;
        let pods = queries::full(&self.config, Table::CachePods).with_fields(&format!("spec.nodeName={}", key.name));
        self.list_into(&mut index, &pods).await?;
        // Only a list can find a Dataset by its uid.
        if sources::dataset_ids(&index, &key.name).iter().any(|id| node_label::is_uid(id)) {
            self.list_into(&mut index, &Query::new(Kind::Dataset.into())).await?;
        }
        for source in sources::of(&index, &key.name) {
            self.get_into(&mut index, &source).await?;
        }
        Ok(index)
    }

    /// Asks whether penstock's role lets it resize the pods of a namespace.
    pub async fn may_resize(&self, namespace: &str) -> Result<bool, ApiError> {
        requests::may(&self.api.client, "patch", Kind::Pod, Some("resize"), namespace).await
    }
}
