- id: when-collection-runs
  case: When collection runs
  kubelet: every 5 minutes
  nodeagent: as soon as a mark or an age is reached
  reason: not yet given
  not_run: not yet

- id: ages-after-own-restart
  case: Ages, after its own restart
  kubelet: start again
  nodeagent: '[are kept](images.md#how-age-is-counted)'
  reason: not yet given
  not_run: not yet

- id: image-was-never-used
  case: An image that was never used
  kubelet: is infinitely old
  nodeagent: ages from when it was first seen; one found at the start without a record still goes before a pod is evicted
  reason: not yet given
  not_run: not yet

- id: container-comes-goes-between
  case: A container that comes and goes between two rounds
  kubelet: is no use of its image
  nodeagent: is one
  reason: not yet given
  not_run: not yet

- id: image-waiting-pod-wants
  case: An image that a waiting pod wants, or that was just pulled for one
  kubelet: may be removed
  nodeagent: stays
  reason: not yet given
  not_run: not yet

- id: sandbox-image-not-pinned
  case: A sandbox image that is not pinned
  kubelet: may be removed
  nodeagent: stays
  reason: not yet given
  not_run: not yet

- id: list-images-keep
  case: A list of images to keep
  kubelet: none
  nodeagent: '`nodeagent.keepImages`'
  reason: not yet given
  not_run: not yet

- id: how-much-been-freed
  case: How much has been freed
  kubelet: adds up listed sizes
  nodeagent: measures the disk
  reason: not yet given
  not_run: not yet

- id: containerd-content-store-disk
  case: containerd's content store on a disk of its own
  kubelet: is not watched
  nodeagent: has the same marks
  reason: not yet given
  not_run: not yet

- id: low-mark-cannot-be
  case: The low mark cannot be reached
  kubelet: a warning in every round
  nodeagent: one, which says what fills the disk
  reason: not yet given
  not_run: not yet

- id: image-removed
  case: An image is removed
  kubelet: no event
  nodeagent: '`ImageRemoved` in `nodeagent events`, with the reason'
  reason: not yet given
  not_run: not yet

- id: split-layout-kubeletseparatediskgc-off
  case: A split layout with `KubeletSeparateDiskGC` off
  kubelet: an error
  nodeagent: the split is ignored
  reason: not yet given
  not_run: not yet
