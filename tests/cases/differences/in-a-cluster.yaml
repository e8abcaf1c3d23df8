- id: node-deleted
  case: Its Node is deleted
  kubelet: stays unregistered until it restarts
  nodeagent: registers again
  reason: A Node that was deleted by mistake, or lost in a restore, needs no visit to the machine
  shown_by: in_a_cluster.node_deleted
  sees:
    kubelet: {back within a minute: false}
    nodeagent: {back within a minute: true}

- id: runtime-hangs
  case: The runtime hangs
  kubelet: leaves the Node `Ready` until its calls time out, after two minutes
  nodeagent: '[reports it not ready](cluster.md#the-node) within a minute'
  reason: The scheduler sends no more pods to a node that cannot start them
  shown_by: in_a_cluster.runtime_hangs
  sees:
    kubelet: {not ready within 80 s: false}
    nodeagent: {not ready within 80 s: true}

- id: api-protocol
  case: Calls to the API server
  kubelet: protobuf over HTTP/2
  nodeagent: JSON over HTTP/1.1, whatever `contentType` says
  reason: The agent is smaller without the protobuf types of the whole API; the server stores the same objects
  shown_by: in_a_cluster.protocol
  sees:
    kubelet: {asks for: application/vnd.kubernetes.protobuf, offers HTTP/2: true}
    nodeagent: {asks for: application/json, offers HTTP/2: false}

- id: broken-watch
  case: A watch breaks
  kubelet: resumes from its `resourceVersion`
  nodeagent: lists again, since etcd may have been restored
  reason: After a restore, a resumed watch misses changes without any error
  shown_by: in_a_cluster.broken_watch
  sees:
    kubelet: {lists the pods again: false}
    nodeagent: {lists the pods again: true}

- id: held-as-terminated
  case: The API server shows a running container as `terminated`
  kubelet: cannot correct it
  nodeagent: '[takes it back](pods.md#status)'
  reason: The API shows what really runs
  shown_by: in_a_cluster.held_as_terminated
  sees:
    kubelet: {runs: true, shown as: [terminated]}
    nodeagent: {runs: true, shown as: [running]}

- id: restart-in-outage
  case: It restarts while the API server is down
  kubelet: leaves the cluster's pods unmanaged
  nodeagent: '[probes and restarts them](cluster-pods.md#while-the-api-server-is-down)'
  reason: Workloads stay up through an outage of the control plane
  shown_by: in_a_cluster.restart_in_outage
  sees:
    kubelet: {a killed container is restarted: false}
    nodeagent: {a killed container is restarted: true}

- id: version-label
  case: The Node's label `nodeagent/version`
  kubelet: sets none
  nodeagent: sets it to its own version
  reason: '`kubeletVersion` does not tell which nodes run nodeagent, or which release of it'
  shown_by: in_a_cluster.joining.label
  sees:
    kubelet: false
    nodeagent: true
  allows:
    - path: node/*/metadata/labels/nodeagent/version
      kubelet: ^null$

- id: client-pair-from-files
  case: '`rotateCertificates`, with a kubeconfig that names its certificate and key as files'
  kubelet: stores no pair until one is issued
  nodeagent: '[stores a copy](cluster.md#certificates) at start, as both do with an embedded pair'
  reason: '`kubelet-client-current.pem` is there for kubeadm, however the kubeconfig is written'
  shown_by: in_a_cluster.joining.stored
  sees:
    kubelet: false
    nodeagent: true

- id: claim-after-forced-deletion
  case: A pod is deleted by force, and the scheduler gives its device to another claim
  kubelet: prepares the new claim while the old one is still prepared
  nodeagent: '[waits](dra.md#a-pod-that-waits) until the old one is unprepared'
  reason: The old pod may still be using the device
  shown_by: resource_claims.with_a_driver.forced
  sees:
    kubelet: {prepared for both claims: true}
    nodeagent: {prepared for both claims: false}

- id: health-of-generated-claims
  case: '`ResourceHealthStatus`, for a claim whose name differs from its name in the pod, as with a template'
  kubelet: reports no health
  nodeagent: reports that of the container's devices
  reason: Most claims come from templates
  shown_by: resource_claims.with_a_driver.health
  sees:
    kubelet: false
    nodeagent: true

- id: cdi-names-in-pod-resources
  case: The CDI devices of a claim with several devices, on the pod-resources socket
  kubelet: lists under each device those of the devices before it too
  nodeagent: lists only its own
  reason: Monitoring would put a device's metrics down to another
  shown_by: resource_claims.with_a_driver.cdi_names
  sees:
    kubelet: [1, 2, 3]
    nodeagent: [1, 1, 1]

- id: claims-with-the-gate-off
  case: A pod with `resourceClaims`, while the node's gate `DynamicResourceAllocation` is off
  kubelet: runs it without its devices
  nodeagent: keeps it `Pending` as `UnsupportedFeature`
  reason: A pod never runs without what it asked for
  shown_by: resource_claims.gate_off
  sees:
    kubelet: Running
    nodeagent: Pending
