//! The one source of objects for the commands: a cluster or the files that stand for one, with or without an
//! [`overlay`] of manifests that have yet to be applied.

pub mod cluster;
mod files;
pub mod overlay;
pub mod resource;
pub mod rights;

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use kube::{Api, Client};
use parking_lot::RwLock;

use super::error::CommandError;
use crate::cluster::{queries, requests};
use crate::config::Config;
use crate::features::affinity::datasets::{self, ServingCache};
use crate::features::health::Sight;
use crate::features::{memory, sizing, validation};
use crate::input::error::FileError;
use crate::input::manifests::{DEFAULT_NAMESPACE, Packed};
use crate::input::objects;
use crate::model::fluid::keys;
use crate::model::index::cache_nodes::CacheNodes;
use crate::model::index::query::Query;
use crate::model::index::record::{Record, Stored};
use crate::model::index::table::Table;
use crate::model::index::{Index, users};
use crate::model::kind::{Key, Kind};
use crate::model::stored::ledger::Ledger;
use crate::model::wants::Wants;
use crate::rules::case::{self, RuleContext};
use crate::rules::facts::{Answer, Facts, Lookup, Trust};
use crate::rules::verdict::Verdict;
use cluster::Cluster;
use files::Files;
use overlay::Overlay;
use rights::MissingRights;

pub struct Reader {
    pub config: Arc<Config>,
    pub missing_rights: Rc<MissingRights>,
    source: Source,
    pub overlay: Option<Overlay>,
    /// Only a list can tell which nodes hold a cache, or who holds quota. Decisions see only what has been put here.
    pub listed: RwLock<Index>,
    has_listed_quota: Cell<bool>,
    listed_caches: RefCell<HashSet<Key>>,
}

enum Source {
    Cluster(Box<Cluster>),
    Files(Box<Files>),
}

impl Reader {
    pub fn from_cluster(client: Client, config: Arc<Config>) -> Self {
        let cluster = Cluster::new(client, config.clone());
        let missing_rights = cluster.missing_rights.clone();
        Self {
            config,
            missing_rights,
            source: Source::Cluster(cluster.into()),
            overlay: None,
            listed: RwLock::default(),
            has_listed_quota: false.into(),
            listed_caches: RefCell::default(),
        }
    }

    pub fn from_files(manifests: Vec<Packed>, config: Arc<Config>) -> Result<Self, FileError> {
        let source = Source::Files(Files::new(manifests, &config)?.into());
        Ok(Self {
            config,
            missing_rights: Rc::default(),
            source,
            overlay: None,
            listed: RwLock::default(),
            has_listed_quota: false.into(),
            listed_caches: RefCell::default(),
        })
    }

    pub fn default_namespace(&self) -> &str {
        match &self.source {
            Source::Cluster(cluster) => cluster.live.api.client.default_namespace(),
            Source::Files(_) => DEFAULT_NAMESPACE,
        }
    }

    /// Files have none.
    pub fn client(&self) -> Option<&Client> {
        if let Source::Cluster(cluster) = &self.source { Some(&cluster.live.api.client) } else { None }
    }

    pub fn sight(&self) -> Sight {
        match &self.source {
            Source::Cluster(_) => {
                Sight { has_claims: !self.missing_rights.hides(Kind::Claim), now: Some(Timestamp::now()) }
            }
            // People often leave the claims out of a dump.
            Source::Files(files) => Sight { has_claims: !files.index.claims.is_empty(), now: None },
        }
    }

    /// Returns the Events about an object, or none if they cannot be read.
    pub async fn events_about(&self, key: &Key) -> Vec<Event> {
        let events = match &self.source {
            Source::Files(files) => files.events(),
            Source::Cluster(_) if !key.is_valid() => Vec::new(),
            Source::Cluster(cluster) => {
                let api = Api::<Event>::namespaced(cluster.live.api.client.clone(), &key.namespace);
                let named = ListParams::default().fields(&format!("involvedObject.name={}", key.name));
                requests::bounded(api.list(&named)).await.map(|list| list.items).unwrap_or_default()
            }
        };
        let is_about = |Event { involved_object: it, .. }: &Event| {
            [&it.kind, &it.namespace, &it.name].map(Option::as_deref)
                == [key.kind.name(), &key.namespace, &key.name].map(Some)
        };
        events.into_iter().filter(is_about).collect()
    }

    /// Makes a decision that may look up any object.
    pub async fn decide<T>(&self, decide: impl Fn(&RuleContext) -> T) -> Result<T, CommandError> {
        let decide =
            |facts: &Facts| decide(&RuleContext { config: &self.config, facts, source: case::Source::Preview });
        Facts::resolve(&self.listed, Trust::LiveOnly, |lookup| self.answer(lookup), decide).await
    }

    pub async fn get(&self, key: &Key) -> Result<Option<Record>, CommandError> {
        Ok(self.answer(Lookup::Object(key.clone())).await?.into_record())
    }

    async fn answer(&self, lookup: Lookup) -> Result<Answer, CommandError> {
        let existing = self.source.answer(&lookup).await?;
        let Some(overlay) = &self.overlay else { return Ok(existing) };
        overlay.answer(&lookup, existing, async |key| self.get_existing(key).await).await
    }

    /// Returns an object from beneath the overlay, if it was really read and not guessed at.
    pub async fn get_existing(&self, key: &Key) -> Result<Option<Record>, CommandError> {
        let record = self.source.answer(&Lookup::Object(key.clone())).await?.into_record();
        Ok(if self.missing_rights.hides(key.kind) { None } else { record })
    }

    /// Indexes the existing objects that these queries select, as far as they may be listed.
    pub async fn list(&self, queries: &[Query]) -> Result<Index, CommandError> {
        match &self.source {
            Source::Files(files) => Ok(objects::select(&files.manifests, &self.config, queries)?),
            Source::Cluster(cluster) => {
                let mut index = Index::default();
                for query in queries {
                    cluster.list_into(&mut index, query).await?;
                }
                Ok(index)
            }
        }
    }

    /// Lets decisions see every object that a query selects.
    pub async fn list_for_decisions(&self, query: Query) -> Result<(), CommandError> {
        let mut listed = std::mem::take(&mut *self.listed.write());
        let result = self.list_into(&mut listed, &query).await;
        *self.listed.write() = listed;
        result.map(drop)
    }

    /// Adds the objects that a query selects to an index. Returns whether that was allowed.
    pub async fn list_into(&self, index: &mut Index, query: &Query) -> Result<bool, CommandError> {
        let add = |text: &str| {
            let Ok(stored) = Stored::read(text) else { return };
            let namespace = if query.table.kind().is_namespaced() { &*stored.meta.namespace } else { "" };
            let record = stored.project(query.table, &self.config.repair.exclude_node_selector);
            index.set(
                query.table,
                &Key::new(query.table.kind(), namespace, &stored.meta.name),
                record.unwrap_or(Some(Record::Unreadable)),
            );
        };
        self.texts(query, add).await
    }

    /// Lets decisions see the pods and DataLoads of those of a pod's caches that `matter`, and returns whether any do.
    /// The nodes must be listed too.
    pub async fn list_caches_of(
        &self,
        namespace: &str,
        wants: &Wants,
        matter: fn(&CacheNodes) -> bool,
    ) -> Result<bool, CommandError> {
        let runtimes = |context: &RuleContext| -> Vec<Key> {
            let usage = datasets::resolve(context.facts, namespace, wants, &mut Verdict::default());
            let caches = usage.mounted.iter().map(|mounted| &mounted.cache);
            caches.filter(|it| matter(&it.nodes)).filter_map(ServingCache::runtime_key).collect()
        };
        let runtimes = self.decide(runtimes).await?;
        for runtime in &runtimes {
            if !self.listed_caches.borrow_mut().insert(runtime.clone()) {
                continue;
            }
            for table in [Table::EnginePods, Table::EngineWorkloads(Kind::DaemonSet)] {
                let query = queries::full(&self.config, table).within(&runtime.namespace);
                self.list_for_decisions(query.with_labels(&format!("{}={}", keys::RELEASE, runtime.name))).await?;
            }
            self.list_for_decisions(Query::new(Kind::DataLoad.into()).within(&runtime.namespace)).await?;
        }
        Ok(!runtimes.is_empty())
    }

    /// Lets decisions see whom a queued job could preempt, if any queue allows that.
    pub async fn list_quota(&self) -> Result<(), CommandError> {
        if !self.has_listed_quota.replace(true) {
            self.list_for_decisions(Query::new(Kind::ClusterQueue.into())).await?;
            if self.listed.read().cluster_queues.values().any(|queue| queue.spec.preempts()) {
                self.list_for_decisions(Query::new(Kind::KueueWorkload.into())).await?;
            }
        }
        Ok(())
    }

    /// Calls `each` with the JSON of each object that a query selects. One may come twice. Returns whether that was
    /// allowed.
    pub async fn texts(&self, query: &Query, each: impl FnMut(&str)) -> Result<bool, CommandError> {
        match &self.source {
            Source::Files(files) => {
                files.texts(query).for_each(each);
                Ok(true)
            }
            Source::Cluster(cluster) => {
                Ok(cluster.if_allowed(query, cluster.live.api.list_texts(query, each).await).await?.is_some())
            }
        }
    }

    /// Indexes the existing objects that an edit of a runtime or a class can have an effect on.
    pub async fn list_around(&self, edited: &Key) -> Result<Index, CommandError> {
        if let Source::Files(files) = &self.source {
            return Ok(validation::excerpt(&files.index, edited));
        }
        let query = |table: Table| Query {
            namespace: (table.kind().is_namespaced() && edited.kind.is_namespaced()).then(|| edited.namespace.clone()),
            ..queries::full(&self.config, table)
        };
        let tables = sizing::tables().into_iter().chain(memory::check::tables());
        self.list(&tables.filter(|table| affects(*table, edited.kind)).map(query).collect::<Vec<_>>()).await
    }

    /// Describes a dataset's users, if it has any.
    pub async fn users_of(&self, dataset: &Key) -> Result<Option<String>, CommandError> {
        match &self.source {
            Source::Cluster(cluster) => cluster.users_of(dataset).await,
            Source::Files(files) => Ok(users::describe_users(&files.index, dataset)),
        }
    }

    pub async fn ledger(&self) -> Option<Ledger> {
        match &self.source {
            Source::Cluster(cluster) => cluster.ledger().await,
            Source::Files(files) => files.ledger(&self.config),
        }
    }
}

impl Source {
    async fn answer(&self, lookup: &Lookup) -> Result<Answer, CommandError> {
        match self {
            Self::Cluster(cluster) => cluster.answer(lookup).await,
            Self::Files(files) => Ok(files.answer(lookup)),
        }
    }
}

/// Returns whether an edit of this kind can lead to anything in a table.
fn affects(table: Table, edited: Kind) -> bool {
    let has_class = matches!(edited, Kind::Class | Kind::CACHE_RUNTIME);
    match table {
        _ if edited == Kind::DataLoad => false,
        Table::Of(Kind::Node | Kind::Dataset) => true,
        Table::Of(Kind::CACHE_RUNTIME) => edited == Kind::Class,
        Table::Of(Kind::ResourceQuota) | Table::EnginePods | Table::EngineWorkloads(_) => !has_class,
        Table::CachePods => has_class,
        _ => has_class && table.kind().is_workload(),
    }
}
