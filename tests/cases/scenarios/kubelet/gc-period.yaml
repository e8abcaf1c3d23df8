kubelet: v1.34.3
scenario: 9e74d9cbbb0b
result:
  losses:
  - {at: 600, what: removed, name: 'localhost:5000/spare:1'}
  removalsForAge: 0
