description: >-
  A static pod takes the memory, and stays whatever evictStaticPods says. The others go.
  A disk that runs short meanwhile gets no relief until that pod has gone.
duration: 125s
unpackFactor: 1
settings:
  imageGCHighThresholdPercent: 100
  imageMinimumGCAge: 10s
  evictionHard: {memory.available: 200Mi, imagefs.available: 15%}
  nodeagent: {evictStaticPods: true}
node:
  disk: {size: 400Mi, used: 60Mi}
  memory: 512Mi
images:
  - {name: "localhost:5000/spare:1", size: 20Mi, present: true}
  - {name: "localhost:5000/web:1", size: 5Mi, present: true}
pods:
  - {name: system, image: "localhost:5000/web:1", static: true}
  - {name: modest, image: "localhost:5000/web:1", memory: 60Mi, requests: {memory: 100Mi}, replace: false}
  - {name: greedy, image: "localhost:5000/web:1", memory: 30Mi, replace: false}
  - {name: hog, image: "localhost:5000/web:1", memory: 330Mi, at: 33s, until: 93s, static: true}
files:
  - {size: 245Mi, at: 62s}
