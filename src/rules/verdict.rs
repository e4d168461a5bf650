//! What the rules decided about one object: a patch, and a reason for each change and skip.

use crate::model::patch::Patch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Change,
    /// A rule could not be applied, or there is something else that the user should hear.
    Skip,
    Deny,
    /// Nothing was changed and nothing is wrong.
    Remark,
}

macro_rules! reasons {
    ($($variant:ident = $code:literal, $effect:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason { $($variant),* }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The log field, metric label and audit annotation key. Users match on these.
            pub fn code(self) -> &'static str {
                match self { $(Self::$variant => $code),* }
            }

            pub fn effect(self) -> Effect {
                match self { $(Self::$variant => Effect::$effect),* }
            }
        }
    };
}

reasons! {
    TemplateResources = "template-resources", Change;
    MemoryQuota = "memory-quota", Change;
    TierVolume = "tier-volume", Change;
    SpellingKept = "spelling-kept", Change;
    ResourcesKept = "resources-kept", Change;
    RolloutDeferred = "rollout-deferred", Change;
    CacheRequired = "cache-required", Change;
    CachePreferred = "cache-preferred", Change;
    FuseRequired = "fuse-required", Change;
    CacheAvoided = "cache-avoided", Change;
    MountPropagation = "mount-propagation", Change;
    DatasetsInUse = "datasets-in-use", Change;
    OwnerOriginator = "owner-originator", Change;
    OwnerPod = "owner-pod", Change;
    OwnerRuntime = "owner-runtime", Change;
    RuntimeMissing = "runtime-missing", Skip;
    ClassMissing = "class-missing", Skip;
    ComponentMissing = "component-missing", Skip;
    InvalidSpec = "invalid-spec", Skip;
    PodLevelResources = "pod-level-resources", Skip;
    RepairHeld = "repair-held", Skip;
    TierVolumeTaken = "tier-volume-taken", Skip;
    TierVolumeUnwanted = "tier-volume-unwanted", Skip;
    LimitBelowTiers = "limit-below-tiers", Skip;
    DatasetUnknown = "dataset-unknown", Skip;
    PrecheckSkipped = "precheck-skipped", Skip;
    RequiredNotMounted = "required-not-mounted", Skip;
    SchedValueUnknown = "sched-value-unknown", Skip;
    LocalityUnusable = "locality-unusable", Skip;
    OwnerUnknown = "owner-unknown", Skip;
    HasController = "has-controller", Skip;
    Unreadable = "unreadable", Skip;
    LookupFailed = "lookup-failed", Skip;
    DatasetNotBound = "dataset-not-bound", Deny;
    DatasetMissing = "dataset-missing", Deny;
    TooManyTerms = "too-many-terms", Deny;
    Ignored = "ignored", Remark;
    OwnLocality = "own-locality", Remark;
    Probe = "probe", Remark;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub reason: Reason,
    pub message: String,
    /// The change replaced a value that the object's author had set.
    pub overrules: bool,
}

impl Note {
    pub fn new(reason: Reason, message: String) -> Self {
        Self { reason, message, overrules: false }
    }
}

/// One field that is not what it should be.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Difference {
    pub field: String,
    pub is: Option<String>,
    #[serde(rename = "shouldBe")]
    pub should: Option<String>,
    pub why: String,
}

impl Difference {
    pub fn into_note(self, reason: Reason) -> Note {
        Note { reason, message: self.to_string(), overrules: self.is.is_some() && reason != Reason::SpellingKept }
    }
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [is, should] = [&self.is, &self.should].map(|value| value.as_deref().unwrap_or("unset"));
        write!(f, "{} {is} -> {should} ({})", self.field, self.why)
    }
}

#[derive(Default)]
pub struct Verdict {
    pub patch: Patch,
    pub notes: Vec<Note>,
    /// Set when no person will read the changes' messages.
    pub terse: bool,
}

impl Verdict {
    pub fn note(&mut self, reason: Reason, message: String) {
        self.notes.push(Note::new(reason, message));
    }

    /// For the changes that every pod of a burst gets. Their sentences would be a tenth of a
    /// review's cost, so the audit log gets only `subject`; it can record the patch itself.
    pub fn change(&mut self, reason: Reason, subject: &str, explain: impl FnOnce() -> String) {
        self.note(reason, if self.terse { subject.into() } else { explain() });
    }

    pub fn denial(&self) -> Option<&Note> {
        self.notes.iter().find(|note| note.reason.effect() == Effect::Deny)
    }
}
