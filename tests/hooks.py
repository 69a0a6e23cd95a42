"""Callbacks that tests name in a config."""

import os
import signal
import time
from pathlib import Path

import keras


class DieOnce(keras.callbacks.Callback):
    """Kills the training process in its third epoch, the first time that it gets there."""

    def on_epoch_begin(self, epoch, logs=None):
        marker = Path(os.environ["DIED"])
        if epoch == 2 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)


class Slowly(keras.callbacks.Callback):
    """Leaves a test the time to act after the first epochs."""

    def on_epoch_end(self, epoch, logs=None):
        time.sleep(1 if epoch < 3 else 0)


class StopAfterTwo(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        self.model.stop_training = epoch == 1
