{{- $server := list . "server" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fleethealth.metadata" $server | nindent 2 }}
data:
  server.yaml: |
    {{- include "fleethealth.config" (merge (dict "scheduler" "kubernetes") (deepCopy (.Values.config | default dict))) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "fleethealth.metadata" $server | nindent 2 }}
  {{- with .Values.server.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.server.service.type }}
  ports: [{ name: https, port: {{ .Values.server.service.port }}, targetPort: https, protocol: TCP }]
  selector:
    {{- include "fleethealth.selector" $server | nindent 4 }}
    {{- if gt (int .Values.server.replicas) 1 }}
    fleethealth.io/leading: 'true'
    {{- end }}
{{- if not (or .Values.store.postgres.secret .Values.store.volume.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "fleethealth.metadata" $server | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: {{ quote .Values.store.volume.size }} } }
  {{- with .Values.store.volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
{{- if gt (int .Values.server.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "fleethealth.metadata" $server | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fleethealth.selector" $server | nindent 6 }}
{{- end }}
