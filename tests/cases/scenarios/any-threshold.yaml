description: An image relieves one disk. A pod goes all the same, since the other is within a soft threshold's grace.
duration: 95s
unpackFactor: 1
settings:
  imageGCHighThresholdPercent: 100
  imageMinimumGCAge: 10s
  evictionHard: {imagefs.available: 15%}
  evictionSoft: {nodefs.available: 25%}
  evictionSoftGracePeriod: {nodefs.available: 1h}
node:
  disk: {size: 200Mi, used: 40Mi}
  imageDisk: {size: 400Mi, used: 60Mi}
images:
  - {name: "localhost:5000/spare:1", size: 20Mi, present: true}
  - {name: "localhost:5000/web:1", size: 5Mi, present: true}
pods:
  - {name: modest, image: "localhost:5000/web:1", disk: 20Mi, requests: {ephemeral-storage: 30Mi}, replace: false}
  - {name: greedy, image: "localhost:5000/web:1", disk: 10Mi, replace: false}
files:
  - {size: 130Mi, at: 45s}
  - {size: 215Mi, disk: imageDisk, at: 65s}
