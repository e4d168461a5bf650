//! Runs the rules in process, against objects that stand for a whole cluster.

use parking_lot::RwLock;
use serde_json::{Value, json};
use testbed::Admitted;
use testbed::objects::{cache_runtime, class, review, with};

use crate::admission::{self, Evaluation};
use crate::config::Config;
use crate::features;
use crate::features::node_labels::catalog::Catalog;
use crate::input::{manifests, objects};
use crate::model::edit::Edit;
use crate::model::index::Index;
use crate::model::index::table::Table;
use crate::model::kind::Key;
use crate::model::well_known;
use crate::rules::case::{RuleContext, Source};
use crate::rules::facts::{Facts, LiveReads, Trust};
use crate::rules::finding::Finding;

pub struct Fixture {
    config: Config,
    index: RwLock<Index>,
}

impl Fixture {
    pub fn new(cluster: &[Value], config: &Value) -> Self {
        let config = Config::from_value(config.clone()).unwrap();
        let cluster = manifests::from_text("the cluster", &json!(cluster).to_string()).unwrap();
        Self { index: objects::index(&cluster, &config).unwrap().into(), config }
    }

    /// Stores these objects over the present ones, as the watches would.
    pub fn apply(&self, objects: &[Value]) {
        let new = Self::new(objects, &json!({})).index.into_inner();
        let mut index = self.index.write();
        for table in Table::all() {
            new.table(table).for_each_name(&mut |namespace, name| {
                index.copy_from(&new, table, &Key::new(table.kind(), namespace, &name));
            });
        }
    }

    pub fn delete(&self, key: &Key) {
        self.index.write().set(key.kind, key, None);
    }

    pub fn stopping(self) -> Self {
        self.index.write().replica.is_stopping = true;
        self
    }

    pub fn with_leader(self) -> Self {
        self.index.write().replica.has_leader = true;
        self
    }

    /// Asks the rules something.
    pub fn decide<T>(&self, decide: impl FnOnce(&RuleContext) -> T) -> T {
        let live_reads = LiveReads::new(Trust::Complete);
        decide(&RuleContext {
            config: &self.config,
            facts: &Facts::new(&self.index, &live_reads),
            source: Source::Cluster,
        })
    }

    fn evaluate<T>(&self, review: &str, look: impl FnOnce(Evaluation) -> T) -> T {
        self.decide(|context| look(admission::evaluate(context, review.as_bytes()).unwrap()))
    }

    /// Returns the edits that creating the object would get.
    pub fn edits(&self, object: &Value) -> Vec<Edit> {
        self.evaluate(&review(object, None).to_string(), |evaluation| evaluation.verdict.edits)
    }

    pub fn reply(&self, review: &str) -> String {
        self.evaluate(review, |evaluation| String::from_utf8(evaluation.reply()).unwrap())
    }

    /// Answers a review, and applies the patch as the API server would.
    pub fn review(&self, review: &Value) -> Admitted {
        Admitted::read(review, &self.reply(&review.to_string()))
    }

    pub fn admit(&self, object: &Value) -> Admitted {
        self.review(&review(object, None))
    }

    pub fn with_index<T>(&self, look: impl FnOnce(&Index) -> T) -> T {
        look(&self.index.read())
    }

    /// Returns what `drift` would find.
    pub fn findings(&self) -> Vec<Finding> {
        let index = self.index.read();
        features::survey(&index, &Catalog::new(&index), &self.config, &[])
    }
}

/// Returns the class `capped`, and its runtime `demo` with this worker.
pub fn cache(worker: &Value) -> [Value; 2] {
    [class("capped", "2Gi"), with(cache_runtime("demo", worker), &json!({"metadata": {"uid": "runtime-uid"}}))]
}

pub fn patient(pod: Value, patience: &str) -> Value {
    with(pod, &json!({"metadata": {"annotations": {well_known::PATIENCE: patience}}}))
}
