//! A node, apart from its metadata.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::values::{List, Map, Text};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct NodeView<'a> {
    pub spec: Option<NodeSpec<'a>>,
    pub status: Option<NodeStatus<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct NodeSpec<'a> {
    pub unschedulable: Option<bool>,
    pub taints: List<TaintView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct TaintView<'a> {
    pub key: Text<'a>,
    pub value: Text<'a>,
    pub effect: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct NodeStatus<'a> {
    pub allocatable: Map<'a, &'a RawValue>,
    pub conditions: List<NodeCondition<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct NodeCondition<'a> {
    pub r#type: Text<'a>,
    pub status: Text<'a>,
    pub last_transition_time: Option<Timestamp>,
}
