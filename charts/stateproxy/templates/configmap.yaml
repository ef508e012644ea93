apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "stateproxy.name" . }}
  labels: {{- include "stateproxy.labels" (list . "proxy") | nindent 4 }}
data:
  config.yaml: |
    {{- include "stateproxy.config" . | nindent 4 }}
  {{- range $folder, $files := .Values.skills }}
  {{- range $file, $text := $files }}
  {{ include "stateproxy.skillKey" (list $folder $file) }}: {{ toJson $text }}
  {{- end }}
  {{- end }}
