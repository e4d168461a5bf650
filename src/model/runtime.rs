//! What is kept of Fluid's runtimes and of CacheRuntimeClasses.

use std::{borrow::Cow, fmt};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    component::Role,
    json::{self, Map, Text, Unreadable},
    kind::Kind,
    names::{is_label_key, is_label_value},
    resources::{Declared, declared},
    tiers::{TieredStore, Tiers},
    view::{Match, Meta, NodeAffinity, Object, Requirements},
};

/// One requirement on a node's labels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expression {
    pub key: String,
    operator: Cow<'static, str>,
    values: Vec<String>,
    /// Whether the API server takes it in a pod. Fluid's CRDs check none of this.
    pub is_valid: bool,
}

impl Expression {
    fn new(key: String, operator: Cow<'static, str>, values: Vec<String>) -> Self {
        let arity = match (&*operator, &*values) {
            ("In" | "NotIn", [_, ..]) | ("Exists" | "DoesNotExist", []) => true,
            ("Gt" | "Lt", [bound]) => bound.parse::<i64>().is_ok(),
            _ => false,
        };
        let is_valid = arity && is_label_key(&key) && values.iter().all(|value| is_label_value(value));
        Self { key, operator, values, is_valid }
    }

    pub fn equals(key: String, value: &str) -> Self {
        Self::new(key, "In".into(), vec![value.into()])
    }

    pub fn absent(key: &str) -> Self {
        Self::new(key.into(), "DoesNotExist".into(), Vec::new())
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"key":"#);
        json::write_string(out, &self.key);
        out.extend_from_slice(br#","operator":"#);
        json::write_string(out, &self.operator);
        if !self.values.is_empty() {
            out.extend_from_slice(br#","values":"#);
            json::write_list(out, &self.values, |out, value| json::write_string(out, value));
        }
        out.push(b'}');
    }

    pub fn is(&self, other: &Match) -> bool {
        other.key == *self.key
            && other.operator == *self.operator
            && other.values.iter().map(|value| &**value).eq(&self.values)
    }
}

/// In the grammar of `kubectl -l`, so that it can be pasted into `kubectl get nodes`.
impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match (&*self.operator, &*self.values) {
            ("In", [value]) => write!(f, "{key}={value}"),
            ("Exists", _) => write!(f, "{key}"),
            ("DoesNotExist", _) => write!(f, "!{key}"),
            ("Gt", [bound]) => write!(f, "{key}>{bound}"),
            ("Lt", [bound]) => write!(f, "{key}<{bound}"),
            (operator, values) => write!(f, "{key} {} ({})", operator.to_lowercase(), values.join(",")),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Runtime {
    pub uid: String,
    /// From its owner reference, for when the Dataset is already gone.
    pub dataset_uid: String,
    pub deleting: bool,
    pub ignored: bool,
    /// Where its FUSE client may run.
    pub fuse_selector: Vec<Expression>,
    /// The distinct expressions in the required terms of `status.cacheAffinity`.
    pub cache_affinity: Vec<Expression>,
    /// Set for a CacheRuntime.
    pub cache: Option<Box<CacheSpec>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CacheSpec {
    pub class: String,
    components: [ComponentSpec; 3],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ComponentSpec {
    pub disabled: bool,
    pub resources: Declared,
    pub tiers: Result<Tiers, String>,
}

impl CacheSpec {
    pub fn component(&self, role: Role) -> &ComponentSpec {
        &self.components[role as usize]
    }
}

#[derive(Deserialize)]
struct Source<S, T> {
    spec: Option<S>,
    status: Option<T>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Status<'a> {
    cache_affinity: Option<NodeAffinity<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Placement<'a> {
    fuse: Option<Placed<'a>>,
    client: Option<Placed<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Placed<'a> {
    node_selector: Map<'a, Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PerRole<T> {
    runtime_class_name: Option<String>,
    master: Option<T>,
    worker: Option<T>,
    client: Option<T>,
}

impl<T> PerRole<T> {
    fn split(this: Option<Self>) -> (String, [Option<T>; 3]) {
        match this {
            Some(all) => (all.runtime_class_name.unwrap_or_default(), [all.master, all.worker, all.client]),
            None => (String::new(), [None, None, None]),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct ComponentSource<'a> {
    disabled: Option<bool>,
    resources: Option<Requirements<'a>>,
    tiered_store: Option<TieredStore<'a>>,
}

impl Runtime {
    pub fn project(kind: Kind, meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let is_cache = kind == Kind::CacheRuntime;
        let source: Source<Placement, Status> = json::parse(text)?;
        let fuse = source.spec.and_then(|spec| if is_cache { spec.client } else { spec.fuse }).unwrap_or_default();
        let affinity = source.status.and_then(|status| status.cache_affinity).unwrap_or_default();
        let mut cache_affinity: Vec<Expression> = Vec::new();
        for found in affinity.required_terms().flat_map(|term| term.match_expressions.iter()) {
            if !cache_affinity.iter().any(|known| known.is(found)) {
                let values = found.values.iter().map(ToString::to_string).collect();
                cache_affinity.push(Expression::new(found.key.to_string(), found.operator.to_string().into(), values));
            }
        }
        let dataset = meta.owner_references.iter().find(|owner| owner.kind == *"Dataset");
        Ok(Self {
            uid: meta.uid.to_string(),
            dataset_uid: dataset.map(|owner| owner.uid.to_string()).unwrap_or_default(),
            deleting: meta.deleting(),
            ignored: meta.ignored(),
            fuse_selector: fuse
                .node_selector
                .iter()
                .map(|(key, value)| Expression::equals(key.into(), value))
                .collect(),
            cache_affinity,
            cache: is_cache.then(|| cache_spec(text)).transpose()?,
        })
    }
}

fn cache_spec(text: &str) -> Result<Box<CacheSpec>, Unreadable> {
    let source: Source<PerRole<ComponentSource>, &RawValue> = json::parse(text)?;
    let (class, mut sources) = PerRole::split(source.spec);
    let components = Role::ALL.map(|role| {
        let source = sources[role as usize].take().unwrap_or_default();
        let store = source.tiered_store.filter(|_| role != Role::Master).unwrap_or_default();
        ComponentSpec {
            disabled: source.disabled == Some(true),
            resources: declared(source.resources.as_ref()),
            tiers: Tiers::read(&store),
        }
    });
    Ok(Box::new(CacheSpec { class, components }))
}

#[derive(Debug, PartialEq, Eq)]
pub struct Class([Option<ClassTemplate>; 3]);

/// The first container of a component's template.
#[derive(Debug, PartialEq, Eq)]
pub struct ClassTemplate {
    pub container: String,
    pub resources: Declared,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct ClassSource<'a> {
    topology: Option<PerRole<Topology<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Topology<'a> {
    template: Option<Object<'a>>,
}

impl Class {
    pub fn project(text: &str) -> Result<Self, Unreadable> {
        let (_, components) = PerRole::split(json::parse::<ClassSource>(text)?.topology);
        Ok(Self(components.map(|component| {
            let spec = component?.template.and_then(|template| template.spec).unwrap_or_default();
            let first = spec.containers.first();
            Some(ClassTemplate {
                container: first.map(|container| container.name.to_string()).unwrap_or_default(),
                resources: declared(first.and_then(|container| container.resources.as_ref())),
            })
        })))
    }

    pub fn template(&self, role: Role) -> Option<&ClassTemplate> {
        self.0[role as usize].as_ref()
    }
}
