kubelet: v1.34.3
scenario: 1db7d99c8f14
result:
  losses:
  - {at: 70, what: removed, name: 'localhost:5000/spare:1'}
  - {at: 71, what: evicted, name: greedy}
  removalsForAge: 0
