//! Counts the opted-in pods that are bound on and off their cache.

use std::{collections::HashSet, sync::Arc};

use crate::{
    drift::locality,
    model::{
        index::{pod::Pod, store::Index, table::Table},
        kind::{Key, Kind},
        text,
    },
    repair::{
        pod_meters::Landing,
        turn::{Duty, Turn},
    },
};

/// The state of the duty.
#[derive(Default)]
pub struct BindingDuty {
    /// These are hashes of the uids of the bound pods. The first pass of a term only fills it,
    /// since the pods that it finds bound were the last leader's to count.
    bound: Option<HashSet<u64>>,
}

impl Duty for BindingDuty {
    fn tables(&self) -> Vec<Table> {
        [Kind::Claim, Kind::Dataset, Kind::Node].into_iter().map(Table::Of).chain(Table::OPTED).collect()
    }

    async fn pass(&mut self, turn: &mut Turn<'_>) {
        let (meters, mirror) = (&turn.leader.meters.pods, &turn.leader.mirror);
        let id = |pod: &Arc<Pod>| {
            pod.consumer.as_ref().filter(|consumer| !consumer.node.is_empty())?;
            Some(text::stable_hash(pod.handle.uid.bytes()))
        };
        self.bound = Some(turn.survey_only(&[&Table::OPTED[..], &[Kind::Dataset.into()]].concat(), |index| {
            let is_new =
                |pod: &Arc<Pod>| id(pod).zip(self.bound.as_ref()).is_some_and(|(id, bound)| !bound.contains(&id));
            for (key, pod) in Table::OPTED.into_iter().flat_map(|table| index.matching(table, is_new)) {
                meters.count_binding(&landings(&mirror.index.read(), &key, pod));
            }
            meters.follow_datasets(index);
            Table::OPTED.into_iter().flat_map(|table| index.values(table)).filter_map(id).collect()
        }));
    }
}

/// Says where a pod has landed, for each of its datasets that has cache nodes.
fn landings(index: &Index, key: &Key, pod: &Pod) -> Vec<(Key, Landing)> {
    let node = pod.consumer.as_ref().map_or("", |consumer| &consumer.node);
    let landing = |dataset: Key| {
        let landing = match locality::holds(index, node, &locality::cache_label(index, &dataset)?) {
            Some(true) => Landing::On,
            Some(false) => Landing::Off,
            None => Landing::Unknown,
        };
        Some((dataset, landing))
    };
    locality::datasets_of(index, &key.namespace, pod).into_iter().filter_map(landing).collect()
}
