//! The cluster as it would be with the input applied: the input's objects over the real or saved ones.

use std::{path::PathBuf, sync::Arc};

use kube::Client;
use parking_lot::RwLock;
use serde_json::{Value, json};

use super::outcome::{Remark, Severity};
use crate::{
    admission::{
        self, review,
        writes::{self, Audience},
    },
    cli::{
        error::CommandError,
        options::ClusterFlags,
        reader::Reader,
        render::{self, PLAIN, YELLOW},
    },
    cluster::{connect::ConnectError, queries},
    config::Config,
    drift::{headroom, workloads},
    input::{
        error::{FileError, ObjectFault},
        manifests::{self, DEFAULT_NAMESPACE, Loaded, Manifest},
        objects, unfinished,
    },
    model::{
        fluid::{
            dataset::{Binding, Claim, Dataset, DatasetPhase},
            role::Role,
            runtimes::{kind::RuntimeKind, runtime::Runtime},
        },
        index::{Index, query::Query, record::Record, table::Table},
        kind::{Key, Kind},
        kubernetes::names,
    },
    patch::Patch,
    rules::{
        case::{Context, Source},
        facts::{Answer, Facts, LiveReads, Lookup, Need, Trust},
        placement::hints,
        verdict::{Note, Verdict},
        writes::Write,
    },
};

/// Everything that a preview may look up.
pub struct PreviewCluster {
    namespace: String,
    pub config: Arc<Config>,
    input: Index,
    existing: Existing,
    live_reads: LiveReads,
    /// The nodes, once a pod has required a dataset.
    nodes: Option<RwLock<Index>>,
}

/// What is there before the input is applied.
enum Existing {
    Saved(Box<Index>),
    Cluster(Box<Reader>),
}

impl Existing {
    async fn answer(&self, lookup: Lookup) -> Result<Answer, CommandError> {
        Ok(match (self, &lookup) {
            (Self::Cluster(reader), _) => reader.answer(&lookup).await?,
            (Self::Saved(index), Lookup::Gang(gang)) => Answer::Gang(index.gangs.candidates(gang)),
            (Self::Saved(index), Lookup::MemoryPolicy(namespace)) => {
                Answer::MemoryPolicy(index.memory_policy(namespace))
            }
            (Self::Saved(index), Lookup::Object(key)) => Answer::Object(index.record(key)),
        })
    }

    async fn object(&self, key: &Key) -> Result<Option<Record>, CommandError> {
        match self.answer(Lookup::Object(key.clone())).await? {
            Answer::Object(record) => Ok(record),
            _ => Ok(None),
        }
    }
}

fn read(paths: &[PathBuf], namespace: &str) -> Result<Loaded, FileError> {
    let loaded = manifests::read(paths, namespace)?;
    for path in &loaded.empty {
        render::complain(PLAIN, format_args!("note: {} is empty", path.display()));
    }
    for warning in loaded.warnings() {
        render::complain(YELLOW, format_args!("warning: {warning}"));
    }
    Ok(loaded)
}

/// Returns `None` when files stand in for the cluster, or when there is none and none was asked for.
pub async fn find_cluster(flags: &ClusterFlags) -> Result<Option<Client>, ConnectError> {
    match flags.connect().await {
        Err(_) if !flags.kube.names_a_cluster() => {
            render::complain(PLAIN, "note: no cluster was found, so only the input's objects exist");
            Ok(None)
        }
        client => client,
    }
}

/// Returns whether an edit of this kind can lead to anything in a table.
fn bears_on(table: Table, edited: Kind) -> bool {
    let has_class = matches!(edited, Kind::Class | Kind::CACHE_RUNTIME);
    match table {
        Table::Of(Kind::Node) => true,
        Table::Of(Kind::CACHE_RUNTIME) => edited == Kind::Class,
        Table::EnginePods | Table::EngineWorkloads(_) => !has_class,
        Table::Of(Kind::Dataset) | Table::CachePods => has_class,
        _ => has_class && table.kind().is_workload(),
    }
}

impl PreviewCluster {
    pub fn open(
        config: Config,
        client: Option<Client>,
        flags: &ClusterFlags,
        namespace: Option<String>,
    ) -> Result<Self, CommandError> {
        let config = Arc::new(config);
        let namespace =
            namespace.unwrap_or_else(|| client.as_ref().map_or(DEFAULT_NAMESPACE, Client::default_namespace).into());
        if !names::is_namespace(&namespace) {
            return Err(CommandError::Namespace(namespace));
        }
        let existing = match client {
            Some(client) => Existing::Cluster(Reader::new(client, config.clone()).into()),
            None => Existing::Saved(objects::index(&read(&flags.objects, &namespace)?.manifests, &config)?.into()),
        };
        Ok(Self {
            namespace,
            config,
            input: Index::default(),
            existing,
            nodes: None,
            live_reads: LiveReads::new(Trust::LiveOnly),
        })
    }

    pub fn reader(&self) -> Option<&Reader> {
        if let Existing::Cluster(reader) = &self.existing { Some(reader) } else { None }
    }

    /// Reads the input, and takes it as applied.
    pub fn apply(&mut self, paths: &[PathBuf]) -> Result<Loaded, FileError> {
        paths.iter().try_for_each(|path| unfinished::check(path))?;
        let loaded = read(paths, &self.namespace)?;
        self.input = objects::index(&loaded.manifests, &self.config)?;
        Ok(loaded)
    }

    /// Reads the nodes, unless the input brings a cache whose labels they cannot have yet.
    pub async fn learn_nodes(&mut self) -> Result<(), CommandError> {
        let brings_a_cache = RuntimeKind::ALL.into_iter().any(|kind| !self.input.runtimes(kind).is_empty());
        if brings_a_cache || self.nodes.is_some() {
            return Ok(());
        }
        let mut nodes = Index::default();
        match &self.existing {
            Existing::Saved(saved) => {
                for key in saved.nodes.keys() {
                    nodes.copy_from(saved, Kind::Node, &key);
                }
            }
            Existing::Cluster(reader) => reader.list_into(&mut nodes, &Query::new(Kind::Node.into())).await?,
        }
        self.nodes = Some(nodes.into());
        Ok(())
    }

    /// Says what a pod that has not opted in is missing because of one claim, if anything.
    pub async fn missed_through(&self, namespace: &str, claim: &str) -> Result<Option<Remark>, CommandError> {
        if !names::is_object_name(claim) {
            return Ok(None);
        }
        let dataset = match self.object(&Key::new(Kind::Claim, namespace, claim)).await? {
            Some(Record::Claim(Claim::Ordinary)) => return Ok(None),
            Some(Record::Claim(Claim::Alias(dataset))) => dataset.to_string(),
            None if self.object(&Key::new(Kind::Dataset, namespace, claim)).await?.is_none() => {
                let doubt = format!("claim {claim} was not found; if it is a dataset's, {}", hints::how_to_opt_in());
                return Ok(Some(Severity::Doubt.says(doubt)));
            }
            _ => claim.into(),
        };
        Ok(Some(Severity::Warning.says(hints::not_opted_in(&dataset))))
    }

    pub fn assume_claims(&mut self, namespace: &str, claims: &[String]) {
        for name in claims {
            self.input.set(Kind::Claim, &Key::new(Kind::Claim, namespace, name), Some(Record::Claim(Claim::Ordinary)));
        }
    }

    /// Runs the webhook's own evaluation on the creation of `object`.
    pub async fn admit(&mut self, object: &Value, controller: Option<Value>) -> Result<(Verdict, Patch), CommandError> {
        let mut object = object.clone();
        if let Some(controller) = controller {
            json_patch::merge(&mut object, &json!({"metadata": {"ownerReferences": [controller]}}));
        }
        let body = review::dry_run_of(&object).to_string();
        let evaluation = self.decide(|context| admission::evaluate(context, body.as_bytes())).await??;
        let patch = evaluation.patch();
        Ok((evaluation.verdict, patch))
    }

    /// Makes a decision that may look up any object.
    pub async fn decide<T>(&mut self, decide: impl Fn(&Context) -> T) -> Result<T, CommandError> {
        let no_index = RwLock::default();
        loop {
            let facts = Facts::new(self.nodes.as_ref().unwrap_or(&no_index), &self.live_reads);
            let decision = decide(&Context { config: &self.config, facts: &facts, source: Source::Preview });
            let Some(Need::Answers(lookups)) = facts.into_need() else { return Ok(decision) };
            for lookup in lookups {
                let answer = self.answer(&lookup).await?;
                self.live_reads.answers.insert(lookup, answer);
            }
        }
    }

    /// Returns the components that a CacheRuntime would have, each with its container's name.
    /// Without its class there is just a worker, whose review then says what is missing.
    pub async fn components(&self, runtime: &Manifest) -> Result<Vec<(Role, String)>, CommandError> {
        let cache = self
            .input
            .runtimes(RuntimeKind::Cache)
            .get(runtime.namespace(), runtime.name())
            .and_then(|runtime| runtime.cache());
        let cache = cache.filter(|cache| names::is_object_name(&cache.class));
        let cache = cache.ok_or_else(|| runtime.error(ObjectFault::NoClass))?;
        let Some(Record::Class(class)) = self.object(&Key::new(Kind::Class, "", &cache.class)).await? else {
            return Ok(vec![(Role::Worker, Role::Worker.name().into())]);
        };
        let enabled = Role::ALL.into_iter().filter(|role| !cache.component(*role).disabled);
        Ok(enabled.filter_map(|role| Some((role, class.template(role)?.container.clone()))).collect())
    }

    /// Says what is wrong with a runtime or a class in the input, and what applying it would lead to.
    pub async fn judge_edit(&self, key: Key) -> Result<Vec<Note>, CommandError> {
        let Some(record) = self.object(&key).await? else { return Ok(Vec::new()) };
        let mut index = Index::default();
        let tables = [workloads::tables(), headroom::tables()].concat();
        match &self.existing {
            Existing::Saved(saved) => index = writes::excerpt(saved, &key),
            Existing::Cluster(reader) => {
                for table in tables.iter().filter(|table| bears_on(**table, key.kind)) {
                    let mut query = queries::full(&self.config, *table);
                    query.namespace =
                        (table.kind().is_namespaced() && key.kind.is_namespaced()).then(|| key.namespace.clone());
                    reader.list_into(&mut index, &query).await?;
                }
            }
        }
        for other in self.input.runtimes(RuntimeKind::Cache).keys().into_iter().filter(|_| key.kind == Kind::Class) {
            index.set(other.kind, &other, self.object(&other).await?);
        }
        if let Record::Runtime(runtime) = &record
            && let Some(cache) = runtime.cache().filter(|cache| names::is_object_name(&cache.class))
        {
            let class = Key::new(Kind::Class, "", &cache.class);
            index.set(Kind::Class, &class, self.object(&class).await?);
        }
        let write = Write { stored: self.stored(&key).await?, key, record };
        Ok(writes::judge(index, &self.config, &write, Audience::Preview))
    }

    /// Returns an existing object only if it was really read.
    async fn stored(&self, key: &Key) -> Result<Option<Record>, CommandError> {
        let record = self.existing.object(key).await?;
        Ok(record.filter(|_| !self.reader().is_some_and(|reader| reader.was_refused(key.kind))))
    }

    async fn answer(&self, lookup: &Lookup) -> Result<Answer, CommandError> {
        match lookup {
            Lookup::Object(key) => Ok(Answer::Object(match self.object(key).await? {
                Some(Record::Dataset(dataset)) if self.will_be_bound(key, &dataset) => {
                    Some(Record::Dataset(self.once_bound(key, dataset).await?))
                }
                other => other,
            })),
            Lookup::MemoryPolicy(namespace) => match self.input.memory_policy(namespace) {
                None => self.existing.answer(lookup.clone()).await,
                policy => Ok(Answer::MemoryPolicy(policy)),
            },
            Lookup::Gang(gang) => {
                let mut candidates = self.input.gangs.candidates(gang);
                if let Answer::Gang(existing) = self.existing.answer(lookup.clone()).await? {
                    existing.iter().for_each(|candidate| candidates.offer(candidate.clone()));
                }
                Ok(Answer::Gang(candidates))
            }
        }
    }

    /// Returns the input's object, with the uid and status that applying it would leave in place.
    async fn object(&self, key: &Key) -> Result<Option<Record>, CommandError> {
        let input = self.input.record(key);
        Ok(match (input, self.existing.object(key).await?) {
            (Some(Record::Dataset(new)), Some(Record::Dataset(old))) if new.phase == DatasetPhase::Unset => {
                let Dataset { uid, phase, binding, .. } = Dataset::clone(&old);
                Some(Record::Dataset(Dataset { uid, phase, binding, ..Dataset::clone(&new) }.into()))
            }
            (Some(Record::Runtime(new)), Some(Record::Runtime(old))) if new.uid.is_empty() => {
                let (uid, cache_affinity) = (old.uid.clone(), old.cache_affinity.clone());
                Some(Record::Runtime(Runtime { uid, cache_affinity, ..Runtime::clone(&new) }.into()))
            }
            (Some(Record::Pod(_)), existing @ Some(_)) => existing,
            (input, existing) => input.or(existing),
        })
    }

    /// Returns whether a Dataset lacks a status only because it, or its runtime, has yet to be applied.
    fn will_be_bound(&self, key: &Key, dataset: &Dataset) -> bool {
        let in_input = |kind| self.input.record(&key.with_kind(Kind::Runtime(kind))).is_some();
        let brings_runtime = RuntimeKind::ALL.into_iter().any(in_input);
        let own = self.input.dataset(key);
        match dataset.phase {
            DatasetPhase::Unset => brings_runtime || own.is_some() || dataset.uid.is_empty(),
            DatasetPhase::NotBound => brings_runtime && own.is_none_or(|own| own.phase == DatasetPhase::Unset),
            DatasetPhase::Failed | DatasetPhase::Bound => false,
        }
    }

    /// A manifest has no status. If its runtime is there, Fluid will bind the two.
    async fn once_bound(&self, key: &Key, dataset: Arc<Dataset>) -> Result<Arc<Dataset>, CommandError> {
        // Fluid makes a reference's runtime itself.
        if dataset.reference.is_some() {
            let binding = Binding::Known(RuntimeKind::Thin);
            return Ok(Dataset { phase: DatasetPhase::Bound, binding, ..Dataset::clone(&dataset) }.into());
        }
        for runtime in RuntimeKind::ALL {
            let kind = Kind::Runtime(runtime);
            let runtime_key = key.with_kind(kind);
            if self.input.record(&runtime_key).is_some() || self.stored(&runtime_key).await?.is_some() {
                render::complain(
                    PLAIN,
                    format_args!("note: {key} is not bound yet; it is taken as bound to its {}", kind.name()),
                );
                return Ok(Dataset {
                    phase: DatasetPhase::Bound,
                    binding: Binding::Known(runtime),
                    ..Dataset::clone(&dataset)
                }
                .into());
            }
        }
        render::complain(
            PLAIN,
            format_args!("note: {key} will not be bound until there is a runtime of the same name"),
        );
        Ok(dataset)
    }
}
