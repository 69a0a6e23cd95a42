# Flowers as in "Practical Machine Learning for Computer Vision": a small head on a frozen backbone, with augmentation.
# It uses every GPU of the machine, several machines under TF_CONFIG, or a TPU with train.device=tpu.
images: gs://your-bucket/flowers/tfrecords
image: {resize: pad, canvas: 448, size: 224}
augment: {crop: 1, flip: horizontal, contrast: 0.5, brightness: 0.2}
model:
  backbone: mobilenet_v2
  hidden: [16]
  l1: 0.00001
  l2: 0.0001
train:
  optimizer: adam
  learning_rate: 0.001
  schedule: constant
  batch_size: 32
  epochs: 20
  patience: 2
export:
  filename_signature: true
