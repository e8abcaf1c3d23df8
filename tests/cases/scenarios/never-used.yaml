description: >-
  Once the kubelet has run for the maximum age, every image that no round has seen in use goes, however young.
  Rounds are counted from the restart.
duration: 420s
unpackFactor: 1
settings:
  imageMaximumGCAge: 4m
  evictionHard: {imagefs.available: 5%}
node:
  disk: {size: 400Mi, used: 60Mi}
images:
  - {name: "localhost:5000/spare:1", size: 5Mi, present: true}
  - {name: "localhost:5000/brief:1", size: 5Mi}
  - {name: "localhost:5000/steady:1", size: 5Mi}
pods:
  - {name: steady, image: "localhost:5000/steady:1", static: true}
  - {name: brief, image: "localhost:5000/brief:1", at: 200s, for: 50s, static: true}
restarts:
  - at: 60s
