//! The pods that might be each gang's originator, kept in order so that no lookup walks a gang.

use std::{collections::BTreeMap, sync::Arc};

use super::pod::{Pod, Rank};

/// The name of one gang.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GangId {
    pub namespace: String,
    pub application: String,
}

impl GangId {
    pub fn new(namespace: &str, application: &str) -> Self {
        Self { namespace: namespace.into(), application: application.into() }
    }
}

/// A pod that might be its gang's originator.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub name: String,
    pub pod: Arc<Pod>,
}

/// A gang's two best candidates. The second matters only if it ties with the first.
#[derive(Clone, Debug, Default)]
pub struct Candidates {
    pub first: Option<Candidate>,
    pub second: Option<Candidate>,
}

impl Candidates {
    pub fn iter(&self) -> impl Iterator<Item = &Candidate> {
        self.first.iter().chain(&self.second)
    }

    /// Takes in one more candidate. It replaces one of the same name.
    pub fn offer(&mut self, candidate: Candidate) {
        let others = [self.first.take(), self.second.take()].into_iter().flatten();
        let mut all: Vec<_> = others.filter(|other| other.name != candidate.name).collect();
        all.push(candidate);
        all.sort_by(|left, right| (left.pod.rank(), &left.name).cmp(&(right.pod.rank(), &right.name)));
        let mut best = all.into_iter();
        (self.first, self.second) = (best.next(), best.next());
    }

    /// Returns whether two readings of a gang would lead to the same choice.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let same = |(own, other): (&Candidate, &Candidate)| own.name == other.name && own.pod.stands_as(&other.pod);
        self.iter().count() == other.iter().count() && self.iter().zip(other.iter()).all(same)
    }
}

/// One gang's candidates, in order of rank and name.
type Ranked = BTreeMap<(Rank, Box<str>), Arc<Pod>>;

/// The candidates of every gang.
#[derive(Clone, Default)]
pub struct Gangs(BTreeMap<GangId, Ranked>);

impl Gangs {
    pub fn candidates(&self, gang: &GangId) -> Candidates {
        let ranked = self.0.get(gang).into_iter().flatten();
        let mut best = ranked.map(|((_, name), pod)| Candidate { name: name.to_string(), pod: pod.clone() });
        Candidates { first: best.next(), second: best.next() }
    }

    /// Does nothing for a pod that is no candidate.
    pub fn insert(&mut self, namespace: &str, name: &str, pod: &Arc<Pod>) {
        if let Some(application) = pod.candidate_for() {
            let ranked = self.0.entry(GangId::new(namespace, application)).or_default();
            ranked.insert((pod.rank(), name.into()), pod.clone());
        }
    }

    pub fn remove(&mut self, namespace: &str, name: &str, pod: &Pod) {
        let Some(gang) = pod.candidate_for().map(|application| GangId::new(namespace, application)) else { return };
        let Some(ranked) = self.0.get_mut(&gang) else { return };
        ranked.remove(&(pod.rank(), name.into()));
        if ranked.is_empty() {
            self.0.remove(&gang);
        }
    }
}
