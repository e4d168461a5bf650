//! Lets a cache's pod go without the changes that a policy refuses. The loop finds out which those are, by trials:
//!
//! ```text
//! pods are missing -> try with every change -> try without one -> without two -> ... -> nothing helped: back off
//!                            |                        |                |
//!                            v                        '----------------+-> a pod is admitted: withhold those for a day
//!              a pod is admitted: no finding
//! ```

use std::time::Duration;

use jiff::Timestamp;

use super::need::CacheComponent;
use super::{jvm_flags, priority};
use crate::config::Config;
use crate::config::checks::HeadroomMode;
use crate::controller::timing;
use crate::model::edit::Edit;
use crate::model::index::workload::Workload;
use crate::model::stored::refusal::{self, PodChange, PodChanges, Refusal};
use crate::model::text::{self, message};
use crate::model::well_known;
use crate::rules::case::{CachePart, Case};
use crate::rules::reason::Reason;
use crate::rules::verdict::Verdict;

/// The changes that admission may make to the pods of one workload.
pub struct PossibleChanges {
    pub changes: PodChanges,
    /// A hash of the workload's template, and of the values that the changes set.
    pub revision: String,
}

impl PossibleChanges {
    pub fn new(config: &Config, cache: CacheComponent, workload: &Workload) -> Self {
        let template = workload.pod_spec();
        let mut values = Vec::new();
        if config.priority.enabled && priority::applies_to(cache.component) {
            values.push((PodChange::Priority, config.priority.class_name.clone()));
        }
        let need = cache.need_of_pod(config, &template);
        if let Some(need) = need.as_ref()
            && cache.runtime.cache().is_some()
            && config.sizes_caches()
        {
            values.push((PodChange::Sizing, need.sized_to.unwrap_or_default().to_string()));
        }
        if let Some(need) = need
            && config.headroom.mode == HeadroomMode::Enforce
        {
            values.extend(need.limit.map(|limit| (PodChange::Limit, limit.value.to_string())));
            if config.headroom.reserve {
                values.extend(need.request.map(|request| (PodChange::Request, request.value.to_string())));
            }
            if jvm_flags::needs_flags(&config.headroom, cache.runtime, cache.component.role) {
                values.push((PodChange::JvmFlags, String::new()));
            }
        }
        let hashed = serde_json::json!([workload.template_hash, template, values]).to_string();
        Self { revision: text::fingerprint(&hashed), changes: values.into_iter().map(|(change, _)| change).collect() }
    }
}

/// Decides about an object with `rules`. If it is a pod that must go without some changes, it is annotated with those,
/// so that the loop does not make them in place.
pub fn decide_without_refused(case: &Case, rules: impl Fn(&Case) -> Verdict) -> Verdict {
    let unrestricted = rules(case);
    let Some(part) = &case.cache_part else { return unrestricted };
    let Some(withheld) = refused_changes(case, part) else { return unrestricted };

    let cache_part = Some(CachePart { withheld: withheld.clone(), ..part.clone() });
    let mut verdict = rules(&Case { cache_part, ..*case });
    if verdict.edits != unrestricted.edits && refusal::withheld_from(case.subject.meta) != withheld {
        let edit = Edit::SetAnnotation { key: well_known::REFUSED, value: serde_json::json!(withheld).to_string() };
        let message = message!("goes without {}, since a changed pod was refused", refusal::in_words(&withheld));
        verdict.change(edit, Reason::AsWritten, message);
    }
    verdict
}

fn refused_changes(case: &Case, part: &CachePart) -> Option<PodChanges> {
    let (_, workload) = part.workload.as_ref()?;
    let refusal = workload.refusal.as_ref()?;
    let runtime = part.runtime.as_ref()?;
    let class = runtime.cache().and_then(|cache| case.context.facts.class(&cache.class));
    let cache = CacheComponent::at_admission(case, part, runtime, class.as_deref());
    let is_current = PossibleChanges::new(case.context.config, cache, workload).revision == refusal.revision;
    is_current.then(|| refusal.trial.as_ref().unwrap_or(&refusal.withheld).clone())
}

const FINDING_LIFETIME: Duration = Duration::from_hours(24);

pub struct Observed<'a> {
    pub stored: Option<&'a Refusal>,
    pub possible: &'a PossibleChanges,
    /// The controller has failed to create a pod, and no quota is known to refuse that pod as it is written.
    pub may_be_refused: bool,
    /// A pod has been created since the trials began. It went without these changes.
    pub new_pod: Option<PodChanges>,
    /// The last step, or the backoff, has had its time.
    pub is_due: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Rest,
    Try(Refusal),
    /// A pod without some changes was admitted straight after one with them was refused.
    Found(Refusal),
    /// The trials end with no finding, or a finding lapses. The workload keeps this.
    End(Option<Refusal>),
}

pub fn next_step(observed: &Observed, now: Timestamp) -> Action {
    let revision = observed.possible.revision.clone();
    let until = timing::after(now, FINDING_LIFETIME);
    let stored = match observed.stored {
        // Tenants can write the annotation, so a time that is too far ahead has expired too.
        Some(stored) if stored.until <= now || timing::after(until, FINDING_LIFETIME) < stored.until => {
            return Action::End(None);
        }
        Some(stored) if stored.revision != revision => return Action::End(None),
        Some(stored) => stored.clone(),
        None => Refusal { revision: revision.clone(), withheld: PodChanges::new(), until, trial: None },
    };
    if !observed.is_due {
        return Action::Rest;
    }
    let trials = trials(&stored.withheld, &observed.possible.changes);
    let Some(current) = &stored.trial else {
        if observed.may_be_refused && trials.len() > 1 {
            return Action::Try(Refusal { trial: trials.into_iter().next(), ..stored });
        }
        return Action::Rest;
    };
    let following = trials.into_iter().skip_while(|trial| trial != current).nth(1);
    match (&observed.new_pod, following) {
        (Some(withheld), _) if !withheld.is_subset(&stored.withheld) => {
            Action::Found(Refusal { revision, withheld: withheld.clone(), until, trial: None })
        }
        (None, Some(trial)) if observed.may_be_refused => Action::Try(Refusal { trial: Some(trial), ..stored }),
        _ if stored.withheld.is_empty() => Action::End(None),
        _ => Action::End(Some(Refusal { trial: None, ..stored })),
    }
}

/// Lists each set of changes that a pod could go without, the smallest first. All of them have `withheld`.
fn trials(withheld: &PodChanges, possible: &PodChanges) -> Vec<PodChanges> {
    let mut sets = vec![withheld.clone()];
    for change in possible.difference(withheld) {
        let with_it = |set: &PodChanges| set.iter().chain([change]).copied().collect::<PodChanges>();
        sets.extend(sets.iter().map(with_it).collect::<Vec<_>>());
    }
    sets.sort_by_key(|set| (set.len(), set.iter().copied().collect::<Vec<PodChange>>()));
    sets
}

#[cfg(test)]
mod tests {
    use PodChange::{JvmFlags, Limit, Priority};

    use super::*;

    const DAY: i64 = 86_400;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn possible() -> PossibleChanges {
        PossibleChanges { changes: [Limit, Priority, JvmFlags].into(), revision: "a".into() }
    }

    fn finding(withheld: &[PodChange], until: i64) -> Refusal {
        Refusal { revision: "a".into(), withheld: withheld.iter().copied().collect(), until: at(until), trial: None }
    }

    /// Runs the trials against a cluster that admits the pods for which `admits` holds. Returns how they end.
    fn search(mut stored: Option<Refusal>, admits: impl Fn(&PodChanges) -> bool) -> Action {
        let possible = possible();
        loop {
            let new_pod = stored.as_ref().and_then(|stored| stored.trial.clone()).filter(&admits);
            let observed =
                Observed { stored: stored.as_ref(), possible: &possible, may_be_refused: true, new_pod, is_due: true };
            match next_step(&observed, at(0)) {
                Action::Try(trial) => stored = Some(trial),
                end => return end,
            }
        }
    }

    #[test]
    fn only_the_changes_that_are_refused_are_withheld() {
        for refused in [&[Limit][..], &[JvmFlags], &[Priority, JvmFlags], &[Limit, Priority, JvmFlags]] {
            let end = search(None, |withheld| refused.iter().all(|change| withheld.contains(change)));
            assert_eq!(end, Action::Found(finding(refused, DAY)));
        }
        let widened = search(Some(finding(&[Limit], 60)), |withheld| withheld.contains(&Priority));
        assert_eq!(widened, Action::Found(finding(&[Limit, Priority], DAY)));
    }

    #[test]
    fn a_refusal_that_has_ended_or_that_no_change_causes_leaves_no_finding() {
        assert_eq!(search(None, |_| true), Action::End(None));
        assert_eq!(search(None, |_| false), Action::End(None));
        assert_eq!(search(Some(finding(&[Limit], 60)), |_| false), Action::End(Some(finding(&[Limit], 60))));
    }

    #[test]
    fn a_finding_lasts_a_day_or_until_the_template_or_the_changes_differ() {
        let possible = possible();
        for (stored, action) in [
            (finding(&[Limit], DAY), Action::Rest),
            (finding(&[Limit], 0), Action::End(None)),
            (finding(&[Limit], 30 * DAY), Action::End(None)),
            (Refusal { revision: "b".into(), ..finding(&[Limit], DAY) }, Action::End(None)),
        ] {
            let observed = Observed {
                stored: Some(&stored),
                possible: &possible,
                may_be_refused: false,
                new_pod: None,
                is_due: true,
            };
            assert_eq!(next_step(&observed, at(0)), action);
        }
    }
}
