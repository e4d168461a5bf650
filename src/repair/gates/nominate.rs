//! Finds a cache node with room for a pod whose data is ready, and nominates it. Nothing that fails here holds a pod up.

use std::time::Duration;

use tokio::time::timeout;
use tracing::warn;

use super::rooms::Rooms;
use crate::{
    cluster::error::ApiError,
    model::{
        index::{handle::Handle, unscheduled::Fit},
        text::{Message, message},
        wants::Wants,
    },
    repair::waits::Waiter,
    rules::{
        case::{self, Source},
        facts::Facts,
        placement::{
            datasets,
            room::{self, Candidate},
        },
        verdict::Verdict,
    },
};

/// A pod is let go with no nomination if the API server takes longer than this over one.
const PATCH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Nominator {
    rooms: Rooms,
}

pub enum Search {
    /// Room has been set aside for the pod on this node.
    Found(String),
    /// Some node could take it, and none has room now. This says what a patient pod waits for.
    Full(Message),
    /// No node of its caches could take it, or it needs no nomination.
    Nothing,
}

impl Nominator {
    pub async fn search(
        &self,
        pod: &Waiter<'_>,
        wants: &Wants,
        fit: &Fit,
        patience: Option<Duration>,
    ) -> Result<Search, ApiError> {
        let context = pod.context;
        let look_up = |facts: &Facts| -> Option<(Vec<Candidate>, Message)> {
            let rules = case::Context { config: &context.config, facts, source: Source::Cluster };
            let usage = (patience.is_some() || room::is_sampled(&rules))
                .then(|| datasets::resolve(facts, &pod.key.namespace, wants, &mut Verdict::default()))?;
            Some((room::candidates(&rules, &usage, fit), room::describe(&rules, &usage, patience.unwrap_or_default())))
        };
        let Some((candidates, wait)) = context.resolve(look_up).await?.filter(|(nodes, _)| !nodes.is_empty()) else {
            return Ok(Search::Nothing);
        };
        self.rooms.refresh(context, &candidates).await;
        let index = context.index();
        let Some(node) = room::choose(&candidates, &fit.requests, |node| self.rooms.taken(&index, node)) else {
            return Ok(Search::Full(message!("It is not scheduled yet: {wait}")));
        };
        self.rooms.reserve(node.name(), pod.key, pod.uid, &fit.requests);
        Ok(Search::Found(node.name().into()))
    }

    /// Gives back the room of a pod that could not be let go.
    pub async fn withdraw(&self, pod: &Waiter<'_>, nominated: &Handle, node: &str) {
        self.rooms.cancel(node, pod.uid);
        // If this fails too, the pod's next step finds it nominated and tries again.
        let _ = pod.context.writer.nominate(pod.key, nominated, "").await;
    }
}

/// Returns the pod's new handle, if it is now nominated.
pub async fn nominate(Waiter { context, key, .. }: &Waiter<'_>, handle: &Handle, node: &str) -> Option<Handle> {
    let nominated = timeout(PATCH_TIMEOUT, context.writer.nominate(key, handle, node)).await.ok()?;
    if let Some(error) = nominated.as_ref().err().filter(|error| error.is_refusal()) {
        warn!(object = %key, error = error.to_string(), "cannot nominate a node; pods go with only their preference");
    }
    nominated.ok()
}
