//! Reads straight from the API server, for what the mirror lacks or must not be trusted with.

use std::{collections::BTreeSet, iter, ops::Deref, sync::Arc};

use kube::Client;
use parking_lot::RwLock;

use super::{
    api::{Api, Item, Listed},
    error::ApiError,
};
use crate::{
    config::Config,
    drift::{
        idle,
        node_labels::catalog::{self, Catalog},
    },
    model::{
        fluid::{component::Component, keys},
        index::{
            gangs::{CandidatesByGang, GangId, GangPod},
            query::{Query, UNFINISHED},
            record::Record,
            store::Index,
            table::Table,
            workload::Workload,
        },
        kind::{Key, Kind},
        kubernetes::names,
    },
    rules::facts::{Answer, Question},
};

/// Something that was read live. Only this module can make one, so code that asks for one
/// cannot be given the mirror's word instead.
pub struct Confirmed<T>(T);

impl<T> Deref for Confirmed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The reader that goes past the mirror.
pub struct Live {
    pub api: Api,
    pub config: Arc<Config>,
}

impl Live {
    pub fn new(client: Client, config: Arc<Config>) -> Self {
        Self { api: Api::new(client, &config), config }
    }

    pub async fn read(&self, question: &Question) -> Result<Answer, ApiError> {
        match question {
            Question::Object(key) => self.api.get(key).await.map(Answer::Object),
            Question::Gang(GangId { namespace, application }) => {
                Ok(Answer::Gang(self.confirm_gangs(namespace).await?.get(application).cloned().unwrap_or_default()))
            }
        }
    }

    /// Adds the objects of a query to an index.
    pub async fn list_into(&self, index: &mut Index, query: &Query) -> Result<Listed, ApiError> {
        let store = |Item { key, record, .. }| {
            index.set(query.table, &key.namespace, &key.name, record.unwrap_or(Some(Record::Opaque)));
        };
        self.api.list(query, store).await
    }

    /// Lists whole tables, however the watches are narrowed.
    pub async fn confirm_tables(&self, tables: impl Iterator<Item = Table>) -> Result<Confirmed<Index>, ApiError> {
        let mut index = Index::default();
        for table in tables {
            self.list_into(&mut index, &self.config.full_query(table)).await?;
        }
        Ok(Confirmed(index))
    }

    /// Lists everything that node labels depend on.
    pub async fn confirm_catalog(&self) -> Result<Confirmed<Catalog>, ApiError> {
        Ok(Confirmed(Catalog::new(&*self.confirm_tables(catalog::source_tables()).await?)))
    }

    /// No selector can pick out one gang, so this reads all of a namespace's at once.
    pub async fn confirm_gangs(&self, namespace: &str) -> Result<Confirmed<CandidatesByGang>, ApiError> {
        let mut gangs = CandidatesByGang::new();
        let query = self.config.full_query(Table::GangPods).within(namespace);
        let offer = |item: Item| {
            if let Ok(Some(Record::Pod(pod))) = item.record
                && let Some(application) = pod.candidate_for()
            {
                gangs.entry(application.into()).or_default().offer(GangPod { name: item.key.name.into(), pod });
            }
        };
        self.api.list(&query, offer).await?;
        Ok(Confirmed(gangs))
    }

    /// One that cannot be read counts as gone, since nothing could be learnt from it later either.
    pub async fn confirm_workload(&self, key: &Key) -> Result<Option<Arc<Workload>>, ApiError> {
        match self.api.get(key).await {
            Ok(Some(Record::Workload(workload))) => Ok(Some(workload)),
            Ok(_) | Err(ApiError::Undecodable(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Reads a workload, its pods, its runtime, its Dataset and its class. The nodes are the mirror's.
    pub async fn confirm_with_pods(&self, key: &Key, watched: &RwLock<Index>) -> Result<Confirmed<Index>, ApiError> {
        let mut index = watched.read().snapshot(&[Kind::Node.into()]);
        let Some(workload) = self.confirm_workload(key).await? else { return Ok(Confirmed(index)) };
        if let Some(Component { runtime, role, .. }) = &workload.component {
            let own = format!("{}={runtime}-{role}", keys::COMPONENT_NAME);
            self.list_into(
                &mut index,
                &self.config.full_query(Table::CachePods).within(&key.namespace).with_labels(&own),
            )
            .await?;
            for kind in [Kind::CACHE_RUNTIME, Kind::Dataset] {
                self.get_into(&mut index, &Key::new(kind, &key.namespace, runtime)).await?;
            }
            let cache = index.cache_runtime(&key.namespace, runtime).and_then(|runtime| runtime.cache());
            if let Some(class) = cache.map(|cache| Key::new(Kind::Class, "", &cache.class)) {
                self.get_into(&mut index, &class).await?;
            }
        }
        index.set(key.kind, &key.namespace, &key.name, Some(Record::Workload(workload)));
        Ok(Confirmed(index))
    }

    /// Reads every unfinished pod and DataLoad that might use a dataset, with the aliases and references that lead to it.
    pub async fn confirm_users(&self, dataset: &Key) -> Result<Confirmed<Index>, ApiError> {
        let Confirmed(mut index) = self.confirm_tables(iter::once(Kind::Dataset.into())).await?;
        let namespaces: BTreeSet<_> =
            idle::with_references(&index, dataset).into_iter().map(|key| key.namespace).collect();
        for namespace in &namespaces {
            let within = |kind: Kind| Query::new(kind.into()).within(namespace);
            for alias in [keys::MANAGED_BY, keys::WRAPPED_BY] {
                self.list_into(&mut index, &within(Kind::Claim).with_labels(alias)).await?;
            }
            self.list_into(&mut index, &within(Kind::DataLoad)).await?;
            let keep_mounting = |Item { key, record, .. }| {
                let mounts = |record: &Record| !matches!(record, Record::Pod(pod) if pod.claims().is_empty());
                index.set(Kind::Pod, &key.namespace, &key.name, record.unwrap_or(Some(Record::Opaque)).filter(mounts));
            };
            self.api.list(&within(Kind::Pod).with_fields(UNFINISHED), keep_mounting).await?;
        }
        Ok(Confirmed(index))
    }

    /// Adds one object to an index, if it exists. Its name may come from a tenant.
    pub async fn get_into(&self, index: &mut Index, key: &Key) -> Result<(), ApiError> {
        if names::is_object_name(&key.name) {
            let record = match self.api.get(key).await {
                Err(ApiError::Undecodable(_)) => Some(Record::Opaque),
                other => other?,
            };
            index.set(key.kind, &key.namespace, &key.name, record);
        }
        Ok(())
    }
}
