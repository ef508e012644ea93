{{- if not .Values.externalRedis.existingSecret }}
{{- $name := print (include "stateproxy.name" .) "-redis" }}
{{- $redis := .Values.redis -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "stateproxy.labels" (list . "redis") | nindent 4 }}
spec:
  selector: {{- include "stateproxy.selector" (list . "redis") | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "stateproxy.labels" (list . "redis") | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {{- include "stateproxy.selector" (list . "redis") | nindent 6 }}
  template:
    metadata:
      # No version among them, so that upgrading the proxy does not restart Redis.
      labels: {{- include "stateproxy.selector" (list . "redis") | nindent 8 }}
    spec:
      {{- include "stateproxy.pod" (list . $redis.podSecurityContext) | nindent 6 }}
      {{- include "stateproxy.placement" $redis | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote $redis.image }}
          {{- include "stateproxy.container" . | nindent 10 }}
          workingDir: /data
          command: [redis-server]
          args:
            - --requirepass
            - $(REDIS_PASSWORD)
            - --appendonly
            - "yes"
            - --save
            - ""
            - --maxmemory
            - {{ $redis.maxmemory }}
            - --maxmemory-policy
            - {{ $redis.maxmemoryPolicy }}
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ include "stateproxy.secret" . | quote }}, key: redis-password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 5
          resources: {{ toJson $redis.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
  {{- if not $redis.persistence.enabled }}
      volumes:
        - {name: data, emptyDir: {}}
  {{- else }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $redis.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $redis.persistence.size }}}
  {{- end }}
{{- end }}
