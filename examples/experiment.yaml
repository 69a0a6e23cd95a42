# Your own model and hooks, on separate train and eval inputs. Run it with PYTHONPATH=examples.
images: experiment  # holds train/ and eval/
image: {size: 64}
model: {backbone: "my_experiment:backbone"}
train:
  mode: scratch
  seed: 42
  max_steps: 10000
  callbacks: ["my_experiment:ShowEpochs"]
  checkpoint_seconds: 30  # the evaluator scores each checkpoint
  retries: 3
  workers: 2
  parameter_servers: 1  # 0 for all-reduce
