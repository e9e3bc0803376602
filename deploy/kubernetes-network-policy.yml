# Only if a NetworkPolicy already guards Prometheus, as kube-prometheus's does. Where none does,
# this one would shut out everything else, Grafana included.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: prometheus-from-alertscore, namespace: monitoring}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: prometheus}}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: alertscore}}}]
      ports: [{port: 9090, protocol: TCP}]
