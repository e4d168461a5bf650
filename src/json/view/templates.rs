//! The pod templates inside a Job, a CronJob, a JobSet or one of the `apps` kinds.

use serde::Deserialize;

use super::{meta::Meta, object::Object};
use crate::json::values::{List, Text, objects_only};

/// An object that has a pod template, or the template of a Job inside another object.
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
    job_template: Option<Box<TemplateOwner<'a>>>,
    replicated_jobs: List<ReplicatedJob<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
struct ReplicatedJob<'a> {
    name: Text<'a>,
    template: Box<TemplateOwner<'a>>,
}

objects_only!(TemplateOwner, OwnerSpec, ReplicatedJob);

/// One pod template, with the metadata around it.
pub struct PodTemplate<'t> {
    /// Only those of a JobSet or a Workload have names.
    pub name: &'t str,
    pub pod: &'t Object<'t>,
    /// Each of these is the path of a `metadata` that does not reach the pods, with its content.
    pub outer: Vec<(String, &'t Meta<'t>)>,
}

impl TemplateOwner<'_> {
    pub fn templates(&self) -> Vec<PodTemplate<'_>> {
        self.templates_at("")
    }

    fn templates_at(&self, path: &str) -> Vec<PodTemplate<'_>> {
        let Some(spec) = &self.spec else { return Vec::new() };
        let mut all: Vec<_> =
            spec.template.iter().map(|pod| PodTemplate { name: "", pod, outer: Vec::new() }).collect();
        all.extend(spec.job_template.iter().flat_map(|job| job.templates_at(&format!("{path}spec.jobTemplate."))));
        for (index, job) in spec.replicated_jobs.iter().enumerate() {
            let within = job.template.templates_at(&format!("{path}spec.replicatedJobs.{index}.template."));
            all.extend(within.into_iter().map(|template| PodTemplate { name: &job.name, ..template }));
        }
        for template in &mut all {
            template.outer.extend(self.metadata.as_ref().map(|meta| (format!("{path}metadata"), meta)));
        }
        all
    }
}
