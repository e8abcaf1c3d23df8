description: >-
  Images go by the last round that saw them in use, then by the first that saw them at all.
  Listed sizes leave out what is unpacked, so more go than need to.
duration: 630s
unpackFactor: 1
settings:
  imageGCHighThresholdPercent: 70
  imageGCLowThresholdPercent: 63
  evictionHard: {imagefs.available: 5%}
node:
  disk: {size: 400Mi, used: 60Mi}
images:
  - {name: "localhost:5000/untouched:1", size: 15Mi, present: true}
  - {name: "localhost:5000/early:1", size: 15Mi, present: true}
  - {name: "localhost:5000/late:1", size: 15Mi}
  - {name: "localhost:5000/brief:1", size: 15Mi}
pods:
  - {name: early, image: "localhost:5000/early:1", until: 400s, static: true}
  - {name: late, image: "localhost:5000/late:1", at: 30s, until: 330s, static: true}
  - {name: brief, image: "localhost:5000/brief:1", at: 90s, for: 60s, static: true}
files:
  - {size: 110Mi, at: 450s}
