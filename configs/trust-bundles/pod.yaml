# For a cluster. /trust/roots.pem holds the certificates of every ClusterTrustBundle of this signer that is
# labelled live=yes, and follows them as they come and go.
apiVersion: v1
kind: Pod
metadata:
  name: trusting
spec:
  terminationGracePeriodSeconds: 2
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sleep, inf]
    volumeMounts: [{name: trust, mountPath: /trust}]
  volumes:
  - name: trust
    projected:
      sources:
      - clusterTrustBundle:
          path: roots.pem
          signerName: example.com/ca
          labelSelector: {matchLabels: {live: "yes"}}
          optional: true  # start with an empty file while there is none
