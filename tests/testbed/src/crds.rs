//! The CRDs that the tests need: schemaless stand-ins, or the real ones from a folder.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::{Cluster, eventually, rest::plural};

const GROUPS: [(&str, &str, &[&str]); 4] = [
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
];

pub enum Crds {
    Minimal,
    /// A folder of files named `<group>_<plural>.yaml`, with Fluid's and cert-manager's.
    Real(PathBuf),
}

impl Crds {
    pub fn from_environment() -> Self {
        std::env::var_os("PENSTOCK_TEST_CRDS").map_or(Self::Minimal, |folder| Self::Real(folder.into()))
    }

    pub fn definition(&self, kind: &str) -> Value {
        let (group, version, _) = GROUPS.iter().find(|(.., kinds)| kinds.contains(&kind)).unwrap();
        let plural = plural(kind);
        if let (Self::Real(folder), false) = (self, group.starts_with("monitoring")) {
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
            "scope": if kind == "CacheRuntimeClass" { "Cluster" } else { "Namespaced" },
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
        let created: Vec<_> = kinds.iter().map(|kind| self.try_create(&crds.definition(kind)).ok()).collect();
        for spec in created.iter().map(|crd| &crd["spec"]) {
            let path = [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["plural"]]
                .map(|part| part.as_str().unwrap());
            eventually("a CRD is served", || {
                self.request("GET", &format!("/apis/{}", path.join("/")), None).status == 200
            });
        }
    }
}
