# All that the launcher does. Bind it to the user or service account that runs `photomill` or Airflow's workers.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: photomill-launcher, namespace: ml}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, delete]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
