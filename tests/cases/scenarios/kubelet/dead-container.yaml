kubelet: v1.34.3
scenario: 4400552a2d37
result:
  losses:
  - {at: 141, what: evicted, name: steady}
  removalsForAge: 0
