description: The image would go at the second round, but a restart comes first.
duration: 630s
unpackFactor: 1
settings:
  imageMaximumGCAge: 6m
  evictionHard: {imagefs.available: 5%}
node:
  disk: {size: 400Mi, used: 60Mi}
images:
  - {name: "localhost:5000/spare:1", size: 5Mi, present: true}
restarts:
  - at: 200s
