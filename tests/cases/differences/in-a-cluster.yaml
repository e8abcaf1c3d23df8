- id: node-deleted
  case: Its Node is deleted
  kubelet: stays away until it restarts
  nodeagent: registers again
  reason: not yet given
  not_run: not yet

- id: calls-api-server
  case: Calls to the API server
  kubelet: protobuf over HTTP/2
  nodeagent: JSON over HTTP/1.1, whatever `contentType` says
  reason: not yet given
  not_run: not yet

- id: watch-breaks
  case: A watch breaks
  kubelet: resumes from its `resourceVersion`
  nodeagent: lists again, since etcd may have been restored
  reason: not yet given
  not_run: not yet

- id: api-server-holds-running
  case: The API server holds a running container as `terminated`
  kubelet: stops reporting that pod's status
  nodeagent: '[takes it back](pods.md#status)'
  reason: not yet given
  not_run: not yet

- id: https-proxy
  case: '`HTTPS_PROXY`'
  kubelet: is used
  nodeagent: is not read; set `proxy-url` in the kubeconfig
  reason: not yet given
  not_run: not yet

- id: auth-provider-password-impersonation
  case: '`auth-provider`, a password or impersonation in the kubeconfig'
  kubelet: are passed to the client library
  nodeagent: are refused
  reason: not yet given
  not_run: not yet

- id: restarts-while-api-server
  case: It restarts while the API server is down
  kubelet: leaves the cluster's pods untended
  nodeagent: '[probes and restarts them](cluster-pods.md#while-the-api-server-is-down)'
  reason: not yet given
  not_run: not yet
