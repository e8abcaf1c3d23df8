# For a cluster with a signer for example.com/pods. The pod starts once that has issued its certificate.
# /identity/bundle.pem holds the key and then the chain, and is replaced as a whole at each refresh.
apiVersion: v1
kind: Pod
metadata:
  name: certified
spec:
  terminationGracePeriodSeconds: 2
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sleep, inf]
    volumeMounts: [{name: identity, mountPath: /identity}]
  volumes:
  - name: identity
    projected:
      sources:
      - podCertificate:
          signerName: example.com/pods
          keyType: ED25519
          maxExpirationSeconds: 3600
          credentialBundlePath: bundle.pem
