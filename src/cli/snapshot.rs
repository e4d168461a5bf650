//! One reading of a cluster, or of the files that stand for one, for the commands that report on it.

use std::{cell::OnceCell, path::PathBuf, sync::Arc};

use http::StatusCode;
use kube::Client;
use parking_lot::RwLock;

use super::{
    error::CommandError,
    options::ClusterFlags,
    reader::Reader,
    render::{self, YELLOW},
};
use crate::{
    cluster::{queries, requests, shared, users::UserLookup},
    config::{Config, repair::RepairMode},
    drift::{finding::Finding, idle, wait::Wait},
    input::{
        error::{FileFault, Origin},
        manifests::{self, DEFAULT_NAMESPACE, Loaded, Manifest, Packed},
        objects,
    },
    model::{
        fluid::runtimes::kind::RuntimeKind,
        index::{Index, query::Query, record::Record, table::Table},
        kind::{Key, Kind},
        stored::ledger::{LEASE_NAME, Ledger},
    },
    rules::facts::{Facts, LiveReads, Trust},
};

/// What a command has read.
pub struct Snapshot {
    pub index: Index,
    /// With a cluster, more can be read on demand.
    pub reader: Option<Reader>,
    pub manifests: Vec<Packed>,
    pub ledger: Ledger,
    /// A decision sees these of a cluster's nodes. Only a list can tell which of them hold a cache.
    pub nodes: RwLock<Index>,
    users: UserLookup,
    /// Every object in the files, whatever the queries were. It is made when it is first needed.
    whole: OnceCell<RwLock<Index>>,
}

impl Snapshot {
    /// Reads the objects that these queries select, from the cluster or else from the flags' files.
    pub async fn take(
        client: Option<Client>,
        flags: &ClusterFlags,
        config: &Arc<Config>,
        queries: &[Query],
    ) -> Result<Self, CommandError> {
        let Some(client) = client else { return Self::of_files(&flags.objects, config, queries) };
        let leases = kube::Api::namespaced(client.clone(), &config.repair.lease_namespace);
        let (reader, mut index) = (Reader::new(client, config.clone()), Index::default());
        for query in queries {
            reader.list_into(&mut index, query).await?;
        }
        mark_unreadable(&reader, &mut index);
        // Without the right to read the Lease, only the waits for a slot or a stopped class go unmentioned.
        let ledger = requests::bounded(leases.get(LEASE_NAME)).await.ok().and_then(|lease| Ledger::on(&lease));
        Ok(Self { reader: Some(reader), ..Self::new(index, Vec::new(), ledger) })
    }

    fn new(index: Index, manifests: Vec<Packed>, ledger: Option<Ledger>) -> Self {
        Self {
            index,
            reader: None,
            nodes: RwLock::default(),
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
        self.reader.as_ref().map_or(DEFAULT_NAMESPACE, |reader| reader.live.api.client.default_namespace())
    }

    pub fn was_refused(&self, is_meant: impl Fn(Kind) -> bool) -> bool {
        self.reader.as_ref().is_some_and(|reader| reader.was_refused_any(is_meant))
    }

    /// Says what the user's rights kept from the command, if anything.
    pub fn report_gaps(&self) {
        self.reader.iter().for_each(Reader::report);
    }

    /// Hands over the JSON of each object that a query selects. One may come twice. Returns whether that was allowed.
    pub async fn texts(&self, query: &Query, mut each: impl FnMut(&str)) -> Result<bool, CommandError> {
        if let Some(reader) = &self.reader {
            return Ok(reader.if_allowed(query, reader.live.api.list_texts(query, each).await).await?.is_some());
        }
        let of_kind = self.manifests.iter().filter(|packed| packed.kind == Some(query.table.kind()));
        of_kind.filter(|packed| query.selects(&packed.open().value)).for_each(|packed| each(&packed.json));
        Ok(true)
    }

    /// Makes a decision that may look up any object, whatever the queries were.
    pub async fn resolve<T>(&self, config: &Config, decide: impl Fn(&Facts) -> T) -> Result<T, CommandError> {
        let Some(reader) = &self.reader else {
            return Ok(decide(&Facts::new(self.whole(config)?, &LiveReads::new(Trust::Complete))));
        };
        Facts::resolve(&self.nodes, Trust::LiveOnly, async |lookup| reader.answer(lookup).await, decide).await
    }

    /// Adds the Datasets in other namespaces that references lead to.
    pub async fn add_referents(&mut self, config: &Config) -> Result<(), CommandError> {
        let referents = self.index.datasets.values().filter_map(|dataset| Some(dataset.reference.as_ref()?.key()));
        let missing: Vec<_> = referents.filter(|key| self.index.dataset(key).is_none()).collect();
        for key in &missing {
            let found = self.resolve(config, |facts| facts.dataset(key)).await?;
            self.index.set(Kind::Dataset, key, found.map(Record::Dataset));
        }
        Ok(())
    }

    /// Works out what a repair waits for, which may take a look at its dataset's users.
    pub async fn wait_of(&self, config: &Config, finding: &Finding) -> Result<Option<Wait>, CommandError> {
        if let (Some(Wait::Idle { command, .. }), Some(runtime)) = (finding.wait(), finding.runtime_key()) {
            let dataset = runtime.with_kind(Kind::Dataset);
            let users = match &self.reader {
                Some(reader) => self.users_of(reader, &dataset).await?,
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

    async fn users_of(&self, reader: &Reader, dataset: &Key) -> Result<Option<String>, CommandError> {
        let mut users = self.users.find(&reader.live, None, dataset, shared::MAX_AGE).await;
        if users.as_ref().is_err_and(|error| error.is(StatusCode::FORBIDDEN)) {
            // References in other namespaces are then out of sight.
            reader.note_missing_right("list", Kind::Dataset.plural(), Kind::Dataset.group(), "");
            users = self.users.find(&reader.live, Some(&RwLock::default()), dataset, shared::MAX_AGE).await;
        }
        match users {
            Err(error) if error.is(StatusCode::FORBIDDEN) => Ok(Some("pods or loads that you may not list".into())),
            users => users.map_err(|source| CommandError::List { what: "a dataset's users", source }),
        }
    }
}

/// Keeps the classes and runtimes that could not be listed from being taken for gone.
fn mark_unreadable(reader: &Reader, index: &mut Index) {
    let caches = index.runtimes(RuntimeKind::Cache).values().filter_map(|runtime| runtime.cache());
    let classes = caches.map(|cache| Key::new(Kind::Class, "", &cache.class));
    let of_workload = |key: Key| Some(index.workload(&key)?.component.as_ref()?.runtime_key(&key.namespace));
    let named: Vec<_> = classes.chain(index.workload_keys().into_iter().filter_map(of_workload)).collect();
    for key in named.iter().filter(|key| reader.was_refused(key.kind)) {
        if index.record(key).is_none() {
            index.set(key.kind, key, Some(Record::Unreadable));
        }
    }
}

/// Returns what the loop would watch, even where it is off, in one namespace or in all.
pub fn loop_queries(config: &Config, namespace: Option<&str>) -> Vec<Query> {
    let mut config = config.clone();
    config.repair.mode = RepairMode::Report;
    if let Some(namespace) = namespace {
        config.watch.namespaces = vec![namespace.into()];
    }
    // What only placement reads has no bearing on repairs.
    config.affinity.enabled = false;
    let mut queries = queries::watched(&config);
    queries
        .retain(|query| ![Table::GatedPods, Kind::DataLoad.into(), Kind::KueueWorkload.into()].contains(&query.table));
    queries
}

/// The values of `--output` for a report.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    Table,
    Json,
}
