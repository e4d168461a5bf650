//! What the reconcilers of workloads and of classes share.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::rc::Rc;

use super::budget::Budget;
use crate::controller::context::Context;
use crate::model::kind::Key;

/// The workloads whose rollouts this replica may have paused. The set outlasts a term of leadership.
pub type PausedRollouts = Rc<RefCell<BTreeSet<Key>>>;

/// The controller's context during one term, with the rollout budget.
pub struct RolloutContext<'a> {
    context: &'a Context,
    pub budget: Budget,
    pub paused: PausedRollouts,
}

impl<'a> RolloutContext<'a> {
    pub fn new(context: &'a Context, paused: PausedRollouts) -> Self {
        Self { context, budget: Budget::open(context), paused }
    }
}

impl Deref for RolloutContext<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.context
    }
}
