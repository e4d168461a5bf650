//! Reads a cluster as far as the user's rights allow, and remembers the rights that would have shown more.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::Client;
use parking_lot::RwLock;

use super::rights::MissingRights;
use crate::cli::error::CommandError;
use crate::cluster::error::ApiError;
use crate::cluster::live::Live;
use crate::cluster::users::UserLookup;
use crate::cluster::{requests, shared};
use crate::config::Config;
use crate::model::fluid::dataset::{Claim, Dataset};
use crate::model::index::Index;
use crate::model::index::gangs::Candidates;
use crate::model::index::query::Query;
use crate::model::index::record::Record;
use crate::model::kind::{Key, Kind};
use crate::model::stored::ledger::{LEASE_NAME, Ledger};
use crate::rules::facts::{Answer, Lookup};

pub struct Cluster {
    pub live: Live,
    pub missing_rights: Rc<MissingRights>,
    /// The answers are kept, since the pods of one job all ask for the same objects.
    answers: RefCell<HashMap<Lookup, Answer>>,
    users: UserLookup,
}

impl Cluster {
    pub fn new(client: Client, config: Arc<Config>) -> Self {
        let live = Live::new(client, config);
        Self { live, missing_rights: Rc::default(), answers: RefCell::default(), users: UserLookup::default() }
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

    /// Answers a rule's lookup. For an object that may not be read, it gives what is most likely.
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
            Kind::DataLoad => Some(Record::Load(Arc::default())),
            // A runtime is of the kind that its Dataset is bound to.
            Kind::Runtime(_) => Some(Record::Runtime(Arc::default())),
            _ => None,
        }
    }

    /// Remembers the missing right if the cluster has the kind, and returns whether it has.
    /// RBAC also refuses a kind that is not installed, and then no right would help.
    async fn note_refusal(&self, verb: &'static str, kind: Kind, namespace: &str) -> bool {
        let is_served = !kind.is_custom() || self.missing_rights.hides(kind) || self.is_served(kind).await;
        if is_served {
            self.missing_rights.add_kind(verb, kind, namespace);
        }
        is_served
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

    /// Describes a dataset's users, if it has any.
    pub async fn users_of(&self, dataset: &Key) -> Result<Option<String>, CommandError> {
        let mut users = self.users.find(&self.live, None, dataset, shared::MAX_AGE).await;
        if users.as_ref().is_err_and(|error| error.is(StatusCode::FORBIDDEN)) {
            // References in other namespaces are then out of sight.
            self.missing_rights.add("list", Kind::Dataset.plural(), Kind::Dataset.group(), "");
            users = self.users.find(&self.live, Some(&RwLock::default()), dataset, shared::MAX_AGE).await;
        }
        match users {
            Err(error) if error.is(StatusCode::FORBIDDEN) => Ok(Some("pods or loads that you may not list".into())),
            users => users.map_err(|source| CommandError::List { what: "a dataset's users", source }),
        }
    }

    /// Without the right to read the Lease, only the waits for a slot or a stopped class go unmentioned.
    pub async fn ledger(&self) -> Option<Ledger> {
        let leases = kube::Api::namespaced(self.live.api.client.clone(), &self.live.config.repair.lease_namespace);
        Ledger::on(&requests::bounded(leases.get(LEASE_NAME)).await.ok()?)
    }
}
