"""The model and the callback that `experiment.yaml` names."""

import keras


def backbone(input_shape: tuple[int, int, int]) -> keras.Model:
    """Standardised images in, features out. Photomill pools them and adds the head."""
    return keras.Sequential(
        [
            keras.Input(input_shape),
            keras.layers.Conv2D(16, 3, strides=2, use_bias=False),
            keras.layers.BatchNormalization(momentum=0.9),
            keras.layers.ReLU(),
            keras.layers.Dropout(0.1),
            keras.layers.Conv2D(32, 3, strides=2, activation="relu"),
        ]
    )


class ShowEpochs(keras.callbacks.Callback):
    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        print(f"my hook: epoch {epoch} has eval accuracy {logs['val_accuracy']:.3f}", flush=True)
