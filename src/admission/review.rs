//! The request half of an AdmissionReview, borrowed from the body.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::model::{
    json::{self, Text},
    kind::group_of,
    view::{Meta, Object},
};

const VERSIONS: [&str; 2] = ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"];

/// The message may quote the body, so it goes back to the sender and never into a log.
#[derive(Debug, thiserror::Error)]
#[error("the body is not an AdmissionReview: {0}")]
pub struct BadReview(String);

pub struct Review<'a> {
    pub api_version: &'static str,
    pub request: Request<'a>,
    /// The field that kept the objects from being read. The request then has none.
    pub unreadable: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a, O: Deserialize<'de>"), expecting = "a JSON object")]
struct Envelope<'a, O> {
    api_version: Text<'a>,
    kind: Text<'a>,
    request: Request<'a, O>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a, O: Deserialize<'de>"), expecting = "a JSON object")]
pub struct Request<'a, O = Box<Object<'a>>> {
    pub uid: Text<'a>,
    #[serde(default)]
    pub kind: GroupKind<'a>,
    #[serde(default)]
    pub operation: Text<'a>,
    #[serde(default)]
    pub sub_resource: Text<'a>,
    #[serde(default)]
    pub name: Text<'a>,
    #[serde(default)]
    namespace: Text<'a>,
    dry_run: Option<bool>,
    /// Boxed, since serde copies a view at each level that it returns through.
    pub object: Option<O>,
    pub old_object: Option<O>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"), expecting = "a JSON object")]
pub struct GroupKind<'a> {
    pub group: Text<'a>,
    pub kind: Text<'a>,
}

impl<'a> Request<'a> {
    pub fn meta(&self) -> Option<&Meta<'a>> {
        self.object.as_ref()?.metadata.as_ref()
    }

    /// The request's own, since a new object may not carry one.
    pub fn namespace(&self) -> &str {
        self.meta().filter(|_| self.namespace.is_empty()).map_or(&self.namespace, |meta| &meta.namespace)
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run == Some(true)
    }
}

impl<'a> Review<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self, BadReview> {
        let text = str::from_utf8(body).map_err(|error| BadReview(error.to_string()))?;
        let (envelope, unreadable) = match json::skim::<Envelope<Box<Object>>>(text) {
            Ok(envelope) => (envelope, None),
            // A sound review of an odd object still deserves an answer.
            Err(error) => {
                let field = error.field();
                (without_objects(text)?, Some(field.strip_prefix("request.").unwrap_or(field).to_owned()))
            }
        };
        let Envelope { api_version, kind, request } = envelope;
        let Some(api_version) = VERSIONS.into_iter().find(|version| api_version == **version) else {
            return Err(BadReview(format!("apiVersion must be {}", VERSIONS.join(" or "))));
        };
        if kind != *"AdmissionReview" {
            return Err(BadReview("kind must be AdmissionReview".into()));
        }
        if request.uid.is_empty() {
            return Err(BadReview("request.uid is empty".into()));
        }
        Ok(Self { api_version, request, unreadable })
    }
}

/// The review that an API server would send for a dry run of creating `object`.
pub fn dry_run_review(object: &Value) -> Value {
    let group = group_of(object["apiVersion"].as_str().unwrap_or_default());
    json!({"apiVersion": VERSIONS[0], "kind": "AdmissionReview", "request": {
        "uid": "dry-run", "operation": "CREATE", "dryRun": true, "kind": {"group": group, "kind": object["kind"]}, "object": object,
    }})
}

fn without_objects(text: &str) -> Result<Envelope<'_, Box<Object<'_>>>, BadReview> {
    let Envelope { api_version, kind, request } =
        json::parse::<Envelope<IgnoredAny>>(text).map_err(|error| BadReview(error.to_string()))?;
    let Request { uid, kind: of, operation, sub_resource, name, namespace, dry_run, .. } = request;
    let request =
        Request { uid, kind: of, operation, sub_resource, name, namespace, dry_run, object: None, old_object: None };
    Ok(Envelope { api_version, kind, request })
}
