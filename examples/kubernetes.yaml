# Every step as a pod, and fine-tuning on two pods with a GPU each. `kubernetes-role.yaml` has the rights it needs.
images: /data/photos/{date}
workdir: /data/work
model: {backbone: mobilenet_v2}
train: {mode: fine_tune, workers: 2}
launch:
  engine: kubernetes
  resources:
    default: {image: registry.example.com/photomill-trainer:0.2.0, cores: 2, memory_gb: 6}
    convert: {image: registry.example.com/photomill-airflow:0.2.0, cores: 8}
    train: {cores: 8, memory_gb: 32, gpus: 1, node_label: pool=gpu}
  kubernetes:
    namespace: ml
    pod_template:
      spec:
        volumes:
          - {name: data, persistentVolumeClaim: {claimName: photos}}  # ReadWriteMany
        containers:
          - volumeMounts: [{name: data, mountPath: /data}]
            env: [{name: HF_HOME, value: /data/weights}]
