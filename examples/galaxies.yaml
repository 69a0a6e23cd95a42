# Simulated galaxies as in DeepGalaxy: EfficientNet-B4 from scratch, with one GPU per rank.
#   mpirun -n 8 photomill run --config examples/galaxies.yaml
images: galaxies/tfrecords
source: {record_shape: [512, 512, 1]}  # grey is repeated to three channels
image: {size: 512}
augment: {noise: 0.5}
model: {backbone: efficientnet_b4}
train:
  mode: scratch
  optimizer: adadelta  # or adam
  batch_size: 4
  epochs: 20
