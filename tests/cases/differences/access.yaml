- id: anonymous-access-only-default
  case: Anonymous access that is on only by default (no `--config`)
  kubelet: covers everything, exec included
  nodeagent: covers `/healthz`, `/metrics*` and `/stats/*`
  reason: a node that was started without settings gives no shell to whoever can reach it
  shown_by: access.by_default.anonymous
  sees:
    kubelet: {/metrics: 200, /pods: 200, /configz: 200}
    nodeagent: {/metrics: 200, /pods: 403, /configz: 403}
  allows:
    - path: answer
      kubelet: ^200$
      nodeagent: ^403$
      when: '"config":null|"--config(=|",")"'

- id: pods-read-only-port
  case: '`/pods` on the read-only port'
  kubelet: is served
  nodeagent: only if a file or flag sets `readOnlyPort`
  reason: pod specs can hold secrets, and this port asks nobody who they are
  shown_by: access.by_default.read_only_pods
  sees:
    kubelet: 200
    nodeagent: 403

- id: stream-opened-get
  case: A stream opened by GET
  kubelet: needs `get`
  nodeagent: needs `create`
  reason: the right to read a node does not give a shell in its pods
  shown_by: access.stream_by_get
  sees:
    kubelet: {get: 404, create: 403}
    nodeagent: {get: 403, create: 404}

- id: anonymous-stream-run-another
  case: An anonymous stream, `/run` or `/checkpoint` with another site's `Origin`
  kubelet: is let through
  nodeagent: '403'
  reason: a web page cannot run commands in pods through the browser that shows it
  shown_by: access.callers.origin
  sees:
    kubelet: 200
    nodeagent: 403

- id: client-certificate-from-another
  case: A client certificate from another authority
  kubelet: '401'
  nodeagent: the handshake fails
  reason: both turn the caller away; Python's TLS cannot finish a handshake and judge the certificate afterwards
  shown_by: access.callers.other_authority
  sees:
    kubelet: 401
    nodeagent: closed

- id: client-authority-removed-while
  case: A client's authority is removed while its connection is open
  kubelet: '401'
  nodeagent: the connection is closed
  reason: Python's TLS checks a certificate only in a handshake, so a new one decides whether the caller is still trusted
  shown_by: access.callers.removed_authority
  sees:
    kubelet: 401
    nodeagent: closed

- id: size-request
  case: The size of a request
  kubelet: 1 MiB of headers
  nodeagent: 64 KiB in all; send a long script through stdin. [Other limits](access.md#limits)
  reason: 600 connections that have yet to say who they are cannot take 600 MiB of the node's memory
  shown_by: access.callers.size
  sees:
    kubelet: 200
    nodeagent: 413

- id: serving-certificate-not-yet-issued
  case: '`serverTLSBootstrap`, until the cluster has issued a certificate'
  kubelet: fails every handshake
  nodeagent: serves with a self-signed certificate
  reason: logs, exec and metrics work for callers that do not verify it, while the request waits for approval
  shown_by: configuration.starts.serving_bootstrap
  sees:
    kubelet: no handshake
    nodeagent: 200
  allows:
    - path: answer
      kubelet: ^null$
      nodeagent: ^\d+$
      when: (?i)serverTLSBootstrap|rotate.server.certificates
