//! A Workload that holds quota while its pods cannot be scheduled on the cache that they require.

use jiff::Timestamp;

use crate::features::affinity::datasets::{self, Demand, Mounted};
use crate::model::fluid::keys;
use crate::model::index::kueue_workload::Quota;
use crate::model::index::links::Link;
use crate::model::kind::Key;
use crate::model::text::{self, Message, message};
use crate::rules::case::RuleContext;
use crate::rules::verdict::Verdict;

pub struct Stuck {
    pub since: Timestamp,
    pub dataset: String,
    pub message: Message,
}

/// Judges by one of its pods, since they all want the same.
pub fn find(context: &RuleContext, workload: &Key, quota: &Quota) -> Option<Stuck> {
    let (name, pod) = context.facts.with_index(|index| {
        index.links.to(Link::Stuck(workload.clone())).find_map(|Key { namespace, name, .. }| {
            let pod = index.opted_pod(namespace, name)?;
            Some((name.clone(), pod.clone()))
        })
    })?;
    let (consumer, stuck) = pod.consumer.as_ref().and_then(|consumer| Some((consumer, consumer.stuck.as_ref()?)))?;
    let usage = datasets::resolve(context.facts, &workload.namespace, &consumer.wants, &mut Verdict::default());
    let required = || usage.mounted.iter().filter(|mounted| mounted.demand == Demand::Required);
    let (dataset, cause) = match required().find_map(|mounted| Some((mounted, fault(context, mounted, quota)?))) {
        Some((mounted, fault)) => (&mounted.name, fault),
        None => (&required().next()?.name, message!("the scheduler says: {}", stuck.cause.trim_end_matches('.'))),
    };
    let message = message!(
        "The Workload holds quota, but its pod {name} cannot be scheduled on the cache of Dataset {dataset}: {cause}. To give the quota back, deactivate the Workload"
    );
    Some(Stuck { since: stuck.since, dataset: dataset.clone(), message })
}

fn fault(context: &RuleContext, mounted: &Mounted, quota: &Quota) -> Option<Message> {
    let label = mounted.cache.id().key(keys::CACHE_PREFIX)?;
    let mut nodes = context.facts.with_index(|index| index.worker_nodes(&label));
    if nodes.is_empty() {
        return Some("no node holds it".into());
    }
    let flavors: Vec<_> = quota.flavors.iter().filter_map(|name| context.facts.flavor(name)).collect();
    nodes.retain(|node| flavors.is_empty() || flavors.iter().any(|flavor| flavor.holds(node)));
    if nodes.is_empty() {
        return Some(message!("no node of its flavor, {}, holds it", text::first_few(&quota.flavors)));
    }
    let taints = nodes.iter().map(|node| {
        let taint = node.untolerated(&[]).find(|taint| taint.is_of_a_condition())?;
        Some(format!("{} has the taint {taint}", node.name()))
    });
    Some(Message::new(text::first_few(taints.collect::<Option<Vec<_>>>()?)))
}
