//! Reads straight from the API server, for what the informers lack or must not be trusted with.

use std::sync::Arc;

use kube::Client;

use super::api::{Api, Item, Listed};
use super::error::ApiError;
use super::{queries, requests};
use crate::config::Config;
use crate::model::index::Index;
use crate::model::index::gangs::{CandidatesByGang, GangId, GangPod};
use crate::model::index::query::Query;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::kind::{Key, Kind};
use crate::rules::facts::{Answer, Lookup};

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

    /// Adds a runtime to an index, with its class if it has one.
    pub async fn get_with_class(&self, index: &mut Index, runtime: &Key) -> Result<(), ApiError> {
        self.get_into(index, runtime).await?;
        match index.runtime(runtime).and_then(|runtime| Some(Key::new(Kind::Class, "", &runtime.cache()?.class))) {
            Some(class) => self.get_into(index, &class).await,
            None => Ok(()),
        }
    }

    /// Asks whether penstock's role lets it resize the pods of a namespace.
    pub async fn may_resize(&self, namespace: &str) -> Result<bool, ApiError> {
        requests::may(&self.api.client, "patch", Kind::Pod, Some("resize"), namespace).await
    }
}
