//! Feeds the queue from the informers' changes, and runs each key's reconciler.

use std::{collections::HashMap, future, iter, pin::pin, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::sleep;
use tracing::{debug, warn};

use super::context::Context;
use super::pods::failures;
use super::queue::{Queue, Request};
use super::reconciler::{Error, Reconciler, Requeue};
use super::round_robin::RoundRobin;
use crate::model::{index::Change, kind::Key};

/// After an outage or a conflict, the delay doubles from the first of these to the second.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);
const WATCH_RETRY: Duration = Duration::from_secs(1);

/// Runs for ever.
pub async fn run(context: &Context, reconcilers: &[Box<dyn Reconciler + '_>], mut queue: Queue) {
    let mut changes = context.informers.subscribe();
    context.metrics.start_datasets(&context.index());
    let by_name: HashMap<_, _> = reconcilers.iter().map(|reconciler| (reconciler.name(), &**reconciler)).collect();
    // Namespaces take turns with their changes, as they do with their keys, so one's flood delays no other.
    let mut backlog = RoundRobin::<String, Change>::default();
    let (mut running, mut failures) = (FuturesUnordered::new(), HashMap::<Request, u32>::new());
    // The first resync is how a new leader comes to look at everything.
    let mut resync = pin!(sleep(Duration::ZERO));
    loop {
        if let Some(change) = backlog.pop(|_| true) {
            let index = context.index();
            context.metrics.observe(&index, &change);
            if let Some(event) = failures::disrupted(context, &index, &change) {
                context.events.post(event);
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
