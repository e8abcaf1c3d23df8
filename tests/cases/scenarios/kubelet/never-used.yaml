kubelet: v1.34.3
scenario: 1dbe677243d6
result:
  losses:
  - {at: 365, what: removed, name: 'localhost:5000/spare:1'}
  - {at: 365, what: removed, name: 'localhost:5000/brief:1'}
  removalsForAge: 2
