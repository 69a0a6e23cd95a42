"""When and where the steps run. `config.load_config` and `runner.run` are the way in from Python."""
