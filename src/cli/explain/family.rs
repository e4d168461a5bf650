//! Finds the pods and Workloads that descend from an object through owner references.

use std::collections::{BTreeMap, HashMap, HashSet};

use kube::core::ObjectMeta;
use serde::Deserialize;

use super::explainer::Explainer;
use crate::cli::error::CommandError;
use crate::cli::reader::resource::Discovery;
use crate::model::index::query::Query;
use crate::model::kind::{self, Kind};

/// Kubernetes' own controllers make objects of no other groups than these.
const BUILT_IN: [&str; 2] = ["apps", "batch"];

/// An object in the namespace, of any kind.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Member {
    pub group: String,
    pub kind: String,
    pub name: String,
}

/// An object and all that it owns, however indirectly.
pub struct Family(HashSet<Member>);

#[derive(Default, Deserialize)]
struct WithMetadata {
    metadata: ObjectMeta,
}

pub fn metadata(text: &str) -> ObjectMeta {
    serde_json::from_str::<WithMetadata>(text).unwrap_or_default().metadata
}

pub fn owners(object: &ObjectMeta) -> impl Iterator<Item = Member> {
    object.owner_references.iter().flatten().map(|owner| Member {
        group: kind::group_of(&owner.api_version).into(),
        kind: owner.kind.clone(),
        name: owner.name.clone(),
    })
}

impl Member {
    pub fn new(group: &str, kind: &str, object: &ObjectMeta) -> Self {
        Self { group: group.into(), kind: kind.into(), name: object.name.clone().unwrap_or_default() }
    }
}

impl Family {
    /// Works up from the namespace's pods, and lists each kind that is met on the way, once.
    pub async fn find(
        Explainer { reader, namespace, .. }: &Explainer<'_>,
        roots: Vec<Member>,
    ) -> Result<Self, CommandError> {
        let mut children = HashMap::<Member, Vec<Member>>::new();
        let add_pod = |text: &str| add(&mut children, "", Kind::Pod.name(), &metadata(text));
        reader.texts(&Query::new(Kind::Pod.into()).within(namespace), add_pod).await?;

        let discovery = Discovery::run(reader).await?;
        let kind_of = |member: &Member| (member.group.clone(), member.kind.clone());
        let mut listed: HashSet<_> =
            roots.iter().map(kind_of).chain([(String::new(), Kind::Pod.name().into())]).collect();
        let is_built_in = |member: &Member| BUILT_IN.contains(&member.group.as_str());
        let may_descend = |owner: &&Member| is_built_in(owner) || !roots.iter().all(is_built_in);
        while let Some((group, kind)) = children.keys().filter(may_descend).map(kind_of).find(|it| !listed.contains(it))
        {
            if let Some(resource) = discovery.find(&group, &kind) {
                for object in resource.list(reader, namespace).await? {
                    add(&mut children, &group, &kind, &object);
                }
            }
            listed.insert((group, kind));
        }

        let mut members = HashSet::new();
        let mut unvisited = roots;
        while let Some(member) = unvisited.pop() {
            unvisited.extend(children.remove(&member).unwrap_or_default());
            members.insert(member);
        }
        Ok(Self(members))
    }

    /// Returns the JSON of the family's pods or Workloads, in order of name.
    pub async fn texts(&self, explainer: &Explainer<'_>, kind: Kind) -> Result<Vec<String>, CommandError> {
        let mut texts = BTreeMap::new();
        let keep = |text: &str| {
            let object = metadata(text);
            let itself = Member::new(kind.group(), kind.name(), &object);
            if self.0.contains(&itself) || owners(&object).any(|owner| self.0.contains(&owner)) {
                texts.insert(itself.name, text.to_owned());
            }
        };
        explainer.reader.texts(&Query::new(kind.into()).within(explainer.namespace), keep).await?;
        Ok(texts.into_values().collect())
    }

    /// Returns a family that is just these members.
    pub fn only(members: impl IntoIterator<Item = Member>) -> Self {
        Self(members.into_iter().collect())
    }
}

fn add(children: &mut HashMap<Member, Vec<Member>>, group: &str, kind: &str, object: &ObjectMeta) {
    for owner in owners(object) {
        children.entry(owner).or_default().push(Member::new(group, kind, object));
    }
}
