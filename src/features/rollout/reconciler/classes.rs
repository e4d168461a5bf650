//! Emits an Event for a class that a stalled rollout has stopped, and lifts the stop once its cause is gone.

use std::rc::Rc;

use async_trait::async_trait;

use super::budget::{CLASSES, WORKLOADS};
use super::context::RolloutContext;
use crate::controller::event::Event;
use crate::controller::reconciler::{Error, PerKey, Reconciler, Requeue, StatusGuard};
use crate::features::rollout::stops;
use crate::features::sizing;
use crate::model::index::{Change, Index};
use crate::model::kind::{Key, Kind};
use crate::model::stored::ledger::ClassStop;
use crate::model::text::message;
use crate::rules::repair_plan;

/// This reconciler's keys are classes.
pub struct Classes<'a> {
    context: Rc<RolloutContext<'a>>,
    guards: PerKey<Vec<StatusGuard>>,
}

fn class_of(stop: &ClassStop) -> Key {
    Key::new(Kind::Class, "", &stop.class.name)
}

#[async_trait(?Send)]
impl Reconciler for Classes<'_> {
    fn name(&self) -> &'static str {
        CLASSES
    }

    fn keys(&self, _: &Index) -> Vec<Key> {
        self.context.budget.ledger().stops.iter().map(class_of).collect()
    }

    fn keys_for(&self, _: &Index, change: &Change) -> Vec<Key> {
        let affects =
            |stop: &&ClassStop| change.key.namespace == stop.workload.namespace || change.key == class_of(stop);
        self.context.budget.ledger().stops.iter().filter(affects).map(class_of).collect()
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.guards.with(key, async |guards| self.step(key, guards).await).await
    }
}

impl<'a> Classes<'a> {
    pub fn new(context: Rc<RolloutContext<'a>>) -> Self {
        Self { context, guards: PerKey::default() }
    }

    async fn step(&self, key: &Key, guards: &mut Vec<StatusGuard>) -> Result<Requeue, Error> {
        let context = &self.context;
        let stop = context.budget.ledger().stops.iter().find(|stop| stop.class.name == key.name).cloned();
        let Some(stop) = stop else { return Ok(Requeue::OnChange) };
        context.require_current(&sizing::tables(), &stop.workload.namespace)?;
        let ends_at = stops::ends_at(&context.index(), &stop);
        if ends_at.is_none_or(|time| context.now() < time) {
            // The class's other workloads now wait for another reason, and should say so.
            if guards.is_empty() {
                self.wake_workloads(key);
            }
            let event = context.index().classes.get("", &key.name).map(|class| stopped(key, &class.uid, &stop));
            *guards = event.map(|event| context.events.emit_ongoing(event)).into_iter().collect();
            guards.push(context.metrics.show_stopped_class());
            return Ok(ends_at.map_or(Requeue::OnChange, Requeue::At));
        }
        context.budget.lift(&stop).await?;
        guards.clear();
        self.wake_workloads(key);
        Ok(Requeue::OnChange)
    }

    fn wake_workloads(&self, class: &Key) {
        for workload in self.context.index().workloads_of_class(&class.name) {
            self.context.waker.wake(WORKLOADS, workload.clone());
        }
    }
}

fn stopped(class: &Key, uid: &str, stop: &ClassStop) -> Event {
    let command = repair_plan::approval_command(class, [stop.class.revision.as_str()]);
    let message = message!(
        "{} was ready, and stalled on this class's values. No other cache takes them until it recovers or the class \
         changes. To go on anyway: {command}",
        stop.workload
    );
    Event::warning(class, uid, "ClassStopped", &format!("{} {}", stop.class.revision, stop.uid), message)
}
