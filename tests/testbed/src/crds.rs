//! The CRDs that the tests need: schemaless stand-ins, or the real ones from a folder.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::{Cluster, eventually, objects::with, rest::plural};

const GROUPS: [(&str, &str, &[&str]); 5] = [
    (
        "data.fluid.io",
        "v1alpha1",
        &[
            "Dataset",
            "DataLoad",
            "AlluxioRuntime",
            "GooseFSRuntime",
            "JindoRuntime",
            "JuiceFSRuntime",
            "ThinRuntime",
            "EFCRuntime",
            "VineyardRuntime",
            "CacheRuntime",
            "CacheRuntimeClass",
        ],
    ),
    ("workload.fluid.io", "v1alpha1", &["AdvancedStatefulSet"]),
    ("cert-manager.io", "v1", &["Issuer", "Certificate"]),
    ("monitoring.coreos.com", "v1", &["ServiceMonitor", "PrometheusRule"]),
    (
        "kueue.x-k8s.io",
        "v1beta2",
        &["Workload", "LocalQueue", "ClusterQueue", "ResourceFlavor", "AdmissionCheck", "Topology"],
    ),
];

const CLUSTER_SCOPED: [&str; 5] = ["CacheRuntimeClass", "ClusterQueue", "ResourceFlavor", "AdmissionCheck", "Topology"];

pub enum Crds {
    Minimal,
    /// A folder of files named `<group>_<plural>.yaml`, with Fluid's and cert-manager's. Kueue's are in `../kueue`.
    Real(PathBuf),
}

impl Crds {
    pub fn from_environment() -> Self {
        std::env::var_os("PENSTOCK_TEST_CRDS").map_or(Self::Minimal, |folder| Self::Real(folder.into()))
    }

    pub fn definition(&self, kind: &str) -> Value {
        let (group, version, _) = GROUPS.iter().find(|(.., kinds)| kinds.contains(&kind)).unwrap();
        let plural = plural(kind);
        let has_real = !group.starts_with("monitoring") && (kind == "Workload" || !group.starts_with("kueue"));
        if let (Self::Real(folder), true) = (self, has_real) {
            let folder = if kind == "Workload" { folder.join("../kueue") } else { folder.clone() };
            let path = folder.join(format!("{group}_{plural}.yaml"));
            let text = fs::read_to_string(&path)
                .unwrap_or_else(|error| panic!("PENSTOCK_TEST_CRDS: {}: {error}", path.display()));
            return crate::yaml(&text).remove(0);
        }
        let mut subresources = json!({"status": {}});
        if kind == "AdvancedStatefulSet" {
            subresources["scale"] =
                json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
        }
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": if CLUSTER_SCOPED.contains(&kind) { "Cluster" } else { "Namespaced" },
            "versions": [{"name": version, "served": true, "storage": true, "subresources": subresources,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}],
        }})
    }
}

impl Cluster {
    /// Fluid's.
    pub fn install_crds(&self, crds: &Crds) {
        self.install_kinds(crds, &[GROUPS[0].2, GROUPS[1].2].concat());
    }

    pub fn install_kinds(&self, crds: &Crds, kinds: &[&str]) {
        self.install_definitions(kinds.iter().map(|kind| crds.definition(kind)));
    }

    /// Kueue's, serving only this version, and with no Kueue to act on them.
    pub fn install_kueue(&self, version: &str) {
        self.install_definitions(GROUPS[4].2.iter().map(|kind| {
            let mut definition = Crds::from_environment().definition(kind);
            let versions = definition["spec"]["versions"].as_array().unwrap();
            let only = versions.iter().find(|own| own["name"] == version).unwrap_or(&versions[0]).clone();
            definition["spec"]["versions"] =
                json!([with(only, &json!({"name": version, "served": true, "storage": true}))]);
            definition
        }));
    }

    fn install_definitions(&self, definitions: impl Iterator<Item = Value>) {
        let created: Vec<_> = definitions.map(|definition| self.try_create(&definition).ok()).collect();
        for spec in created.iter().map(|crd| &crd["spec"]) {
            let path = [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["plural"]]
                .map(|part| part.as_str().unwrap());
            eventually("a CRD is served", || {
                self.request("GET", &format!("/apis/{}", path.join("/")), None).status == 200
            });
        }
    }
}
