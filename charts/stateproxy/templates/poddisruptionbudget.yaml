{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "stateproxy.name" . }}
  labels: {{- include "stateproxy.labels" (list . "proxy") | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "stateproxy.selector" (list . "proxy") | nindent 6 }}
{{- end }}
