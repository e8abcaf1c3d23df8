"""The feature gates of Kubernetes 1.34 and earlier: which are on, and which may not be set."""

from collections.abc import Iterator, Mapping

from nodeagent.config.spelling import did_you_mean
from nodeagent.config.values import Values
from nodeagent.model.problem import Problem

# Names are split by blanks.
ALPHA = """
    APIServingWithRoutine AllAlpha AllowUnsafeMalformedObjectDeletion CBORServingAndStorage
    CPUManagerPolicyAlphaOptions CSIVolumeHealth ClearingNominatedNodeNameAfterBinding ClientsAllowCBOR
    ClientsPreferCBOR CloudControllerManagerWebhook ComponentFlagz ComponentStatusz ContainerRestartRules
    ContainerStopSignals CrossNamespaceVolumeDataSource CustomCPUCFSQuotaPeriod DRAConsumableCapacity
    DRADeviceBindingConditions DRADeviceTaints DRAExtendedResource DRAPartitionableDevices
    DeploymentReplicaSetTerminatingReplicas EnvFiles EventedPLEG HPAConfigurableTolerance HPAScaleToZero
    HostnameOverride InPlacePodVerticalScalingExclusiveCPUs InPlacePodVerticalScalingExclusiveMemory
    InTreePluginPortworxUnregister InformerResourceVersion KubeletCrashLoopBackOffMax
    KubeletEnsureSecretPulledImages KubeletInUserNamespace LoggingAlphaOptions MaxUnavailableStatefulSet
    MemoryQoS NominatedNodeNameForExpectation PodAndContainerStatsFromCRI PodCertificateRequest
    PodLogsQuerySplitStreams PodTopologyLabelsAdmission QOSReserved ReduceDefaultCrashLoopBackOffDecay
    RelaxedServiceNameValidation ResourceHealthStatus RuntimeClassInImageCriApi StorageCapacityScoring
    StorageVersionAPI StorageVersionMigrator StrictIPCIDRValidation TopologyManagerPolicyAlphaOptions
    UnknownVersionInteroperabilityProxy UserNamespacesPodSecurityStandards WindowsCPUAndMemoryAffinity
    """

BETA_ON = """
    APIResponseCompression APIServerIdentity AllowParsingUserUIDFromCertAuth CPUManagerPolicyBetaOptions
    ContainerCheckpoint ContextualLogging DRAAdminAccess DRAPrioritizedList DRAResourceClaimDeviceStatus
    DRASchedulerFilterTimeout DeclarativeValidation DetectCacheInconsistency
    DisableCPUQuotaWithExclusiveCPUs ExternalServiceAccountTokenSigner GracefulNodeShutdown
    GracefulNodeShutdownBasedOnPodPriority ImageMaximumGCAge InOrderInformers InPlacePodVerticalScaling
    JobManagedBy KubeletFineGrainedAuthz KubeletPSI KubeletPodResourcesDynamicResources
    KubeletPodResourcesGet KubeletSeparateDiskGC KubeletServiceAccountTokenForCredentialProviders
    ListFromCacheSnapshot LoggingBetaOptions MatchLabelKeysInPodTopologySpread
    MatchLabelKeysInPodTopologySpreadSelectorMerge OpenAPIEnums PodDeletionCost PodLevelResources
    PodObservedGenerationTracking PodReadyToStartContainersCondition PortForwardWebsockets
    PreferSameTrafficDistribution PreventStaticPodAPIReferences ProcMountType
    ReloadKubeletServerCertificateFile RemoteRequestHeaderUID RotateKubeletServerCertificate
    SELinuxChangePolicy SELinuxMountReadWriteOncePod SchedulerAsyncPreemption SchedulerPopFromBackoffQ
    ServiceAccountNodeAudienceRestriction SizeBasedListCostEstimate StatefulSetSemanticRevisionComparison
    StorageVersionHash StructuredAuthenticationConfigurationEgressSelector SupplementalGroupsPolicy
    SystemdWatchdog TokenRequestServiceAccountUIDValidation TopologyManagerPolicyBetaOptions
    TranslateStreamCloseWebsocketRequests UnauthenticatedHTTP2DOSMitigation UserNamespacesSupport
    WatchList WindowsGracefulNodeShutdown
    """

BETA_OFF = """
    AllBeta ClusterTrustBundle ClusterTrustBundleProjection ConcurrentWatchObjectDecode
    CoordinatedLeaderElection DeclarativeValidationTakeover ImageVolume
    LocalStorageCapacityIsolationFSQuotaMonitoring MutableCSINodeAllocatableCount MutatingAdmissionPolicy
    NodeLogQuery SELinuxMount SchedulerAsyncAPICalls WatchCacheInitializationPostStartHook WatchListClient
    """

# Stable or deprecated.
OTHER_ON = """
    AggregatedDiscoveryRemoveBetaType DisableAllocatorDualWrite DisableNodeKubeProxyVersion
    DynamicResourceAllocation ExecProbeTimeout KubeletPodResourcesListUseActivePods StorageNamespaceIndex
    TopologyManagerPolicyOptions VolumeAttributesClass
    """

OTHER_OFF = """
    AllowDNSOnlyNodeCSR AllowInsecureKubeletCertificateSigningRequests
    AllowOverwriteTerminationGracePeriodSeconds GitRepoVolumeDriver
    InPlacePodVerticalScalingAllocatedStatus KMSv1 KubeletRegistrationGetOnExistsOnly
    SeparateCacheWatchRPC WindowsHostNetwork
    """

LOCKED_ON = """
    APIServerTracing AnonymousAuthConfigurableEndpoints AnyVolumeDataSource AuthorizeNodeWithSelectors
    AuthorizeWithSelectors BtreeWatchCache CPUManagerPolicyOptions CRDValidationRatcheting
    CSIMigrationPortworx ComponentSLIs ConsistentListFromCache CronJobsScheduledAnnotation
    CustomResourceFieldSelectors HonorPVReclaimPolicy JobBackoffLimitPerIndex JobPodReplacementPolicy
    JobSuccessPolicy KubeletCgroupDriverFromCRI KubeletTracing LoadBalancerIPMode LogarithmicScaleDown
    MatchLabelKeysInPodAffinity MemoryManager MultiCIDRServiceAllocator NFTablesProxyMode
    NodeInclusionPolicyInPodTopologySpread NodeSwap OrderedNamespaceDeletion PodIndexLabel
    PodLifecycleSleepAction PodLifecycleSleepActionAllowZero PodSchedulingReadiness
    ProbeHostPodSecurityStandards RecoverVolumeExpansionFailure RecursiveReadOnlyMounts
    RelaxedDNSSearchValidation RelaxedEnvironmentVariableValidation ResilientWatchCacheInitialization
    RetryGenerateName SchedulerQueueingHints SeparateTaintEvictionController ServiceAccountTokenJTI
    ServiceAccountTokenNodeBinding ServiceAccountTokenNodeBindingValidation ServiceAccountTokenPodNodeInfo
    ServiceTrafficDistribution SidecarContainers SizeMemoryBackedVolumes StatefulSetAutoDeletePVC
    StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf StrictCostEnforcementForVAP
    StrictCostEnforcementForWebhooks StructuredAuthenticationConfiguration
    StructuredAuthorizationConfiguration TopologyAwareHints WinDSR WinOverlay
    """

LOCKED_OFF = """
    AllowServiceLBStatusOnNonLB WatchFromStorageWithoutResourceVersion
    """

# By the first release without them.
REMOVED = {
    "1.34": """
        DevicePluginCDIDevices ElasticIndexedJob LegacySidecarContainers PodDisruptionConditions
        StatefulSetStartOrdinal
        """,
    "1.33": """
        APIListChunking AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint AppArmor AppArmorFields
        CPUManager DisableCloudProviders DisableKubeletCloudCredentialProviders EfficientWatchResumption
        JobPodFailurePolicy KubeProxyDrainingTerminatingNodes PDBUnhealthyPodEvictionPolicy
        PersistentVolumeLastPhaseTransitionTime RemainingItemCount VolumeCapacityPriority WatchBookmark
        """,
    "1.32": """
        CloudDualStackNodeIPs DRAControlPlaneController HPAContainerMetrics KMSv2 KMSv2KDF
        LegacyServiceAccountTokenCleanUp MinDomainsInPodTopologySpread NewVolumeManagerReconstruction
        NodeOutOfServiceVolumeDetach PodHostIPs ServerSideApply ServerSideFieldValidation
        StableLoadBalancerNodeSet ValidatingAdmissionPolicy ZeroLimitedNominalConcurrencyShares
        """,
    "1.31": """
        APIPriorityAndFairness CSIMigrationRBD CSINodeExpandSecret ConsistentHTTPGetHandlers
        CustomResourceValidationExpressions DefaultHostNetworkHostPortsInPodTemplates
        InTreePluginAWSUnregister InTreePluginAzureDiskUnregister InTreePluginAzureFileUnregister
        InTreePluginGCEUnregister InTreePluginOpenStackUnregister InTreePluginRBDUnregister
        InTreePluginvSphereUnregister JobReadyPods ReadWriteOncePod ServiceNodePortStaticSubrange
        SkipReadOnlyValidationGCE
        """,
    "1.30": """
        APISelfSubjectReview CSIMigrationAzureFile ExpandedDNSConfig ExperimentalHostUserNamespaceDefaulting
        IPTablesOwnershipCleanup KubeletPodResources KubeletPodResourcesGetAllocatable
        LegacyServiceAccountTokenTracking MinimizeIPTablesRestore ProxyTerminatingEndpoints RemoveSelfLink
        SecurityContextDeny
        """,
    "1.29 or earlier": """
        Accelerators AdvancedAuditing AffinityInAnnotations AllowExtTrafficLocalEndpoints
        AllowInsecureBackendProxy AttachVolumeLimit BalanceAttachedNodeVolumes BlockVolume
        BoundServiceAccountTokenVolume CRIContainerLogRotation CSIBlockVolume CSIDriverRegistry
        CSIInlineVolume CSIMigration CSIMigrationAWS CSIMigrationAWSComplete CSIMigrationAzureDisk
        CSIMigrationAzureDiskComplete CSIMigrationAzureFileComplete CSIMigrationGCE CSIMigrationGCEComplete
        CSIMigrationOpenStack CSIMigrationOpenStackComplete CSIMigrationvSphere CSIMigrationvSphereComplete
        CSINodeInfo CSIPersistentVolume CSIServiceAccountToken CSIStorageCapacity CSIVolumeFSGroupPolicy
        CSRDuration ConfigurableFSGroupPolicy ControllerManagerLeaderMigration CronJobControllerV2
        CronJobTimeZone CustomPodDNS CustomResourceDefaulting CustomResourcePublishOpenAPI
        CustomResourceSubresources CustomResourceValidation CustomResourceWebhookConversion
        DaemonSetUpdateSurge DefaultPodTopologySpread DelegateFSGroupToCSIDriver DevicePlugins
        DisableAcceleratorUsageMetrics DownwardAPIHugePages DryRun DynamicAuditing DynamicKubeletConfig
        DynamicProvisioningScheduling DynamicVolumeProvisioning EnableAggregatedDiscoveryTimeout
        EnableEquivalenceClassCache EndpointSlice EndpointSliceNodeName EndpointSliceProxying
        EndpointSliceTerminatingCondition EphemeralContainers EvenPodsSpread ExpandCSIVolumes
        ExpandInUsePersistentVolumes ExpandPersistentVolumes ExperimentalCriticalPodAnnotation
        ExternalPolicyForExternalIP GCERegionalPersistentDisk GRPCContainerProbe GenericEphemeralVolume
        HugePageStorageMediumSize HugePages HyperVContainer IPv6DualStack IdentifyPodOS
        ImmutableEphemeralVolumes IndexedJob IngressClassNamespacedParams Initializers
        JobMutableNodeSchedulingDirectives JobTrackingWithFinalizers KubeletConfigFile
        KubeletCredentialProviders KubeletPluginsWatcher LegacyNodeRoleBehavior
        LegacyServiceAccountTokenNoAutoGeneration LocalStorageCapacityIsolation MixedProtocolLBService
        MountContainers MountPropagation MultiCIDRRangeAllocator NamespaceDefaultLabelName
        NetworkPolicyEndPort NetworkPolicyStatus NodeDisruptionExclusion NodeLease NonPreemptingPriority
        OpenAPIV3 PVCProtection PersistentLocalVolumes PodAffinityNamespaceSelector PodDisruptionBudget
        PodHasNetworkCondition PodOverhead PodPriority PodReadinessGates PodSecurity
        PodShareProcessNamespace PreferNominatedNode ProbeTerminationGracePeriod RequestManagement
        ResourceLimitsPriorityFunction ResourceQuotaScopeSelectors RetroactiveDefaultStorageClass
        RootCAConfigMap RotateKubeletClientCertificate RunAsGroup RuntimeClass SCTPSupport
        ScheduleDaemonSetPods SeccompDefault SelectorIndex ServiceAccountIssuerDiscovery ServiceAppProtocol
        ServiceIPStaticSubrange ServiceInternalTrafficPolicy ServiceLBNodePortControl
        ServiceLoadBalancerClass ServiceLoadBalancerFinalizer ServiceNodeExclusion ServiceTopology
        SetHostnameAsFQDN StartupProbe StatefulSetMinReadySeconds StorageObjectInUseProtection
        StreamingProxyRedirects SupportIPVSProxyMode SupportNodePidsLimit SupportPodPidsLimit SuspendJob
        Sysctls TTLAfterFinished TaintBasedEvictions TaintNodesByCondition TokenRequest
        TokenRequestProjection TopologyManager UserNamespacesStatelessPodsSupport ValidateProxyRedirects
        VolumePVCDataSource VolumeScheduling VolumeSnapshotDataSource VolumeSubpath
        VolumeSubpathEnvExpansion WarningHeaders WindowsEndpointSliceProxying WindowsGMSA
        WindowsHostProcessContainers WindowsRunAsUserName
        """,
}


def enabled_gates(chosen: Mapping[str, bool]) -> frozenset[str]:
    state = _defaults()
    for group, members in (("AllAlpha", ALPHA), ("AllBeta", BETA_ON + BETA_OFF)):
        if group in chosen:
            state.update(dict.fromkeys(members.split(), chosen[group]))
    return frozenset(name for name, on in {**state, **chosen}.items() if on)


def check_gates(values: Values) -> Iterator[Problem]:
    defaults = _defaults()
    locked = (LOCKED_ON + LOCKED_OFF).split()
    for name, on in values.get("featureGates", {}).items():
        release = next((release for release, gone in REMOVED.items() if name in gone.split()), "")
        if release:
            message, remedy = f"this feature gate was removed in Kubernetes {release}", "Delete it."
        elif name not in defaults:
            message = "Kubernetes 1.34 has no such feature gate"
            remedy = did_you_mean(name, defaults, "Delete it.")
        elif name in locked and on != defaults[name]:
            message, remedy = f"this feature gate is locked to {str(not on).lower()} in 1.34", "Delete it."
        else:
            continue
        yield values.problem("featureGates", message, remedy, name)


def _defaults() -> dict[str, bool]:
    on = BETA_ON + OTHER_ON + LOCKED_ON
    off = ALPHA + BETA_OFF + OTHER_OFF + LOCKED_OFF
    return dict.fromkeys(on.split(), True) | dict.fromkeys(off.split(), False)
