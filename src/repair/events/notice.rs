//! One thing to tell.

use jiff::Timestamp;
use prometheus::IntCounter;

use crate::model::{kind::Key, text};

/// An Event before it is written.
#[derive(Clone)]
pub struct Notice {
    /// The name comes from the occasion, so that neither a later pass nor another leader can post it twice.
    pub name: String,
    pub about: Key,
    pub uid: String,
    pub reason: &'static str,
    pub message: String,
    /// This is when it happened, if not now. A later time under the same name is a repeat.
    pub time: Option<Timestamp>,
    /// This is increased once for each time that it happens, across all replicas.
    pub counter: Option<IntCounter>,
}

impl Notice {
    /// `occasion` tells this from others with the same object and reason.
    pub fn new(about: &Key, uid: &str, reason: &'static str, occasion: &str, message: String) -> Self {
        let stem = about.name[..about.name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
        let name = format!("{stem}.{}", text::fingerprint(&format!("{uid} {reason} {occasion}")));
        Self { name, about: about.clone(), uid: uid.into(), reason, message, time: None, counter: None }
    }

    /// Makes this the notice of a whole gang, whichever of its placeholders it is shown on.
    pub fn for_gang(self, application: &str, occasion: &str) -> Self {
        Self {
            name: format!("gang.{}", text::fingerprint(&format!("{application} {} {occasion}", self.reason))),
            ..self
        }
    }

    /// Events about objects that have no namespace go in the default one.
    pub fn namespace(&self) -> &str {
        if self.about.namespace.is_empty() { "default" } else { &self.about.namespace }
    }

    pub fn is_good_news(&self) -> bool {
        matches!(self.reason, "Repaired" | "RepairWaiting")
    }
}
