# A controller that starts only when its workers and its own user code really serve. docs/readiness.md explains it.
#
# The Poolwatch image stands in for your own, and a few lines of Python for the user code.
apiVersion: v1
kind: Namespace
metadata:
  name: wait-example
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: controller, namespace: wait-example}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: poolwatch-wait, namespace: wait-example}
rules:
  - apiGroups: [""]
    # Quotas are optional: they explain why a Job has no pods.
    resources: [pods, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: poolwatch-wait, namespace: wait-example}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolwatch-wait}
subjects:
  - {kind: ServiceAccount, name: controller, namespace: wait-example}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: user-code, namespace: wait-example}
data:
  serve.py: |
    import os, signal, time
    from concurrent.futures import ThreadPoolExecutor
    import grpc
    from grpc_health.v1 import health, health_pb2, health_pb2_grpc

    # As a container's first process it would ignore this signal, and keep the Job from ending for 30 seconds.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    status = health.HealthServicer()
    status.set("", health_pb2.HealthCheckResponse.NOT_SERVING)
    server = grpc.server(ThreadPoolExecutor(2))
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    server.add_insecure_port(os.environ.get("LISTEN", "[::]:50052"))
    server.start()
    time.sleep(float(os.environ.get("LOADING_SECONDS", "20")))  # Loading a model, say.
    status.set("", health_pb2.HealthCheckResponse.SERVING)
    server.wait_for_termination()
---
apiVersion: batch/v1
kind: Job
metadata: {name: workers, namespace: wait-example}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  activeDeadlineSeconds: 900
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        # It has no readiness probe, so Kubernetes calls it Ready the moment it starts.
        - name: user-code
          image: poolwatch:0.1.0
          command: [python, /user-code/serve.py]
          ports: [{containerPort: 50052}]
          volumeMounts: [{name: user-code, mountPath: /user-code}]
      volumes: [{name: user-code, configMap: {name: user-code}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: controller, namespace: wait-example}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: controller
      initContainers:
        # A sidecar, so that the Job ends when the controller does.
        - name: user-code
          restartPolicy: Always
          image: poolwatch:0.1.0
          command: [python, /user-code/serve.py]
          ports: [{containerPort: 50052}]
          volumeMounts: [{name: user-code, mountPath: /user-code}]
      containers:
        - name: controller
          image: poolwatch:0.1.0
          command: [poolwatch, wait, job/workers, --grpc=50052, --timeout=10m, --, echo, every rank serves]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
      volumes: [{name: user-code, configMap: {name: user-code}}]
