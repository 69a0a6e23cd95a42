# The DAG that compose.yaml loads. PHOTOS is mounted at /photos; add /{date} if it has a folder per day.
images: /photos
workdir: /data/work
serving_dir: /data/serving
