"""Fields, flags and feature gates of other releases than 1.34. Import it only on meeting an unknown name.

The tables are the differences between the sources of one release and the next, up to 1.36: the kubelet's
config/v1beta1/types.go, its options package, and the lists of features. Names are split by blanks.
"""

from collections.abc import Mapping

# By the first release without them.
REMOVED_FIELDS = {"1.24": "logging.sanitization"}
REMOVED_FLAGS = {
    "1.34": "--cloud-config --register-schedulable",
    "1.31": "--iptables-drop-bit --iptables-masquerade-bit --keep-terminated-pod-volumes",
    "1.30": "--azure-container-registry-config",
    "1.27": "--container-runtime --master-service-namespace",
    "1.26": """
        --add-dir-header --alsologtostderr --log-backtrace-at --log-dir --log-file --log-file-max-size
        --logtostderr --one-output --skip-headers --skip-log-headers --stderrthreshold
        """,
    "1.25": "--experimental-kernel-memcg-notification",
    "1.24": """
        --cni-bin-dir --cni-cache-dir --cni-conf-dir --docker --docker-endpoint
        --docker-env-metadata-whitelist --docker-only --docker-root --docker-tls --docker-tls-ca
        --docker-tls-cert --docker-tls-key --dynamic-config-dir
        --experimental-check-node-capabilities-before-mount --experimental-dockershim-root-directory
        --experimental-logging-sanitization --image-pull-progress-deadline --network-plugin
        --network-plugin-mtu --non-masquerade-cidr --really-crash-for-testing
        """,
    "1.23 or earlier": """
        --allow-privileged --chaos-chance --enable-cadvisor-json-endpoints
        --experimental-bootstrap-kubeconfig --seccomp-profile-root
        """,
}
REMOVED_GATES = {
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
    "1.29": """
        CSIMigrationvSphere CronJobTimeZone DownwardAPIHugePages GRPCContainerProbe
        JobMutableNodeSchedulingDirectives JobTrackingWithFinalizers
        LegacyServiceAccountTokenNoAutoGeneration MultiCIDRRangeAllocator OpenAPIV3
        ProbeTerminationGracePeriod RetroactiveDefaultStorageClass SeccompDefault TopologyManager
        """,
    "1.28": """
        AdvancedAuditing CSIMigrationGCE CSIStorageCapacity DelegateFSGroupToCSIDriver DevicePlugins
        DisableAcceleratorUsageMetrics DryRun EndpointSliceTerminatingCondition KubeletCredentialProviders
        MixedProtocolLBService NetworkPolicyStatus PodHasNetworkCondition PodSecurity ServiceIPStaticSubrange
        ServiceInternalTrafficPolicy UserNamespacesStatelessPodsSupport WindowsHostProcessContainers
        """,
    "1.27": """
        CSIInlineVolume CSIMigration CSIMigrationAWS CSIMigrationAzureDisk ControllerManagerLeaderMigration
        DaemonSetUpdateSurge EphemeralContainers ExpandCSIVolumes ExpandInUsePersistentVolumes
        ExpandPersistentVolumes IdentifyPodOS LocalStorageCapacityIsolation NetworkPolicyEndPort
        StatefulSetMinReadySeconds
        """,
    "1.26": """
        CSIMigrationOpenStack CSRDuration DefaultPodTopologySpread DynamicKubeletConfig IndexedJob
        NonPreemptingPriority PodAffinityNamespaceSelector PodOverhead PreferNominatedNode
        ServiceLBNodePortControl ServiceLoadBalancerClass SuspendJob
        """,
    "1.25 or earlier": """
        Accelerators AffinityInAnnotations AllowExtTrafficLocalEndpoints AllowInsecureBackendProxy
        AttachVolumeLimit BalanceAttachedNodeVolumes BlockVolume BoundServiceAccountTokenVolume
        CRIContainerLogRotation CSIBlockVolume CSIDriverRegistry CSIMigrationAWSComplete
        CSIMigrationAzureDiskComplete CSIMigrationAzureFileComplete CSIMigrationGCEComplete
        CSIMigrationOpenStackComplete CSIMigrationvSphereComplete CSINodeInfo CSIPersistentVolume
        CSIServiceAccountToken CSIVolumeFSGroupPolicy ConfigurableFSGroupPolicy CronJobControllerV2
        CustomPodDNS CustomResourceDefaulting CustomResourcePublishOpenAPI CustomResourceSubresources
        CustomResourceValidation CustomResourceWebhookConversion DynamicAuditing
        DynamicProvisioningScheduling DynamicVolumeProvisioning EnableAggregatedDiscoveryTimeout
        EnableEquivalenceClassCache EndpointSlice EndpointSliceNodeName EndpointSliceProxying EvenPodsSpread
        ExperimentalCriticalPodAnnotation ExternalPolicyForExternalIP GCERegionalPersistentDisk
        GenericEphemeralVolume HugePageStorageMediumSize HugePages HyperVContainer IPv6DualStack
        ImmutableEphemeralVolumes IngressClassNamespacedParams Initializers KubeletConfigFile
        KubeletPluginsWatcher LegacyNodeRoleBehavior MountContainers MountPropagation
        NamespaceDefaultLabelName NodeDisruptionExclusion NodeLease PVCProtection PersistentLocalVolumes
        PodDisruptionBudget PodPriority PodReadinessGates PodShareProcessNamespace RequestManagement
        ResourceLimitsPriorityFunction ResourceQuotaScopeSelectors RootCAConfigMap
        RotateKubeletClientCertificate RunAsGroup RuntimeClass SCTPSupport ScheduleDaemonSetPods
        SelectorIndex ServiceAccountIssuerDiscovery ServiceAppProtocol ServiceLoadBalancerFinalizer
        ServiceNodeExclusion ServiceTopology SetHostnameAsFQDN StartupProbe StorageObjectInUseProtection
        StreamingProxyRedirects SupportIPVSProxyMode SupportNodePidsLimit SupportPodPidsLimit Sysctls
        TTLAfterFinished TaintBasedEvictions TaintNodesByCondition TokenRequest TokenRequestProjection
        ValidateProxyRedirects VolumePVCDataSource VolumeScheduling VolumeSnapshotDataSource VolumeSubpath
        VolumeSubpathEnvExpansion WarningHeaders WindowsEndpointSliceProxying WindowsGMSA
        WindowsRunAsUserName
        """,
}

# By the first release with them. Neither added a flag.
NEWER_FIELDS = {"1.36": "memoryReservationPolicy tlsCurvePreferences"}
NEWER_GATES = {
    "1.35": """
        AuthorizePodWebsocketUpgradeCreatePermission CRDObservedGenerationTracking
        CSIServiceAccountTokenSecrets ChangeContainerStatusOnKubeletRestart
        CloudControllerManagerWatchBasedRoutesReconciliation ConstrainedImpersonation DRADeviceTaintRules
        GangScheduling GenericWorkload InOrderInformersBatchProcess InPlacePodLevelResourcesVerticalScaling
        MutablePVNodeAffinity MutablePodResourcesForSuspendedJobs MutableSchedulingDirectivesForSuspendedJobs
        NodeDeclaredFeatures OpportunisticBatching RestartAllContainersOnContainerExits
        StructuredAuthenticationConfigurationJWKSMetrics TaintTolerationComparisonOperators
        UserNamespacesHostNetworkSupport VolumeLimitScaling
        """,
    "1.36": """
        AllowServiceExternalIPs AtomicFIFO CRIListStreaming ClientsAllowCARotation ClientsAllowTLSCacheGC
        DRAListTypeAttributes DRANodeAllocatableResources DRAResourceClaimGranularStatusAuthorization
        DRAResourcePoolStatus DRAWorkloadResourceClaims DeclarativeValidationBeta ExtendWebSocketsToKubelet
        ImageVolumeWithDigest InPlacePodVerticalScalingInitContainers ManifestBasedAdmissionControlConfig
        NativeHistograms PLEGOnDemandRelist PersistentVolumeClaimUnusedSinceTime PodLevelResourceManagers
        PodsAPI ReloadKubeletClientCAFile ResourceHealthStatusMessage ServiceCIDRStatusFieldWiping
        ShardedListAndWatch StaleControllerConsistencyDaemonSet StaleControllerConsistencyJob
        StaleControllerConsistencyReplicaSet StaleControllerConsistencyStatefulSet
        TopologyAwareWorkloadScheduling UnlockWhileProcessingFIFO WorkloadAwarePreemption WorkloadWithJob
        """,
}


def field_history(name: str) -> str:
    return _history(name, REMOVED_FIELDS, NEWER_FIELDS)


def flag_history(name: str) -> str:
    return _history(name, REMOVED_FLAGS, {})


def gate_history(name: str) -> str:
    return _history(name, REMOVED_GATES, NEWER_GATES)


def setting_history(name: str) -> str:
    """Of a field, a feature gate or a flag without its dashes, as a command takes them."""
    return (
        field_history(name) or gate_history(name.removeprefix("featureGates.")) or flag_history(f"--{name}")
    )


def _history(name: str, removed: Mapping[str, str], newer: Mapping[str, str]) -> str:
    """As in "was removed in Kubernetes 1.33"; empty if no release is known to have the name."""
    for change, table in (("was removed", removed), ("is new", newer)):
        for release, names in table.items():
            if name in names.split():
                return f"{change} in Kubernetes {release}"
    return ""
