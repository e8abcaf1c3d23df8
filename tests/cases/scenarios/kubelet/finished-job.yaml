kubelet: v1.34.3
scenario: 906d93ca353b
result:
  losses:
  - {at: 50, what: removed, name: 'localhost:5000/job:1'}
  - {at: 50, what: removed, name: 'localhost:5000/job:2'}
  - {at: 51, what: removed, name: 'localhost:5000/job:3'}
  removalsForAge: 0
