apiVersion: v1
kind: Service
metadata:
  name: {{ include "stateproxy.name" . }}
  labels: {{- include "stateproxy.labels" (list . "proxy") | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "stateproxy.selector" (list . "proxy") | nindent 4 }}
  ports:
    - {name: agents, port: {{ .Values.service.port }}, targetPort: agents}
---
# Apart from the agents' Service, so that a load balancer on that one does not publish the console.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "stateproxy.name" . }}-admin
  labels: {{- include "stateproxy.labels" (list . "admin") | nindent 4 }}
spec:
  selector: {{- include "stateproxy.selector" (list . "proxy") | nindent 4 }}
  ports:
    - {name: admin, port: 8485, targetPort: admin}
