# Two classes of museum photos: a frozen MobileNetV2 and a linear head, trained through parameter servers.
images: museum/tfrecords
split: {eval: 15, test: 15}  # 70 buckets train; the other 30 are shared by eval and test
image: {size: 160, standardize: symmetric}
model:
  backbone: mobilenet_v2
  weights: museum/mobilenet_v2.safetensors
train:
  optimizer: adam
  learning_rate: 0.001
  batch_size: 8
  max_steps: 2000
  workers: 4
  parameter_servers: 2  # also starts a chief and an evaluator
