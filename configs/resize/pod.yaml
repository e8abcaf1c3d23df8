# For a cluster. Create it, then give it more CPU without a restart:
#
#   kubectl patch pod resizable --subresource resize \
#     --patch '{"spec": {"containers": [{"name": "main", "resources": {"limits": {"cpu": "400m"}}}]}}'
#   kubectl get pod resizable -o jsonpath='{.status.containerStatuses[0].resources}'
apiVersion: v1
kind: Pod
metadata:
  name: resizable
spec:
  terminationGracePeriodSeconds: 2
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sleep, inf]
    resizePolicy:
    - {resourceName: cpu, restartPolicy: NotRequired}
    - {resourceName: memory, restartPolicy: RestartContainer}  # for a program that sizes its heap once
    resources:
      requests: {cpu: 100m, memory: 32Mi}
      limits: {cpu: 200m, memory: 64Mi}
