# What a fleet may do. Through Secrets and tokens this is as much as cluster-admin: use a test cluster.
apiVersion: v1
kind: Namespace
metadata: {name: nodeagent-fleet}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: fleet, namespace: nodeagent-fleet}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodeagent-fleet}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [nodes/status, pods/status, persistentvolumeclaims/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [services, configmaps, secrets], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, storageclasses, volumeattachments], verbs: [get]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [get, create, update, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, create, deletecollection]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, delete]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [certificates.k8s.io], resources: [clustertrustbundles], verbs: [list, watch]}
  - {apiGroups: [certificates.k8s.io], resources: [podcertificaterequests], verbs: [list, watch, create]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodeagent-fleet}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent-fleet}
subjects: [{kind: ServiceAccount, name: fleet, namespace: nodeagent-fleet}]
