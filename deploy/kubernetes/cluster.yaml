# A cluster for the dask operator. See docs/deploy.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: daskamp
spec:
  scheduler:
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: daskamp
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
    spec:
      containers:
        - name: scheduler
          image: registry.example.com/daskamp:0.1.0
          command: [dask, scheduler]
          args:
            - --protocol=tls
            - --port=8786
            - --no-dashboard
            - --dashboard-address=127.0.0.1:8787
            - --tls-ca-file=/tls/ca.pem
            - --tls-cert=/tls/scheduler.pem
            - --tls-key=/tls/scheduler.key
          ports:
            - {name: tcp-comm, protocol: TCP, containerPort: 8786}
          readinessProbe:
            exec:  # an httpGet probe comes from outside the pod, and cannot reach its loopback
              command:
                - python
                - -c
                - import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health')
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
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
              - {key: scheduler.pem, path: scheduler.pem}
              - {key: scheduler.key, path: scheduler.key}
  worker:
    replicas: 4
    spec:
      containers:
        - name: worker
          image: registry.example.com/daskamp:0.1.0
          command: [dask, worker]
          args:
            - $(DASK_SCHEDULER_ADDRESS)
            - --name=$(DASK_WORKER_NAME)  # the operator sets this variable
            - --nworkers=1
            - --nthreads=1
            - --memory-limit=3GiB
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            - --tls-ca-file=/tls/ca.pem
            - --tls-cert=/tls/worker.pem
            - --tls-key=/tls/worker.key
          env:
            # Left unset, the operator would make this a tcp:// address.
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://daskamp-scheduler:8786"}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}  # above --memory-limit, so that dask acts before the kernel does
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
              - {key: worker.pem, path: worker.pem}
              - {key: worker.key, path: worker.key}
        - name: data
          persistentVolumeClaim: {claimName: daskamp-data}
