- id: collection-time
  case: When garbage collection runs
  kubelet: every 5 minutes
  nodeagent: as soon as a threshold or the maximum age is reached
  reason: A disk can fill, and pods be evicted, within five minutes
  shown_by: images.ages.when
  sees:
    kubelet: {60 s past its age: stays, after 5 minutes: removed}
    nodeagent: {60 s past its age: removed, after 5 minutes: removed}

- id: image-ages-after-restart
  case: Ages, after its own restart
  kubelet: start again
  nodeagent: '[are kept](images.md#how-age-is-counted)'
  reason: Restarts that come more often than the maximum age would keep every image for ever
  shown_by: images.restart
  sees:
    kubelet: stays
    nodeagent: removed

- id: never-used-image
  case: An image that was never used
  kubelet: is infinitely old
  nodeagent: ages from when it was first seen; one found at the start without a record still goes before a pod is evicted
  reason: An image that was loaded ahead of its pod is not removed minutes later
  shown_by: images.ages.new
  sees:
    kubelet: removed
    nodeagent: stays

- id: brief-use-of-image
  case: A container that comes and goes between two garbage collections
  kubelet: does not count as using its image
  nodeagent: counts
  reason: A CronJob's image is not removed and pulled again and again
  shown_by: images.ages.brief
  sees:
    kubelet: removed
    nodeagent: stays

- id: wanted-image
  case: An image that a waiting pod wants, or that was just pulled for one
  kubelet: may be removed
  nodeagent: stays
  reason: 'The pod would have to pull it again, and cannot with `imagePullPolicy: Never`'
  shown_by: images.ages.wanted
  sees:
    kubelet: removed
    nodeagent: stays

- id: unpinned-sandbox-image
  case: A sandbox image that is not pinned
  kubelet: is removed like any other
  nodeagent: stays
  reason: Without it no pod can start on a node that cannot pull it
  shown_by: images.sandbox_image
  sees:
    kubelet: removed
    nodeagent: stays

- id: keep-images
  case: A list of images to keep
  kubelet: none
  nodeagent: '`nodeagent.keepImages`'
  reason: Images that cannot be pulled again need protection, and few runtimes let you pin one
  shown_by: images.ages.listed
  sees:
    kubelet: removed
    nodeagent: stays

- id: freed-space
  case: How much has been freed
  kubelet: adds up listed sizes
  nodeagent: measures the disk
  reason: Listed sizes count shared layers in full, so the kubelet stops long before the low threshold
  shown_by: images.freed
  sees:
    kubelet: {down to the low mark: false}
    nodeagent: {down to the low mark: true}

- id: content-store-disk
  case: containerd's content store on a disk of its own
  kubelet: is not watched
  nodeagent: has the same thresholds
  reason: Once that disk is full, no image can be pulled
  shown_by: images.content_store
  sees:
    kubelet: stays
    nodeagent: removed

- id: image-removed-event
  case: An image is removed
  kubelet: no event
  nodeagent: '`ImageRemoved` in `nodeagent events`, with the reason'
  reason: It only adds an explanation, which does not reach the cluster
  shown_by: images.ages.told
  sees:
    kubelet: false
    nodeagent: true

- id: split-layout-gate-off
  case: A split layout with `KubeletSeparateDiskGC` off
  kubelet: an error
  nodeagent: the split is ignored
  reason: Eviction and image garbage collection continue
  not_run: only CRI-O reports a split, and no package has it

- id: failing-credential-provider
  case: A credential provider fails
  kubelet: logs that, with the plugin's stderr
  nodeagent: posts `CredentialProviderFailed` for the pod, and shows nothing that the plugin printed
  reason: the pod's owner sees why the registry refused, and no secret reaches a log
  shown_by: images.failing_provider
  sees:
    kubelet: {logs its stderr: true, an Event names it: false}
    nodeagent: {logs its stderr: false, an Event names it: true}

- id: interrupted-pull
  case: With [credential verification](images.md#credential-verification), an image whose pull a crash interrupted
  kubelet: counts as preloaded for a pod that spells its name another way, such as with `:latest`
  nodeagent: is verified under every spelling
  reason: A crash must not open a private image to every pod
  shown_by: pull_verification.life
  sees:
    kubelet: {tenants: {owner: pulls it, copier: already present on machine and can be accessed by the pod, stranger: fails to pull it, guesser: is not present with pull policy of Never, local: already present on machine and can be accessed by the pod, record: {kind: ImagePulledRecord, apiVersion: kubelet.config.k8s.io/v1alpha1, credentialMapping: {'localhost:5001/team/app': {kubernetesSecrets: [{uid: any, namespace: default, name: copy, credentialHash: 739c7b2f869520e42e8dba8f0bf6247f854c678635d393e3e1baa34d12544fb6}, {uid: any, namespace: default, name: login, credentialHash: 739c7b2f869520e42e8dba8f0bf6247f854c678635d393e3e1baa34d12544fb6}]}}}, damaged: is not present with pull policy of Never, mender: pulls it}, logins: {first: pulls it, odd: pulls it, record: {kind: ImagePulledRecord, apiVersion: kubelet.config.k8s.io/v1alpha1, credentialMapping: {'localhost:5000/odd': {kubernetesSecrets: [{uid: any, namespace: default, name: odd, credentialHash: 36273786f79c9c395a568e0d41f8b86c95e2c628686f679d94fb24733ca39c7d}]}}}, second: already present on machine and can be accessed by the pod, rotated: already present on machine and can be accessed by the pod}, interrupted: {alike: is not present with pull policy of Never, respelt: already present on machine and can be accessed by the pod}, policies: {NeverVerify: [private, preloaded, listed, tagged], NeverVerifyAllowlistedImages: [private, listed], AlwaysVerify: []}}
    nodeagent: {tenants: {owner: pulls it, copier: already present on machine and can be accessed by the pod, stranger: fails to pull it, guesser: is not present with pull policy of Never, local: already present on machine and can be accessed by the pod, record: {kind: ImagePulledRecord, apiVersion: kubelet.config.k8s.io/v1alpha1, credentialMapping: {'localhost:5001/team/app': {kubernetesSecrets: [{uid: any, namespace: default, name: copy, credentialHash: 739c7b2f869520e42e8dba8f0bf6247f854c678635d393e3e1baa34d12544fb6}, {uid: any, namespace: default, name: login, credentialHash: 739c7b2f869520e42e8dba8f0bf6247f854c678635d393e3e1baa34d12544fb6}]}}}, damaged: is not present with pull policy of Never, mender: pulls it}, logins: {first: pulls it, odd: pulls it, record: {kind: ImagePulledRecord, apiVersion: kubelet.config.k8s.io/v1alpha1, credentialMapping: {'localhost:5000/odd': {kubernetesSecrets: [{uid: any, namespace: default, name: odd, credentialHash: 36273786f79c9c395a568e0d41f8b86c95e2c628686f679d94fb24733ca39c7d}]}}}, second: already present on machine and can be accessed by the pod, rotated: already present on machine and can be accessed by the pod}, interrupted: {alike: is not present with pull policy of Never, respelt: is not present with pull policy of Never}, policies: {NeverVerify: [private, preloaded, listed, tagged], NeverVerifyAllowlistedImages: [private, listed], AlwaysVerify: []}}
