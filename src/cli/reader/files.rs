//! The files that stand for a cluster.

use k8s_openapi::api::core::v1::Event;

use crate::config::Config;
use crate::input::error::FileError;
use crate::input::manifests::{Manifest, Packed};
use crate::input::objects;
use crate::model::index::Index;
use crate::model::index::query::Query;
use crate::model::stored::ledger::{LEASE_NAME, Ledger};
use crate::rules::facts::{Answer, Lookup};

pub struct Files {
    pub manifests: Vec<Packed>,
    /// Every object that a live read could find.
    pub index: Index,
}

impl Files {
    pub fn new(manifests: Vec<Packed>, config: &Config) -> Result<Self, FileError> {
        Ok(Self { index: objects::index(&manifests, config)?, manifests })
    }

    pub fn answer(&self, lookup: &Lookup) -> Answer {
        match lookup {
            Lookup::Object(key) => Answer::Object(self.index.record(key)),
            Lookup::Gang(gang) => Answer::Gang(self.index.gangs.candidates(gang)),
            Lookup::MemoryPolicy(namespace) => Answer::MemoryPolicy(self.index.memory_policy(namespace)),
        }
    }

    pub fn texts(&self, query: &Query) -> impl Iterator<Item = &str> {
        let of_kind = self.manifests.iter().filter(|packed| packed.kind == Some(query.table.kind()));
        of_kind.filter(|packed| query.selects(&packed.open().value)).map(|packed| &*packed.json)
    }

    pub fn events(&self) -> Vec<Event> {
        let others = self.manifests.iter().filter(|packed| packed.kind.is_none()).map(Packed::open);
        others.filter(|it| it.kind_name() == "Event").filter_map(|it| serde_json::from_value(it.value).ok()).collect()
    }

    pub fn ledger(&self, config: &Config) -> Option<Ledger> {
        let is_lease = |manifest: &Manifest| {
            manifest.kind_name() == "Lease"
                && manifest.name() == LEASE_NAME
                && manifest.namespace() == config.repair.lease_namespace
        };
        let lease = self.manifests.iter().filter(|packed| packed.kind.is_none()).map(Packed::open).find(is_lease)?;
        Ledger::on(&serde_json::from_value(lease.value).ok()?)
    }
}
