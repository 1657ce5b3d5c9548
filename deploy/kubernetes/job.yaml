# One job on the cluster of cluster.yaml. See docs/deploy.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: daskamp-job
spec:
  # The same command resumes an interrupted job. Retries also outlast the scheduler's start.
  backoffLimit: 6
  podReplacementPolicy: Failed  # never two pods writing one output
  template:
    spec:
      restartPolicy: Never  # each attempt gets a pod, whose log is kept
      containers:
        - name: job
          image: registry.example.com/daskamp:0.1.0
          command: [daskamp, learn, data.zarr, -n, "128", -o, model.zarr]
          args: ["--scheduler=tls://daskamp-scheduler:8786", --tls=/tls]
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: data, mountPath: /data}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000  # a secret's files belong to root, so the keys are read through this group
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: tls
          secret:
            secretName: daskamp-tls
            defaultMode: 288  # 0440
            items:
              - {key: ca.pem, path: ca.pem}
              - {key: client.pem, path: client.pem}
              - {key: client.key, path: client.key}
        - name: data
          persistentVolumeClaim: {claimName: daskamp-data}
