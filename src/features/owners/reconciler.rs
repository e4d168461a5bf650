//! Gives an owner to the YuniKorn placeholders that were admitted without one.

use async_trait::async_trait;
use http::StatusCode;

use super::{originator, orphans};
use crate::controller::attempts::{self, Due, LastStored};
use crate::controller::context::{ANSWER_LIFETIME, Context};
use crate::controller::event::Event;
use crate::controller::messages::ongoing;
use crate::controller::reconciler::{self, Error, PerKey, Reconciler, Requeue, StatusGuard};
use crate::model::index::gangs::{Candidates, GangId};
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::index::{Change, Index};
use crate::model::kind::Key;
use crate::model::text::message;
use crate::rules::facts::Facts;
use crate::rules::finding::Finding;

/// This reconciler's keys are placeholders.
pub struct Placeholders<'a> {
    context: &'a Context,
    states: PerKey<State>,
}

#[derive(Default)]
struct State {
    guards: Vec<StatusGuard>,
    stored: LastStored,
    /// The API server forbade its repair with these words, so it is not asked again.
    forbidden: Option<String>,
}

impl reconciler::KeyState for State {
    fn is_empty(&self) -> bool {
        self.guards.is_empty() && self.stored.is_empty() && self.forbidden.is_none()
    }
}

#[async_trait(?Send)]
impl Reconciler for Placeholders<'_> {
    fn name(&self) -> &'static str {
        "placeholders"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        index.gangs.all_orphans()
    }

    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key> {
        if change.table != Table::GangPods {
            return Vec::new();
        }
        let mut keys = Vec::new();
        for record in change.records() {
            let Record::Pod(pod) = record else { continue };
            let Some(application) = pod.candidate_for() else {
                keys.push(change.key.clone());
                continue;
            };
            // A pod that ranks below the best two cannot be the originator, nor tie with it.
            let gang = GangId::new(&change.key.namespace, application);
            if index.gangs.candidates(&gang).second.is_none_or(|second| pod.rank() <= second.pod.rank()) {
                keys.extend(index.gangs.orphans(&gang));
            }
        }
        keys
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.states.with(key, async |state| self.step(key, state).await).await
    }
}

impl<'a> Placeholders<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, states: PerKey::default() }
    }

    async fn step(&self, key: &Key, state: &mut State) -> Result<Requeue, Error> {
        let context = self.context;
        context.require_current(&[Table::GangPods], &key.namespace)?;
        let Some(gang) = orphans::gang_of(&context.index(), key) else {
            *state = State::default();
            return Ok(Requeue::OnChange);
        };
        let watched = context.index().gangs.candidates(&gang);
        let Some(mut finding) = self.check(key, &watched, state) else { return Ok(Requeue::OnChange) };
        // The garbage collector deletes a pod whose owner's uid is wrong, so the owner is read live.
        if matches!(context.due(&finding, &state.stored), Some(Due::Now(_))) && state.forbidden.is_none() {
            let confirm = |facts: &Facts| originator::confirmed_candidates(&context.config, facts, &gang);
            let confirmed = context.resolve(confirm).await?;
            match self.check(key, &confirmed, state).filter(Finding::is_drifted) {
                Some(confirmed) => finding = confirmed,
                None => return Ok(context.requeue_after(10 * ANSWER_LIFETIME)),
            }
        }
        if state.forbidden.is_some() {
            return Ok(Requeue::OnChange);
        }
        match context.due(&finding, &state.stored) {
            Some(Due::Now(attempt)) => {
                let progress = context.converged(&attempt);
                match context.patch_with_progress(&finding, &progress, &[], &mut state.stored).await {
                    // Such a cluster demands the right to delete, which penstock never holds.
                    Err(error) if error.is(StatusCode::FORBIDDEN) => {
                        context.metrics.count_failed(&finding);
                        state.forbidden = Some(error.to_string());
                        return Ok(Requeue::Now);
                    }
                    Err(error) if error.is_refusal() => {
                        context.refused(&finding, &progress, &error, &mut state.stored).await?;
                    }
                    result => result?,
                }
            }
            Some(Due::Reverted(failed)) => {
                context.fail(&finding, &failed, attempts::REVERTED, &mut state.stored).await?;
            }
            Some(Due::At(time)) => return Ok(Requeue::At(time)),
            Some(Due::Held) | None => {}
        }
        Ok(Requeue::OnChange)
    }

    fn check(&self, key: &Key, candidates: &Candidates, state: &mut State) -> Option<Finding> {
        let context = self.context;
        let finding = orphans::check(&context.index(), &context.config, key, candidates)?;
        let forbidden =
            state.forbidden.as_ref().map(|refusal| context.events.emit_ongoing(forbidden(&finding, refusal)));
        state.guards = forbidden.into_iter().chain(context.report(&finding)).collect();
        Some(finding)
    }
}

pub fn forbidden(finding: &Finding, refusal: &str) -> Event {
    // The refusal names one placeholder, and the whole gang shares the Event.
    let refusal = refusal.replace(&format!("\"{}\" ", finding.key.name), "");
    let message =
        message!("Delete this gang's placeholders when its job ends. Their owner cannot be changed: {refusal}");
    ongoing(finding, "RepairForbidden", message)
}
