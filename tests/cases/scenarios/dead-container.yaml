description: A dead container neither goes nor counts against its pod, so another pod is evicted.
duration: 160s
unpackFactor: 1
settings:
  imageGCHighThresholdPercent: 100
  evictionHard: {imagefs.available: 15%}
node:
  disk: {size: 400Mi, used: 60Mi}
images:
  - {name: "localhost:5000/web:1", size: 5Mi, present: true}
pods:
  - {name: crasher, image: "localhost:5000/web:1", disk: 30Mi, crashAfter: 85s, replace: false}
  - {name: steady, image: "localhost:5000/web:1", disk: 45Mi, replace: false}
files:
  - {size: 180Mi, at: 135s}
