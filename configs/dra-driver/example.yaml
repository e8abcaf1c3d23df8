# With driver.py running on the node: kubectl apply -f example.yaml
# Each container lists its devices in its log. Needs containerd 2, or 1.7 with enable_cdi = true.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: zero.dra.example}
spec:
  selectors:
    - cel: {expression: 'device.driver == "zero.dra.example"'}
---
# One device, which the next two pods share.
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: shared, namespace: default}
spec:
  devices:
    requests:
      - name: any
        exactly:
          deviceClassName: zero.dra.example
          selectors:
            - cel: {expression: 'device.attributes["zero.dra.example"].index == 0'}
---
apiVersion: v1
kind: Pod
metadata: {name: sharer-1, namespace: default}
spec:
  terminationGracePeriodSeconds: 1
  resourceClaims:
    - {name: shared, resourceClaimName: shared}
  containers:
    - name: main
      image: localhost/busybox:1
      command: [sh, -c, "env | grep ^ZERO_ | sort; ls /dev/zero-*; exec sleep 86400"]
      resources: {claims: [{name: shared}]}
---
apiVersion: v1
kind: Pod
metadata: {name: sharer-2, namespace: default}
spec:
  terminationGracePeriodSeconds: 1
  resourceClaims:
    - {name: shared, resourceClaimName: shared}
  containers:
    - name: main
      image: localhost/busybox:1
      command: [sh, -c, "env | grep ^ZERO_ | sort; ls /dev/zero-*; exec sleep 86400"]
      resources: {claims: [{name: shared}]}
---
# Each pod that names this gets a claim of its own, for three devices.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one-and-two, namespace: default}
spec:
  spec:
    devices:
      requests:
        - name: one
          exactly:
            deviceClassName: zero.dra.example
            selectors:
              - cel: {expression: 'device.attributes["zero.dra.example"].index == 1'}
        - name: two
          exactly:
            deviceClassName: zero.dra.example
            count: 2
            selectors:
              - cel: {expression: 'device.attributes["zero.dra.example"].index in [2, 3]'}
---
# Each container gets the devices of one request.
apiVersion: v1
kind: Pod
metadata: {name: split, namespace: default}
spec:
  terminationGracePeriodSeconds: 1
  resourceClaims:
    - {name: zeros, resourceClaimTemplateName: one-and-two}
  containers:
    - name: first
      image: localhost/busybox:1
      command: [sh, -c, "env | grep ^ZERO_ | sort; ls /dev/zero-*; exec sleep 86400"]
      resources: {claims: [{name: zeros, request: one}]}
    - name: second
      image: localhost/busybox:1
      command: [sh, -c, "env | grep ^ZERO_ | sort; ls /dev/zero-*; exec sleep 86400"]
      resources: {claims: [{name: zeros, request: two}]}
