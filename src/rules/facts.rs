//! The rules' window on the cluster.
//!
//! A lookup never waits. When the cache cannot answer, the lookup returns nothing and leaves a
//! [`Question`]; the caller reads the answers live and evaluates again. So the rules stay
//! synchronous, and independent reads go out together.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, HashMap},
    fmt,
};

use parking_lot::RwLock;

use crate::model::{
    index::{Candidates, Index},
    kind::{Key, Kind},
    names,
    record::{Projection, Record},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Question {
    Object(Key),
    /// The pods that might be this application's originator.
    Gang {
        namespace: String,
        application: String,
    },
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(key) => key.fmt(f),
            Self::Gang { namespace, application } => write!(f, "the pods of application {namespace}/{application}"),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Answer {
    Object(Option<Record>),
    Gang(Candidates),
}

/// How far the index can be believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// It was read from files, and is the whole cluster.
    Complete,
    /// It follows watches: what it holds is good enough, and what it lacks may still exist.
    Cached,
    /// Only live answers count.
    None,
}

/// What has been learnt live during one review.
pub struct Learnt {
    pub trust: Trust,
    pub answers: HashMap<Question, Answer>,
}

impl Learnt {
    pub fn new(trust: Trust) -> Self {
        Self { trust, answers: HashMap::new() }
    }
}

/// What an evaluation still needs before its verdict stands.
pub enum Need {
    Answers(BTreeSet<Question>),
    /// The same evaluation without the cache.
    Confirmation,
}

pub struct Facts<'a> {
    index: &'a RwLock<Index>,
    learnt: &'a Learnt,
    questions: RefCell<BTreeSet<Question>>,
    distrusted: Cell<bool>,
}

impl<'a> Facts<'a> {
    pub fn new(index: &'a RwLock<Index>, learnt: &'a Learnt) -> Self {
        Self { index, learnt, questions: RefCell::default(), distrusted: Cell::new(false) }
    }

    /// From the cache if it is there, and live otherwise.
    pub fn get<T: Projection>(&self, kind: Kind, namespace: &str, name: &str) -> Option<T> {
        let cached =
            (self.learnt.trust == Trust::Cached).then(|| self.index.read().get(kind, namespace, name).cloned());
        cached.flatten().or_else(|| self.confirmed(kind, namespace, name))
    }

    pub fn is_cached(&self, kind: Kind, namespace: &str, name: &str) -> bool {
        self.index.read().record(kind, namespace, name).is_some()
    }

    /// Never from the cache: for a uid that is about to become an owner reference.
    pub fn confirmed<T: Projection>(&self, kind: Kind, namespace: &str, name: &str) -> Option<T> {
        if self.learnt.trust == Trust::Complete {
            return self.index.read().get(kind, namespace, name).cloned();
        }
        // Names come from users' objects and go into a URL. No object has a malformed one.
        if !names::is_object_name(name) || kind.is_namespaced() && !names::is_namespace(namespace) {
            return None;
        }
        match self.ask(Question::Object(Key::new(kind, namespace, name)))? {
            Answer::Object(record) => T::of(record.as_ref()?).cloned(),
            Answer::Gang(_) => None,
        }
    }

    /// A first guess, which may be incomplete.
    pub fn cached_gang(&self, namespace: &str, application: &str) -> Candidates {
        match self.learnt.trust {
            Trust::None => Candidates::new(),
            _ => self.index.read().candidates(namespace, application),
        }
    }

    pub fn confirmed_gang(&self, namespace: &str, application: &str) -> Candidates {
        if self.learnt.trust == Trust::Complete || !names::is_namespace(namespace) {
            return self.cached_gang(namespace, application);
        }
        match self.ask(Question::Gang { namespace: namespace.into(), application: application.into() }) {
            Some(Answer::Gang(candidates)) => candidates.clone(),
            _ => Candidates::new(),
        }
    }

    /// Whether a lookup has gone unanswered, so that a rule need not act on "nothing".
    pub fn is_waiting(&self) -> bool {
        !self.questions.borrow().is_empty()
    }

    /// Says that the verdict is too costly to rest on a cache that may lag.
    pub fn distrust_cache(&self) {
        self.distrusted.set(true);
    }

    pub fn into_need(self) -> Option<Need> {
        if self.is_waiting() {
            Some(Need::Answers(self.questions.into_inner()))
        } else {
            (self.distrusted.get() && self.learnt.trust == Trust::Cached).then_some(Need::Confirmation)
        }
    }

    fn ask(&self, question: Question) -> Option<&'a Answer> {
        let answer = self.learnt.answers.get(&question);
        if answer.is_none() {
            self.questions.borrow_mut().insert(question);
        }
        answer
    }
}
