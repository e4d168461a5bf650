//! What every part of an explanation works from.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::queue::{self, WorkloadStatus};
use crate::cli::error::CommandError;
use crate::cli::reader::Reader;
use crate::cli::reader::rights::Knowledge;
use crate::json;
use crate::json::view::{Meta, Object, Spec};
use crate::model::index::query::Query;
use crate::model::index::record::Stored;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::node_facts::NodeFacts;

pub struct Explainer<'a> {
    pub reader: &'a Reader,
    pub knowledge: Knowledge<'a>,
    pub namespace: &'a str,
    /// The nodes are in order of name. There are none if they may not be listed.
    pub nodes: Option<Vec<NodeFacts>>,
}

impl<'a> Explainer<'a> {
    /// Reads the nodes, which the reader's decisions then see too.
    pub async fn new(reader: &'a Reader, namespace: &'a str, has_config: bool) -> Result<Self, CommandError> {
        let mut nodes = BTreeMap::new();
        let keep = |text: &str| {
            let Some((stored, view)) = Stored::read(text).ok().zip(json::parse(text).ok()) else { return };
            let node = NodeFacts::from_node(&stored.meta, &view);
            let exclude = &reader.config.repair.exclude_node_selector;
            let record = stored.project(Kind::Node.into(), exclude).ok().flatten();
            reader.listed.write().set(Kind::Node, &Key::new(Kind::Node, "", node.name()), record);
            nodes.insert(node.name().to_owned(), node);
        };
        let is_allowed = reader.texts(&Query::new(Kind::Node.into()), keep).await?;
        let knowledge = Knowledge { has_config, missing_rights: &reader.missing_rights };
        Ok(Self { reader, knowledge, namespace, nodes: is_allowed.then(|| nodes.into_values().collect()) })
    }

    /// Calls `each` with each pod that a query selects. One may come twice. Returns whether that was allowed.
    pub async fn each_pod(&self, query: &Query, mut each: impl FnMut(&Meta, &Spec)) -> Result<bool, CommandError> {
        let parse = |text: &str| {
            if let Ok(Object { metadata: Some(meta), spec: Some(spec) }) = json::parse(text) {
                each(&meta, &spec);
            }
        };
        self.reader.texts(query, parse).await
    }

    pub async fn workload_status(&self, text: &str) -> Result<WorkloadStatus, CommandError> {
        self.reader.list_quota().await?;
        let workload = parse("a Workload", text)?;
        let now = Timestamp::now();
        self.reader.decide(|context| queue::status(self.knowledge, context, &workload, now)).await
    }
}

/// Reads an object's text. `title` names it in the error.
pub fn parse<'a, T: Deserialize<'a>>(title: &str, text: &'a str) -> Result<T, CommandError> {
    json::parse(text).map_err(|source| CommandError::Unreadable { title: title.into(), source })
}
