batch:
  seed: 0
  settings: {}
  cases:
  - name: c0-020
    pod:
      apiVersion: v1
      kind: Pod
      metadata: {name: p}
      spec:
        containers:
        - name: main
          image: localhost/busybox:1
          command:
          - sh
          - -c
          - "trap 'exit 0' TERM\ntrap 'read code </dev/parity-exit; exit $code' USR1\nwhile :; do sleep 86400 & wait $!; done"
        - name: second
          image: localhost/busybox:1
          command:
          - sh
          - -c
          - "trap 'exit 0' TERM\ntrap 'read code </dev/parity-exit; exit $code' USR1\nwhile :; do sleep 86400 & wait $!; done"
expected:
- path: statuses/0-create/together/containers/main/state+phase
  value: [running, Pending]
  shown: false
  given:
  - - statuses/0-create/course
    - [settled containers/main/restartCount=0 containers/main/state=running containers/second/restartCount=0 containers/second/state=running exists=True phase=Running after=create]
  - [statuses/0-create/passing/containers/main/state, running]
  - [statuses/0-create/passing/phase, Pending]
