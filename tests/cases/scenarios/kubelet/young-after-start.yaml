kubelet: v1.34.3
scenario: 1b06f142ded1
result:
  losses:
  - {at: 71, what: evicted, name: web}
  - {at: 122, what: removed, name: 'localhost:5000/old:1'}
  removalsForAge: 0
