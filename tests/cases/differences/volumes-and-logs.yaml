- id: projected-without-cluster
  case: A `projected` volume without a cluster
  kubelet: never starts the pod
  nodeagent: sets it up
  reason: Such a volume needs nothing from an API server, so the pod has no cause to wait
  shown_by: volumes_and_logs.projected
  sees:
    kubelet: Pending
    nodeagent: Running

- id: recursive-read-only-without-cluster
  case: '`recursiveReadOnly: IfPossible` without a cluster'
  kubelet: a plain read-only mount
  nodeagent: recursive where the runtime can
  reason: The pod asked for it and the runtime can do it; otherwise mounts below it stay writable
  shown_by: volumes_and_logs.recursive_read_only
  sees:
    kubelet: [ro]
    nodeagent: [rro]

- id: edited-config-map
  case: An edited ConfigMap or Secret
  kubelet: reaches the volume within a minute or so
  nodeagent: as soon as the watch brings it, whatever `configMapAndSecretChangeDetectionStrategy` says
  reason: A new setting or a rotated secret takes effect at once, and on all replicas together
  shown_by: volumes_and_logs.config_map.edit
  sees:
    kubelet: {arrives within 15 s: false}
    nodeagent: {arrives within 15 s: true}

- id: sub-path-folder
  case: A directory mounted by `subPath` from a ConfigMap, Secret, downward API or projected volume
  kubelet: becomes empty at the next update
  nodeagent: keeps its files
  reason: A running container does not lose its configuration
  shown_by: volumes_and_logs.config_map.folder
  sees:
    kubelet: []
    nodeagent: [a]

- id: sub-path-missing-key
  case: Such a `subPath` names a key that is missing
  kubelet: makes a directory of that name in the volume, which hides the key for good
  nodeagent: mounts an empty directory; the key shows in the volume when it is added, and in the `subPath` at the next restart
  reason: The key can still be read once it exists
  shown_by: volumes_and_logs.config_map.missing_key
  sees:
    kubelet: {'in the volume, once it is added': directory}
    nodeagent: {'in the volume, once it is added': regular file}

- id: hung-path
  case: A `hostPath` hangs
  kubelet: the pod waits without a word
  nodeagent: the pod [names the path](volumes.md#paths-that-hang), as it does for a `subPath` or log directory
  reason: It only adds an explanation
  shown_by: volumes_and_logs.hung_path
  sees:
    kubelet: {names the path: false, phase: Pending}
    nodeagent: {names the path: true, phase: Pending}

- id: replaced-log
  case: A live log is replaced by another file
  kubelet: is not noticed
  nodeagent: has the runtime reopen it
  reason: Otherwise all further output goes to a file that nobody can read or rotate
  shown_by: volumes_and_logs.replaced_log
  sees:
    kubelet: {new lines can be read: false}
    nodeagent: {new lines can be read: true}

- id: fast-log
  case: A log that grows fast
  kubelet: is checked every `containerLogMonitorInterval`, and can pass its limit by far
  nodeagent: is [checked more often](logs.md#rotation)
  reason: The limit is there to keep one container from filling the disk
  shown_by: volumes_and_logs.fast_log
  sees:
    kubelet: {a file grew to 4 times the limit: true}
    nodeagent: {a file grew to 4 times the limit: false}

- id: rotated-log
  case: Reading a log that has been rotated
  kubelet: reads only the live file
  nodeagent: reads all the files that are kept
  reason: '`kubectl logs` is not nearly empty just after a rotation'
  shown_by: volumes_and_logs.rotated_log
  sees:
    kubelet: {has the first line: false}
    nodeagent: {has the first line: true}

- id: removed-log
  case: The log of a container that has been removed, as after an eviction
  kubelet: answers 200, with an error as the log's text
  nodeagent: answers 404
  reason: '`kubectl logs` fails, and a script does not take the error for output'
  shown_by: pod_changes.removed_log
  sees:
    kubelet: 200
    nodeagent: 404
  allows:
    - {path: routes/containerLogs/*, kubelet: 200 unable to retrieve container logs, nodeagent: 404 the log of}

- id: files-of-evicted-pod
  case: What an evicted pod leaves until it is deleted
  kubelet: its termination message files; its log directory goes within a minute
  nodeagent: its log directory, empty
  reason: each container's files go with it, so nothing that a pod has written stays on a full disk
  shown_by: pod_changes.evicted
  sees:
    kubelet: {termination message: true, log folder: false}
    nodeagent: {termination message: false, log folder: true}
  allows:
    - {path: layout/folder/./containers/*/<the last>, nodeagent: ^null$, when: overfill}
    - {path: layout/logs/.*, kubelet: ^null$, nodeagent: '^"drwx', when: overfill}

- id: containers-of-evicted-pod
  case: The sandbox and dead containers of an evicted pod
  kubelet: may stay until its next garbage collection, within a minute
  nodeagent: go at once
  reason: the space that the eviction was for is free sooner
  shown_by: pod_changes.containers_of_evicted_pod
  sees:
    kubelet: {no sandbox after 5 s: false}
    nodeagent: {no sandbox after 5 s: true}
  allows:
    - {path: sandbox, nodeagent: ^null$, when: &evicted '"kind":"overfill".*"course":.*phase=Failed'}
    - {path: containers, nodeagent: ^null$, when: *evicted}

- id: leftovers-of-deleted-pod
  case: The sandboxes and logs of a deleted pod
  kubelet: may stay until its next garbage collection, within a minute
  nodeagent: go with the pod
  reason: the space is free at once, and no periodic sweep is needed
  shown_by: pod_changes.leftovers_of_deleted_pod
  sees:
    kubelet: {no sandbox after 5 s: false}
    nodeagent: {no sandbox after 5 s: true}
  allows:
    - {path: leftovers/sandbox, nodeagent: ^null$}
    - {path: leftovers/logs, nodeagent: ^null$}
    - {path: leftovers/links, nodeagent: ^null$}

- id: image-volume-pulled-late
  case: An image volume
  kubelet: is pulled at each sync, before any container is tried, and even if none mounts it
  nodeagent: is pulled for the container that mounts it, once that has its own image
  reason: no disk is filled with an image that nothing uses
  shown_by: pod_changes.image_volume_pulled_late
  sees:
    kubelet: {Pulled: true}
    nodeagent: {Pulled: false}
  allows:
    - {path: events/Normal/Pull*/Pod, nodeagent: ^null$, when: '"reference":'}

- id: page-in-node-logs
  case: The type of a file under `/logs/`
  kubelet: follows its name or content, HTML included; `index.html` stands for its directory
  nodeagent: is plain text or bytes; a directory is always listed
  reason: what a pod writes there cannot run as a page in an administrator's browser
  shown_by: volumes_and_logs.page_in_node_logs
  sees:
    kubelet: {a file of HTML: text/html, index.html hides the listing: true}
    nodeagent: {a file of HTML: text/plain, index.html hides the listing: false}

- id: log-query-time-offset
  case: A time with an offset, such as `+02:00`, in a query of `/logs/`
  kubelet: drops the offset, and takes the rest for the node's local time
  nodeagent: takes the moment that was named
  reason: the answer has the entries that were asked for
  shown_by: chains_and_queries.queries.offset
  sees:
    kubelet: -- No entries --
    nodeagent: 'Jan 01 00:00:30.000000 lab web: web stops'

- id: log-query-pattern
  case: A `pattern` that `journalctl` can use and Go cannot, such as a lookahead
  kubelet: answers 406
  nodeagent: searches for it. A refusal ends in the words of `journalctl`
  reason: the program that does the search judges the pattern
  shown_by: chains_and_queries.queries.lookahead
  sees:
    kubelet: 406
    nodeagent: 200

- id: log-query-size
  case: A service's log of over 256 MiB, in a query of `/logs/`
  kubelet: sends as much as it can in 30 s, and does not mark a journal that it cuts short
  nodeagent: also stops at 256 MiB, and says so in the last line
  reason: one query cannot keep the agent busy. A file can still be read whole by its path
  shown_by: chains_and_queries.queries.mebibytes
  sees:
    kubelet: 300
    nodeagent: 256

- id: deleted-certificate-request
  case: A [PodCertificateRequest](pod-certificates.md) that is deleted before it is answered
  kubelet: is waited for, for at least 10 minutes
  nodeagent: is made again at once
  reason: The pod does not wait for an answer that cannot come
  shown_by: pod_certificates.life
  sees:
    kubelet: {held_back: {denied: 'MountVolume.SetUp failed for volume "identity" : PodCertificateRequest was permanently denied: reason="Policy" message="it is \"so\""', failed: 'MountVolume.SetUp failed for volume "identity" : PodCertificateRequest was permanently failed: reason="Policy" message="it is \"so\""', waiting: 'MountVolume.SetUp failed for volume "identity" : credential bundle is not issued yet', states: [Pending ContainerCreating, Pending ContainerCreating, Pending ContainerCreating], requests: [1, 1, 1]}, issued: {bundles: [RSA3072 CN=keys CN=signer, RSA4096 CN=keys CN=signer, EC256 CN=keys CN=signer, EC384 CN=keys CN=signer, EC521 CN=keys CN=signer, Ed25519 CN=keys CN=signer], lines: ['-----BEGIN PRIVATE KEY-----', '-----END PRIVATE KEY-----', '-----BEGIN CERTIFICATE-----', '-----END CERTIFICATE-----', '-----BEGIN CERTIFICATE-----', '-----END CERTIFICATE-----'], key file: -rw------- 1000, requests: 6, name: req-, owner: {apiVersion: core/v1, kind: Pod, name: keys, uid: the pod's}, spec: {signerName: example.com/pods, podName: keys, podUID: the pod's, serviceAccountName: default, serviceAccountUID: the account's, nodeName: lab, nodeUID: the node's, maxExpirationSeconds: 7200}}, refreshed: {before beginRefreshAt: false, the files stay until it is issued: true, a new key: true, bundle: Ed25519 CN=waiting CN=signer, restarts: 0}, asks_again: false}
    nodeagent: {held_back: {denied: 'MountVolume.SetUp failed for volume "identity" : PodCertificateRequest was permanently denied: reason="Policy" message="it is \"so\""', failed: 'MountVolume.SetUp failed for volume "identity" : PodCertificateRequest was permanently failed: reason="Policy" message="it is \"so\""', waiting: 'MountVolume.SetUp failed for volume "identity" : credential bundle is not issued yet', states: [Pending ContainerCreating, Pending ContainerCreating, Pending ContainerCreating], requests: [1, 1, 1]}, issued: {bundles: [RSA3072 CN=keys CN=signer, RSA4096 CN=keys CN=signer, EC256 CN=keys CN=signer, EC384 CN=keys CN=signer, EC521 CN=keys CN=signer, Ed25519 CN=keys CN=signer], lines: ['-----BEGIN PRIVATE KEY-----', '-----END PRIVATE KEY-----', '-----BEGIN CERTIFICATE-----', '-----END CERTIFICATE-----', '-----BEGIN CERTIFICATE-----', '-----END CERTIFICATE-----'], key file: -rw------- 1000, requests: 6, name: req-, owner: {apiVersion: core/v1, kind: Pod, name: keys, uid: the pod's}, spec: {signerName: example.com/pods, podName: keys, podUID: the pod's, serviceAccountName: default, serviceAccountUID: the account's, nodeName: lab, nodeUID: the node's, maxExpirationSeconds: 7200}}, refreshed: {before beginRefreshAt: false, the files stay until it is issued: true, a new key: true, bundle: Ed25519 CN=waiting CN=signer, restarts: 0}, asks_again: true}

- id: iscsi-unknown-data
  case: An `iscsi` disk on which `blkid` finds nothing, but whose first MiB cannot be read or is not all zeros
  kubelet: formats it
  nodeagent: '[leaves the pod waiting](volumes.md#iscsi)'
  reason: Data that `blkid` does not know, or could not read, is not lost
  not_run: it needs iSCSI in the kernel, as in tests/vm/iscsi_journey.py

- id: iscsi-sessions
  case: The sessions with an `iscsi` target
  kubelet: runs a discovery first, logs out whoever had logged in, and stays logged in after a failed mount
  nodeagent: runs no discovery, and [ends exactly the sessions that it began](volumes.md#iscsi)
  reason: The sessions and records of an administrator or a CSI driver stay as they are
  not_run: it needs iSCSI in the kernel, as in tests/vm/iscsi_journey.py
