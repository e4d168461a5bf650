//! The pods that might be each gang's originator, kept in order so that no lookup walks a gang.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::pod::Pod;
use crate::model::gang::{Membership, Part};
use crate::model::kind::{Key, Kind};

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

/// A pod of a gang, with its name. They sort by application, rank and name.
#[derive(Clone, Debug)]
pub struct GangPod {
    pub name: Arc<str>,
    pub pod: Arc<Pod>,
}

impl GangPod {
    fn application(&self) -> &str {
        self.pod.gang.as_ref().map_or("", |gang| &gang.application)
    }

    /// Makes a stand-in that sorts before every pod of an application.
    fn before_all(application: &str) -> Self {
        let gang = Membership { application: application.into(), part: Part::Driver };
        Self { name: "".into(), pod: Pod { created_second: i64::MIN, gang: Some(gang), ..Pod::default() }.into() }
    }
}

impl Ord for GangPod {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.application(), self.pod.rank(), &self.name).cmp(&(other.application(), other.pod.rank(), &other.name))
    }
}

impl PartialOrd for GangPod {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for GangPod {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for GangPod {}

/// A gang's two best candidates. The second matters only if it ties with the first.
#[derive(Clone, Debug, Default)]
pub struct Candidates {
    pub first: Option<GangPod>,
    pub second: Option<GangPod>,
}

impl Candidates {
    pub fn iter(&self) -> impl Iterator<Item = &GangPod> {
        self.first.iter().chain(&self.second)
    }

    /// Takes in one more candidate. It replaces one of the same name.
    pub fn offer(&mut self, candidate: GangPod) {
        let others = [self.first.take(), self.second.take()].into_iter().flatten();
        let mut all: BTreeSet<_> = others.filter(|other| other.name != candidate.name).collect();
        all.insert(candidate);
        self.first = all.pop_first();
        self.second = all.pop_first();
    }

    /// Returns whether two readings of a gang would lead to the same choice.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let same = |(own, other): (&GangPod, &GangPod)| own.name == other.name && own.pod.stands_as(&other.pod);
        self.iter().count() == other.iter().count() && self.iter().zip(other.iter()).all(same)
    }
}

/// The best candidates of each gang in one namespace, by application.
pub type CandidatesByGang = HashMap<String, Candidates>;

/// Every gang's candidates and orphans, by namespace.
#[derive(Default)]
pub struct Gangs {
    candidates: BTreeMap<String, BTreeSet<GangPod>>,
    orphans: BTreeMap<String, BTreeSet<GangPod>>,
}

fn members<'a>(pods: &'a BTreeMap<String, BTreeSet<GangPod>>, gang: &'a GangId) -> impl Iterator<Item = &'a GangPod> {
    let from_first =
        pods.get(&gang.namespace).into_iter().flat_map(|pods| pods.range(GangPod::before_all(&gang.application)..));
    from_first.take_while(|pod| pod.application() == gang.application)
}

impl Gangs {
    pub fn candidates(&self, gang: &GangId) -> Candidates {
        let mut best = members(&self.candidates, gang).cloned();
        Candidates { first: best.next(), second: best.next() }
    }

    /// Returns a gang's placeholders that lack their owner.
    pub fn orphans(&self, gang: &GangId) -> Vec<Key> {
        members(&self.orphans, gang).map(|orphan| Key::new(Kind::Pod, &gang.namespace, &orphan.name)).collect()
    }

    /// Returns every placeholder that lacks its owner, by gang and then by age.
    pub fn all_orphans(&self) -> Vec<Key> {
        let keys = self
            .orphans
            .iter()
            .flat_map(|(namespace, orphans)| orphans.iter().map(|orphan| Key::new(Kind::Pod, namespace, &orphan.name)));
        keys.collect()
    }

    pub fn insert(&mut self, namespace: &str, member: GangPod) {
        self.side_of(&member.pod).entry(namespace.into()).or_default().replace(member);
    }

    pub fn remove(&mut self, namespace: &str, member: &GangPod) {
        let side = self.side_of(&member.pod);
        if side.get_mut(namespace).is_some_and(|pods| pods.remove(member) && pods.is_empty()) {
            side.remove(namespace);
        }
    }

    fn side_of(&mut self, pod: &Pod) -> &mut BTreeMap<String, BTreeSet<GangPod>> {
        if pod.orphan_of().is_some() { &mut self.orphans } else { &mut self.candidates }
    }
}
