//! The explanation of a Job, or of anything else that makes pods.

use serde::Serialize;

use super::{
    family::{self, Family, Member},
    inquiry::{self, Inquiry},
    pod::{self, Summary},
    queue::{self, WorkloadStatus},
    resource::Resource,
};
use crate::{
    cli::{
        error::CommandError,
        render::{BOLD, PLAIN, Page},
    },
    json::view::TemplateOwner,
    model::{kind::Kind, text},
    rules::forecast,
};

/// A page has this many pods and Workloads, and `-o json` has them all.
const MAX_ROWS: usize = 20;

/// The whole answer. `-o json` prints these keys.
#[derive(Serialize)]
pub struct Explanation {
    kind: String,
    namespace: String,
    name: String,
    queue: Vec<WorkloadStatus>,
    /// Those that are worst off come first.
    pods: Vec<Summary>,
    /// The first of `pods`, in full.
    pod: Option<pod::Explanation>,
    /// What its pods will get. This is unknown while it has some, and for a kind that penstock cannot derive them of.
    forecast: Option<Vec<String>>,
}

pub async fn explain(
    inquiry: &Inquiry,
    Resource(resource): &Resource,
    name: &str,
    text: &str,
) -> Result<Explanation, CommandError> {
    let metadata = family::metadata(text);
    let mut roots = vec![Member::new(&resource.group, &resource.kind, &metadata)];
    // A Workload's pods are those of the job that it stands for.
    if Kind::named(&resource.group, &resource.kind) == Some(Kind::KueueWorkload) {
        roots.extend(family::owners(&metadata));
    }
    let family = Family::of(inquiry, roots).await?;

    let mut queue = Vec::new();
    for workload in family.texts(inquiry, Kind::KueueWorkload).await? {
        queue.push(queue::standing(inquiry, &workload).await?);
    }
    queue.sort_by_key(WorkloadStatus::is_finished);
    let mut pods = Vec::new();
    for text in family.texts(inquiry, Kind::Pod).await? {
        pods.push((pod::summarize(inquiry, &text).await?, text));
    }
    pods.sort_by_key(|(pod, _)| {
        (pod.has_ended(), pod.node.is_some(), pod.phase.as_deref() != Some("Pending"), pod.is_on_cache() != Some(false))
    });

    let (mut pod, mut forecast) = (None, None);
    if let Some((_, text)) = pods.first() {
        pod = Some(pod::explain_in_job(inquiry, text).await?);
    } else if forecast::knows(&resource.group, &resource.kind) {
        let owner = inquiry::parse(&format!("{} {name}", resource.kind), text)?;
        forecast = Some(foretell(inquiry, &owner, !queue.is_empty()).await?);
    }
    Ok(Explanation {
        kind: resource.kind.clone(),
        namespace: inquiry.namespace.clone(),
        name: name.into(),
        pods: pods.into_iter().map(|(summary, _)| summary).collect(),
        queue,
        pod,
        forecast,
    })
}

async fn foretell(
    inquiry: &Inquiry,
    owner: &TemplateOwner<'_>,
    has_workload: bool,
) -> Result<Vec<String>, CommandError> {
    let verdict = inquiry.decide(|context| forecast::judge(context, &inquiry.namespace, owner, true)).await?;
    let messages = verdict.notes.into_iter().map(|note| note.message);
    Ok(messages.filter(|message| !(has_workload && message.starts_with(forecast::WORKLOAD))).collect())
}

impl Explanation {
    pub fn page(&self) -> Page {
        let mut page = Page::default();
        let count = if self.pods.is_empty() { "no pods".into() } else { text::counted(self.pods.len(), "pod") };
        let landings: Vec<_> = self.pods.iter().filter_map(Summary::is_on_cache).collect();
        let on_cache = match landings.iter().filter(|is_on| **is_on).count() {
            _ if landings.is_empty() => String::new(),
            count => format!(", {count} on the cache"),
        };
        page.line(BOLD, format_args!("{} {}/{} owns {count}{on_cache}.", self.kind, self.namespace, self.name));
        self.queue.iter().take(MAX_ROWS).for_each(|standing| standing.show(&mut page));
        page.blank();
        match (&self.pod, &self.forecast) {
            (Some(pod), _) => {
                page.table(["POD", "NODE", "PHASE", "ON CACHE"], self.pods.iter().take(MAX_ROWS).map(cells));
                if self.pods.len() > MAX_ROWS {
                    page.line(PLAIN, format_args!("and {} more", self.pods.len() - MAX_ROWS));
                }
                page.blank();
                page.append(pod.page());
            }
            (None, Some(forecast)) if forecast.is_empty() => page.line(PLAIN, "penstock will give its pods nothing."),
            (None, Some(forecast)) => page.section("If its pods were created now:", forecast),
            (None, None) if [Kind::Dataset.name(), Kind::Claim.name()].contains(&&*self.kind) => {
                page.line(PLAIN, "`penstock caches` counts the pods that mount it.");
            }
            (None, None) => {
                page.line(PLAIN, format_args!("penstock cannot tell what the pods of a {} will get.", self.kind));
            }
        }
        page
    }
}

fn cells(pod: &Summary) -> [String; 4] {
    let on_cache = pod.is_on_cache().map(|is_on| if is_on { "yes" } else { "no" });
    [Some(&*pod.name), pod.node.as_deref(), pod.phase.as_deref(), on_cache].map(|cell| cell.unwrap_or("-").into())
}
