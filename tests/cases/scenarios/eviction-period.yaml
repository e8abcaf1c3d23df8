description: A shortage between two readings goes unseen. One that lasts costs two pods, the larger first.
duration: 130s
unpackFactor: 1
settings:
  imageGCHighThresholdPercent: 100
  evictionHard: {imagefs.available: 25%}
node:
  disk: {size: 400Mi, used: 60Mi}
images:
  - {name: "localhost:5000/web:1", size: 5Mi, present: true}
pods:
  - {name: small, image: "localhost:5000/web:1", disk: 20Mi, replace: false}
  - {name: medium, image: "localhost:5000/web:1", disk: 40Mi, replace: false}
  - {name: large, image: "localhost:5000/web:1", disk: 60Mi, at: 45s, replace: false}
files:
  - {size: 200Mi, at: 34s, for: 5s}
  - {size: 190Mi, at: 85s}
