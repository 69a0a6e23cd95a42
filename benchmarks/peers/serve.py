"""Calls any SavedModel that takes `image_bytes`.

serve.py MODEL PHOTOS          labels every photo
serve.py MODEL PHOTOS BATCH    prints the seconds per 100 photos of a warm model, as a server would have it
"""

import sys
import time
from itertools import count
from pathlib import Path

import tensorflow as tf

model = tf.saved_model.load(sys.argv[1])
call, files = model.signatures["serving_default"], sorted(map(str, Path(sys.argv[2]).glob("*/*.jpg")))
if sys.argv[3:]:
    size = int(sys.argv[3])
    photos = [tf.io.read_file(file) for file in files[:: max(1, len(files) // 128)][:128]]
    batches = [tf.stack(photos[first : first + size]) for first in range(0, len(photos) - size + 1, size)]
    for batch in batches[:2]:
        call(image_bytes=batch)
    start = time.perf_counter()
    for rounds in count(1):
        for batch in batches:
            call(image_bytes=batch)
        if time.perf_counter() - start > 3:
            print((time.perf_counter() - start) * 100 / (rounds * len(batches) * size))
            break
else:
    for batch in tf.data.Dataset.from_tensor_slices(files).map(tf.io.read_file).batch(8).prefetch(2):
        print(*call(image_bytes=batch)["probabilities"].numpy().argmax(1))
