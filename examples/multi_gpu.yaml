# A small CNN from scratch on every GPU of one machine. The batch and the learning rate grow with their number.
images: cifar10
image: {size: 32, standardize: per_image}  # or dataset
augment: {flip: horizontal, shift: 0.1}
model: {backbone: small_cnn}
train:
  mode: scratch
  optimizer: sgd  # or rmsprop
  batch_size: 64
  epochs: 100
