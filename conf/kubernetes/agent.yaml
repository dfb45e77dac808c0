# A workload behind keyweir, for Kubernetes 1.29 or later.
#
#   kubectl create secret generic agent-keys --from-file=openai=KEY_FILE
#   kubectl apply -f agent.yaml
#   kubectl logs deployment/agent -c keyweir       # the audit log
apiVersion: v1
kind: ConfigMap
metadata:
  name: agent-policy
data:
  Sandboxfile: |
    sandboxes:
      agent:
        secrets:
          - {name: OPENAI_API_KEY, from: "file:/run/keys/openai"}
        network:
          allow:
            - api.openai.com
            - preset:pypi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      # Else each name is first tried under the cluster's domains, and logged as denied there.
      dnsConfig:
        options: [{name: ndots, value: "1"}]
      initContainers:
        # Keep it first: nothing after it starts until its startup probe has passed.
        - name: keyweir
          image: keyweir:latest
          imagePullPolicy: IfNotPresent
          restartPolicy: Always
          args:
            - sidecar
            - --file=/etc/keyweir/Sandboxfile
            - --export=/keyweir
            - --identity=/var/lib/keyweir/identity
            - --audit=-
            - --label=pod=$(POD)
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
          startupProbe:
            exec: {command: [keyweir, ready]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            exec: {command: [keyweir, ready]}
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [keyweir, ready]}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          volumeMounts:
            - {name: policy, mountPath: /etc/keyweir, readOnly: true}
            - {name: keys, mountPath: /run/keys, readOnly: true}
            - {name: state, mountPath: /var/lib/keyweir}
            - {name: export, mountPath: /keyweir}
      containers:
        - name: workload
          image: python:3.12-slim
          # Waits for the gate, and gives the command its placeholders and the CA.
          command: [sh, /keyweir/start]
          args: [sleep, infinity]
          securityContext:
            runAsUser: 1000
            allowPrivilegeEscalation: false
            # With NET_ADMIN a workload can remove the rules, and with NET_RAW read our traffic.
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: export, mountPath: /keyweir, readOnly: true}
      volumes:
        - {name: policy, configMap: {name: agent-policy}}
        - {name: keys, secret: {secretName: agent-keys, defaultMode: 256}}
        - {name: state, emptyDir: {medium: Memory}}
        - {name: export, emptyDir: {medium: Memory}}
