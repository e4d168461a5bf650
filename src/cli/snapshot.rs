//! One reading of a cluster, or of the files that stand for one, for the commands that report on it.

use std::{cell::OnceCell, path::PathBuf, sync::Arc};

use http::StatusCode;
use parking_lot::RwLock;

use super::{
    error::CommandError,
    options::ClusterFlags,
    render::{self, YELLOW},
};
use crate::{
    cluster::{error::ApiError, live::Live, requests, shared, users::UserLookup},
    config::{Config, repair::RepairMode},
    drift::{finding::Finding, idle, wait::Wait},
    input::{
        error::{FileFault, Origin},
        manifests::{self, DEFAULT_NAMESPACE, Loaded, Manifest, Packed},
        objects,
    },
    model::{
        index::{Index, query::Query, record::Record, table::Table},
        kind::{Key, Kind},
        kubernetes::names,
        ledger::{LEASE_NAME, Ledger},
    },
    rules::facts::{Facts, LiveReads, Question, Trust},
};

/// What a command has read.
pub struct Snapshot {
    pub index: Index,
    /// With a cluster, more can be read on demand.
    pub live: Option<Live>,
    pub manifests: Vec<Packed>,
    pub ledger: Ledger,
    users: UserLookup,
    /// Every object in the files, whatever the queries were. It is made when it is first needed.
    whole: OnceCell<RwLock<Index>>,
}

impl Snapshot {
    /// Reads the objects that these queries select.
    pub async fn take(flags: &ClusterFlags, config: &Arc<Config>, queries: &[Query]) -> Result<Self, CommandError> {
        if !flags.objects.is_empty() {
            return Self::of_files(&flags.objects, config, queries);
        }
        let (live, mut index) = (Live::new(flags.kube.connect().await?, config.clone()), Index::default());
        for query in queries {
            let kind = query.table.kind();
            match live.list_into(&mut index, query).await {
                // Someone who asks about one namespace may well not be allowed to list nodes.
                Err(error)
                    if error.is(StatusCode::FORBIDDEN)
                        && kind == Kind::Node
                        && queries.iter().any(|query| query.namespace.is_some()) => {}
                result => _ = result.map_err(|source| CommandError::List { what: kind.plural(), source })?,
            }
        }
        // Without the right to read the Lease, only the waits for a slot or a stopped class go unmentioned.
        let leases = kube::Api::namespaced(live.api.client.clone(), &config.repair.lease_namespace);
        let ledger = requests::bounded(leases.get(LEASE_NAME)).await.ok().and_then(|lease| Ledger::on(&lease));
        Ok(Self { live: Some(live), ..Self::new(index, Vec::new(), ledger) })
    }

    fn new(index: Index, manifests: Vec<Packed>, ledger: Option<Ledger>) -> Self {
        Self {
            index,
            live: None,
            manifests,
            ledger: ledger.unwrap_or_default(),
            users: UserLookup::default(),
            whole: OnceCell::new(),
        }
    }

    fn of_files(paths: &[PathBuf], config: &Config, queries: &[Query]) -> Result<Self, CommandError> {
        let loaded = manifests::read(paths, DEFAULT_NAMESPACE)?;
        for warning in loaded.warnings() {
            render::complain(YELLOW, format_args!("warning: {warning}"));
        }
        let Loaded { manifests, empty, .. } = loaded;
        // "Nothing found" must not be the answer to a failed export.
        if let Some(path) = empty.first() {
            return Err(CommandError::FlagFile { flag: "--objects", source: Origin::of(path).error(FileFault::Empty) });
        }
        let is_lease = |manifest: &Manifest| {
            manifest.kind_name() == "Lease"
                && manifest.name() == LEASE_NAME
                && manifest.namespace() == config.repair.lease_namespace
        };
        let ledger = manifests
            .iter()
            .filter(|packed| packed.kind.is_none())
            .map(Packed::open)
            .find(is_lease)
            .and_then(|lease| Ledger::on(&serde_json::from_value(lease.value).ok()?));
        Ok(Self::new(objects::select(&manifests, config, queries)?, manifests, ledger))
    }

    /// Returns an index of every object in the files.
    pub fn whole(&self, config: &Config) -> Result<&RwLock<Index>, CommandError> {
        if let Some(whole) = self.whole.get() {
            return Ok(whole);
        }
        let index = objects::index(&self.manifests, config)?;
        Ok(self.whole.get_or_init(|| index.into()))
    }

    pub fn default_namespace(&self) -> &str {
        self.live.as_ref().map_or(DEFAULT_NAMESPACE, |live| live.api.client.default_namespace())
    }

    /// Hands over the JSON of each object that a query selects. One may come twice.
    pub async fn texts(&self, query: &Query, mut each: impl FnMut(&str)) -> Result<(), ApiError> {
        if let Some(live) = &self.live {
            return live.api.list_texts(query, each).await.map(drop);
        }
        let of_kind = self.manifests.iter().filter(|packed| packed.kind == Some(query.table.kind()));
        of_kind.filter(|packed| query.selects(&packed.open().value)).for_each(|packed| each(&packed.json));
        Ok(())
    }

    /// Returns one object's JSON, if it exists.
    pub async fn text_of(&self, key: &Key) -> Result<Option<String>, CommandError> {
        if !names::is_object_name(&key.name) || !names::is_namespace(&key.namespace) {
            return Ok(None);
        }
        let Some(live) = &self.live else {
            let is_it = |manifest: Manifest| manifest.name() == key.name && manifest.namespace() == key.namespace;
            let found = self.manifests.iter().rfind(|packed| packed.kind == Some(key.kind) && is_it(packed.open()));
            return Ok(found.map(|packed| packed.json.to_string()));
        };
        live.api
            .get_text(key)
            .await
            .map_err(|source| CommandError::Read { question: Question::Object(key.clone()).into(), source })
    }

    /// Makes a decision that may look up any object, whatever the queries were.
    pub async fn resolve<T>(&self, config: &Config, decide: impl Fn(&Facts) -> T) -> Result<T, CommandError> {
        let Some(live) = &self.live else {
            return Ok(decide(&Facts::new(self.whole(config)?, &LiveReads::new(Trust::Complete))));
        };
        let answer = async |question: &Question| {
            live.read(question).await.map_err(|source| CommandError::Read { question: question.clone().into(), source })
        };
        Facts::resolve(&RwLock::default(), Trust::LiveOnly, answer, decide).await
    }

    /// Adds the Datasets in other namespaces that references lead to, where they can be read.
    pub async fn add_referents(&mut self, config: &Config) -> Result<(), CommandError> {
        let referents = self.index.datasets.values().filter_map(|dataset| Some(dataset.reference.as_ref()?.key()));
        let missing: Vec<_> = referents.filter(|key| self.index.dataset(key).is_none()).collect();
        for key in &missing {
            let found = match self.resolve(config, |facts| facts.dataset(key)).await {
                Err(CommandError::Read { source, .. }) if source.is(StatusCode::FORBIDDEN) => None,
                other => other?,
            };
            self.index.set(Kind::Dataset, key, found.map(Record::Dataset));
        }
        Ok(())
    }

    /// Works out what a repair waits for, which may take a look at its dataset's users.
    pub async fn wait_of(&self, config: &Config, finding: &Finding) -> Result<Option<Wait>, CommandError> {
        if let (Some(Wait::Idle { command, .. }), Some(runtime)) = (finding.wait(), finding.runtime_key()) {
            let dataset = runtime.with_kind(Kind::Dataset);
            let users = match &self.live {
                Some(live) => (self.users.find(live, None, &dataset, shared::MAX_AGE).await)
                    .map_err(|source| CommandError::List { what: "a dataset's users", source })?,
                None => idle::users(&self.whole(config)?.read(), &dataset),
            };
            if users.is_some() {
                return Ok(Some(Wait::Idle { users, command: command.clone() }));
            }
        } else if let Some(wait) = finding.wait() {
            return Ok(Some(wait.clone()));
        }
        let is_full = self.ledger.slots.len() >= config.repair.max_rollouts && self.ledger.slot(&finding.key).is_none();
        Ok((finding.is_disruptive() && is_full).then_some(Wait::FreeSlot))
    }
}

/// Returns what the loop would watch, even where it is off, in one namespace or in all.
pub fn loop_queries(config: &Config, namespace: Option<&str>) -> Result<Vec<Query>, CommandError> {
    let mut config = config.clone();
    config.repair.mode = RepairMode::Report;
    if let Some(namespace) = namespace {
        if !names::is_namespace(namespace) {
            return Err(CommandError::Namespace(namespace.into()));
        }
        config.watch.namespaces = vec![namespace.into()];
    }
    // What only placement reads has no bearing on repairs.
    config.affinity.enabled = false;
    let mut queries = config.watched_queries();
    queries.retain(|query| ![Table::GatedPods, Kind::DataLoad.into()].contains(&query.table));
    Ok(queries)
}

/// The values of `--output` for a report.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    Table,
    Json,
}
