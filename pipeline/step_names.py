"""The steps, in order. This imports nothing of ours, so that `--help` can read it at no cost."""

PURPOSES = {
    "convert": "Check each new photo by decoding it, and store it in TFRecords.",
    "split": "Put each photo in train, eval or test by its hash, and set near-duplicates aside.",
    "transform": "Analyse the training split with tf.Transform, and build the preprocessing graph.",
    "embed": "Run the backbone once on each new photo, and store its embedding.",
    "train": "Train the classifier, and calibrate it on photos that were left out.",
    "evaluate": "Work out what the model can be expected to get on new photos.",
    "export": "Write the SavedModel, reload it, and check it on original files.",
    "publish": "Let the gate decide, and put a model that passes in the serving directory.",
}
STEP_NAMES = tuple(PURPOSES)
