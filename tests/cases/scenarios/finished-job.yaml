description: The container of a finished job would end the pressure. Every unused image goes as well, its own too.
duration: 75s
unpackFactor: 1
settings:
  imageGCHighThresholdPercent: 100
  imageMinimumGCAge: 10s
  evictionHard: {imagefs.available: 15%}
node:
  disk: {size: 400Mi, used: 60Mi}
images:
  - {name: "localhost:5000/job:{1..3}", size: 8Mi, present: true}
pods:
  - {name: job, image: "localhost:5000/job:1", disk: 80Mi, finishAfter: 10s, replace: false}
files:
  - {size: 170Mi, at: 44s}
