# Two classes of museum photos on Hadoop: a frozen MobileNetV2 and a linear head, trained through parameter servers.
images: hdfs://hadoop/museum/tfrecords
workdir: hdfs://hadoop/museum/work  # checkpoints go here too
split: {eval: 15, test: 15}  # 70 buckets train; the other 30 are shared by eval and test
image: {size: 160, standardize: symmetric}
model:
  backbone: mobilenet_v2
  weights: hdfs://hadoop/museum/mobilenet_v2.safetensors
train:
  optimizer: adam
  learning_rate: 0.001
  batch_size: 8
  max_steps: 2000
  workers: 4
  parameter_servers: 2  # also starts a chief and an evaluator
  retries: 2
launch:
  engine: yarn
  resources:
    default: {cores: 2, memory_gb: 4}
    worker: {cores: 4, memory_gb: 8, node_label: gpu}
    evaluator: {node_label: gpu}
  yarn:
    address: http://master:8088
    queue: ml
    environment: hdfs://hadoop/museum/environment.tar.gz
    startup: export LD_LIBRARY_PATH=/usr/local/cuda/lib64
