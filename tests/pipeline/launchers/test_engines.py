"""What every engine shares. `tests/engines` runs the engines themselves."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from photomill.components.core.runtime.errors import InputError
from photomill.pipeline.config import Config, load_config
from photomill.pipeline.launchers.engines import as_arguments

KUBERNETES = ["launch.engine=kubernetes", "launch.resources={default: {image: a}}"]
YARN = ["launch.engine=yarn", "launch.yarn.address=http://master:8088"]


def pod(volume):
    mounts = "containers: [{volumeMounts: [{name: a, mountPath: /data}]}]"
    return f"launch.kubernetes.pod_template={{spec: {{volumes: [{{name: a, {volume}: {{}}}}], {mounts}}}}}"


@given(
    st.fixed_dictionaries(
        {"workdir": st.just("gs://bucket/a $(b) {c}: #d")},
        optional={
            "images": st.just("/in/{date:%d.%m.%Y}"),
            "source": st.fixed_dictionaries({"group_column": st.text() | st.sampled_from(["null", "1", " a "])}),
            "beam": st.fixed_dictionaries({"options": st.lists(st.text())}),
            "model": st.fixed_dictionaries({"l2": st.floats(0, 1), "hidden": st.lists(st.integers(1, 9))}),
            "augment": st.sampled_from([None, {}, {"flip": "none"}, {"shift": 0.1}]),
            "airflow": st.just({"schedule": None}),
        },
    )
)
def test_a_launched_step_gets_the_same_config(values):
    config = Config.model_validate(values)
    assert load_config(None, [word.removeprefix("--set=") for word in as_arguments(config)]) == config


def test_resources_go_from_the_default_to_the_step_to_the_role():
    given = "launch.resources={default: {cores: 1, gpus: 1}, train: {cores: 4, memory_gb: 16}, ps: {gpus: 0}}"
    launch = load_config(None, [given]).launch
    found = [launch.resources_of(*names) for names in (["split"], ["train", "worker"], ["train", "ps"])]
    assert [(part.cores, part.memory_gb, part.gpus) for part in found] == [(1, 8, 1), (4, 16, 1), (4, 16, 0)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["launch.engine=kubernetes", "workdir=gs://a/b"], "needs launch.resources.default.image"),
        (KUBERNETES, "photomill-work would be lost with each pod"),
        ([*KUBERNETES, "workdir=/database", pod("hostPath")], "/database would be lost"),
        ([*KUBERNETES, "workdir=/data/work", pod("emptyDir")], "/data/work would be lost"),
        ([*KUBERNETES, "workdir=/data/work", "serving_dir=/models", pod("nfs")], "/models would be lost"),
        ([*KUBERNETES, "workdir=gs://a/b", "launch.resources={default: {image: a}, ps: {}}"], "all alike"),
        ([*KUBERNETES, "launch.kubernetes.pod_template={volumes: []}"], "only `metadata` and `spec`"),
        (["launch.engine=yarn"], "needs launch.yarn.address"),
        (YARN, "cannot reach .*photomill-work"),
        (["launch.resources={wroker: {cores: 1}}"], "Did you mean worker"),
        (["launch.resources={train: {gpu: 1}}"], "launch.resources.train.gpu"),
    ],
)
def test_a_launch_that_cannot_work_is_refused_at_once(settings, message):
    with pytest.raises(InputError, match=message):
        load_config(None, settings)


def test_embed_goes_where_train_does_with_its_resources_unless_it_has_its_own():
    settings = [*KUBERNETES, "workdir=gs://a/b", "launch.steps=train"]
    resources = "launch.resources={{default: {{image: a}}, train: {{gpus: 1, cores: 4}}, {}}}"
    launch = load_config(None, [*settings, resources.format("")]).launch
    assert (set(launch.remote_steps), launch.resources_of("embed").gpus) == ({"embed", "train"}, 1)
    own = load_config(None, [*settings, resources.format("embed: {gpus: 2}")]).launch.resources_of("embed")
    assert (own.gpus, own.cores) == (2, 4)
