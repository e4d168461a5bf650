//! Emits an Event for a cache that is down while pods use it.

use std::time::Duration;

use async_trait::async_trait;

use crate::cluster::users::UserLookup;
use crate::controller::context::Context;
use crate::controller::event::Event;
use crate::controller::reconciler::{Error, PerKey, Reconciler, Requeue, StatusGuard};
use crate::features::{health, memory};
use crate::model::fluid::dataset::{Binding, Dataset};
use crate::model::index::{Change, Index};
use crate::model::kind::{Key, Kind};
use crate::model::text::message;

/// No watch has every pod, so the users of a cache that is down are listed this often.
const POLL: Duration = Duration::from_secs(30);

/// This reconciler's keys are Datasets.
pub struct Outages<'a> {
    context: &'a Context,
    guards: PerKey<Vec<StatusGuard>>,
    users: UserLookup,
}

#[async_trait(?Send)]
impl Reconciler for Outages<'_> {
    fn name(&self) -> &'static str {
        "outages"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        index.datasets.keys()
    }

    fn keys_for(&self, _: &Index, change: &Change) -> Vec<Key> {
        Vec::from_iter(health::dataset_behind(change))
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.guards.with(key, async |guards| self.step(key, guards).await).await
    }
}

impl<'a> Outages<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, guards: PerKey::default(), users: UserLookup::default() }
    }

    async fn step(&self, key: &Key, guards: &mut Vec<StatusGuard>) -> Result<Requeue, Error> {
        let context = self.context;
        context.require_current(&memory::check::tables(), &key.namespace)?;
        // A reference's users count as those of the Dataset that it mounts.
        let is_a_cache = |dataset: &Dataset| dataset.reference.is_none() && dataset.binding != Binding::None;
        let sees_all = context.config.watch.is_complete(Kind::Pod, &key.namespace);
        let down =
            context.index().dataset(key).filter(|it| sees_all && is_a_cache(it)).map(|dataset| dataset.uid.clone());
        let fault = health::check(&context.index(), key, None).into_iter().find(|fault| fault.stops_reads);
        let Some((uid, fault)) = down.zip(fault) else {
            guards.clear();
            return Ok(Requeue::OnChange);
        };
        let watched = context.config.watch.is_complete(Kind::Dataset, "").then_some(&context.informers.index);
        let users = self.users.find(&context.live, watched, key, POLL / 2).await?;
        *guards = users.map_or_else(Vec::new, |users| {
            let event = Event::warning(key, &uid, "CacheDown", "", message!("{fault}. It is used by {users}"));
            vec![context.metrics.show_cache_down(key), context.events.emit_ongoing(event)]
        });
        Ok(context.requeue_after(POLL))
    }
}
