- id: own-marks
  case: Labels and annotations in the runtime
  kubelet: its own
  nodeagent: the same, and some that begin with `nodeagent.`
  reason: it touches only what is [its own](pods.md#which-pods-the-agent-manages), and keeps back-off and sizes through a restart
  shown_by: pod_setup.ordinary.marks
  sees:
    kubelet: []
    nodeagent: [nodeagent.owner, nodeagent.restart-delay]
  allows:
    - path: sandbox/request/labels/nodeagent.owner
    - path: containers/*/request/annotations/nodeagent.*

- id: records-of-a-pod
  case: Bookkeeping under the root directory
  kubelet: a `ready` file for each volume that it fills, a pod's `userns`, and `*_state` files
  nodeagent: '`nodeagent.json` and notes of claims in a pod''s directory, and the directory `nodeagent`'
  reason: pods are managed after a restart while the API server is down, and neither agent misreads the other's records
  shown_by: pod_setup.ordinary.records
  sees:
    kubelet: [./plugins/kubernetes.io~empty-dir/wrapped_kube-api-access/ready]
    nodeagent: [./nodeagent.json]
  allows:
    - {path: layout/folder/./nodeagent.json*, kubelet: ^null$}
    - {path: layout/folder/./plugins/nodeagent~claim*, kubelet: ^null$}
    - {path: layout/root/./nodeagent*, kubelet: ^null$}
    - {path: layout/folder/./plugins/kubernetes.io~empty-dir, nodeagent: ^null$}
    - {path: layout/folder/./plugins/kubernetes.io~empty-dir/wrapped_*, nodeagent: ^null$}
    - {path: layout/folder/./userns, nodeagent: ^null$}
    - {path: layout/root/./*_state, nodeagent: ^null$}

- id: local-volume-mounted-directly
  case: A claim of a `local` volume
  kubelet: binds it into the pod's directory
  nodeagent: gives containers the volume's own path
  reason: no clean-up of a pod's directory can reach the data
  shown_by: pod_setup.local_claim
  sees:
    kubelet: {source: /var/lib/kubelet/pods/<uid>/volumes/kubernetes.io~local-volume/disk, measured: true}
    nodeagent: {source: /run/parity/default/claimed, measured: true}
  allows:
    - {path: layout/*/./volumes/kubernetes.io~local-volume*, nodeagent: ^null$}
    - {path: containers/*/oci/mounts/*/source, kubelet: kubernetes.io~local-volume/}
    - {path: containers/*/request/mounts/*/host_path, kubelet: kubernetes.io~local-volume/}

- id: sub-path-is-a-copy
  case: A `subPath` of a ConfigMap, Secret, downward API or projected volume
  kubelet: binds that part of the volume
  nodeagent: binds a copy, in a tmpfs of its own
  reason: an update of the volume cannot remove what is being mounted
  shown_by: pod_setup.sub_path_of_files
  sees:
    kubelet: a part of the volume
    nodeagent: another tmpfs
  allows:
    - {path: containers/*/mounts/*, kubelet: relatime, nodeagent: 'tmpfs .*,mode=777', when: subPath}
    - {path: layout/mounts/./volume-subpaths/*, kubelet: relatime, nodeagent: 'tmpfs .*,mode=777'}

- id: sub-path-is-a-slave
  case: The node's mount for any other `subPath`, unless it is `Bidirectional`
  kubelet: is a peer of the volume's
  nodeagent: is a slave of it
  reason: unmounting it can never take the node's own mounts within the volume along
  shown_by: pod_setup.sub_path_propagation
  sees:
    kubelet: peer
    nodeagent: slave
  allows:
    - {path: layout/mounts/./volume-subpaths/*, kubelet: ' shared', nodeagent: ' shared master'}

- id: sidecar-host-port
  case: A sidecar's `hostPort`
  kubelet: reserves the port, and forwards nothing
  nodeagent: forwards it
  reason: the port that the pod asked for answers
  shown_by: pod_setup.sidecar_host_port
  sees:
    kubelet: refused
    nodeagent: 200
  allows:
    - {path: sandbox/request/port_mappings, nodeagent: host_port, when: '"initContainers":.*"hostPort"'}

- id: group-without-user
  case: A pod's `runAsGroup` without `runAsUser`
  kubelet: containerd refuses the sandbox, so the pod never starts
  nodeagent: gives the group to the containers only, and the pod runs
  reason: a valid pod runs
  shown_by: pod_setup.group_without_user
  sees:
    kubelet: [FailedCreatePodSandBox]
    nodeagent: [Started]

- id: tail-of-long-lines
  case: '`tailLines` on a line of over 16 KiB'
  kubelet: counts each of its records as a line, and so may begin within it
  nodeagent: counts it once
  reason: the lines that are asked for come whole
  shown_by: pod_setup.tail_of_long_line
  sees:
    kubelet: 7233
    nodeagent: 40001
  allows:
    - {path: routes/containerLogs/*tailLines=*, kubelet: '"200 \d+ characters', nodeagent: '^"200 ', when: head -c 40000}

- id: folder-of-finished-pod
  case: The directories that held a finished pod's volumes
  kubelet: stay, empty, until the pod is deleted
  nodeagent: go with the volumes
  reason: one pass frees all of a pod's space, even if its spec is lost
  shown_by: pod_setup.folder_of_finished_pod
  sees:
    kubelet: [kubernetes.io~projected]
    nodeagent: []
  allows:
    - {path: layout/folder/./plugins, nodeagent: ^null$, when: &finished '"course":.*phase=(Succeeded|Failed)'}
    - {path: layout/folder/./volumes, nodeagent: ^null$, when: *finished}
    - {path: layout/folder/./volume-subpaths, nodeagent: ^null$, when: *finished}
    - {path: 'layout/folder/./volumes/kubernetes.io~*', kubelet: '^"drwxr-x(r-x|---) 0:0"$', nodeagent: ^null$, when: *finished}

- id: files-of-refused-container
  case: What a refused container leaves in the pod's directory
  kubelet: for `runAsNonRoot` or a seccomp profile, its directory and the pod's `etc-hosts`; for a `subPath`, the binds of the mounts before that
  nodeagent: no files; the binds of the types of volume before that
  reason: a try that is repeated for hours writes nothing, and each type of volume is mounted by itself
  shown_by: pod_setup.files_of_refused_container
  sees:
    kubelet: {runAsNonRoot: [containers/main, etc-hosts], subPath: []}
    nodeagent: {runAsNonRoot: [], subPath: [volume-subpaths]}
  allows:
    - {path: layout/folder/./containers*, kubelet: '^"drwx', nodeagent: ^null$, when: &refused '"runAsNonRoot":true|"localhostProfile":"absent"'}
    - {path: layout/folder/./etc-hosts, nodeagent: ^null$, when: *refused}
    - {path: layout/*/./volume-subpaths*, when: 'subPath.*"course":\[\[[^]]*containers/[^ ]*/state=waiting[^",]*"\]'}
