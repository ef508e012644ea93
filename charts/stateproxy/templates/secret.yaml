{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "stateproxy.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "stateproxy.name" . }}
  labels: {{- include "stateproxy.labels" (list . "proxy") | nindent 4 }}
data:
  {{- range list "admin-token" "client-token" "redis-password" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 32 | b64enc) | quote }}
  {{- end }}
{{- end }}
