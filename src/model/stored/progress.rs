//! How far an object's repair has got. It is kept on the object, so that it outlives a leader.

use crate::json;
use get_size2::GetSize;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::view::Meta;
use crate::model::text::{self, MAX_CAUSE_BYTES};
use crate::model::well_known;

/// A repair is held after this many attempts at one desired state.
pub const MAX_ATTEMPTS: u32 = 3;
/// A longer annotation was not written by penstock.
const MAX_BYTES: usize = 2048;

/// The value of the annotation `penstock.dev/repair`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, GetSize)]
pub struct Progress {
    /// A hash of the desired state that the attempts are for.
    pub revision: String,
    #[serde(flatten)]
    pub phase: Phase,
    /// The attempts so far, including one that is under way.
    pub attempts: u32,
    /// Each phase says what this time is.
    #[get_size(ignore)]
    pub until: Timestamp,
}

/// The state of one repair.
///
/// ```text
/// in place:   Resizing -> Paused -> Settling (only if it lowered a value) -> Converged
///                '-> NeedsRestart, or Infeasible
/// a restart:  Rolling -> Converged
/// ```
///
/// Any attempt can end as `Failed`. A node or a placeholder is repaired by one patch, and so starts as `Converged`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, GetSize)]
#[serde(tag = "phase")]
pub enum Phase {
    /// The running pods are being resized, and the template is unchanged. The kubelet has until `until`.
    Resizing,
    /// The template is written, and its rollout is paused until the resized pods are labelled as having it.
    Paused(Pause),
    /// The pods have a lowered value, and must show that they stay ready with it. `until` is the earliest they can.
    Settling,
    /// The template is written, and the controller is replacing the pods. `until` is its first deadline.
    Rolling,
    /// The object reached its desired state, at `until`.
    Converged,
    /// The attempt was refused or reverted, or it stalled. The next is due at `until`.
    Failed,
    /// The API server will not resize or relabel the pods, so only a restart can repair them.
    NeedsRestart { cause: String },
    /// A kubelet, a quota or a policy would not give a pod the size. It might refuse a new pod too.
    /// The resize is tried again at `until`.
    Infeasible { cause: String },
}

impl Phase {
    pub fn needs_restart(cause: &str) -> Self {
        Self::NeedsRestart { cause: text::abbreviate(cause, MAX_CAUSE_BYTES) }
    }

    pub fn infeasible(cause: &str) -> Self {
        Self::Infeasible { cause: text::abbreviate(cause, MAX_CAUSE_BYTES) }
    }
}

/// What is needed to end a pause without replacing a pod.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, GetSize)]
pub struct Pause {
    /// The revision hash that the resized pods still have.
    pub from: String,
    /// A hash of the template without its resources. If it changes, someone wants a real rollout.
    pub template: String,
    /// The workload's `spec.updateStrategy` from before the pause.
    #[get_size(size_fn = json::printed_length)]
    pub strategy: Option<Value>,
}

/// The annotation as release 0.1.0 stored it, whose `phase` did not tell a resize or a pause.
#[derive(Deserialize)]
struct Earlier {
    revision: String,
    phase: String,
    attempts: u32,
    until: Timestamp,
    resize: Option<EarlierResize>,
    hold: Option<Pause>,
}

#[derive(Deserialize)]
struct EarlierResize {
    state: String,
    #[serde(default)]
    cause: String,
}

impl Earlier {
    /// Returns `None` if it means the same today.
    fn migrate(self) -> Option<Progress> {
        let Self { revision, mut attempts, mut until, .. } = self;
        let phase = match (self.hold, self.resize, &*self.phase) {
            (Some(pause), ..) => Phase::Paused(pause),
            (_, Some(EarlierResize { state, cause }), _) if state == "Refused" => Phase::NeedsRestart { cause },
            (_, Some(EarlierResize { state, cause }), _) if state == "Infeasible" => Phase::Infeasible { cause },
            (_, Some(_), _) => {
                attempts = attempts.max(1);
                Phase::Resizing
            }
            (.., "Patched") => Phase::Rolling,
            // Nothing had been written, and the next attempt was due.
            (.., "Detected") => {
                until = Timestamp::UNIX_EPOCH;
                Phase::Failed
            }
            _ => return None,
        };
        Some(Progress { revision, phase, attempts, until })
    }
}

impl Progress {
    /// Reads an object's progress. During a pause it has a second copy, since removing the first is how an operator
    /// asks for another try, and the pause must end all the same.
    pub fn from_annotation(meta: &Meta) -> Option<Self> {
        let read = |key| Self::parse(&meta.annotation(key)?);
        read(well_known::PAUSE).filter(|progress| progress.pause().is_some()).or_else(|| read(well_known::REPAIR))
    }

    /// Tenants can write the annotation, so a malformed one counts as absent.
    fn parse(text: &str) -> Option<Self> {
        let earlier: Earlier = serde_json::from_str(Some(text).filter(|text| text.len() <= MAX_BYTES)?).ok()?;
        earlier.migrate().or_else(|| serde_json::from_str(text).ok())
    }

    pub fn to_annotation(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Returns the same attempt in another phase.
    pub fn then(&self, phase: Phase, until: Timestamp) -> Self {
        Self { revision: self.revision.clone(), phase, attempts: self.attempts, until }
    }

    /// Names this one attempt of a workload. The revision of each pod's resize for it begins with the name.
    pub fn attempt_name(&self) -> String {
        text::fingerprint(&format!("{} {} {}", self.revision, self.attempts, self.until))
    }

    pub fn pause(&self) -> Option<&Pause> {
        if let Phase::Paused(pause) = &self.phase { Some(pause) } else { None }
    }

    /// Returns whether every attempt at this desired state has been used up.
    pub fn is_held_at(&self, revision: &str) -> bool {
        self.revision == revision && self.phase == Phase::Failed && self.attempts >= MAX_ATTEMPTS
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json;

    fn read(annotations: &Value) -> Option<Progress> {
        Progress::from_annotation(&json::parse(&json!({"annotations": annotations}).to_string()).unwrap())
    }

    fn stored(fields: &str) -> String {
        format!(r#"{{"revision":"85944171f73967e8",{fields},"until":"2026-01-01T00:02:00Z"}}"#)
    }

    const PAUSED: &str =
        r#""phase":"Paused","from":"a-1","template":"t","strategy":{"type":"RollingUpdate"},"attempts":1"#;

    #[test]
    fn the_stored_format_is_stable() {
        for fields in [
            r#""phase":"Resizing","attempts":1"#,
            PAUSED,
            r#""phase":"Settling","attempts":1"#,
            r#""phase":"Rolling","attempts":2"#,
            r#""phase":"Converged","attempts":2"#,
            r#""phase":"Failed","attempts":3"#,
            r#""phase":"NeedsRestart","cause":"no","attempts":0"#,
            r#""phase":"Infeasible","cause":"no room","attempts":0"#,
        ] {
            assert_eq!(read(&json!({well_known::REPAIR: stored(fields)})).unwrap().to_annotation(), stored(fields));
        }
    }

    #[test]
    fn what_an_earlier_release_stored_opens_as_the_phase_that_it_was_in() {
        let hold = r#""hold":{"from":"a-1","template":"t","strategy":{"type":"RollingUpdate"}}"#;
        for (earlier, now) in [
            (r#""phase":"Patched","attempts":1"#.to_owned(), r#""phase":"Rolling","attempts":1"#),
            (
                r#""phase":"Detected","attempts":0,"resize":{"state":"Started"}"#.into(),
                r#""phase":"Resizing","attempts":1"#,
            ),
            (
                r#""phase":"Detected","attempts":0,"resize":{"state":"Refused","cause":"no"}"#.into(),
                r#""phase":"NeedsRestart","cause":"no","attempts":0"#,
            ),
            (
                r#""phase":"Detected","attempts":1,"resize":{"state":"Infeasible"}"#.into(),
                r#""phase":"Infeasible","cause":"","attempts":1"#,
            ),
            (format!(r#""phase":"Converged","attempts":1,{hold}"#), PAUSED),
        ] {
            assert_eq!(read(&json!({well_known::REPAIR: stored(&earlier)})).unwrap().to_annotation(), stored(now));
        }
        let due = read(&json!({well_known::REPAIR: stored(r#""phase":"Detected","attempts":2"#)})).unwrap();
        assert_eq!((due.phase, due.attempts, due.until), (Phase::Failed, 2, Timestamp::UNIX_EPOCH));
    }

    #[test]
    fn a_pause_is_read_whatever_has_become_of_the_repair_annotation() {
        for repair in [json!(null), json!("edited"), json!(stored(r#""phase":"Converged","attempts":1"#))] {
            assert!(
                read(&json!({well_known::PAUSE: stored(PAUSED), well_known::REPAIR: repair}))
                    .unwrap()
                    .pause()
                    .is_some()
            );
        }
    }

    #[test]
    fn a_malformed_annotation_is_absent() {
        let odd = [stored(r#""phase":"Failed","attempts":-1"#), stored(r#""phase":"Draining","attempts":1"#)];
        for text in ["", "held", "{}", &odd[0], &odd[1]] {
            assert_eq!(read(&json!({well_known::REPAIR: text})), None, "{text}");
        }
    }
}
