# Each run's pod. The broker reads this anew for every run, and adds the arguments, the credential
# and the limits of the container named worker. docs/how-to/run-in-a-cluster.md gives the reason for each setting.
apiVersion: v1
kind: PodTemplate
metadata:
  name: worker
  namespace: outseal-runs
template:
  metadata:
    labels:
      app.kubernetes.io/name: outseal-worker
  spec:
    restartPolicy: Never
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 10
    hostUsers: false
    securityContext:
      runAsNonRoot: true
      runAsUser: 1000
      runAsGroup: 1000
      seccompProfile: {type: Unconfined}
      appArmorProfile: {type: Unconfined}
    containers:
      - name: worker
        image: localhost/outseal:local
        env:
          - {name: OUTSEAL_STORE, value: /work/store}
        securityContext:
          procMount: Unmasked
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          readOnlyRootFilesystem: true
        resources:
          # What the scheduler sets aside. Remove these to have it set aside each run's limits.
          requests: {cpu: 50m, memory: 128Mi, ephemeral-storage: 64Mi}
        volumeMounts:
          - {name: work, mountPath: /work}
          - {name: tmp, mountPath: /tmp}
    volumes:
      - {name: work, emptyDir: {}}
      - {name: tmp, emptyDir: {}}
