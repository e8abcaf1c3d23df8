kubelet: v1.34.3
scenario: 446e16f3fe63
result:
  losses: []
  removalsForAge: 0
