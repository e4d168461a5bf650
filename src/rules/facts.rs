//! The rules' window on the cluster.
//!
//! A lookup never waits. When the index cannot answer, the lookup returns nothing and leaves a
//! [`Question`]; the caller reads the answers live and evaluates again. So the rules stay
//! synchronous, and independent reads go out together.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, HashMap},
    fmt,
};

use parking_lot::RwLock;

use crate::model::{
    index::{
        gangs::{Candidates, GangId},
        record::{Projection, Record},
        store::Index,
    },
    kind::{Key, Kind},
    kubernetes::names,
};

/// One review may make this many live reads.
pub const MAX_QUESTIONS: usize = 256;

/// Something that must be read from the API server.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Question {
    Object(Key),
    /// This asks for the pods that might be the gang's originator.
    Gang(GangId),
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(key) => key.fmt(f),
            Self::Gang(GangId { namespace, application }) => {
                write!(f, "the pods of application {namespace}/{application}")
            }
        }
    }
}

/// What the API server said to a [`Question`].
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
    Watched,
    /// Only live answers count.
    LiveOnly,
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
    /// The same evaluation must be made without the index.
    Confirmation,
}

/// The lookups of one evaluation.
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

    /// Looks in the index, and asks for a live read if the object is not there.
    pub fn get<T: Projection>(&self, kind: Kind, namespace: &str, name: &str) -> Option<T> {
        if self.learnt.trust == Trust::Watched
            && let Some(found) = self.index.read().get::<T>(kind, namespace, name)
        {
            return Some(found.clone());
        }
        self.confirmed(kind, namespace, name)
    }

    /// Returns whether a watch shows the object, as it must for the loop to see it.
    pub fn is_watched(&self, kind: Kind, namespace: &str, name: &str) -> bool {
        !matches!(self.index.read().record(kind, namespace, name), None | Some(Record::Opaque))
    }

    /// Lends the whole index, for what no live read of one object could answer.
    pub fn with_index<T>(&self, look: impl FnOnce(&Index) -> T) -> T {
        look(&self.index.read())
    }

    /// Returns whether the evaluation has asked for more than a review may read. It then needs nothing more.
    pub fn is_exhausted(&self) -> bool {
        self.learnt.answers.len() + self.questions.borrow().len() > MAX_QUESTIONS
    }

    /// Never takes a watch's word. This is for a uid that is about to become an owner reference.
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

    /// Returns a first guess at a gang's candidates, which may be incomplete.
    pub fn watched_gang(&self, gang: &GangId) -> Candidates {
        match self.learnt.trust {
            Trust::LiveOnly => Candidates::default(),
            Trust::Complete | Trust::Watched => self.index.read().candidates(gang),
        }
    }

    pub fn confirmed_gang(&self, gang: &GangId) -> Candidates {
        if self.learnt.trust == Trust::Complete || !names::is_namespace(&gang.namespace) {
            return self.watched_gang(gang);
        }
        match self.ask(Question::Gang(gang.clone())) {
            Some(Answer::Gang(candidates)) => candidates.clone(),
            _ => Candidates::default(),
        }
    }

    /// Returns whether a lookup has gone unanswered, so that a rule need not act on "nothing".
    pub fn is_waiting(&self) -> bool {
        !self.questions.borrow().is_empty()
    }

    /// Says that the verdict is too costly to rest on watches, which may lag.
    pub fn distrust_watches(&self) {
        self.distrusted.set(true);
    }

    pub fn into_need(self) -> Option<Need> {
        if self.is_exhausted() {
            return None;
        }
        if self.is_waiting() {
            return Some(Need::Answers(self.questions.into_inner()));
        }
        (self.distrusted.get() && self.learnt.trust == Trust::Watched).then_some(Need::Confirmation)
    }

    /// Decides again and again, answering each round's questions, until the decision needs nothing more.
    pub async fn settle<T, E>(
        index: &RwLock<Index>,
        trust: Trust,
        mut answer: impl AsyncFnMut(&Question) -> Result<Answer, E>,
        decide: impl Fn(&Facts) -> T,
    ) -> Result<T, E> {
        let mut learnt = Learnt::new(trust);
        loop {
            let facts = Facts::new(index, &learnt);
            let decision = decide(&facts);
            match facts.into_need() {
                None => return Ok(decision),
                Some(Need::Confirmation) => learnt.trust = Trust::LiveOnly,
                Some(Need::Answers(questions)) => {
                    for question in questions {
                        let answer = answer(&question).await?;
                        learnt.answers.insert(question, answer);
                    }
                }
            }
        }
    }

    fn ask(&self, question: Question) -> Option<&'a Answer> {
        let answer = self.learnt.answers.get(&question);
        if answer.is_none() && !self.is_exhausted() {
            self.questions.borrow_mut().insert(question);
        }
        answer
    }
}
