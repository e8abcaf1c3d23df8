description: What goes for its age does not count towards the space that the same round wants.
duration: 630s
unpackFactor: 1
settings:
  imageMaximumGCAge: 7m
  imageGCHighThresholdPercent: 70
  imageGCLowThresholdPercent: 68
  evictionHard: {imagefs.available: 5%}
node:
  disk: {size: 400Mi, used: 60Mi}
images:
  - {name: "localhost:5000/stale:1", size: 30Mi, present: true}
  - {name: "localhost:5000/recent:{1..3}", size: 12Mi, present: true}
pods:
  - name: web
    image: localhost:5000/recent:1
    sidecars: ["localhost:5000/recent:2", "localhost:5000/recent:3"]
    until: 340s
    static: true
files:
  - {size: 98Mi, at: 500s}
