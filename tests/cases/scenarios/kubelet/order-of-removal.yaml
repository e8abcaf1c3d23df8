kubelet: v1.34.3
scenario: e364acdba384
result:
  losses:
  - {at: 600, what: removed, name: 'localhost:5000/untouched:1'}
  - {at: 600, what: removed, name: 'localhost:5000/brief:1'}
  - {at: 600, what: removed, name: 'localhost:5000/early:1'}
  removalsForAge: 0
