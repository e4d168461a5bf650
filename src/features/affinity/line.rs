//! Shares the room on cache nodes among the gated pods that want it: by priority, and then by age.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use jiff::Timestamp;

use super::nomination::{self, Candidate};
use crate::model::index::Index;
use crate::model::index::fuse_pods::FusePods;
use crate::model::kind::Key;
use crate::model::kubernetes::node_facts::NodeFacts;
use crate::model::kubernetes::totals::{self, Room};

/// A pod that wants room.
pub struct Applicant {
    pub key: Key,
    pub uid: Box<str>,
    pub priority: i32,
    pub created: Timestamp,
    pub requests: Room,
    pub fuse_pods: FusePods,
    pub candidates: Vec<Candidate>,
}

/// The least is the first in line.
type Rank = (Reverse<i32>, Timestamp, Key);

impl Applicant {
    fn rank(&self) -> Rank {
        (Reverse(self.priority), self.created, self.key.clone())
    }

    fn wants(&self, node: &str) -> bool {
        self.candidates.iter().any(|candidate| candidate.node.name() == node)
    }

    /// Returns whether the pod should take room on a node now. A better node whose pods are being listed may have some.
    fn would_take(&self, index: &Index, node: &str) -> bool {
        let Some(offered) = self.candidates.iter().find(|candidate| candidate.node.name() == node) else {
            return false;
        };
        let mut better = self.candidates.iter().filter(|other| other.score > offered.score);
        better.all(|other| index.node_requests.get(other.node.name()).is_some())
    }
}

#[derive(Default)]
pub struct Line {
    waiting: BTreeMap<Rank, Rc<Applicant>>,
    /// Each pod that waits or has a reservation, with the node of that reservation.
    pods: HashMap<Key, (Rc<Applicant>, Option<String>)>,
    /// The room that has been set aside on each node. It counts until the node's watch shows the pod.
    reserved: HashMap<String, Vec<Rc<Applicant>>>,
}

impl Line {
    /// Returns the node on which room has been set aside for a pod.
    pub fn reservation(&self, pod: &Key, uid: &str) -> Option<&str> {
        self.pods.get(pod).filter(|(applicant, _)| *applicant.uid == *uid)?.1.as_deref()
    }

    /// Returns the best node that has room now. Room that an earlier pod could use has been reserved for it already.
    pub fn choose<'c>(&self, index: &Index, pod: &'c Applicant) -> Option<&'c Candidate> {
        nomination::choose(&pod.candidates, &pod.requests, |node| self.taken(index, node, &pod.fuse_pods))
    }

    /// Sets room aside for a pod on a node or, given none, puts the pod in line.
    pub fn add(&mut self, pod: Rc<Applicant>, node: Option<&str>) {
        self.remove(&pod.key);
        match node {
            Some(node) => self.reserved.entry(node.into()).or_default().push(pod.clone()),
            None => _ = self.waiting.insert(pod.rank(), pod.clone()),
        }
        self.pods.insert(pod.key.clone(), (pod, node.map(Into::into)));
    }

    /// Forgets a pod. Returns the node on which it had a reservation.
    pub fn remove(&mut self, pod: &Key) -> Option<String> {
        let (applicant, node) = self.pods.remove(pod)?;
        self.waiting.remove(&applicant.rank());
        let node = node?;
        let mut others = self.reserved.remove(&node).unwrap_or_default();
        others.retain(|other| other.key != *pod);
        if !others.is_empty() {
            self.reserved.insert(node.clone(), others);
        }
        Some(node)
    }

    /// Hands a node's free room to the pods in line. Returns those that got some.
    pub fn offer(&mut self, index: &Index, node: &NodeFacts) -> Vec<Key> {
        let Some(mut taken) = self.taken(index, node.name(), &FusePods::default()) else { return Vec::new() };
        let mut winners = Vec::new();
        for pod in self.waiting.values().cloned().collect::<Vec<_>>() {
            // Most pods in line fail this test, which is the cheaper.
            if node.places_for(&pod.requests, &taken) == 0 || !pod.would_take(index, node.name()) {
                continue;
            }
            let with_fuse = self.taken(index, node.name(), &pod.fuse_pods).unwrap_or_default();
            // A better node may have room too, of which the loop has yet to hear.
            if node.places_for(&pod.requests, &with_fuse) > 0
                && let Some(best) = self.choose(index, &pod)
            {
                winners.push(pod.key.clone());
                self.add(pod.clone(), Some(best.node.name()));
                taken = self.taken(index, node.name(), &FusePods::default()).unwrap_or_default();
            }
        }
        winners
    }

    /// Returns the pods in line that could use a node.
    pub fn waiting_for(&self, node: &str) -> Vec<Key> {
        self.waiting.values().filter(|pod| pod.wants(node)).map(|pod| pod.key.clone()).collect()
    }

    /// Adds up a node's pods, its reservations, and the FUSE pods that those and one more pod have yet to bring.
    fn taken(&self, index: &Index, node: &str, fuse_pods: &FusePods) -> Option<Room> {
        let mut taken = index.node_requests.get(node)?.clone();
        let mut fuse_pods = fuse_pods.clone();
        for pod in self.reserved.get(node).into_iter().flatten() {
            fuse_pods.merge(&pod.fuse_pods);
            if index.node_pods.get(node, &pod.uid).is_none() {
                totals::add(&mut taken, &pod.requests);
            }
        }
        Some(fuse_pods.count_on(index, node, taken))
    }
}
