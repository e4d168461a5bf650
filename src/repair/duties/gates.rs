//! Lets gated pods go once their datasets are ready. This is no repair, so `repair.mode: report` does not stop it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tracing::info;

use crate::{
    cluster::error::ApiError,
    json::{self, view::Object},
    model::{
        fluid::runtimes::kind::RuntimeKind,
        index::{pod::Pod, table::Table},
        kind::{Key, Kind},
        marks,
        wants::Wants,
    },
    repair::{
        attempts::{Attempts, Written},
        events::notice::Notice,
        leader::Leader,
        pod_meters::Waiter,
        steps,
        turn::{self, Duty, Turn},
        writer,
    },
    rules::{
        case::{Case, Context, Source},
        facts::{Answer, Facts, Question, Trust},
        placement::{
            self,
            waiting::{Awaited, Cutoff, Waiting},
        },
        subject::Subject,
    },
};

/// Where no watch would tell of a change, a gated pod is looked at again this often.
const POLL: Duration = Duration::from_secs(3);

/// The state of the duty.
#[derive(Default)]
pub struct GateDuty {
    attempts: Attempts,
}

/// One gated pod.
struct Gated {
    key: Key,
    pod: Arc<Pod>,
}

/// The live answers of one pass, since a job's pods all ask the same.
type Answers = HashMap<Question, Answer>;

fn source_kinds() -> impl Iterator<Item = Kind> {
    [Kind::Claim, Kind::Dataset, Kind::DataLoad].into_iter().chain(RuntimeKind::ALL.map(Kind::Runtime))
}

impl Duty for GateDuty {
    fn tables(&self) -> Vec<Table> {
        source_kinds().map(Table::Of).chain(Table::OPTED).collect()
    }

    async fn pass(&mut self, turn: &mut Turn<'_>) {
        let gated = turn.survey_only(&Table::OPTED, |index| {
            let is_gated = |pod: &Arc<Pod>| {
                !pod.handle.deleting && pod.consumer.as_ref().is_some_and(|consumer| consumer.is_gated)
            };
            let pods = Table::OPTED.into_iter().flat_map(|table| index.matching(table, is_gated));
            pods.map(|(key, pod)| Gated { key, pod: pod.clone() }).collect::<Vec<_>>()
        });
        self.attempts.keep_uids(gated.iter().map(|gated| &*gated.pod.handle.uid));
        let (mut answers, mut standing, mut waiters) = (Answers::new(), Vec::new(), Vec::new());
        for gated in turn::in_turns(&gated, |gated| &gated.key.namespace) {
            if !turn.is_fresh() {
                return;
            }
            match self.attend(turn, gated, &mut answers).await {
                Ok(Some((waiting, cutoff))) => {
                    standing.extend(cutoff.map(|cutoff| gated.cut_off(cutoff, &waiting, Fate::StaysGated)));
                    waiters.push(Waiter { dataset: gated.awaited_dataset(&waiting), is_overdue: cutoff.is_some() });
                }
                // Its release may have failed, so it counts for as long as the watch shows its gate.
                Ok(None) => waiters.push(gated.unreleased(turn)),
                Err(error) => {
                    turn.retry("let a gated pod go", &error);
                    waiters.push(gated.unreleased(turn));
                }
            }
        }
        turn.leader.meters.pods.show_waiting(&waiters);
        self.attempts.events.keep(turn, standing).await;
    }
}

/// What becomes of a pod whose wait is cut off.
#[derive(Clone, Copy)]
enum Fate {
    LetGo,
    StaysGated,
}

impl GateDuty {
    /// Lets one pod go if it may. Returns what it waits for if it stays, and whether it has waited too long.
    async fn attend(
        &mut self,
        turn: &mut Turn<'_>,
        gated: &Gated,
        answers: &mut Answers,
    ) -> Result<Option<(Waiting, Option<Cutoff>)>, ApiError> {
        let (leader, Some(consumer)) = (turn.leader, &gated.pod.consumer) else { return Ok(None) };
        let (config, namespace) = (&leader.config, &gated.key.namespace);
        // What a narrowed watch lacks may still exist, and will wake nobody when it changes.
        let is_narrowed = config.watch.is_partial() || source_kinds().any(|kind| config.watch.narrows(kind));
        let trust = if is_narrowed { Trust::Watched } else { Trust::Complete };
        let waiting =
            settle(leader, trust, answers, |facts| Waiting::look_up(facts, namespace, &consumer.wants)).await?;
        let deadline = gated.deadline(leader);
        if waiting.lets_go(deadline, leader.now()) {
            if self.attempts.is_ready(turn, &gated.pod.handle) {
                self.release(turn, gated, deadline, answers).await?;
            }
            return Ok(None);
        }
        if is_narrowed {
            turn.wake_in(POLL);
        } else if leader.now() < deadline {
            turn.wake_at(deadline);
        }
        let cutoff = waiting.cutoff(deadline, leader.now());
        Ok(Some((waiting, cutoff)))
    }

    /// Decides again from the whole pod, and then adds its terms and removes its gate in one patch.
    async fn release(
        &mut self,
        turn: &mut Turn<'_>,
        gated: &Gated,
        deadline: Timestamp,
        answers: &mut Answers,
    ) -> Result<(), ApiError> {
        let (leader, Gated { key, pod }) = (turn.leader, gated);
        let text = leader.live.api.get_text(key).await?.unwrap_or_default();
        let object = json::parse::<Object>(&text).unwrap_or_default();
        let (meta, spec) = (object.metadata.unwrap_or_default(), object.spec.unwrap_or_default());
        if *meta.uid != *pod.handle.uid || spec.gate(marks::GATE).is_none() {
            self.attempts.postpone(turn, &pod.handle, POLL);
            return Ok(());
        }
        let subject = Subject::stored_pod(&meta, &spec);
        let decide = |facts: &Facts| {
            let context = Context { config: &leader.config, facts, source: Source::Cluster };
            let waiting = Waiting::look_up(facts, &key.namespace, &Wants::of(&meta, &spec));
            (waiting, placement::release(&Case { context: &context, subject: &subject, cache_part: None }))
        };
        let (waiting, verdict) = settle(leader, Trust::Watched, answers, decide).await?;
        if !waiting.lets_go(deadline, leader.now()) {
            self.attempts.postpone(turn, &pod.handle, POLL);
            return Ok(());
        }
        let refusal = match verdict.denials().next() {
            Some(denial) => denial.message.clone(),
            None => match self.attempts.settle(
                turn,
                &pod.handle,
                writer::ungate(leader, key, &meta, &spec, &verdict.edits).await,
            ) {
                Written::Done(()) => {
                    info!(object = %key, "let go");
                    if let Some(cutoff) = waiting.cutoff(deadline, leader.now()) {
                        self.attempts.events.post(turn, gated.cut_off(cutoff, &waiting, Fate::LetGo)).await;
                    }
                    return Ok(());
                }
                Written::Later => return Ok(()),
                Written::Refused(error) => error.to_string(),
            },
        };
        self.attempts.events.post(turn, gated.notice("ReleaseRefused", "", format!("It stays gated: {refusal}"))).await;
        self.attempts.postpone(turn, &pod.handle, leader.config.repair.backoff);
        Ok(())
    }
}

async fn settle<T>(
    leader: &Leader,
    trust: Trust,
    answers: &mut Answers,
    decide: impl Fn(&Facts) -> T,
) -> Result<T, ApiError> {
    let answer = async |question: &Question| {
        if !answers.contains_key(question) {
            answers.insert(question.clone(), leader.live.read(question).await?);
        }
        Ok(answers[question].clone())
    };
    Facts::settle(&leader.mirror.index, trust, answer, decide).await
}

impl Gated {
    fn deadline(&self, leader: &Leader) -> Timestamp {
        steps::after(self.pod.created, leader.config.affinity.wait_timeout)
    }

    fn unreleased(&self, turn: &Turn) -> Waiter {
        let is_overdue = self.deadline(turn.leader) <= turn.leader.now();
        Waiter { dataset: self.awaited_dataset(&Waiting(Vec::new())), is_overdue }
    }

    fn awaited_dataset(&self, waiting: &Waiting) -> Key {
        let unready = waiting.0.iter().find_map(|awaited| match awaited {
            Awaited::Dataset(unready) => Some(&*unready.name),
            Awaited::Load(..) => None,
        });
        let name = unready.or_else(|| Some(self.pod.claims().first()?));
        Key::new(Kind::Dataset, &self.key.namespace, name.unwrap_or_default())
    }

    fn notice(&self, reason: &'static str, occasion: &str, message: String) -> Notice {
        Notice::new(&self.key, &self.pod.handle.uid, reason, occasion, message)
    }

    fn cut_off(&self, cutoff: Cutoff, waiting: &Waiting, outcome: Fate) -> Notice {
        let (reason, cause) = match cutoff {
            Cutoff::LoadFailed => ("DataLoadFailed", "A DataLoad that it waited for has failed"),
            Cutoff::TimedOut => ("WaitTimedOut", "It has waited for affinity.waitTimeout"),
        };
        let outcome = match outcome {
            Fate::LetGo => "It was let go",
            Fate::StaysGated => "It stays gated until the dataset that it requires is bound",
        };
        self.notice(reason, outcome, format!("{cause}: {waiting}. {outcome}"))
    }
}
