//! The cluster as it would be with the input applied: the input's objects over the real or saved ones.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use parking_lot::RwLock;
use serde_json::{Value, json};

use crate::{
    admission,
    cli::{Error, options::ClusterFlags, render},
    cluster::{
        api::Api,
        files::{self, Manifest},
        live::Live,
    },
    config::Config,
    metrics::Metrics,
    model::{
        component::Role,
        dataset::{Claim, Dataset},
        index::Index,
        kind::{Key, Kind, RUNTIME_TYPES},
        names,
        record::{Projection, Record},
        runtime::Runtime,
    },
    rules::{
        Context,
        drift::{self, Finding},
        facts::{Answer, Facts, Learnt, Need, Question, Trust},
        verdict::Verdict,
    },
};

pub struct World {
    pub namespace: String,
    pub config: Config,
    input: Index,
    saved: Index,
    live: Option<Live>,
    /// What the cluster has answered, since a runtime's components all ask for the same objects.
    read: RefCell<HashMap<Question, Answer>>,
    learnt: Learnt,
}

impl World {
    pub async fn open(config: Config, flags: &ClusterFlags, namespace: Option<String>) -> Result<Self, Error> {
        let client = match (flags.objects.is_empty(), flags.kube.names_a_cluster()) {
            (false, _) => None,
            (true, true) => Some(flags.kube.connect().await?),
            (true, false) => flags.kube.connect().await.ok().or_else(|| {
                render::complain(format_args!("note: no cluster was found, so only the input's objects exist"));
                None
            }),
        };
        let namespace = namespace.unwrap_or_else(|| {
            client.as_ref().map_or(files::DEFAULT_NAMESPACE, kube::Client::default_namespace).into()
        });
        if !names::is_namespace(&namespace) {
            return Err(format!("--namespace: {namespace:?} is not a namespace's name").into());
        }
        let saved = files::index(&files::read(&flags.objects, &namespace, super::note_empty)?, &config)?;
        let live = client.map(|client| Live::new(Api::new(client, &config), &config, &Metrics::default()));
        Ok(Self {
            namespace,
            config,
            input: Index::default(),
            saved,
            live,
            read: RefCell::default(),
            learnt: Learnt::new(Trust::None),
        })
    }

    pub fn add(&mut self, manifests: &[Manifest]) -> Result<(), Error> {
        Ok(files::fill(&mut self.input, manifests, &self.config)?)
    }

    pub fn assume_claims(&mut self, namespace: &str, claims: &[String]) {
        for name in claims {
            self.input.set(Kind::Claim, namespace, name, Some(Record::Claim(Claim::Ordinary)));
        }
    }

    /// Runs the webhook's own evaluation on the creation of `object`, as controlled by `owner`.
    pub async fn admit(&mut self, object: &Value, owner: Option<Value>) -> Result<Verdict, Error> {
        let mut object = object.clone();
        if let Some(owner) = owner {
            json_patch::merge(&mut object, &json!({"metadata": {"ownerReferences": [owner]}}));
        }
        let body = admission::dry_run_review(&object).to_string();
        let nothing = RwLock::default();
        loop {
            let facts = Facts::new(&nothing, &self.learnt);
            let verdict = admission::evaluate(
                &Context { config: &self.config, facts: &facts, has_loop: false },
                body.as_bytes(),
            )?
            .verdict;
            let Some(Need::Answers(questions)) = facts.into_need() else { return Ok(verdict) };
            for question in questions {
                let answer = self.answer(&question).await?;
                self.learnt.answers.insert(question, answer);
            }
        }
    }

    /// The components that a CacheRuntime would have, each with its container's name. Without its
    /// class there is just a worker, whose review then says what is missing.
    pub async fn components(&self, runtime: &Manifest) -> Result<Vec<(Role, String)>, Error> {
        let stored = self.input.get::<Arc<Runtime>>(Kind::CacheRuntime, runtime.namespace(), runtime.name());
        let cache = stored.and_then(|stored| stored.cache.as_ref()).filter(|cache| names::is_object_name(&cache.class));
        let cache = cache.ok_or_else(|| runtime.error("it needs a name and a valid spec.runtimeClassName"))?;
        let Some(Record::Class(class)) = self.object(&Key::new(Kind::Class, "", &cache.class)).await? else {
            return Ok(vec![(Role::Worker, Role::Worker.name().into())]);
        };
        let enabled = Role::ALL.into_iter().filter(|role| !cache.component(*role).disabled);
        Ok(enabled.filter_map(|role| Some((role, class.template(role)?.container.clone()))).collect())
    }

    /// What the repair loop would find of a component's existing workload, once `runtime` is applied.
    pub async fn running(&self, runtime: &Manifest, role: Role) -> Result<Option<Finding>, Error> {
        let (namespace, mut index) = (runtime.namespace(), Index::default());
        let applied = self.object(&Key::new(Kind::CacheRuntime, namespace, runtime.name())).await?;
        if let Some(cache) = applied.as_ref().and_then(<Arc<Runtime>>::of).and_then(|applied| applied.cache.as_ref()) {
            index.set(Kind::Class, "", &cache.class, self.object(&Key::new(Kind::Class, "", &cache.class)).await?);
        }
        index.set(Kind::CacheRuntime, namespace, runtime.name(), applied);
        for kind in Kind::WORKLOADS {
            let key = Key::new(kind, namespace, &format!("{}-{role}", runtime.name()));
            if let Answer::Object(Some(Record::Workload(stored))) =
                self.existing(&Question::Object(key.clone())).await?
            {
                return Ok(drift::workload(&index, &self.config, key, &stored));
            }
        }
        Ok(None)
    }

    async fn answer(&self, question: &Question) -> Result<Answer, Error> {
        Ok(match question {
            Question::Object(key) => Answer::Object(match self.object(key).await? {
                Some(Record::Dataset(dataset)) if self.will_be_bound(key, &dataset) => {
                    Some(Record::Dataset(self.once_bound(key, dataset).await?))
                }
                other => other,
            }),
            Question::Gang { namespace, application } => {
                let Answer::Gang(existing) = self.existing(question).await? else {
                    return Err("a gang was expected".into());
                };
                Answer::Gang(self.input.candidates(namespace, application).into_iter().chain(existing).collect())
            }
        })
    }

    async fn existing(&self, question: &Question) -> Result<Answer, Error> {
        if let Some(answer) = self.read.borrow().get(question) {
            return Ok(answer.clone());
        }
        Ok(match (&self.live, question) {
            (Some(live), _) => {
                let answer = live.read(question).await.map_err(|error| {
                    format!("cannot read {question}: {error}; to work from files alone, pass --objects")
                })?;
                self.read.borrow_mut().insert(question.clone(), answer.clone());
                answer
            }
            (None, Question::Object(key)) => {
                Answer::Object(self.saved.record(key.kind, &key.namespace, &key.name).cloned())
            }
            (None, Question::Gang { namespace, application }) => {
                Answer::Gang(self.saved.candidates(namespace, application))
            }
        })
    }

    /// The input's object, with the uid and status that applying it would leave in place.
    async fn object(&self, key: &Key) -> Result<Option<Record>, Error> {
        let input = self.input.record(key.kind, &key.namespace, &key.name).cloned();
        let Answer::Object(existing) = self.existing(&Question::Object(key.clone())).await? else { return Ok(input) };
        Ok(match (input, existing) {
            (Some(Record::Dataset(new)), Some(Record::Dataset(old))) if new.phase.is_empty() => {
                Some(Record::Dataset(Dataset { shared: new.shared, ..Dataset::clone(&old) }.into()))
            }
            (Some(Record::Runtime(new)), Some(Record::Runtime(old))) if new.uid.is_empty() => {
                let (uid, cache_affinity) = (old.uid.clone(), old.cache_affinity.clone());
                Some(Record::Runtime(Runtime { uid, cache_affinity, ..Runtime::clone(&new) }.into()))
            }
            (Some(Record::Pod(_)), existing @ Some(_)) => existing,
            (input, existing) => input.or(existing),
        })
    }

    /// Whether a Dataset lacks a status only because it, or its runtime, has yet to be applied.
    fn will_be_bound(&self, key: &Key, dataset: &Dataset) -> bool {
        let brings_runtime =
            RUNTIME_TYPES.iter().any(|(_, kind)| self.input.record(*kind, &key.namespace, &key.name).is_some());
        let own = self.input.get::<Arc<Dataset>>(key.kind, &key.namespace, &key.name);
        match &*dataset.phase {
            "" => brings_runtime || own.is_some() || dataset.uid.is_empty(),
            "NotBound" => brings_runtime && own.is_none_or(|own| own.phase.is_empty()),
            _ => false,
        }
    }

    /// A manifest has no status. If its runtime is there, Fluid will bind the two.
    async fn once_bound(&self, key: &Key, dataset: Arc<Dataset>) -> Result<Arc<Dataset>, Error> {
        for (name, kind) in RUNTIME_TYPES {
            if self.object(&Key { kind, ..key.clone() }).await?.is_some() {
                render::complain(format_args!(
                    "note: {key} is not bound yet; it is taken as bound to its {}",
                    kind.name()
                ));
                return Ok(
                    Dataset { phase: "Bound".into(), runtime_type: name.into(), ..Dataset::clone(&dataset) }.into()
                );
            }
        }
        Ok(dataset)
    }
}
