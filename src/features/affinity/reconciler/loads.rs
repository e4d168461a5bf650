//! Tells the pods that waited for a DataLoad if it has left most of the data uncached. Fluid calls it complete anyway.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::controller::context::Context;
use crate::controller::event::Event;
use crate::controller::reconciler::{self, Error, PerKey, Reconciler, Requeue};
use crate::controller::timing;
use crate::features::health::usage::CacheUsage;
use crate::model::fluid::load::{DataLoad, LoadRun};
use crate::model::index::table::Table;
use crate::model::index::{Change, Index, locality};
use crate::model::kind::{Key, Kind};
use crate::model::text::message;

/// Fluid updates a Dataset's figures every 90 seconds, so until then they may be from before the load.
const FIGURES_ARE_FRESH_AFTER: Duration = Duration::from_secs(100);
/// A new leader says nothing of a load that ended longer ago than this.
const TOO_LATE_AFTER: Duration = Duration::from_mins(10);

/// The keys are DataLoads.
pub struct Loads<'a> {
    context: &'a Context,
    states: PerKey<LoadState>,
}

#[derive(Default)]
struct LoadState {
    /// The DataLoad is kept until it has been checked, since its time to live may be shorter.
    unchecked: Option<Arc<DataLoad>>,
    checked: Option<LoadRun>,
}

impl reconciler::KeyState for LoadState {
    fn is_empty(&self) -> bool {
        self.unchecked.is_none() && self.checked.is_none()
    }
}

#[async_trait(?Send)]
impl Reconciler for Loads<'_> {
    fn name(&self) -> &'static str {
        "loads"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        index.loads.keys()
    }

    fn keys_for(&self, _: &Index, change: &Change) -> Vec<Key> {
        if change.table == Table::Of(Kind::DataLoad) { vec![change.key.clone()] } else { Vec::new() }
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.states.with(key, async |state| self.step(key, state).await).await
    }
}

impl<'a> Loads<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, states: PerKey::default() }
    }

    async fn step(&self, key: &Key, state: &mut LoadState) -> Result<Requeue, Error> {
        let now = self.context.now();
        let stored = self.context.index().loads.get(&key.namespace, &key.name).cloned();
        let load = stored.or(state.unchecked.take()).filter(|load| !load.is_partial);
        let run = load.as_ref().and_then(|load| load.last_success);
        let Some((load, run)) = load.zip(run).filter(|(_, run)| now < timing::after(run.ended, TOO_LATE_AFTER)) else {
            *state = LoadState::default();
            return Ok(Requeue::OnChange);
        };
        if state.checked != Some(run) {
            state.unchecked = Some(load.clone());
            let due = timing::after(run.ended, FIGURES_ARE_FRESH_AFTER);
            if now < due {
                return Ok(Requeue::At(due));
            }
            self.check(key, &load, run).await?;
            *state = LoadState { unchecked: None, checked: Some(run) };
        }
        Ok(Requeue::At(timing::after(run.ended, TOO_LATE_AFTER)))
    }

    async fn check(&self, key: &Key, load: &DataLoad, run: LoadRun) -> Result<(), Error> {
        let context = self.context;
        let dataset = Key::new(Kind::Dataset, &key.namespace, &load.dataset);
        if !dataset.is_valid() {
            return Ok(());
        }
        // The figures change often, so no watch keeps them.
        let text = context.live.api.get_text(&dataset).await?.unwrap_or_default();
        let index = context.index();
        let usage = CacheUsage::from_status(&text).for_cache(locality::nodes_of(&index, &dataset).as_deref());
        let Some(shortfall) = usage.shortfall() else { return Ok(()) };

        let message = message!("{key} is complete, but it left most of {dataset} uncached: {shortfall}");
        let occasion = format!("{} {}", load.uid, run.ended);
        let emit = |about: &Key, uid: &str| {
            context.events.emit(Event::warning(about, uid, "DataLoadFellShort", &occasion, message.clone()));
        };
        emit(key, &load.uid);
        let pods =
            index.opted_pods.in_namespace(&key.namespace).chain(index.fluid_opted_pods.in_namespace(&key.namespace));
        for (name, pod) in pods {
            if pod.consumer.as_ref().is_some_and(|pod| pod.wants.loads.iter().any(|load| **load == *key.name)) {
                emit(&Key::new(Kind::Pod, &key.namespace, name), &pod.handle.uid);
            }
        }
        Ok(())
    }
}
