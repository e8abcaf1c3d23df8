kubelet: v1.34.3
scenario: 6360780ea3f6
result:
  losses:
  - {at: 300, what: removed, name: 'localhost:5000/app:4'}
  - {at: 300, what: removed, name: 'localhost:5000/app:5'}
  removalsForAge: 0
