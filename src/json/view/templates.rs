//! The pod templates inside a Job, a CronJob, a JobSet or one of the `apps` kinds.

use serde::Deserialize;

use super::meta::Meta;
use super::object::Object;
use crate::json::values::{List, Text, objects_only};

/// A JobSet may have any number of templates. This many are looked at.
const MAX_TEMPLATES: usize = 32;

/// An object that has pod templates.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
pub struct TemplateOwner<'a> {
    pub kind: Text<'a>,
    pub metadata: Option<Meta<'a>>,
    spec: Option<OwnerSpec<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct OwnerSpec<'a> {
    template: Option<Object<'a>>,
    parallelism: Option<u32>,
    job_template: Option<JobTemplate<'a>>,
    replicated_jobs: List<ReplicatedJob<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
struct ReplicatedJob<'a> {
    name: Text<'a>,
    template: Box<JobTemplate<'a>>,
}

/// A Job inside a CronJob or a JobSet. It holds no further Jobs, so no nesting can multiply the work.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
struct JobTemplate<'a> {
    metadata: Option<Meta<'a>>,
    spec: Option<JobSpec<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
struct JobSpec<'a> {
    parallelism: Option<u32>,
    template: Option<Object<'a>>,
}

objects_only!(TemplateOwner, OwnerSpec, ReplicatedJob, JobTemplate, JobSpec);

/// One pod template, with the metadata around it.
pub struct PodTemplate<'t> {
    /// Only those of a JobSet or a Workload have names.
    pub name: &'t str,
    pub pod: &'t Object<'t>,
    /// How many pods run at once, as far as that is known.
    pub count: u32,
    /// Each of these is the path of a `metadata` that does not reach the pods, with its content.
    pub outer: Vec<(String, &'t Meta<'t>)>,
}

impl TemplateOwner<'_> {
    pub fn templates(&self) -> Vec<PodTemplate<'_>> {
        let Some(spec) = &self.spec else { return Vec::new() };
        let own = spec.template.as_ref().map(|pod| PodTemplate {
            name: "",
            pod,
            count: spec.parallelism.unwrap_or(1),
            outer: Vec::new(),
        });
        let of_cron_job = spec.job_template.as_ref().and_then(|job| job.pod_template("", "spec.jobTemplate"));
        let of_job_set = spec.replicated_jobs.iter().enumerate().filter_map(|(index, job)| {
            job.template.pod_template(&job.name, &format!("spec.replicatedJobs.{index}.template"))
        });
        let mut all: Vec<_> = own.into_iter().chain(of_cron_job).chain(of_job_set).take(MAX_TEMPLATES).collect();
        for template in &mut all {
            template.outer.extend(self.metadata.as_ref().map(|meta| ("metadata".into(), meta)));
        }
        all
    }
}

impl JobTemplate<'_> {
    fn pod_template<'t>(&'t self, name: &'t str, path: &str) -> Option<PodTemplate<'t>> {
        let outer = self.metadata.iter().map(|meta| (format!("{path}.metadata"), meta)).collect();
        let spec = self.spec.as_ref()?;
        Some(PodTemplate { name, pod: spec.template.as_ref()?, count: spec.parallelism.unwrap_or(1), outer })
    }
}
