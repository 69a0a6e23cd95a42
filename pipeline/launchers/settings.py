"""Where steps run, and with what."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from ...components.core.runtime.cluster import ROLES
from ...components.core.settings import Count, Settings
from ...components.core.store import locations
from ..step_names import STEP_NAMES

TRAINING = ("embed", "train")


def _one_of(*choices: str) -> AfterValidator:
    def check(name: str) -> str:
        if name not in choices:
            raise ValueError("unknown name", choices)
        return name

    return AfterValidator(check)


class Resources(Settings):
    cores: Count = 2
    memory_gb: Annotated[float, Field(gt=0)] = 8
    gpus: Annotated[int, Field(ge=0, strict=True)] = 0
    node_label: str | None = None
    image: str | None = None

    @property
    def memory_mb(self) -> int:
        return round(self.memory_gb * 1024)


class KubernetesSettings(Settings):
    namespace: str = "default"
    """Where the Jobs are made."""
    pod_template: dict[str, Any] = Field(default_factory=dict)
    """`metadata` and `spec` for every pod, such as volumes and secrets. Its first container is Photomill's."""

    @field_validator("pod_template")
    @classmethod
    def _is_a_template(cls, template: dict[str, Any]) -> dict[str, Any]:
        if set(template) - {"metadata", "spec"} or not all(isinstance(part, dict) for part in template.values()):
            raise ValueError("it can have only `metadata` and `spec`")
        return template

    @property
    def container(self) -> dict[str, Any]:
        return (self.pod_template.get("spec", {}).get("containers") or [{}])[0]

    def keeps(self, path: str) -> bool:
        """Whether files that a pod writes at `path` outlive it."""
        volumes = self.pod_template.get("spec", {}).get("volumes", ())
        lasting = {volume.get("name") for volume in volumes if not {"emptyDir", "ephemeral"} & volume.keys()}
        mounts = [mount for mount in self.container.get("volumeMounts", ()) if mount.get("name") in lasting]
        return any(locations.is_inside(path, mount.get("mountPath", "")) for mount in mounts)


class YarnSettings(Settings):
    address: str | None = None
    """The ResourceManager's web address, such as `http://master:8088`."""
    queue: str = "default"
    """The queue to submit to."""
    environment: str | None = None
    """A packed Python environment with Photomill in it, on HDFS. Default: the nodes' own `python`."""
    startup: str = ""
    """Shell commands that run in each container first. Variables that they export reach Photomill."""


class LaunchSettings(Settings):
    engine: Literal["local", "kubernetes", "yarn"] = "local"
    """Where steps run: here, on [Kubernetes](kubernetes.md), or on [YARN](hadoop.md)."""
    steps: tuple[Annotated[str, _one_of(*STEP_NAMES)], ...] = ()
    """The steps that go to the engine. Default: all on Kubernetes, and `train` on YARN. `train` takes `embed` along."""
    resources: dict[Annotated[str, _one_of("default", *STEP_NAMES, *ROLES)], Resources] = Field(default_factory=dict)
    """Under `default`, a step or a role: `cores` (2), `memory_gb` (8), `gpus` (0), `node_label` and `image`."""
    kubernetes: KubernetesSettings = Field(default_factory=KubernetesSettings)
    yarn: YarnSettings = Field(default_factory=YarnSettings)

    @property
    def remote_steps(self) -> tuple[str, ...]:
        if self.engine == "local":
            return ()
        steps = self.steps or (STEP_NAMES if self.engine == "kubernetes" else ("train",))
        return (*steps, "embed") if "train" in steps else steps

    def resources_of(self, *names: str) -> Resources:
        """What `default` says, and over that what each of `names` says. `embed` starts from what `train` has."""
        names = ("train", *names) if "embed" in names else names
        given = [self.resources[name] for name in ("default", *names) if name in self.resources]
        return Resources(**{key: getattr(part, key) for part in given for key in part.model_fields_set})

    def faults(self, *outputs: str | None) -> dict[str, Any]:
        """Messages, each with whether it applies. `outputs` are the locations that steps write to."""
        local = [location for location in outputs if location and locations.is_local(location)]
        if self.engine == "local":
            return {}
        if self.engine == "yarn":
            packed = self.yarn.environment
            return {
                "launch.engine=yarn needs launch.yarn.address": not self.yarn.address,
                **{f"YARN's containers cannot reach {path}; use an hdfs:// location": True for path in local},
                "launch.yarn.environment must be an hdfs:// location": packed and locations.is_local(packed),
            }
        images = [self.resources_of(step).image or self.kubernetes.container.get("image") for step in self.remote_steps]
        remedy = "use a URL, or mount a volume there in launch.kubernetes.pod_template"
        names_roles = any(role in self.resources for role in ROLES)
        return {
            "launch.engine=kubernetes needs launch.resources.default.image": not all(images),
            **{f"{path} would be lost with each pod; {remedy}": not self.kubernetes.keeps(path) for path in local},
            "the pods of a Job are all alike; put the roles' resources under launch.resources.train": names_roles,
        }
