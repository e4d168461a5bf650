//! Kinds that only the user or an owner reference names, and that the index has no table for.

use http::StatusCode;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::core::ObjectMeta;
use kube::{Api, Client};

use super::files::Files;
use super::{Reader, Source};
use crate::cli::error::CommandError;
use crate::cluster::error::ApiError;
use crate::cluster::requests;
use crate::input::manifests::{Manifest, Packed};
use crate::model::kind::Kind;
use crate::model::kubernetes::names;

/// Files come with no discovery, so these are the short names that work there.
const SHORT_NAMES: [(&str, &str); 6] = [
    ("cj", "CronJob"),
    ("deploy", "Deployment"),
    ("ds", "DaemonSet"),
    ("rs", "ReplicaSet"),
    ("sts", "StatefulSet"),
    ("sparkapp", "SparkApplication"),
];

/// A namespaced kind, with what it takes to ask for it.
#[derive(Clone)]
pub struct Resource(pub ApiResource);

/// Every namespaced kind that there is, each with the other names that it goes by.
pub struct Discovery(Vec<(Resource, Vec<String>)>);

impl Discovery {
    pub async fn run(reader: &Reader) -> Result<Self, CommandError> {
        match &reader.source {
            Source::Cluster(cluster) => {
                Self::from_cluster(&cluster.live.api.client).await.map_err(CommandError::Unreachable)
            }
            Source::Files(files) => {
                Ok(Self(files.manifests.iter().map(|packed| Self::entry_for(&packed.open())).collect()))
            }
        }
    }

    /// The API server lists its own groups first, and each group's preferred version first, as kubectl relies on.
    async fn from_cluster(client: &Client) -> Result<Self, ApiError> {
        let core = requests::bounded(client.list_core_api_versions_aggregated()).await?;
        let others = requests::bounded(client.list_api_groups_aggregated()).await?;
        let mut entries = Vec::new();
        for group in core.items.into_iter().chain(others.items) {
            let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for served in group.versions {
                let version = served.version.unwrap_or_default();
                for found in served.resources.into_iter().filter(|it| it.scope.as_deref() == Some("Namespaced")) {
                    let kind = found.response_kind.and_then(|kind| kind.kind).unwrap_or_default();
                    let kind = GroupVersionKind::gvk(&name, &version, &kind);
                    let plural = found.resource.unwrap_or_default();
                    entries.push((Resource(ApiResource::from_gvk_with_plural(&kind, &plural)), found.short_names));
                }
            }
        }
        Ok(Self(entries))
    }

    fn entry_for(manifest: &Manifest) -> (Resource, Vec<String>) {
        let version = manifest.text("/apiVersion").rsplit('/').next().unwrap_or_default();
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(manifest.group(), version, manifest.kind_name()));
        let short_names =
            SHORT_NAMES.iter().filter(|(_, kind)| *kind == resource.kind).map(|(short, _)| (*short).into());
        (Resource(resource.clone()), short_names.collect())
    }

    /// Finds a kind as kubectl does: by any of its names, which its group may follow, as in `jobs.v1.batch`.
    fn called(&self, word: &str) -> Option<&Resource> {
        let (name, group) = word.split_once('.').map_or((word, None), |(name, group)| (name, Some(group)));
        let is_it = |(Resource(resource), short_names): &&(Resource, Vec<String>)| {
            let is_its_group =
                |group| group == resource.group || group == format!("{}.{}", resource.version, resource.group);
            let mut names = [&resource.kind, &resource.plural].into_iter().chain(short_names);
            names.any(|own| own.eq_ignore_ascii_case(name)) && group.is_none_or(is_its_group)
        };
        self.0.iter().find(is_it).map(|(resource, _)| resource)
    }

    pub fn find(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.called(&format!("{kind}.{group}"))
    }
}

impl Resource {
    pub async fn called(reader: &Reader, word: &str) -> Result<Self, CommandError> {
        if ["pod", "pods", "po"].contains(&word) {
            return Ok(Self(ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", Kind::Pod.name()))));
        }
        let discovery = Discovery::run(reader).await?;
        discovery.called(word).cloned().ok_or_else(|| CommandError::UnknownKind(word.into()))
    }

    pub fn is_pod(&self) -> bool {
        self.0.group.is_empty() && self.0.kind == Kind::Pod.name()
    }

    fn in_files<'s>(&'s self, files: &'s Files, namespace: &'s str) -> impl Iterator<Item = Manifest> {
        let is_one = move |manifest: &Manifest| {
            manifest.kind_name() == self.0.kind && manifest.group() == self.0.group && manifest.namespace() == namespace
        };
        files.manifests.iter().map(Packed::open).filter(is_one)
    }

    /// Returns one object's JSON.
    pub async fn get(&self, reader: &Reader, namespace: &str, name: &str) -> Result<String, CommandError> {
        let title = format!("{} {namespace}/{name}", self.0.kind);
        let text = match &reader.source {
            _ if !names::is_object_name(name) || !names::is_namespace(namespace) => None,
            Source::Cluster(cluster) => {
                let api = Api::<DynamicObject>::namespaced_with(cluster.live.api.client.clone(), namespace, &self.0);
                let found = requests::bounded(api.get_opt(name)).await;
                let found = found.map_err(|source| CommandError::Get { title: title.clone(), source })?;
                found.as_ref().map(serde_json::to_string).transpose()?
            }
            Source::Files(files) => {
                self.in_files(files, namespace).filter(|it| it.name() == name).last().map(|it| it.value.to_string())
            }
        };
        text.ok_or(CommandError::NotFound(title))
    }

    /// Returns the metadata of the objects in a namespace, or of none if they may not be listed.
    pub async fn list(&self, reader: &Reader, namespace: &str) -> Result<Vec<ObjectMeta>, CommandError> {
        let cluster = match &reader.source {
            Source::Cluster(cluster) => cluster,
            Source::Files(files) => {
                let metadata = |mut manifest: Manifest| serde_json::from_value(manifest.value["metadata"].take()).ok();
                return Ok(self.in_files(files, namespace).filter_map(metadata).collect());
            }
        };
        let api = Api::<DynamicObject>::namespaced_with(cluster.live.api.client.clone(), namespace, &self.0);
        match requests::bounded(api.list_metadata(&ListParams::default())).await {
            Ok(list) => Ok(list.items.into_iter().map(|object| object.metadata).collect()),
            Err(error) if error.is(StatusCode::FORBIDDEN) => {
                reader.missing_rights.add("list", &self.0.plural, &self.0.group, namespace);
                Ok(Vec::new())
            }
            Err(source) => Err(CommandError::List { what: "the owners of pods", source }),
        }
    }
}
