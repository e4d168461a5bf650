//! One pass: survey the cache, decide, and carry the decisions out.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    time::Duration,
};

use jiff::Timestamp;
use tracing::{debug, info, warn};

use super::{
    Repair,
    attempts::{Timing, after},
    decide::{self, Write},
    memory::Memory,
    notices::{self, Notice},
    writer::{Approved, Writer, event_name},
};
use crate::{
    cluster::{api::ApiError, live::Confirmed},
    model::{
        block::Block,
        index::{Candidates, Index},
    },
    rules::{
        drift::{self, Finding, Target},
        node_labels::{Labeller, needs_unfiltered},
    },
};

/// A long pass would act on an old survey, so the rest waits for the next.
const MAX_WRITES: usize = 50;
const UNFILTERED_REFRESH: Duration = Duration::from_secs(30);

/// What lasts from pass to pass within one term of leadership.
#[derive(Default)]
pub struct State {
    memory: Memory,
    /// The standing notices that have been posted.
    told: HashSet<String>,
    /// Where selectors narrow the watches: the last full lists for node labels, and when they are due again.
    unfiltered: Option<(Confirmed<Index>, Timestamp)>,
}

pub struct Pass<'a> {
    repair: &'a Repair,
    state: &'a mut State,
    writer: Writer<'a>,
    timing: Timing<'a>,
    /// Live reads, each made at most once in a pass.
    caches: Option<Confirmed<Index>>,
    gangs: HashMap<(String, String), Confirmed<Candidates>>,
}

impl<'a> Pass<'a> {
    pub fn new(repair: &'a Repair, state: &'a mut State) -> Self {
        let writer = Writer { client: &repair.client, lease: &repair.lease };
        let timing = Timing { config: &repair.config.repair, now: (repair.clock)() };
        Self { repair, state, writer, timing, caches: None, gangs: HashMap::new() }
    }

    /// Returns whether another pass is due soon even if nothing changes.
    pub async fn run(mut self) -> bool {
        let (Repair { live, config, .. }, now) = (self.repair, self.timing.now);
        let refresh = after(now, UNFILTERED_REFRESH);
        if needs_unfiltered(config) && self.state.unfiltered.as_ref().is_none_or(|(_, due)| *due <= now) {
            let read = live
                .confirm_caches(config)
                .await
                .inspect_err(|error| warn!(%error, "cannot list the caches; repairs wait"));
            let Ok(caches) = read else { return false };
            self.state.unfiltered = Some((caches, refresh));
        }
        let index = self.repair.cached.index.read().without_claims();
        let findings = drift::survey(&index, self.state.unfiltered.as_ref().map(|(caches, _)| caches.get()), config);
        let standing = notices::standing(&index, &findings, self.timing);
        // While the snapshot lives, a watch must copy a table to change it.
        drop(index);
        let decision = decide::decide(&findings, &mut self.state.memory, self.timing);
        self.repair.meters.set(&findings, &decision.held);

        let again = decision.waiting || !decision.writes.is_empty();
        for (finding, write) in decision.writes.into_iter().take(MAX_WRITES) {
            if !self.repair.may_write() {
                return true;
            }
            if let Err(error) = self.carry_out(finding, write).await {
                warn!(object = %finding.key, %error, "cannot confirm a repair; it waits");
            }
        }
        // What was just written must not be judged by older lists.
        if let Some(caches) = self.caches.take().filter(|_| needs_unfiltered(config)) {
            self.state.unfiltered = Some((caches, refresh));
        }
        self.tell(&standing).await || again
    }

    async fn carry_out(&mut self, finding: &Finding, write: Write) -> Result<(), ApiError> {
        let handle = finding.target.handle();
        // Whatever comes of it, the object is left alone until the cache moves on.
        self.state.memory.expect(handle, self.timing.now, false);
        let record = match write {
            Write::Repair(block) => match self.approve(finding).await? {
                Some(approved) => self.repair(&approved, &block).await,
                None => None,
            },
            record @ Write::Record(..) => Some(record),
        };
        if let Some(Write::Record(block, notice)) = record {
            self.record(finding, block.as_ref(), notice).await;
        }
        Ok(())
    }

    /// `None` when the live view finds nothing to do.
    async fn approve(&mut self, finding: &Finding) -> Result<Option<Approved>, ApiError> {
        let Repair { live, config, .. } = self.repair;
        let key = &finding.key;
        if let Some(approved) = Approved::from_cache(finding) {
            return Ok(Some(approved));
        }
        let confirmed = match &finding.target {
            Target::Node(node) => {
                let caches = match &mut self.caches {
                    Some(caches) => caches,
                    unread => unread.insert(live.confirm_caches(config).await?),
                };
                caches.map(|index| Labeller::new(index, config).assess(key, node))
            }
            Target::Placeholder(pod) => {
                let (application, _) = drift::stray(pod).unwrap_or_default();
                let gang = match self.gangs.entry((key.namespace.clone(), application.into())) {
                    Entry::Occupied(read) => read.into_mut(),
                    Entry::Vacant(unread) => unread.insert(live.confirm_gang(&key.namespace, application).await?),
                };
                gang.map(|candidates| drift::placeholder(config, key, pod, candidates))
            }
            Target::Workload(_) => return Ok(None),
        };
        Ok(Approved::from_live(confirmed))
    }

    /// Returns the failure to record, if there is one.
    async fn repair(&mut self, approved: &Approved, block: &Block) -> Option<Write> {
        let finding = approved.finding();
        let handle = finding.target.handle();
        let result = self.writer.repair(approved, block).await;
        // A write with no answer may have landed, so it takes a slot too.
        if matches!(result, Ok(()) | Err(ApiError::Unanswered(_))) {
            self.state.memory.expect(handle, self.timing.now, finding.rolls());
        }
        let Err(error) = result else {
            self.state.memory.stored(handle, Some(block));
            self.repair.meters.count(finding, "repaired");
            self.post(&Notice::repaired(finding)).await;
            return None;
        };
        match (error.code(), &finding.target) {
            (None | Some(404 | 409 | 429), _) => {
                debug!(object = %finding.key, code = error.code(), "repair not made; it will be decided again");
                None
            }
            // Such a cluster demands the right to delete, which penstock never holds.
            (Some(403), Target::Placeholder(_)) => {
                self.state.memory.forbid(handle);
                self.repair.meters.count(finding, "failed");
                self.post(&Notice::forbidden(finding, &error.to_string())).await;
                None
            }
            _ => Some(decide::failure(finding, self.timing.failed(block), &format!("was refused ({error})"))),
        }
    }

    async fn record(&mut self, finding: &Finding, block: Option<&Block>, failure: Option<Notice>) {
        let handle = finding.target.handle();
        match self.writer.record(finding, block).await.map_err(|error| error.code()) {
            Ok(()) => self.state.memory.stored(handle, block),
            // The object has moved on, which may also be why its repair was refused.
            Err(None | Some(404 | 409 | 429)) => return,
            Err(Some(code)) => {
                warn!(object = %finding.key, code, "cannot store a retry block; it is kept in memory");
                self.state.memory.not_stored(handle, block);
            }
        }
        if let Some(notice) = failure {
            self.repair.meters.count(finding, "failed");
            self.post(&notice).await;
        }
    }

    /// Returns whether some notices are still to be posted.
    async fn tell(&mut self, standing: &[Notice]) -> bool {
        let mut untold: HashMap<_, _> = standing.iter().map(|notice| (event_name(notice), notice)).collect();
        self.state.told.retain(|name| untold.remove(name).is_some());
        let more = untold.len() > MAX_WRITES;
        for (name, notice) in untold.into_iter().take(MAX_WRITES) {
            if !self.post(notice).await {
                return true;
            }
            self.state.told.insert(name);
        }
        more
    }

    /// Returns false if it is worth trying again.
    async fn post(&self, notice: &Notice) -> bool {
        // The message quotes the object, so it goes only into the Event.
        info!(object = %notice.about, reason = notice.reason, "event");
        let Err(error) = self.writer.post(notice, self.timing.now).await else { return true };
        warn!(object = %notice.about, reason = notice.reason, %error, "cannot post an Event");
        error.code().is_some_and(|code| code < 429)
    }
}
