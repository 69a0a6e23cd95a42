"""Which steps a setting reruns, and which a new version of the code does."""

import json
import shutil

import pytest
from PIL import Image

from photomill.components.core.runtime.errors import InputError
from photomill.components.core.store.keys import CODE_VERSIONS
from photomill.components.predict import predict
from photomill.pipeline.config import load_config, setting_fields
from photomill.pipeline.runs.advancing import advance
from photomill.pipeline.runs.beginning import Request, new_run
from photomill.pipeline.steps import STEPS
from tests import chain
from tests.components.core.sources.test_listing import write_tfrecord
from tests.pictures import scene, write_classes
from tests.pipeline.test_recipes import floats

pytestmark = pytest.mark.usefixtures("one_core")

CACHED = [name for name, step in STEPS.items() if step.key]
ALL = " ".join(CACHED)
FROM_SPLIT, FROM_TRANSFORM = ALL[ALL.index("split") :], ALL[ALL.index("transform") :]
FROM_EMBED, FROM_TRAIN = ALL[ALL.index("embed") :], ALL[ALL.index("train") :]
# The same photos in the same splits give the same model, however they were listed.
INDEX = "convert split"
# Each setting, a value, and the steps that it reruns. `publish` runs in every new run.
RERUNS = {
    "images": ("{root}/moved/{{date}}", INDEX),
    "workdir": ("{root}/elsewhere", ""),
    "serving_dir": ("{root}/served", ""),
    "source.window_days": (1, ALL),
    "source.skip_days": ("2026-03-02", ALL),
    "source.label_folder": ("parent", ALL),
    "source.case_sensitive_labels": ("true", ALL),
    "source.group_pattern": (r"-(\d+)\.jpg", ALL),
    "source.group_column": ("site", ALL),
    "source.record_shape": ("[16,64,1]", ALL),
    "labels.rename": ("{{red: rose}}", ALL),
    "convert.max_rejected": (0.5, INDEX),
    "beam.runner": ("BundleBasedDirectRunner", ""),
    "beam.options": ("--job_name=other", ""),
    "split.eval": (20, FROM_SPLIT),
    "split.test": (20, FROM_SPLIT),
    "split.drop_near_duplicates": ("false", "split"),
    "image.size": (24, FROM_TRANSFORM),
    "image.resize": ("pad", FROM_TRANSFORM),
    "image.canvas": (400, ALL),
    "image.standardize": ("symmetric", FROM_TRANSFORM),
    "model.backbone": ("tests.encoders:other", FROM_EMBED),
    "model.weights": ("{root}/other.safetensors", FROM_EMBED),
    "model.hidden": (8, FROM_TRAIN),
    "model.dropout": (0.1, FROM_TRAIN),
    "model.l1": (0.1, FROM_TRAIN),
    "model.l2": (0.1, FROM_TRAIN),
    "augment.crop": (0.9, FROM_TRAIN),
    "augment.flip": ("both", FROM_TRAIN),
    "augment.shift": (0.1, FROM_TRAIN),
    "augment.contrast": (0.1, FROM_TRAIN),
    "augment.brightness": (0.1, FROM_TRAIN),
    "augment.noise": (0.1, FROM_TRAIN),
    "train.mode": ("frozen", FROM_EMBED),
    "train.effort": ("thorough", ALL),
    "train.epochs": (3, FROM_TRAIN),
    "train.max_steps": (3, FROM_TRAIN),
    "train.patience": (3, FROM_TRAIN),
    "train.batch_size": (8, FROM_TRAIN),
    "train.optimizer": ("sgd", FROM_TRAIN),
    "train.learning_rate": (0.1, FROM_TRAIN),
    "train.schedule": ("constant", FROM_TRAIN),
    "train.balance": ("false", FROM_TRAIN),
    "train.seed": (1, FROM_TRAIN),
    "train.incremental": ("false", FROM_TRAIN),
    "train.from_served": ("true", FROM_TRAIN),
    "train.callbacks": ("tests.hooks:Slowly", FROM_TRAIN),
    "train.checkpoint_seconds": (5, ""),
    "train.backend": ("jax", FROM_EMBED),
    "train.device": ("cpu", FROM_EMBED),
    "train.precision": ("float32", FROM_TRAIN),
    "train.workers": (2, FROM_TRAIN),
    "train.parameter_servers": (1, FROM_TRAIN),
    "train.retries": (0, ""),
    "export.filename_signature": ("true", "export"),
    "gate.min_accuracy": (0.9, ""),
    "gate.min_class_recall": (0.9, ""),
    "gate.significance": (0.5, ""),
    "gate.trusted_images": ("{root}/nested/two", FROM_SPLIT),
    "launch.engine": ("kubernetes", ""),
    "launch.steps": ("train", ""),
    "launch.resources": ("{{default: {{image: other}}}}", ""),
    "launch.kubernetes.namespace": ("other", ""),
    "launch.kubernetes.pod_template": ("{{}}", ""),
    "launch.yarn.address": ("http://127.0.0.1:1", ""),
    "launch.yarn.queue": ("other", ""),
    "launch.yarn.environment": ("hdfs:///other", ""),
    "launch.yarn.startup": ("true", ""),
    "airflow.schedule": ("null", ""),
    "airflow.timezone": ("Europe/Paris", ""),
    "airflow.retries": (0, ""),
    "airflow.timeout_minutes": (1, ""),
}
# Settings that only mean something for another kind of source or of model.
GIVEN = {
    "source.label_folder": ["images={root}/nested"],
    "source.group_column": ["images={root}/list.csv"],
    "source.record_shape": ["images={root}/floats.tfrecord", "source.record_shape=[32,32,1]"],
    "train.effort": ["train.mode=frozen", "image.size=224"],
}
CODE_RERUNS = {
    "unpack": "",
    "decode": ALL,
    "index": INDEX,
    "near_duplicates": "split",
    "split": "split",
    "analysis": f"transform {FROM_TRAIN}",
    "graph": "transform export",
    "embed": FROM_EMBED,
    "train": FROM_TRAIN,
    "evaluate": "evaluate",
    "export": "export",
    "gate": "",
}


@pytest.fixture(scope="module")
def root(tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("keys")
    write_classes(root / "in/2026-03-01", 40)
    write_classes(root / "in/2026-03-02", 40, ["green", "blue"], seed=1)
    write_classes(root / "in/2026-03-02/RED", 40, ["red"], seed=1)
    shutil.copytree(root / "in", root / "moved")
    shutil.copytree(root / "in/2026-03-01", root / "nested/one")
    write_classes(root / "nested/two", 40, seed=1)
    files = sorted(root.glob("in/2026-03-01/*/*"))
    rows = [f"{file},{file.parent.name},{file.stem}" for file in files]
    (root / "list.csv").write_text("\n".join(["path,label,site", *rows]))
    rows = [{"image": floats(file, "L"), "label": [float(file.parent.name == "red")]} for file in files]
    write_tfrecord(root / "floats.tfrecord", rows)
    (root / "other.safetensors").write_bytes(b"other")
    return root


def keys(root, tiny, *settings):
    """The first two steps are run, since later keys depend on what they find. A step reruns if its key changes."""
    pod = {"volumes": [{"name": "work"}], "containers": [{"volumeMounts": [{"name": "work", "mountPath": str(root)}]}]}
    base = [
        *(f"images={root}/in/{{date}}", f"workdir={root}/work", *tiny, "train.mode=fine_tune", "augment={}"),
        "launch.resources={default: {image: photomill}}",
        f"launch.kubernetes.pod_template={json.dumps({'spec': pod})}",
    ]
    run = new_run(Request(load_config(None, [*base, *settings]), None, "export", "trial"))
    for step in CACHED:
        if step in ("convert", "split"):
            advance(run, [STEPS[step]], 0)
        else:
            run.facts.steps[step] = {"key": STEPS[step].key(run)}
    return {step: run.key(step) for step in CACHED}


def changed(before, after):
    return " ".join(step for step in CACHED if before[step] != after[step])


def test_every_setting_and_kind_of_code_is_listed():
    assert (set(RERUNS), set(CODE_RERUNS)) == (set(setting_fields()), set(CODE_VERSIONS))


@pytest.mark.parametrize("setting", RERUNS)
def test_a_setting_reruns_these_steps(root, tiny, setting):
    value, steps = RERUNS[setting]
    *given, new = (text.format(root=root) for text in [*GIVEN.get(setting, ()), f"{setting}={value}"])
    assert changed(keys(root, tiny, *given), keys(root, tiny, *given, new)) == steps


def raise_version(monkeypatch, kind):
    monkeypatch.setitem(CODE_VERSIONS, kind, CODE_VERSIONS[kind] + 1)


@pytest.mark.parametrize("kind", CODE_RERUNS)
def test_a_new_version_of_the_code_reruns_these_steps(root, tiny, kind, monkeypatch):
    before = keys(root, tiny)
    raise_version(monkeypatch, kind)
    assert changed(before, keys(root, tiny)) == CODE_RERUNS[kind]


def test_a_new_decoder_tries_old_rejections_again(tmp_path, monkeypatch):
    from photomill.components.core.photos import picture

    monkeypatch.setenv("PHOTOMILL_CORES", "1")
    source = write_classes(tmp_path / "in", 20)
    (source / "red/wide.jpg").write_bytes(scene(0, (200, 50)))
    with monkeypatch.context() as patch:
        patch.setattr(picture, "MAX_PIXELS", 5000)
        assert chain.run(source, tmp_path / "work", until="convert")["images"]["rejected"] == 1
    raise_version(monkeypatch, "decode")
    assert chain.run(source, tmp_path / "work", until="convert")["images"] == {"accepted": 61, "rejected": 0, "new": 61}


def test_new_features_never_meet_old_ones_or_an_old_head(photos, workdir, tiny, monkeypatch):
    from photomill.components.core.photos import pixels

    served, files = f"{workdir}/serving/1", [str(photos / "red")]
    expected = predict(served, files)
    chain.run(photos, workdir, *tiny, "model.l2=0.1", until="transform", run_id="begun")
    raise_version(monkeypatch, "embed")
    with monkeypatch.context() as patch:
        patch.setattr(pixels, "_resize", lambda *_: pixels.np.asarray(Image.new("RGB", (32, 32), "blue")))
        found = predict(served, files)
    assert [row.probability for row in found] == pytest.approx([row.probability for row in expected], abs=1e-4)

    assert chain.run(photos, workdir, *tiny, until="evaluate")["embedded"] == 180
    with pytest.raises(InputError, match=r"Run begun cannot .*: the release that began it decoded or embedded"):
        chain.run(None, workdir, run_id="begun", resume=True)
