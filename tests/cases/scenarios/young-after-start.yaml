description: To a kubelet that has just started every image is young. So a pod goes first, and the image later.
duration: 155s
unpackFactor: 1
settings:
  imageGCHighThresholdPercent: 100
  evictionHard: {imagefs.available: 15%}
node:
  disk: {size: 400Mi, used: 60Mi}
images:
  - {name: "localhost:5000/old:1", size: 30Mi, idle: 1d}
  - {name: "localhost:5000/web:1", size: 5Mi}
pods:
  - {name: web, image: "localhost:5000/web:1", disk: 10Mi, at: 10s, replace: false}
files:
  - {size: 230Mi, at: 65s}
