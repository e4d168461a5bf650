//! Reads a cluster as far as the user's rights allow, and remembers the rights that would have shown more.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::Client;

use super::{
    error::CommandError,
    render::{self, PLAIN},
};
use crate::{
    cluster::{error::ApiError, live::Live, requests},
    config::Config,
    model::{
        fluid::{
            dataset::{Claim, Dataset},
            load::{DataLoad, LoadPhase},
        },
        index::{Index, gangs::Candidates, query::Query, record::Record},
        kind::{Key, Kind},
    },
    rules::{
        facts::{Answer, Lookup},
        reason::Reason,
        verdict::Note,
    },
};

/// A command's view of a cluster.
pub struct Reader {
    pub live: Live,
    /// The answers are kept, since the pods of one job all ask for the same objects.
    answers: RefCell<HashMap<Lookup, Answer>>,
    refused: RefCell<BTreeSet<Kind>>,
    /// The resources that were refused, by verb and namespace. An empty namespace is the whole cluster.
    missing_rights: RefCell<BTreeMap<(&'static str, String), BTreeSet<String>>>,
}

impl Reader {
    pub fn new(client: Client, config: Arc<Config>) -> Self {
        Self {
            live: Live::new(client, config),
            answers: RefCell::default(),
            refused: RefCell::default(),
            missing_rights: RefCell::default(),
        }
    }

    /// Turns a list's refusal into `None`, and remembers the missing right.
    pub async fn if_allowed<T>(&self, query: &Query, listed: Result<T, ApiError>) -> Result<Option<T>, CommandError> {
        let kind = query.table.kind();
        match listed {
            Err(error) if error.is(StatusCode::FORBIDDEN) => {
                self.note_refusal("list", kind, query.namespace.as_deref().unwrap_or_default()).await;
                Ok(None)
            }
            listed => listed.map(Some).map_err(|source| CommandError::List { what: kind.plural(), source }),
        }
    }

    /// Adds the objects of a query to an index, if they may be listed.
    pub async fn list_into(&self, index: &mut Index, query: &Query) -> Result<(), CommandError> {
        self.if_allowed(query, self.live.list_into(index, query).await).await.map(drop)
    }

    /// Answers a rule's question. For an object that may not be read, it gives what is most likely.
    pub async fn answer(&self, lookup: &Lookup) -> Result<Answer, CommandError> {
        if let Some(answer) = self.answers.borrow().get(lookup) {
            return Ok(answer.clone());
        }
        let answer = match self.live.read(lookup).await {
            Err(error) if error.is(StatusCode::FORBIDDEN) => self.answer_refused(lookup).await,
            answer => answer.map_err(|source| CommandError::Read { lookup: lookup.clone().into(), source })?,
        };
        self.answers.borrow_mut().insert(lookup.clone(), answer.clone());
        Ok(answer)
    }

    async fn answer_refused(&self, lookup: &Lookup) -> Answer {
        match lookup {
            Lookup::Object(key) => {
                let may_exist = self.note_refusal("get", key.kind, &key.namespace).await;
                Answer::Object(if may_exist { self.stand_in(key).await } else { None })
            }
            Lookup::Gang(gang) => {
                self.note_refusal("list", Kind::Pod, &gang.namespace).await;
                Answer::Gang(Candidates::default())
            }
            Lookup::MemoryPolicy(namespace) => {
                for kind in [Kind::LimitRange, Kind::ResourceQuota] {
                    self.note_refusal("list", kind, namespace).await;
                }
                Answer::MemoryPolicy(None)
            }
        }
    }

    /// Guesses at an object that may not be read, since the rules would take its absence to mean that it is missing.
    async fn stand_in(&self, key: &Key) -> Option<Record> {
        match key.kind {
            // Fluid makes a Dataset's claim when it binds it. In another namespace, a reference vouches for it.
            Kind::Dataset => match self.live.api.get(&key.with_kind(Kind::Claim)).await {
                Ok(None | Some(Record::Claim(Claim::Ordinary))) => None,
                _ => Some(Record::Dataset(Dataset::assumed().into())),
            },
            Kind::DataLoad => {
                let load = DataLoad { dataset: String::new(), phase: LoadPhase::Unfinished, is_running: false };
                Some(Record::Load(load.into()))
            }
            // A runtime is of the kind that its Dataset is bound to.
            Kind::Runtime(_) => Some(Record::Runtime(Arc::default())),
            _ => None,
        }
    }

    /// Remembers the missing right if the cluster has the kind, and returns whether it has.
    /// RBAC also refuses a kind that is not installed, and then no right would help.
    async fn note_refusal(&self, verb: &'static str, kind: Kind, namespace: &str) -> bool {
        let is_served = !kind.is_custom() || self.was_refused(kind) || self.is_served(kind).await;
        if is_served {
            self.refused.borrow_mut().insert(kind);
            self.note_missing_right(verb, kind.plural(), kind.group(), namespace);
        }
        is_served
    }

    pub fn note_missing_right(&self, verb: &'static str, plural: &str, group: &str, namespace: &str) {
        let resource = if group.is_empty() { plural.into() } else { format!("{plural}.{group}") };
        self.missing_rights.borrow_mut().entry((verb, namespace.into())).or_default().insert(resource);
    }

    async fn is_served(&self, kind: Kind) -> bool {
        let Ok(call) = http::Request::get(format!("/apis/{}", kind.api_version())).body(Vec::new()) else {
            return true;
        };
        match requests::fetch(&self.live.api.client, call).await {
            Ok(text) => serde_json::from_str::<APIResourceList>(&text)
                .map_or(true, |served| served.resources.iter().any(|resource| resource.name == kind.plural())),
            Err(error) => !error.is(StatusCode::NOT_FOUND),
        }
    }

    pub fn was_refused(&self, kind: Kind) -> bool {
        self.refused.borrow().contains(&kind)
    }

    pub fn was_refused_any(&self, is_meant: impl Fn(Kind) -> bool) -> bool {
        self.refused.borrow().iter().copied().any(is_meant)
    }

    /// Tones down a note that rests on something which could not be read.
    pub fn qualify(&self, note: &mut Note) {
        let is_doubtful = match note.reason {
            Reason::ClassMissing => self.was_refused(Kind::Class),
            Reason::RuntimeMissing => self.was_refused_any(|kind| matches!(kind, Kind::Runtime(_))),
            Reason::DatasetMissing | Reason::DatasetAwaited | Reason::DatasetUnknown => {
                self.was_refused_any(|kind| matches!(kind, Kind::Dataset | Kind::Claim))
            }
            Reason::Gated | Reason::Deactivated | Reason::CannotWait => {
                self.was_refused_any(|kind| matches!(kind, Kind::Dataset | Kind::DataLoad))
            }
            Reason::EditForecast => {
                self.was_refused_any(|kind| kind.is_fluids() || kind.is_workload() || kind == Kind::Pod)
            }
            _ => false,
        };
        if is_doubtful {
            note.message += " (a guess, since you may not read all that it rests on)";
        }
    }

    /// Lists the rights that were missing, if any were.
    pub fn missing_rights(&self) -> Option<String> {
        let rights = self.missing_rights.borrow();
        let words = rights.iter().map(|((verb, namespace), resources)| {
            let scope = if namespace.is_empty() { "across the cluster".into() } else { format!("in {namespace}") };
            format!("{verb} {} {scope}", resources.iter().cloned().collect::<Vec<_>>().join(", "))
        });
        (!rights.is_empty()).then(|| words.collect::<Vec<_>>().join("; "))
    }

    /// Says in one line what could not be read.
    pub fn report(&self) {
        if let Some(rights) = self.missing_rights() {
            let note = "note: this leaves out what you may not read; these rights would show more";
            render::complain(PLAIN, format_args!("{note}: {rights}"));
        }
    }
}
