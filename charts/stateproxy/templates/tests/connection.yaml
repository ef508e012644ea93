apiVersion: v1
kind: Pod
metadata:
  name: {{ include "stateproxy.name" . }}-test
  labels: {{- include "stateproxy.labels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "stateproxy.pod" (list . .Values.podSecurityContext) | nindent 2 }}
  {{- include "stateproxy.placement" .Values | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: service
      image: {{ quote .Values.testImage }}
      {{- include "stateproxy.container" . | nindent 6 }}
      # It sends no secret, and the certificate may be for a name outside the cluster.
      command: [curl, --fail, --silent, --show-error, --insecure, --max-time, "10", --retry, "5", --retry-all-errors]
      args: [{{ print (include "stateproxy.url" .) "/readyz" | quote }}]
      resources: &small
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 128Mi}
    # Readiness says nothing of Redis, so a wrong address or password shows only here.
    - name: store
      image: {{ include "stateproxy.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      {{- include "stateproxy.container" . | nindent 6 }}
      args: [sessions, list]
      env: {{- include "stateproxy.storeEnv" . | nindent 8 }}
      resources: *small
      volumeMounts:
        - {name: redis, mountPath: /etc/stateproxy/redis, readOnly: true}
  volumes: {{- include "stateproxy.storeVolume" . | nindent 4 }}
