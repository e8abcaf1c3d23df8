description: A disk that is full only between two rounds costs no image. One that stays full does, at the next round.
duration: 630s
unpackFactor: 1
settings:
  imageGCHighThresholdPercent: 70
  imageGCLowThresholdPercent: 65
  imageMinimumGCAge: 10s
  evictionHard: {imagefs.available: 5%}
node:
  disk: {size: 400Mi, used: 60Mi}
images:
  - {name: "localhost:5000/needed-later:1", size: 25Mi, idle: 2h}
  - {name: "localhost:5000/spare:1", size: 25Mi, idle: 1h}
pods:
  - {name: web, image: "localhost:5000/needed-later:1", at: 180s, static: true}
files:
  - {size: 130Mi, at: 60s, for: 90s}
  - {size: 130Mi, at: 400s}
