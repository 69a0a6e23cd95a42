# Put this beside dags/photomill_dags.py to get a DAG called "daily".
images: gs://your-bucket/photos/{date}
workdir: gs://your-bucket/photomill
serving_dir: gs://your-bucket/serving/products
source: {window_days: 180}
gate: {min_accuracy: 0.9, min_class_recall: 0.7}
airflow: {timezone: Europe/Paris}
