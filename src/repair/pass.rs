//! One pass: survey the cache, decide, and carry the decisions out.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    time::Duration,
};

use jiff::Timestamp;
use tracing::{debug, info, warn};

use super::{
    Repairer,
    attempts::{Timing, after},
    decide::{self, Write},
    lease::code_of,
    memory::Memory,
    notices::{self, Notice},
    writer::{Approved, Writer, event_name},
};
use crate::{
    cluster::{error::ApiError, live::Confirmed},
    drift::{
        self,
        finding::{Finding, Remedy, Target},
        node_labels::catalog::{self, Catalog},
        placeholders,
    },
    model::{
        index::gangs::{Candidates, GangId},
        progress::Progress,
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
    unfiltered: Option<(Confirmed<Catalog>, Timestamp)>,
}

pub struct Pass<'a> {
    repair: &'a Repairer,
    state: &'a mut State,
    writer: Writer<'a>,
    timing: Timing<'a>,
    /// Live reads, each made at most once in a pass.
    caches: Option<Confirmed<Catalog>>,
    gangs: HashMap<GangId, Confirmed<Candidates>>,
}

impl<'a> Pass<'a> {
    pub fn new(repair: &'a Repairer, state: &'a mut State) -> Self {
        let writer = Writer { client: &repair.client, lease: &repair.lease };
        let timing = Timing { config: &repair.config.repair, now: (repair.clock)() };
        Self { repair, state, writer, timing, caches: None, gangs: HashMap::new() }
    }

    /// Returns whether another pass is due soon even if nothing changes.
    pub async fn run(mut self) -> bool {
        let (Repairer { live, config, .. }, now) = (self.repair, self.timing.now);
        let refresh = after(now, UNFILTERED_REFRESH);
        if catalog::needs_full_lists(config) && self.state.unfiltered.as_ref().is_none_or(|(_, due)| *due <= now) {
            let read =
                live.confirm_catalog().await.inspect_err(|error| warn!(%error, "cannot list the caches; repairs wait"));
            let Ok(caches) = read else { return false };
            self.state.unfiltered = Some((caches, refresh));
        }
        let index = self.repair.mirror.index.read().without_claims();
        let findings = match &self.state.unfiltered {
            Some((catalog, _)) => drift::survey(&index, catalog, config),
            None => drift::survey(&index, &Catalog::new(&index), config),
        };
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
        if let Some(caches) = self.caches.take().filter(|_| catalog::needs_full_lists(config)) {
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
        let Repairer { live, config, .. } = self.repair;
        let key = &finding.key;
        if let Remedy::Add(addition) = &finding.remedy {
            return Ok(Some(Approved::addition(finding, addition)));
        }
        let confirmed = match &finding.target {
            Target::Node(node) => {
                let caches = match &mut self.caches {
                    Some(caches) => caches,
                    unread => unread.insert(live.confirm_catalog().await?),
                };
                Approved::node(caches, config, key, node)
            }
            Target::Placeholder(pod) => {
                let Some(id) = placeholders::gang_of(key, pod) else { return Ok(None) };
                let gang = match self.gangs.entry(id.clone()) {
                    Entry::Occupied(read) => read.into_mut(),
                    Entry::Vacant(unread) => unread.insert(live.confirm_gang(&id).await?),
                };
                Approved::placeholder(gang, config, key, pod)
            }
            Target::Workload(_) => return Ok(None),
        };
        Ok(confirmed)
    }

    /// Returns the failure to record, if there is one.
    async fn repair(&mut self, approved: &Approved, block: &Progress) -> Option<Write> {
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
        match (code_of(&error), &finding.target) {
            (None | Some(404 | 409 | 429), _) => {
                debug!(object = %finding.key, code = code_of(&error), "repair not made; it will be decided again");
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

    async fn record(&mut self, finding: &Finding, block: Option<&Progress>, failure: Option<Notice>) {
        let handle = finding.target.handle();
        match self.writer.record(finding, block).await.map_err(|error| code_of(&error)) {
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
        code_of(&error).is_some_and(|code| code < 429)
    }
}
