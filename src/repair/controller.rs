//! Feeds the queue from the informers' changes, and runs each key's reconciler.

use std::{collections::HashMap, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use tracing::{debug, warn};

use super::{
    context::Context,
    queue::{Queue, Request},
    reconciler::{Error, KeyState, Reconciler, Requeue},
};
use crate::model::kind::Key;

/// After an outage or a conflict, the delay doubles from the first of these to the second.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);
const WATCH_RETRY: Duration = Duration::from_secs(1);

/// What is kept for a key between two runs.
#[derive(Default)]
struct Entry {
    state: KeyState,
    failures_in_a_row: u32,
}

/// Runs for ever.
pub async fn run(context: &Context, reconcilers: &[Box<dyn Reconciler + '_>], mut queue: Queue) {
    let mut changes = context.informers.subscribe();
    context.metrics.start_datasets(&context.index());
    for reconciler in reconcilers {
        add_all(&mut queue, &**reconciler, reconciler.initial_keys(&context.index()));
    }
    let by_name: HashMap<_, _> = reconcilers.iter().map(|reconciler| (reconciler.name(), &**reconciler)).collect();
    let (mut entries, mut running) = (HashMap::<Request, Entry>::new(), FuturesUnordered::new());
    loop {
        while let Some(request) = queue.start() {
            let entry = entries.remove(&request).unwrap_or_default();
            running.push(reconcile(context, by_name[request.reconciler], request, entry));
        }
        context.metrics.show_queue_depth(queue.depth());
        // Changes come first, so that a burst of them is merged into one run of each key.
        tokio::select! {
            biased;
            Some(change) = changes.recv() => {
                let index = context.index();
                context.metrics.observe(&index, &change);
                for reconciler in reconcilers {
                    add_all(&mut queue, &**reconciler, reconciler.keys_for(&index, &change));
                }
            }
            () = queue.add_next_due() => {}
            Some((request, entry, delay)) = running.next() => {
                if entry.failures_in_a_row > 0 || !entry.state.is_empty() {
                    entries.insert(request.clone(), entry);
                }
                queue.finish(request, delay);
            }
        }
        // Most runs never wait, and this thread must also notice a signal or the end of the term.
        tokio::task::consume_budget().await;
    }
}

fn add_all(queue: &mut Queue, reconciler: &dyn Reconciler, keys: Vec<Key>) {
    for key in keys {
        queue.add(Request { reconciler: reconciler.name(), key });
    }
}

/// Runs one key. Returns how long until it is due again.
async fn reconcile(
    context: &Context,
    reconciler: &dyn Reconciler,
    request: Request,
    mut entry: Entry,
) -> (Request, Entry, Option<Duration>) {
    let Request { reconciler: name, key } = &request;
    let delay = match reconciler.reconcile(key, &mut entry.state).await {
        Ok(requeue) => {
            debug!(reconciler = name, object = %key, "reconciled");
            context.metrics.count_reconcile(name, "ok");
            entry.failures_in_a_row = 0;
            match requeue {
                Requeue::Now => Some(Duration::ZERO),
                Requeue::At(time) => Some(time.duration_since(context.now()).try_into().unwrap_or_default()),
                Requeue::OnChange => None,
            }
        }
        Err(Error::WatchInterrupted) => Some(WATCH_RETRY),
        Err(error) => {
            if !matches!(&error, Error::Api(error) if error.is_race()) {
                warn!(reconciler = name, object = %key, error = error.to_string(), "failed; it will be tried again");
            }
            context.metrics.count_reconcile(name, "error");
            entry.failures_in_a_row += 1;
            Some(backoff(&error, entry.failures_in_a_row, context.config.repair.backoff))
        }
    };
    (request, entry, delay)
}

/// An outage or a conflict passes by itself. A refusal needs a person, so it is tried again far less often.
fn backoff(error: &Error, failures: u32, after_refusal: Duration) -> Duration {
    let factor = 1 << (failures - 1).min(8);
    match error {
        Error::Api(error) if !error.is_refusal() => error.retry_delay(LAST_RETRY.min(FIRST_RETRY * factor)),
        _ => after_refusal * factor.min(4),
    }
}
