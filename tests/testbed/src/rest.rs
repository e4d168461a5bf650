//! The API server's REST interface, as an administrator. An object's own fields say where it lives.

use std::{
    io::{BufRead, BufReader},
    iter,
};

use serde_json::{Value, json};

use crate::{Cluster, cluster::ADMIN_TOKEN, eventually, free_port};

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.status < 300, "{} {}", self.status, self.body);
        self.body
    }

    pub fn warns(&self, text: &str) -> bool {
        self.warnings.iter().any(|warning| warning.contains(text))
    }

    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }
}

pub(crate) fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => kind + "es",
        None => kind + "s",
    }
}

fn collection(object: &Value) -> String {
    let version = object["apiVersion"].as_str().unwrap();
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("namespaces/{name}/")).unwrap_or_default();
    format!("/{root}/{version}/{scope}{}", plural(object["kind"].as_str().unwrap()))
}

fn address(object: &Value) -> String {
    format!("{}/{}", collection(object), object["metadata"]["name"].as_str().unwrap())
}

impl Cluster {
    /// `body` is a content type's suffix and a value.
    pub fn try_request(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> reqwest::Result<Reply> {
        let url = format!("https://127.0.0.1:{}{path}", self.port);
        let mut request = self.client.request(method.parse().unwrap(), url).bearer_auth(ADMIN_TOKEN);
        if let Some((kind, body)) = body {
            request = request.header("content-type", format!("application/{kind}")).body(body.to_string());
        }
        let response = request.send()?;
        let warnings = response.headers().get_all("warning").iter();
        Ok(Reply {
            status: response.status().as_u16(),
            warnings: warnings.map(|warning| String::from_utf8_lossy(warning.as_bytes()).into_owned()).collect(),
            body: serde_json::from_slice(&response.bytes()?).unwrap_or_default(),
        })
    }

    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Reply {
        self.try_request(method, path, body).unwrap()
    }

    pub fn try_create(&self, object: &Value) -> Reply {
        self.request("POST", &collection(object), Some(("json", object)))
    }

    pub fn dry_run(&self, object: &Value) -> Reply {
        self.request("POST", &format!("{}?dryRun=All", collection(object)), Some(("json", object)))
    }

    /// Creates the object, then gives it its status if it has one that creation dropped.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        let created = self.try_create(object).ok();
        object.get("status").map_or(created, |status| self.set_status(object, status))
    }

    /// Server-side apply.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let path = format!("{}?fieldManager=testbed&force=true", address(object));
        self.request("PATCH", &path, Some(("apply-patch+yaml", object))).ok()
    }

    /// `Null` if it does not exist.
    #[track_caller]
    pub fn get(&self, object: &Value) -> Value {
        let reply = self.request("GET", &address(object), None);
        if reply.status == 404 { Value::Null } else { reply.ok() }
    }

    /// A merge patch for an object, or a JSON patch for an array.
    pub fn try_patch(&self, object: &Value, patch: &Value) -> Reply {
        let kind = if patch.is_array() { "json-patch+json" } else { "merge-patch+json" };
        self.request("PATCH", &address(object), Some((kind, patch)))
    }

    #[track_caller]
    pub fn patch(&self, object: &Value, patch: &Value) -> Value {
        self.try_patch(object, patch).ok()
    }

    #[track_caller]
    pub fn set_status(&self, object: &Value, status: &Value) -> Value {
        self.request(
            "PATCH",
            &format!("{}/status", address(object)),
            Some(("merge-patch+json", &json!({"status": status}))),
        )
        .ok()
    }

    /// With no grace period, since no kubelet would end a pod.
    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.request("DELETE", &format!("{}?gracePeriodSeconds=0", address(object)), None).ok();
    }

    /// Binds a claim in `ml` to a new volume, without which the scheduler would not place its pods.
    pub fn bind_claim(&self, name: &str) {
        self.create(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
            "spec": {"accessModes": ["ReadOnlyMany"], "capacity": {"storage": "100Gi"}, "hostPath": {"path": "/data"}}}));
        let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": name}});
        self.patch(&crate::objects::claim(name), &bound);
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.request("GET", path, None).ok()["items"].take()).unwrap()
    }

    /// Returns each version of the objects at a path from now on, as it comes.
    pub fn watch(&self, path: &str) -> impl Iterator<Item = Value> {
        let version_of = |object: &Value| object["metadata"]["resourceVersion"].as_str().unwrap().to_owned();
        let open = move |version: &str| {
            let url = format!("https://127.0.0.1:{}{path}?watch=true&resourceVersion={version}", self.port);
            BufReader::new(self.client.get(url).bearer_auth(ADMIN_TOKEN).send().unwrap()).lines()
        };
        let mut version = version_of(&self.request("GET", &format!("{path}?limit=1"), None).ok());
        let mut lines = open(&version);
        iter::repeat_with(move || {
            // The API server ends a watch that falls behind.
            let Some(Ok(line)) = lines.next() else {
                lines = open(&version);
                return None;
            };
            let object = serde_json::from_str::<Value>(&line).unwrap()["object"].take();
            version = version_of(&object);
            Some(object)
        })
        .flatten()
    }

    pub fn events(&self, reason: &str) -> Vec<Value> {
        self.list(&format!("/api/v1/events?fieldSelector=reason={reason}"))
    }

    /// Waits for an Event with this reason, and returns its message.
    #[track_caller]
    pub fn told(&self, reason: &str) -> String {
        eventually(&format!("there is a {reason} Event"), || !self.events(reason).is_empty());
        self.events(reason)[0]["message"].as_str().unwrap().into()
    }

    /// Waits for an Event with these words, where there may be others with its reason.
    #[track_caller]
    pub fn is_told(&self, reason: &str, words: &str) {
        let has_words = |event: &Value| event["message"].as_str().unwrap().contains(words);
        eventually(&format!("a {reason} Event says {words:?}"), || self.events(reason).iter().any(has_words));
    }

    /// Answers 500 to each update of a resource that meets a CEL condition, until the result is deleted.
    pub fn fail_updates(&self, resource: &str, condition: &str) -> Value {
        let name = format!("outage-{}", free_port());
        let url = format!("https://127.0.0.1:{}/", free_port());
        let webhook = |name: &str, resource: &str, operation: &str, condition: &str| {
            json!({"name": format!("{name}.example.com"), "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": url}, "matchConditions": [{"name": name, "expression": condition}],
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource], "operations": [operation]}]})
        };
        let probe = webhook("probe", "configmaps", "CREATE", &format!("object.metadata.name == '{name}'"));
        let outage = self
            .create(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name}, "webhooks": [webhook("outage", resource, "UPDATE", condition), probe]}));
        eventually("the outage has begun", || self.dry_run(&crate::objects::config_map(&name)).status == 500);
        outage
    }

    /// Has a policy deny each update of a resource that meets a CEL condition. Returns the policy.
    pub fn refuse_updates(&self, resource: &str, condition: &str) -> Value {
        self.refuse("UPDATE", resource, condition)
    }

    /// Does the same for any operation.
    pub fn refuse(&self, operation: &str, resource: &str, condition: &str) -> Value {
        let name = format!("refusal-{}", free_port());
        let admission = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        let rules = [(resource, operation), ("configmaps", "CREATE")].map(|(resource, operation)| {
            json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource], "operations": [operation]})
        });
        let allows = format!("request.kind.kind == 'ConfigMap' ? object.metadata.name != '{name}' : !({condition})");
        let validation = json!({"expression": allows, "message": "change freeze"});
        let spec = json!({"matchConstraints": {"resourceRules": rules}, "validations": [validation]});
        let policy = self.apply(&admission("ValidatingAdmissionPolicy", spec));
        self.apply(&admission(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": name, "validationActions": ["Deny"]}),
        ));
        eventually("the policy is active", || self.dry_run(&crate::objects::config_map(&name)).status == 422);
        policy
    }
}
