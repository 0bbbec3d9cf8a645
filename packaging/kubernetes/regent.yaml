# Three nodes that keep records. docs/kubernetes.md says what to create first, and what is untested.
apiVersion: v1
kind: Service
metadata:
  name: regent
spec:
  clusterIP: None
  # A node becomes ready only after the controller has reached it by its name.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: regent
  ports:
    - {name: kafka, port: 9093}
    - {name: https, port: 8443}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: regent
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: regent
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: regent
spec:
  serviceName: regent
  replicas: 3
  # After an outage no pod may wait for another to be ready. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate
  selector:
    matchLabels:
      app.kubernetes.io/name: regent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: regent
    spec:
      # The hook's 120 and 5 to withdraw, then 20 for the handover, and the rest for the disk.
      terminationGracePeriodSeconds: 180
      # They would be called REGENT_…, as the program's own variables are.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: regent
      containers:
        - name: regent
          # No image is published. Name one that has `regent` and `sh` on its PATH.
          image: registry.example/regent:0.2.0
          command: [regent, node]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: REGENT_ID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - {name: REGENT_STORE, value: "etcd://etcd:2379/regent"}
            - {name: REGENT_LISTEN, value: "0.0.0.0:9093"}
            - {name: REGENT_ADVERTISE, value: "$(POD_NAME).regent.$(POD_NAMESPACE).svc:9093"}
            # For the hook, and for commands under `kubectl exec`.
            - {name: REGENT_BOOTSTRAP_SERVER, value: "$(REGENT_ADVERTISE)"}
            - {name: REGENT_LOG_DIR, value: /var/lib/regent/log}
            - {name: REGENT_DEFAULT_REPLICATION_FACTOR, value: "3"}
            - {name: REGENT_MIN_INSYNC_REPLICAS, value: "2"}
            - {name: REGENT_TLS_CA, value: /etc/regent/tls/ca.crt}
            - {name: REGENT_TLS_CERT, value: /etc/regent/tls/tls.crt}
            - {name: REGENT_TLS_KEY, value: /etc/regent/tls/tls.key}
            - {name: REGENT_HTTP, value: "0.0.0.0:8443"}
            - {name: REGENT_HTTP_TLS_CERT, value: /etc/regent/tls/tls.crt}
            - {name: REGENT_HTTP_TLS_KEY, value: /etc/regent/tls/tls.key}
            - {name: REGENT_HTTP_TOKEN_FILE, value: /etc/regent/http/token}
          ports:
            - {name: kafka, containerPort: 9093}
            - {name: https, containerPort: 8443}
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          # It holds while the store is down, so an outage restarts nothing.
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
            # A process that hangs cannot answer the hook.
            terminationGracePeriodSeconds: 10
          # A rollout goes on only once this pod's replicas are in sync.
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            preStop:
              exec:
                # Kubernetes expands no variable in a hook, so a shell does.
                command:
                  - sh
                  - -c
                  - >-
                    exec regent maintenance enable --broker "$REGENT_ID"
                    --until-restart --duration 15m --timeout 120
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/regent}
            - {name: tls, mountPath: /etc/regent/tls, readOnly: true}
            - {name: http, mountPath: /etc/regent/http, readOnly: true}
      volumes:
        # Mode 288 is 0440.
        - name: tls
          secret: {secretName: regent-tls, defaultMode: 288}
        - name: http
          secret: {secretName: regent-http, defaultMode: 288}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
