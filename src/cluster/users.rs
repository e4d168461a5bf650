//! Finds who uses a dataset. No watch has every pod, so this lists a namespace's, once for all of its datasets.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use super::api::Item;
use super::error::ApiError;
use super::live::Live;
use super::shared::Readings;
use crate::model::fluid::keys;
use crate::model::index::Index;
use crate::model::index::query::{Query, UNFINISHED};
use crate::model::index::record::Record;
use crate::model::index::users::{self, Users};
use crate::model::kind::{Key, Kind};

/// The latest lists.
#[derive(Default)]
pub struct UserLookup {
    by_namespace: Readings<String, Arc<Users>>,
    datasets: Readings<(), Arc<Index>>,
}

impl UserLookup {
    /// Describes a dataset's users, if it has any, from lists that are at most `max_age` old.
    ///
    /// `watched` must hold every Dataset, to show which of them refer to this one. Without it they are listed.
    pub async fn find(
        &self,
        live: &Live,
        watched: Option<&RwLock<Index>>,
        dataset: &Key,
        max_age: Duration,
    ) -> Result<Option<String>, ApiError> {
        let datasets = if let Some(watched) = watched {
            users::with_references(&watched.read(), dataset)
        } else {
            let list = async { Ok(Arc::new(live.tables(&[Kind::Dataset.into()]).await?)) };
            users::with_references(&*self.datasets.read((), max_age, list).await?, dataset)
        };
        let mut users = Vec::new();
        for Key { namespace, name, .. } in &datasets {
            users.extend(self.by_namespace.read(namespace.clone(), max_age, list(live, namespace)).await?.using(name));
        }
        Ok(users::describe(dataset, users))
    }
}

async fn list(live: &Live, namespace: &str) -> Result<Arc<Users>, ApiError> {
    let mut index = Index::default();
    let within = |kind: Kind| Query::new(kind.into()).within(namespace);
    for alias in [keys::MANAGED_BY, keys::WRAPPED_BY] {
        live.list_into(&mut index, &within(Kind::Claim).with_labels(alias)).await?;
    }
    live.list_into(&mut index, &within(Kind::DataLoad)).await?;
    let keep_if_it_mounts = |Item { key, record, .. }| {
        let mounts = |record: &Record| !matches!(record, Record::Pod(pod) if pod.claims().is_empty());
        index.set(Kind::Pod, &key, record.unwrap_or(Some(Record::Unreadable)).filter(mounts));
    };
    live.api.list(&within(Kind::Pod).with_fields(UNFINISHED), keep_if_it_mounts).await?;
    Ok(Users::in_namespace(&index, namespace).into())
}
