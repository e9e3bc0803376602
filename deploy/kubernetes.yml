# First: kubectl -n monitoring create secret generic alertscore --from-literal=token="$(openssl rand -hex 24)"
# It must be in Prometheus's namespace, where the Operator's service prometheus-operated is.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: alertscore, namespace: monitoring}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: alertscore, namespace: monitoring}
spec:
  replicas: 1 # more need PostgreSQL
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: alertscore}}
  template:
    metadata: {labels: {app.kubernetes.io/name: alertscore}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add ALERTSCORE_* variables
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: alertscore
          image: alertscore:0.2.0 # build deploy/Dockerfile, and push it to your own registry
          env:
            - {name: ALERTSCORE_PROMETHEUS__URL, value: "http://prometheus-operated:9090"}
            - {name: ALERTSCORE_ALERTMANAGER__URL, value: "http://alertmanager-operated:9093"}
            - name: ALERTSCORE_TOKEN
              valueFrom: {secretKeyRef: {name: alertscore, key: token}}
          ports: [{name: http, containerPort: 9877}]
          startupProbe: {httpGet: {path: /-/healthy, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /-/healthy, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /-/ready, port: http}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 1536Mi} # room for a tuning
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: alertscore}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: alertscore
  namespace: monitoring
  labels: {app.kubernetes.io/name: alertscore}
spec:
  selector: {app.kubernetes.io/name: alertscore}
  ports: [{name: http, port: 9877, targetPort: http}]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: alertscore
  namespace: monitoring
  labels: {release: kube-prometheus-stack} # docs/deployment.md fills in your Helm release's name
spec:
  selector: {matchLabels: {app.kubernetes.io/name: alertscore}}
  endpoints: [{port: http, interval: 1m}]
