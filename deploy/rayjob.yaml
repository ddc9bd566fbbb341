# One run on GPU workers, for KubeRay 1.6.2 or later. Each retry gets a new cluster, so Redis, the
# data and the run's folder live outside this job. docs/monitoring.md lists what to create first.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: boxseek
spec:
  # --resume starts afresh in an empty folder, so the first try and the retries are one command.
  # The patience allows for a replacement node that has to pull the image.
  entrypoint: >-
    boxseek train /data --out /runs/first --resume --engine ray
    --set cluster.device=cuda --set cluster.patience_seconds=600
    --set cluster.metrics_host=0.0.0.0 --set cluster.metrics_port=9464
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    # KubeRay makes the token, and gives it to every node and to the pod that submits the job.
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # the driver runs here, and no role should compete with it
      template:
        spec:
          securityContext: &pod-security
            runAsNonRoot: true
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: head
              image: &image registry.example.com/boxseek:0.4.0
              securityContext: &container-security
                allowPrivilegeEscalation: false
                capabilities:
                  drop: [ALL]
              env:
                - &no-usage-stats
                  name: RAY_USAGE_STATS_ENABLED
                  value: "0"
                # Only the driver reads these. It hands them to the roles that it starts.
                - name: BOXSEEK_REDIS_URL
                  valueFrom:
                    secretKeyRef: { name: boxseek-redis, key: url }
                - name: BOXSEEK_REDIS_PASSWORD
                  valueFrom:
                    secretKeyRef: { name: boxseek-redis, key: password }
              ports:
                - { name: gcs-server, containerPort: 6379 }
                - { name: dashboard, containerPort: 8265 }
                # KubeRay keeps the name "metrics" for Ray's own.
                - { name: boxseek, containerPort: 9464 }
              resources:
                limits: { cpu: "2", memory: 16Gi }
              volumeMounts:
                - { name: data, mountPath: /data, readOnly: true }
                - { name: runs, mountPath: /runs }
          volumes:
            - name: data
              persistentVolumeClaim: { claimName: boxseek-data, readOnly: true }
            - name: runs
              persistentVolumeClaim: { claimName: boxseek-runs }
    # A group for each shape of node. Roles go wherever there is room, and need no shared disk.
    workerGroupSpecs:
      - groupName: one-gpu
        replicas: 2
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            securityContext: *pod-security
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: worker
                image: *image
                securityContext: *container-security
                env: [*no-usage-stats]
                resources:
                  limits: { cpu: "6", memory: 24Gi, nvidia.com/gpu: "1" }
      - groupName: four-gpus
        replicas: 0
        minReplicas: 0
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            securityContext: *pod-security
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: worker
                image: *image
                securityContext: *container-security
                env: [*no-usage-stats]
                resources:
                  limits: { cpu: "24", memory: 96Gi, nvidia.com/gpu: "4" }
