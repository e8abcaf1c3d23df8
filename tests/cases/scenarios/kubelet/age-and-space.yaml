kubelet: v1.34.3
scenario: 036d302ca062
result:
  losses:
  - {at: 600, what: removed, name: 'localhost:5000/stale:1'}
  - {at: 600, what: removed, name: 'localhost:5000/recent:1'}
  - {at: 600, what: removed, name: 'localhost:5000/recent:2'}
  removalsForAge: 1
