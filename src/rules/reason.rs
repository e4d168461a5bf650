//! The reason codes. Users match on them, so a code never changes its name or its meaning.

/// What a reason means for the request.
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
        /// Why an object was changed, skipped or denied.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason { $($variant),* }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Returns the name that logs, metrics and audit annotations use.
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
    Headroom = "headroom", Change;
    JvmFlags = "jvm-flags", Change;
    CachePriority = "cache-priority", Change;
    AsWritten = "as-written", Change;
    TermsWithdrawn = "terms-withdrawn", Change;
    Gated = "gated", Change;
    GatedForRoom = "gated-for-room", Change;
    GateRemoved = "gate-removed", Change;
    NamespaceOptIn = "namespace-opt-in", Change;
    CacheFlavors = "cache-zone", Change;
    CacheTried = "cache-tried", Change;
    Deactivated = "deactivated", Change;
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
    ValueCannotRun = "value-cannot-run", Skip;
    FitsNoNode = "fits-no-node", Skip;
    LimitLost = "limit-lost", Skip;
    HeadroomShort = "headroom-short", Skip;
    SetupRejected = "setup-rejected", Skip;
    SizeUnreadable = "size-unreadable", Skip;
    QuotaNotApplied = "quota-not-applied", Skip;
    AnnotationInvalid = "annotation-invalid", Skip;
    LookupsSkipped = "lookups-skipped", Skip;
    NoCacheNode = "no-cache-node", Skip;
    PinnedOffCache = "pinned-off-cache", Skip;
    ForeignCache = "foreign-cache", Skip;
    CannotWait = "cannot-wait", Skip;
    DatasetAwaited = "dataset-awaited", Skip;
    RestartFollows = "restart-follows", Skip;
    PlaceholderUnplaced = "placeholder-unplaced", Skip;
    DatasetDeleting = "dataset-deleting", Skip;
    WorkloadUnplaced = "workload-unplaced", Skip;
    WillNotWork = "will-not-work", Skip;
    MayPreemptCache = "may-preempt-cache", Skip;
        FuseDoesNotFit = "fuse-does-not-fit", Skip;
    SourceMounted = "source-mounted", Skip;
    TemplateWarning = "template-warning", Skip;
    TooManyLookups = "too-many-lookups", Deny;
    PatchTooLarge = "patch-too-large", Deny;
    EditRefused = "edit-refused", Deny;
    CacheClassNamed = "cache-class-named", Deny;
    DatasetNotBound = "dataset-not-bound", Deny;
    DatasetMissing = "dataset-missing", Deny;
    TooManyTerms = "too-many-terms", Deny;
    Ignored = "ignored", Remark;
    OwnLocality = "own-locality", Remark;
        NoRoomForFuse = "no-room-for-fuse", Remark;
    PreferenceUnscored = "preference-unscored", Remark;
    EditArithmetic = "edit-arithmetic", Remark;
    EditForecast = "edit-forecast", Remark;
    NoPatience = "no-patience", Remark;
    AlreadyWaited = "already-waited", Remark;
    TemplateForecast = "template-forecast", Remark;
    Probe = "probe", Remark;
}
