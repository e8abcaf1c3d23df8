kubelet: v1.34.3
scenario: db88a0ed063e
result:
  losses:
  - {at: 40, what: evicted, name: greedy}
  - {at: 42, what: evicted, name: modest}
  - {at: 103, what: removed, name: 'localhost:5000/spare:1'}
  removalsForAge: 0
