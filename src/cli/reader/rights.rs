//! What a user's rights have kept from a command, and how far that makes its answer a guess.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::features::affinity::waiting::Waiting;
use crate::model::kind::Kind;
use crate::model::text::message;
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;

#[derive(Default)]
pub struct MissingRights {
    kinds: RefCell<BTreeSet<Kind>>,
    /// The resources that were refused, by verb and namespace. An empty namespace is the whole cluster.
    resources: RefCell<BTreeMap<(&'static str, String), BTreeSet<String>>>,
}

impl MissingRights {
    /// Notes that the objects of a kind are out of sight.
    pub fn add_kind(&self, verb: &'static str, kind: Kind, namespace: &str) {
        self.kinds.borrow_mut().insert(kind);
        self.add(verb, kind.plural(), kind.group(), namespace);
    }

    pub fn add(&self, verb: &'static str, plural: &str, group: &str, namespace: &str) {
        let resource = if group.is_empty() { plural.into() } else { format!("{plural}.{group}") };
        self.resources.borrow_mut().entry((verb, namespace.into())).or_default().insert(resource);
    }

    pub fn hides(&self, kind: Kind) -> bool {
        self.kinds.borrow().contains(&kind)
    }

    pub fn hides_any(&self, is_meant: impl Fn(Kind) -> bool) -> bool {
        self.kinds.borrow().iter().copied().any(is_meant)
    }

    /// Tones down a note that rests on something which could not be read.
    pub fn qualify(&self, note: &mut Note) {
        let is_doubtful = match note.reason {
            Reason::ClassMissing => self.hides(Kind::Class),
            Reason::RuntimeMissing => self.hides_any(|kind| matches!(kind, Kind::Runtime(_))),
            Reason::DatasetMissing | Reason::DatasetAwaited | Reason::DatasetUnknown => {
                self.hides_any(|kind| matches!(kind, Kind::Dataset | Kind::Claim))
            }
            Reason::Gated | Reason::Deactivated | Reason::CannotWait => {
                self.hides_any(|kind| matches!(kind, Kind::Dataset | Kind::DataLoad))
            }
            Reason::EditForecast => self.hides_any(|kind| kind.is_fluids() || kind.is_workload() || kind == Kind::Pod),
            _ => false,
        };
        if is_doubtful {
            note.message = message!("{} (a guess, since you may not read all that it rests on)", note.message);
        }
    }

    /// Lists the rights that were missing, if any were.
    pub fn in_words(&self) -> Option<String> {
        let rights = self.resources.borrow();
        let words = rights.iter().map(|((verb, namespace), resources)| {
            let scope = if namespace.is_empty() { "across the cluster".into() } else { format!("in {namespace}") };
            format!("{verb} {} {scope}", resources.iter().cloned().collect::<Vec<_>>().join(", "))
        });
        (!rights.is_empty()).then(|| words.collect::<Vec<_>>().join("; "))
    }
}

/// How much a command knows of what the webhook knew.
#[derive(Clone, Copy)]
pub struct Knowledge<'a> {
    /// The configuration was given or read, and is not just the defaults.
    pub has_config: bool,
    pub missing_rights: &'a MissingRights,
}

impl Knowledge<'_> {
    /// Returns whether it is enough to call a term wrong.
    pub fn is_certain(self) -> bool {
        let shapes_terms = |kind| matches!(kind, Kind::Claim | Kind::Dataset | Kind::Runtime(_));
        self.has_config && !self.missing_rights.hides_any(shapes_terms)
    }

    /// Describes a wait, which is a guess if its DataLoads or Datasets may not be read.
    pub fn describe(self, waiting: &Waiting) -> String {
        let mut note = Note::new(Reason::Gated, message!("{waiting}"));
        self.missing_rights.qualify(&mut note);
        note.message.into()
    }
}
