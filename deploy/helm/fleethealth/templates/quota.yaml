{{- $classes := list }}
{{- range list .Values.server.priorityClassName .Values.agent.priorityClassName }}
{{- if hasPrefix "system-" (. | default "") }}{{ $classes = append $classes . }}{{ end }}
{{- end }}
{{- with $classes }}
# Some clusters, such as GKE's, admit pods of the system's priorities only where a quota covers them.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "fleethealth.metadata" (list $ "critical-pods") | nindent 2 }}
spec:
  hard: { pods: 1M }
  scopeSelector:
    matchExpressions: [{ scopeName: PriorityClass, operator: In, values: {{ toJson (uniq .) }} }]
{{- end }}
