//! What a preview asks of the cluster to which its input has been applied.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::outcome::{Remark, Severity};
use crate::admission::{self, review};
use crate::cli::error::CommandError;
use crate::cli::reader::Reader;
use crate::cli::reader::overlay::Overlay;
use crate::cluster::queries;
use crate::features::affinity::hints;
use crate::features::validation::{self, Audience, Write, faults};
use crate::input::error::{FileError, ObjectFault};
use crate::input::manifests::{Manifest, Packed};
use crate::input::objects;
use crate::model::fluid::dataset::{Claim, DatasetPhase};
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::query::Query;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::names;
use crate::patch::Patch;
use crate::rules::verdict::{Note, Verdict};

pub struct AppliedCluster {
    pub reader: Reader,
    /// The nodes are listed only once a decision needs them.
    may_list_nodes: bool,
    listed_namespaces: HashSet<String>,
}

impl AppliedCluster {
    pub fn new(mut reader: Reader, manifests: &[Packed]) -> Result<Self, FileError> {
        let input = objects::index(manifests, &reader.config)?;
        // The nodes cannot have the labels of a cache that the input brings.
        let may_list_nodes = RuntimeKind::ALL.into_iter().all(|kind| input.runtimes(kind).is_empty());
        reader.overlay = Some(Overlay { input, ..Overlay::default() });
        Ok(Self { reader, may_list_nodes, listed_namespaces: HashSet::new() })
    }

    pub fn overlay(&mut self) -> &mut Overlay {
        self.reader.overlay.get_or_insert_default()
    }

    pub async fn learn_nodes(&mut self) -> Result<(), CommandError> {
        if std::mem::take(&mut self.may_list_nodes) {
            self.reader.list_for_decisions(Query::new(Kind::Node.into())).await?;
        }
        Ok(())
    }

    /// Lets the rules see the priorities of a namespace's workers.
    pub async fn learn_workers(&mut self, namespace: &str) -> Result<(), CommandError> {
        for table in [Table::EnginePods, Table::CachePods] {
            self.reader.list_for_decisions(queries::full(&self.reader.config, table).within(namespace)).await?;
        }
        Ok(())
    }

    /// Lets the rules see which of a namespace's claims are the sources of Datasets.
    pub async fn learn_datasets(&mut self, namespace: &str) -> Result<(), CommandError> {
        if self.listed_namespaces.insert(namespace.into()) {
            self.reader.list_for_decisions(Query::new(Kind::Dataset.into()).within(namespace)).await?;
            let mut listed = self.reader.listed.write();
            for input in self.reader.overlay.iter().map(|overlay| &overlay.input) {
                input.datasets.keys().iter().for_each(|key| listed.copy_from(input, Kind::Dataset, key));
            }
        }
        Ok(())
    }

    /// Says what a pod that has not opted in is missing because of one claim, if anything.
    pub async fn missed_through(&self, namespace: &str, claim: &str) -> Result<Option<Remark>, CommandError> {
        if !names::is_object_name(claim) {
            return Ok(None);
        }
        let key = Key::new(Kind::Claim, namespace, claim);
        let dataset = match self.reader.get(&key).await? {
            Some(Record::Claim(Claim::Ordinary)) => return Ok(None),
            Some(Record::Claim(Claim::Alias(dataset))) => dataset.to_string(),
            None if self.reader.get(&key.with_kind(Kind::Dataset)).await?.is_none() => {
                let doubt = format!("claim {claim} was not found; if it is a dataset's, {}", hints::how_to_opt_in());
                return Ok(Some(Severity::Doubt.says(doubt)));
            }
            _ => claim.into(),
        };
        Ok(Some(Severity::Warning.says(hints::not_opted_in(&dataset))))
    }

    /// Warns of a claim that Fluid should have made already.
    pub async fn missing_claim(&self, namespace: &str, name: &str) -> Result<Option<Remark>, CommandError> {
        let claim = Key::new(Kind::Claim, namespace, name);
        if !claim.is_valid() || self.reader.get(&claim).await?.is_some() || !self.reader.sight().has_claims {
            return Ok(None);
        }
        let dataset = self.reader.get_existing(&claim.with_kind(Kind::Dataset)).await?;
        let is_bound = matches!(dataset, Some(Record::Dataset(dataset)) if dataset.phase == DatasetPhase::Bound);
        let warning = format!("Dataset {name} is bound, but its claim does not exist, so the pod will stay Pending");
        Ok(is_bound.then(|| Severity::Warning.says(warning)))
    }

    pub fn assume_claims(&mut self, namespace: &str, claims: &[String]) {
        for name in claims {
            let key = Key::new(Kind::Claim, namespace, name);
            self.overlay().input.set(Kind::Claim, &key, Some(Record::Claim(Claim::Ordinary)));
        }
    }

    /// Runs the webhook's own evaluation on the creation of `object`.
    pub async fn admit(&self, object: &Value, controller: Option<Value>) -> Result<(Verdict, Patch), CommandError> {
        let mut object = object.clone();
        if let Some(controller) = controller {
            json_patch::merge(&mut object, &json!({"metadata": {"ownerReferences": [controller]}}));
        }
        let body = review::dry_run_of(&object).to_string();
        let evaluation = self.reader.decide(|context| admission::evaluate(context, body.as_bytes())).await??;
        let patch = evaluation.patch();
        Ok((evaluation.verdict, patch))
    }

    /// Returns the components that a CacheRuntime would have, each with its container's name.
    /// Without its class there is just a worker, whose review then says what is missing.
    pub async fn components(&mut self, manifest: &Manifest) -> Result<Vec<(Role, String)>, CommandError> {
        let key = Key::new(Kind::CACHE_RUNTIME, manifest.namespace(), manifest.name());
        let runtime = self.overlay().input.runtime(&key).cloned();
        let cache =
            runtime.as_ref().and_then(|runtime| runtime.cache()).filter(|cache| names::is_object_name(&cache.class));
        let cache = cache.ok_or_else(|| manifest.error(ObjectFault::NoClass))?;
        let Some(Record::Class(class)) = self.reader.get(&Key::new(Kind::Class, "", &cache.class)).await? else {
            return Ok(vec![(Role::Worker, Role::Worker.name().into())]);
        };
        let enabled = Role::ALL.into_iter().filter(|role| !cache.component(*role).disabled);
        Ok(enabled.filter_map(|role| Some((role, class.template(role)?.container.clone()))).collect())
    }

    /// Says what is wrong with a runtime or a class in the input, and what applying it would lead to.
    pub async fn judge_edit(&mut self, key: Key) -> Result<Vec<Note>, CommandError> {
        let Some(record) = self.reader.get(&key).await? else { return Ok(Vec::new()) };
        let mut index = self.reader.list_around(&key).await?;
        let input = &self.overlay().input;
        for dataset in faults::orphans(input, &key.namespace).chain([key.with_kind(Kind::Dataset)]) {
            if index.record(&dataset).is_none() {
                index.copy_from(input, Kind::Dataset, &dataset);
            }
        }
        if let Record::Load(load) = &record
            && let loaded = Key::new(Kind::Dataset, &key.namespace, &load.dataset)
            && loaded.is_valid()
        {
            index.set(Kind::Dataset, &loaded, self.reader.get(&loaded).await?);
        }
        if key.kind == Kind::Class {
            for runtime in self.overlay().input.runtimes(RuntimeKind::Cache).keys() {
                index.set(runtime.kind, &runtime, self.reader.get(&runtime).await?);
            }
        }
        if let Record::Runtime(runtime) = &record
            && let Some(cache) = runtime.cache().filter(|cache| names::is_object_name(&cache.class))
        {
            let class = Key::new(Kind::Class, "", &cache.class);
            index.set(Kind::Class, &class, self.reader.get(&class).await?);
        }
        let write = Write { stored: self.reader.get_existing(&key).await?, key, record };
        Ok(validation::judge(index, &self.reader.config, &write, Audience::Preview))
    }
}
