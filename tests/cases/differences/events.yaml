- id: event-explanation
  case: An [Event's](events.md) message
  kubelet: says what failed
  nodeagent: begins with the same words, and may add the cause or the remedy
  reason: The user learns what to do, and whatever matches on the opening still does
  shown_by: events.explanation
  sees:
    kubelet: 'Error: configmap "absent" not found'
    nodeagent: 'Error: configmap "absent" not found; create it in namespace default'

- id: event-repeats
  case: The `count` of an Event about something that keeps failing
  kubelet: rises with each sync of the pod, every 10 s or more; for a volume, with tries up to 2 minutes apart
  nodeagent: rises with each try, after 0.5 s at first and 10 s at most; for a `BackOff`, once for each wait
  reason: A pod starts soon after its fault is fixed, and a crash loop costs the API server less
  shown_by: events.repeats
  sees:
    kubelet: {four tries within 15 s: false}
    nodeagent: {four tries within 15 s: true}

- id: own-warnings
  case: A setting without effect, a runtime that is down, a failed clean-up and [the like](events.md#events-that-only-nodeagent-posts)
  kubelet: a line in its log, or nothing
  nodeagent: a Warning with a reason of its own
  reason: Whoever has only `kubectl` sees it
  shown_by: events.warnings.own
  sees:
    kubelet: []
    nodeagent: [ConfigWarning]
  allows:
    - path: events/Warning/ConfigWarning/Node
    - path: events/Warning/RuntimeProblem/Node
    - {path: events/Warning/FieldIgnored/*, nodeagent: feature gate|stopSignal, when: hostnameOverride|fileKeyRef|stopSignal}

- id: unusable-pull-secret
  case: An image pull secret of another type, or one that cannot be parsed
  kubelet: no Event
  nodeagent: '`FailedToRetrieveImagePullSecret`, with the cause'
  reason: It explains why the registry then refuses the pull
  shown_by: events.warnings.secret
  sees:
    kubelet: []
    nodeagent: [FailedToRetrieveImagePullSecret]

- id: hook-fallback
  case: An HTTPS hook is sent again as HTTP
  kubelet: a line in its log
  nodeagent: '`LifecycleHTTPFallback`'
  reason: The user learns that the hook went out in the clear, and which field to correct
  shown_by: events.hook_fallback
  sees:
    kubelet: []
    nodeagent: [LifecycleHTTPFallback]
  allows:
    - path: events/Warning/LifecycleHTTPFallback/Pod

- id: disk-capacity-at-start
  case: '`InvalidDiskCapacity` at every start'
  kubelet: posts it, because it collects images before it has measured the disk
  nodeagent: posts it only for a disk that does report a capacity of 0
  reason: It is a false alarm
  shown_by: events.warnings.disk
  sees:
    kubelet: [InvalidDiskCapacity]
    nodeagent: []
  allows:
    - path: events/Warning/InvalidDiskCapacity/Node
      nodeagent: ^null$
