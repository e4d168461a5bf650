//! Keeps nodes' cache labels true.

use async_trait::async_trait;

use super::sources;
use crate::cluster::error::ApiError;
use crate::cluster::live::Live;
use crate::cluster::queries;
use crate::controller::attempts::{self, Due, LastStored};
use crate::controller::context::Context;
use crate::controller::reconciler::{self, Error, PerKey, Reconciler, Requeue, StatusGuard};
use crate::features::node_labels;
use crate::model::fluid::node_label;
use crate::model::index::query::Query;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::index::{Change, Index};
use crate::model::kind::{Key, Kind};
use crate::rules::finding::Finding;

/// This reconciler's keys are nodes.
pub struct Nodes<'a> {
    context: &'a Context,
    states: PerKey<State>,
}

#[derive(Default)]
struct State {
    guards: Vec<StatusGuard>,
    stored: LastStored,
}

impl reconciler::KeyState for State {
    fn is_empty(&self) -> bool {
        self.guards.is_empty() && self.stored.is_empty()
    }
}

#[async_trait(?Send)]
impl Reconciler for Nodes<'_> {
    fn name(&self) -> &'static str {
        "nodes"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        index.nodes.keys()
    }

    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key> {
        let key = &change.key;
        let mut nodes = match change.table {
            Table::Of(Kind::Node) => return vec![key.clone()],
            Table::Of(Kind::Dataset | Kind::CACHE_RUNTIME) => {
                let before = change
                    .records()
                    .filter_map(|record| if let Record::Dataset(dataset) = record { Some(dataset) } else { None });
                let datasets = before.chain(index.dataset(&key.with_kind(Kind::Dataset)));
                sources::nodes_of(index, key, datasets.map(|dataset| dataset.uid.clone()))
            }
            _ => change.records().flat_map(|record| nodes_under(index, change, record)).collect(),
        };
        nodes.retain(|node| index.nodes.get("", &node.name).is_some());
        nodes
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.states.with(key, async |state| self.step(key, state).await).await
    }
}

impl<'a> Nodes<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, states: PerKey::default() }
    }

    async fn step(&self, key: &Key, state: &mut State) -> Result<Requeue, Error> {
        let context = self.context;
        context.require_current(&[sources::tables(), vec![Kind::Node.into()]].concat(), "")?;
        if context.index().nodes.get("", &key.name).is_none() {
            *state = State::default();
            return Ok(Requeue::OnChange);
        }
        let watched = sources::excerpt(&context.index(), key);
        let mut finding = self.check(&watched, key, state);

        let is_hidden = node_labels::needs_live_reads(&context.config);
        let calls_for_a_write =
            |finding| matches!(context.due(finding, &state.stored), Some(Due::Now(_) | Due::Reverted(_)));
        if is_hidden || finding.as_ref().is_some_and(calls_for_a_write) {
            finding = self.check(&read_node(&context.live, key).await?, key, state);
        }
        match finding.as_ref().and_then(|finding| Some((finding, context.due(finding, &state.stored)?))) {
            Some((finding, Due::Now(attempt))) => {
                context.patch_or_record_refusal(finding, &context.converged(&attempt), &[], &mut state.stored).await?;
            }
            Some((finding, Due::Reverted(failed))) => {
                context.fail(finding, &failed, attempts::REVERTED, &mut state.stored).await?;
            }
            Some((_, Due::At(time))) => return Ok(Requeue::At(time)),
            Some((_, Due::Held)) | None => {}
        }
        Ok(Requeue::OnChange)
    }

    fn check(&self, index: &Index, key: &Key, state: &mut State) -> Option<Finding> {
        let finding = node_labels::check_one(index, &self.context.config, key);
        state.guards = finding.iter().flat_map(|finding| self.context.report(finding)).collect();
        finding
    }
}

/// Returns the nodes whose labels depend on a pod or a workload that has changed.
fn nodes_under(index: &Index, change: &Change, record: &Record) -> Vec<Key> {
    let node = |name: &str| Key::new(Kind::Node, "", name);
    match (record, &change.before, &change.after) {
        (Record::CachePod(pod), ..) if change.table == Table::CachePods => vec![node(&pod.node)],
        // Most changes of a workload are of its status, on which no label depends.
        (_, Some(Record::Workload(before)), Some(Record::Workload(after)))
            if before.handle.uid == after.handle.uid && before.component == after.component =>
        {
            Vec::new()
        }
        (Record::Workload(workload), ..) => {
            index.pods_controlled_by(&change.key, workload).iter().map(|(_, pod)| node(&pod.node)).collect()
        }
        _ => Vec::new(),
    }
}

/// Reads a node, the caches' pods on it, and whatever its labels may refer to.
async fn read_node(live: &Live, key: &Key) -> Result<Index, ApiError> {
    let mut index = Index::default();
    live.get_into(&mut index, key).await?;
    let pods = queries::full(&live.config, Table::CachePods).with_fields(&format!("spec.nodeName={}", key.name));
    live.list_into(&mut index, &pods).await?;
    // Only a list can find a Dataset by its uid.
    if sources::dataset_ids(&index, &key.name).iter().any(|id| node_label::is_uid(id)) {
        live.list_into(&mut index, &Query::new(Kind::Dataset.into())).await?;
    }
    for source in sources::keys(&index, &key.name) {
        live.get_into(&mut index, &source).await?;
    }
    Ok(index)
}
