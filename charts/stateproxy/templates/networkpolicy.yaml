{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "stateproxy.name" . }}
  labels: {{- include "stateproxy.labels" (list . "proxy") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "stateproxy.selector" (list . "proxy") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: agents}]
      from:
        - podSelector:
            matchLabels: {{- include "stateproxy.selector" (list . "test") | nindent 14 }}
        {{- with .Values.networkPolicy.agentsFrom }}{{ toYaml . | nindent 8 }}{{ end }}
    {{- /* A rule with an empty list of peers would admit everyone. */}}
    {{- with .Values.networkPolicy.adminFrom }}
    - ports: [{port: admin}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- if not .Values.externalRedis.existingSecret }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "stateproxy.name" . }}-redis
  labels: {{- include "stateproxy.labels" (list . "redis") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "stateproxy.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: redis}]
      from:
        {{- range list "proxy" "test" }}
        - podSelector:
            matchLabels: {{- include "stateproxy.selector" (list $ .) | nindent 14 }}
        {{- end }}
{{- end }}
{{- end }}
