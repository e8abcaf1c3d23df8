kubelet: v1.34.3
scenario: fb9b684315aa
result:
  losses:
  - {at: 91, what: evicted, name: large}
  - {at: 103, what: evicted, name: medium}
  removalsForAge: 0
