description: Each image is listed with the layer that all share, so the kubelet stops far above the low threshold.
duration: 330s
unpackFactor: 1
settings:
  imageGCHighThresholdPercent: 70
  imageGCLowThresholdPercent: 55
  evictionHard: {imagefs.available: 5%}
node:
  disk: {size: 400Mi, used: 150Mi}
layers:
  base: 40Mi
images:
  - {name: "localhost:5000/app:{1..6}", size: 5Mi, layers: [base], present: true}
