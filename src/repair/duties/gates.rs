//! Lets gated pods go once their datasets are ready. This is no repair, so it is done in every mode.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::StatusCode;
use tracing::info;

use crate::{
    cluster::error::ApiError,
    model::{
        fluid::runtimes::kind::RuntimeKind,
        index::{pod::Pod, table::Table},
        kind::{Key, Kind},
    },
    repair::{
        attempts::Attempts,
        events::notice::Notice,
        leader::Leader,
        pod_meters::Waiter,
        release::{Ungated, When},
        steps,
        turn::{self, Duty, Turn},
    },
    rules::{
        facts::{Answer, Facts, Question, Trust},
        placement::waiting::{Awaited, Cutoff, GateDecision, Waiting},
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
        source_kinds().map(Table::Of).chain([Table::GatedPods]).collect()
    }

    async fn pass(&mut self, turn: &mut Turn<'_>) {
        let gated = turn.survey_only(&[Table::GatedPods], |index| {
            let pods = index.all::<Arc<Pod>>(Table::GatedPods).into_iter();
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
        let look_up = |facts: &Facts| Waiting::look_up(config, facts, namespace, consumer.opt_in, &consumer.wants);
        let waiting = settle(leader, trust, answers, look_up).await?;
        let gate = waiting.judge(config, gated.pod.created, leader.now());
        if is_narrowed {
            turn.wake_in(POLL);
        }
        match gate {
            GateDecision::Open(_) if !self.attempts.is_ready(turn, &gated.pod.handle) => Ok(None),
            GateDecision::Open(_) => self.release(turn, gated).await.map(|()| None),
            GateDecision::ClosedUntil(time) => {
                turn.wake_at(time);
                Ok(Some((waiting, None)))
            }
            GateDecision::Overdue(cutoff) => Ok(Some((waiting, Some(cutoff)))),
        }
    }

    async fn release(&mut self, turn: &mut Turn<'_>, gated: &Gated) -> Result<(), ApiError> {
        let (leader, Gated { key, pod }) = (turn.leader, gated);
        let refusal = match leader.releaser().ungate(key, When::Due(leader.now())).await {
            Ok(Ungated::Done(waiting, cutoff)) => {
                info!(object = %key, "let go");
                if let Some(cutoff) = cutoff {
                    self.attempts.events.post(turn, gated.cut_off(cutoff, &waiting, Fate::LetGo)).await;
                }
                None
            }
            Ok(Ungated::NotGated | Ungated::StillWaiting) => None,
            Ok(Ungated::Denied(denial)) => Some(denial),
            Err(error) if error.is_passing() || error.is(StatusCode::CONFLICT) || error.is(StatusCode::NOT_FOUND) => {
                return Err(error);
            }
            Err(error) => Some(error.to_string()),
        };
        let wait = if refusal.is_some() { leader.config.repair.backoff } else { POLL };
        if let Some(refusal) = refusal {
            self.attempts
                .events
                .post(turn, gated.notice("ReleaseRefused", "", format!("It stays gated: {refusal}")))
                .await;
        }
        self.attempts.postpone(turn, &pod.handle, wait);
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
    fn unreleased(&self, turn: &Turn) -> Waiter {
        let is_overdue = steps::after(self.pod.created, turn.leader.config.affinity.wait_timeout) <= turn.leader.now();
        Waiter { dataset: self.awaited_dataset(&Waiting(Vec::new())), is_overdue }
    }

    fn awaited_dataset(&self, waiting: &Waiting) -> Key {
        let unready = waiting.0.iter().find_map(|awaited| match awaited {
            Awaited::Dataset(unready) => Some(&*unready.name),
            Awaited::Load(..) | Awaited::DeletedLoad(_) => None,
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
