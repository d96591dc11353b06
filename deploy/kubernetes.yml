# Two workers and the monitor, for a Kafka cluster that you already have. See docs/operations.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: stream-nb
data:
  STREAM_NB_BOOTSTRAP_SERVERS: kafka:9092
  STREAM_NB_NAME: mail
  STREAM_NB_LOG_FORMAT: json
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stream-nb-worker
spec:
  serviceName: stream-nb-worker
  replicas: 2 # at most the input's partitions
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: stream-nb-worker}
  template:
    metadata:
      labels: {app: stream-nb-worker}
    spec:
      # For a Service named stream-nb, Kubernetes would set variables such as STREAM_NB_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60 # On SIGTERM a worker commits its batch, and leaves the group.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: stream-nb:0.1.0 # Build it from the Dockerfile, and name your registry.
          command: [stream-nb, run]
          args: [--state-dir=/data/state, --health-port=8081, --health-bind=0.0.0.0]
          envFrom:
            - configMapRef: {name: stream-nb}
            - secretRef: {name: stream-nb, optional: true} # such as STREAM_NB_KAFKA_PASSWORD
          ports:
            - {name: health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /live, port: health}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /live, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  # Each worker's volume holds its identity and its label window. Never give two workers copies of one.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: stream-nb-worker
spec:
  clusterIP: None
  selector: {app: stream-nb-worker}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-nb-monitor
spec:
  replicas: 1
  selector:
    matchLabels: {app: stream-nb-monitor}
  template:
    metadata:
      labels: {app: stream-nb-monitor}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          image: stream-nb:0.1.0
          command: [stream-nb, monitor]
          args: [--web, --host=0.0.0.0, --port=8080, --allow-host=stream-nb-monitor]
          envFrom:
            - configMapRef: {name: stream-nb}
            - secretRef: {name: stream-nb} # It must hold STREAM_NB_TOKEN, the page's password.
          ports:
            - {name: web, containerPort: 8080}
          # Not /health: that is the stage's, and the page is needed most when the stage is unwell.
          readinessProbe:
            tcpSocket: {port: web}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: stream-nb-monitor
spec:
  selector: {app: stream-nb-monitor}
  ports:
    - {name: web, port: 8080, targetPort: web}
