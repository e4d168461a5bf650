//! An ordinary Kubernetes controller, which runs the features' reconcilers and knows none of them.
//!
//! The replica that holds the [`lease`] runs it. A change in the informers' index wakes the keys that it affects,
//! and the [`queue`] hands each key to its [`reconciler`], which does one step and says when the key is next due.
//!
//! ```text
//! change -> keys_for -> queue -> reconcile(key): check (what differs) -> next step -> writer, Events
//! ```
//!
//! A reconciler decides from the index. If that calls for a write, it reads the objects live and decides again, and
//! the write names the `resourceVersion` that it read. So a watch that lags costs a read, and never a wrong write.
//!
//! Each object is reconciled on its own, so one that fails delays no other. No repair starts while a watch that it
//! depends on is unsynced, relisting or failing. A leader that has not renewed its lease for two thirds of
//! `repair.leaseDuration` stops writing, and one that is told to stop ends its pauses and hands the lease back.
//! Every key is also looked at once in each `repair.resyncPeriod`, so no lost wake-up lasts for ever.
//! A settled cluster gets no write but the lease's renewal.

pub mod attempts;
pub mod context;
pub mod event;
pub mod lease;
pub mod messages;
pub mod metrics;
pub mod queue;
pub mod reconciler;
pub mod recorder;
pub mod round_robin;
pub mod timing;
pub mod writer;

use std::collections::HashMap;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;
use std::{future, iter};

use context::{Context, Replica};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use queue::{Queue, Request};
use reconciler::{Error, Reconciler, Requeue};
use round_robin::RoundRobin;
use tokio::time::sleep;
use tracing::{debug, warn};

use crate::model::index::Change;
use crate::model::kind::Key;

/// After an outage or a conflict, the delay doubles from the first of these to the second.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);
const WATCH_RETRY: Duration = Duration::from_secs(1);

/// Runs the reconcilers during each term of leadership, for ever. Nothing is carried over between terms.
pub async fn run(replica: &Rc<Replica>, make_reconcilers: impl Fn(&Context) -> Vec<Box<dyn Reconciler + '_>>) {
    let lead = async || {
        let _leading = replica.metrics.leading();

        let queue = Queue::default();
        let context = Context::new(replica.clone(), queue.waker());
        let mut reconcilers = make_reconcilers(&context);
        reconcilers.push(Box::new(context.events.clone()));
        run_term(&context, &reconcilers, queue).await;
    };
    loop {
        let term = replica.lease.next_term().await;
        tokio::select! {
            biased;
            () = replica.lease.end_of(term) => {}
            () = Box::pin(lead()) => return,
        }
    }
}

/// Feeds the queue from the informers' changes, and runs each key's reconciler.
async fn run_term(context: &Context, reconcilers: &[Box<dyn Reconciler + '_>], mut queue: Queue) {
    let mut changes = context.informers.subscribe();
    context.metrics.start_datasets(&context.index());
    let by_name: HashMap<_, _> = reconcilers.iter().map(|reconciler| (reconciler.name(), &**reconciler)).collect();
    // Namespaces take turns with their changes, as they do with their keys, so one's flood delays no other.
    let mut backlog = RoundRobin::<String, Change>::default();
    let mut running = FuturesUnordered::new();
    let mut failures = HashMap::<Request, u32>::new();
    // The first resync is how a new leader comes to look at everything.
    let mut resync = pin!(sleep(Duration::ZERO));
    loop {
        if let Some(change) = backlog.pop(|_| true) {
            let index = context.index();
            context.metrics.observe(&index, &change);
            for reconciler in reconcilers {
                reconciler.observe(&index, &change);
            }
            add_each(&mut queue, reconcilers, |reconciler| reconciler.keys_for(&index, &change));
        }
        while let Some(request) = queue.start() {
            let reconciler = by_name[request.reconciler];
            running.push(async move { (reconciler.reconcile(&request.key).await, request) });
        }
        context.metrics.show_queue_depth(queue.depth() + usize::from(!backlog.is_empty()));
        tokio::select! {
            biased;
            Some(change) = changes.recv() => {
                for change in iter::once(change).chain(iter::from_fn(|| changes.try_recv().ok())) {
                    backlog.push(change.key.namespace.clone(), change);
                }
            }
            () = &mut resync => {
                add_each(&mut queue, reconcilers, |reconciler| reconciler.keys(&context.index()));
                // The jitter keeps this from falling in step with anything else that is periodic.
                resync.set(sleep(context.config.repair.resync_period.mul_f64(1.0 - fastrand::f64() / 4.0)));
            }
            () = queue.add_next_due() => {}
            Some((result, request)) = running.next() => {
                let delay = conclude(context, &request, result, &mut failures);
                queue.finish(request, delay);
            }
            () = future::ready(()), if !backlog.is_empty() => {}
        }
        // Most runs never wait, and this thread must also notice a signal or the end of the term.
        tokio::task::consume_budget().await;
    }
}

fn add_each(queue: &mut Queue, reconcilers: &[Box<dyn Reconciler + '_>], keys: impl Fn(&dyn Reconciler) -> Vec<Key>) {
    for reconciler in reconcilers {
        for key in keys(&**reconciler) {
            queue.add(Request { reconciler: reconciler.name(), key });
        }
    }
}

/// Logs and counts one run. Returns how long until its key is due again. `failures` counts those in a row.
fn conclude(
    context: &Context,
    request @ Request { reconciler, key }: &Request,
    result: Result<Requeue, Error>,
    failures: &mut HashMap<Request, u32>,
) -> Option<Duration> {
    match result {
        Ok(requeue) => {
            debug!(reconciler, object = %key, "reconciled");
            context.metrics.count_reconcile(reconciler, "ok");
            failures.remove(request);
            match requeue {
                Requeue::Now => Some(Duration::ZERO),
                Requeue::At(time) => Some(time.duration_since(context.now()).try_into().unwrap_or_default()),
                Requeue::OnChange => None,
            }
        }
        Err(Error::WatchInterrupted) => Some(WATCH_RETRY),
        Err(error) => {
            if !matches!(&error, Error::Api(error) if error.is_race()) {
                warn!(reconciler, object = %key, error = error.to_string(), "failed; it will be tried again");
            }
            context.metrics.count_reconcile(reconciler, "error");
            let in_a_row = failures.entry(request.clone()).or_default();
            *in_a_row += 1;
            Some(backoff(&error, *in_a_row, context.config.repair.backoff))
        }
    }
}

/// An outage or a conflict passes by itself. A refusal needs a person, so it is tried again far less often.
fn backoff(error: &Error, failures: u32, after_refusal: Duration) -> Duration {
    let factor = 1 << (failures - 1).min(8);
    match error {
        Error::Api(error) if !error.is_refusal() => error.retry_delay(LAST_RETRY.min(FIRST_RETRY * factor)),
        _ => after_refusal * factor.min(4),
    }
}
