kubelet: v1.34.3
scenario: f51f74364b49
result:
  losses:
  - {at: 50, what: removed, name: 'localhost:5000/spare:3'}
  - {at: 50, what: removed, name: 'localhost:5000/spare:4'}
  - {at: 50, what: removed, name: 'localhost:5000/spare:1'}
  - {at: 50, what: removed, name: 'localhost:5000/spare:2'}
  removalsForAge: 0
