//! Gathers what is known of a workload, from the informers or from the API server.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::RwLock;

use super::context::RolloutContext;
use crate::cluster::error::ApiError;
use crate::cluster::live::Live;
use crate::cluster::users::UserLookup;
use crate::cluster::{queries, shared};
use crate::controller::attempts::LastStored;
use crate::controller::reconciler::{self, Error, StatusGuard};
use crate::features::rollout::check;
use crate::features::rollout::next_step::Observed;
use crate::features::sizing;
use crate::model::fluid::keys;
use crate::model::index::Index;
use crate::model::index::table::Table;
use crate::model::kind::{Key, Kind};
use crate::model::stored::progress::Phase;
use crate::rules::repair_plan::{PodResize, Wait};

#[derive(Default)]
pub struct WorkloadState {
    pub guards: Vec<StatusGuard>,
    pub stored: LastStored,
    /// When its repair began to wait for its dataset to be idle.
    pub waiting_since: Option<Timestamp>,
    /// The workload had nothing to do, and is not looked at again before this time.
    pub rests_until: Option<Timestamp>,
}

impl reconciler::KeyState for WorkloadState {
    fn is_empty(&self) -> bool {
        self.guards.is_empty() && self.stored.is_empty() && self.rests_until.is_none()
    }
}

/// Where no watch would report a change, a workload is looked at again this often.
const POLL: Duration = Duration::from_secs(3);

pub struct Observer<'a> {
    context: Rc<RolloutContext<'a>>,
    users: UserLookup,
}

impl<'a> Observer<'a> {
    pub fn new(context: Rc<RolloutContext<'a>>) -> Self {
        Self { context, users: UserLookup::default() }
    }

    /// Observes from the informers, unless they hide the pods or the Dataset of a workload that needs them.
    pub async fn first_look(&self, key: &Key, state: &WorkloadState) -> Result<Option<Observed>, Error> {
        let watched = self.observe(&self.context.index(), key, state);
        // A pause must end even while a watch is failing.
        if let Err(error) = self.context.require_current(&sizing::tables(), &key.namespace) {
            let is_paused = watched.is_some_and(|observed| observed.workload.pause().is_some());
            let may_be_paused = is_paused || self.context.paused.borrow().contains(key);
            return if may_be_paused { self.live(key, state, POLL).await } else { Err(error) };
        }
        let max_age = self.idle_poll(state);
        match watched {
            Some(observed) if self.poll_if_hidden(&observed).is_some() => self.live(key, state, max_age).await,
            Some(observed) => Ok(Some(Observed { users: self.users(&observed, max_age).await?, ..observed })),
            None => Ok(None),
        }
    }

    /// Observes from the API server. The dataset's users may come from a list that is `max_age` old.
    pub async fn live(&self, key: &Key, state: &WorkloadState, max_age: Duration) -> Result<Option<Observed>, Error> {
        let index = read_workload(&self.context.live, key, &self.context.informers.index).await?;
        let Some(mut observed) = self.observe(&index, key, state) else { return Ok(None) };
        let resizes = observed.finding.active_plan().is_some_and(|plan| plan.pods.iter().any(PodResize::can_resize));
        observed.may_resize = !resizes || self.context.live.may_resize(&key.namespace).await?;
        observed.users = self.users(&observed, max_age).await?;
        Ok(Some(observed))
    }

    fn observe(&self, index: &Index, key: &Key, state: &WorkloadState) -> Option<Observed> {
        let ledger = self.context.budget.ledger();
        let finding = check::check(index, &self.context.config, &ledger.stops, key)?;
        let workload = finding.workload()?.clone();
        let pods = index.pods_controlled_by(key, &workload);
        Some(Observed {
            progress: state.stored.progress(&workload.handle),
            slot: ledger.slot(key).cloned(),
            may_take_slot: false,
            users: None,
            may_resize: true,

            workload,
            pods,
            finding,
        })
    }

    async fn users(&self, observed: &Observed, max_age: Duration) -> Result<Option<String>, Error> {
        let (Some(Wait::Idle { .. }), Some(runtime)) = (observed.finding.wait(), observed.finding.runtime_key()) else {
            return Ok(None);
        };
        let context = &self.context;
        let sees_all = context.config.watch.is_complete(Kind::Dataset, "")
            && context.informers.is_current(&[Kind::Dataset.into()], "");
        let watched = sees_all.then_some(&context.informers.index);
        Ok(self.users.find(&context.live, watched, &runtime.with_kind(Kind::Dataset), max_age).await?)
    }

    /// The longer a dataset has been in use, the less often its users are listed.
    pub fn idle_poll(&self, state: &WorkloadState) -> Duration {
        let waited = state.waiting_since.map(|since| self.context.now().duration_since(since).unsigned_abs());
        (waited.unwrap_or_default() / 10).clamp(POLL, shared::MAX_AGE)
    }

    /// Returns how often to read a workload live that has something to do, if the watches may not show its pods or its
    /// Dataset.
    pub fn poll_if_hidden(&self, observed: &Observed) -> Option<Duration> {
        let context = &self.context;
        let namespace = &observed.finding.key.namespace;
        let is_in_sight =
            [Kind::Pod, Kind::Dataset].iter().all(|kind| context.config.watch.is_complete(*kind, namespace));
        match observed.progress.as_ref().map(|progress| &progress.phase) {
            _ if is_in_sight && context.informers.is_current(&sizing::tables(), namespace) => None,
            Some(Phase::Resizing | Phase::Paused(_) | Phase::Settling) => Some(POLL),
            _ => observed.finding.active_plan().map(|_| shared::MAX_AGE),
        }
    }
}

/// Reads a workload, its pods, its runtime, its Dataset and its class. The largest nodes come from `watched`.
pub async fn read_workload(live: &Live, key: &Key, watched: &RwLock<Index>) -> Result<Index, ApiError> {
    let mut index = watched.read().with_largest_nodes();
    live.get_into(&mut index, key).await?;
    let Some(component) = index.workload(key).and_then(|workload| workload.component.clone()) else {
        return Ok(index);
    };
    let own = format!("{}={}-{}", keys::COMPONENT_NAME, component.runtime, component.role);
    let pods = queries::full(&live.config, Table::CachePods).within(&key.namespace).with_labels(&own);
    live.list_into(&mut index, &pods).await?;
    let runtime = component.runtime_key(&key.namespace);
    live.get_into(&mut index, &runtime.with_kind(Kind::Dataset)).await?;
    live.get_with_class(&mut index, &runtime).await?;
    Ok(index)
}
