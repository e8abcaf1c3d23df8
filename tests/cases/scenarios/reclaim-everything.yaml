description: One image would end the pressure. All go, the one in keepImages too, and no pod does.
duration: 75s
unpackFactor: 1
settings:
  imageGCHighThresholdPercent: 100
  imageMinimumGCAge: 10s
  evictionHard: {imagefs.available: 15%}
  nodeagent: {keepImages: ["localhost:5000/spare:1"]}
node:
  disk: {size: 400Mi, used: 60Mi}
images:
  - {name: "localhost:5000/spare:{1..4}", size: 10Mi, present: true}
  - {name: "localhost:5000/web:1", size: 5Mi}
pods:
  - {name: web, image: "localhost:5000/web:1", replace: false}
files:
  - {size: 200Mi, at: 44s}
