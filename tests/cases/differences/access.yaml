- id: anonymous-access-only-default
  case: Anonymous access that is on only by default (no `--config`)
  kubelet: covers everything, exec included
  nodeagent: covers `/healthz`, `/metrics*` and `/stats/*`
  reason: not yet given
  not_run: not yet

- id: pods-read-only-port
  case: '`/pods` on the read-only port'
  kubelet: is served
  nodeagent: only if a file or flag sets `readOnlyPort`
  reason: not yet given
  not_run: not yet

- id: stream-opened-get
  case: A stream opened by GET
  kubelet: needs `get`
  nodeagent: needs `create`
  reason: not yet given
  not_run: not yet

- id: anonymous-stream-run-another
  case: An anonymous stream or `/run` with another site's `Origin`
  kubelet: is let through
  nodeagent: '403'
  reason: not yet given
  not_run: not yet

- id: client-certificate-from-another
  case: A client certificate from another authority
  kubelet: '401'
  nodeagent: the handshake fails
  reason: not yet given
  not_run: not yet

- id: client-authority-removed-while
  case: A client's authority is removed while its connection is open
  kubelet: '401'
  nodeagent: the connection is closed
  reason: not yet given
  not_run: not yet

- id: size-request
  case: The size of a request
  kubelet: 1 MiB of headers
  nodeagent: 64 KiB in all; send a long script through stdin. [Other limits](access.md#limits)
  reason: not yet given
  not_run: not yet

- id: webhook-authorization-without-kubeconfig
  case: '`Webhook` authorization without `--kubeconfig`'
  kubelet: refuses to start
  nodeagent: 'the same, but `--observe-only` starts: it ignores tokens, and admits any certificate from `clientCAFile`'
  reason: not yet given
  not_run: not yet
