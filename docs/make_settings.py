"""Writes settings.md from the descriptions in the source: `python docs/make_settings.py`."""

import ast
import inspect
import json
import typing
from itertools import groupby, pairwise
from pathlib import Path

from photomill.components.core.settings import Settings
from photomill.pipeline.config import setting_fields

INTRODUCTION = """# Settings

Every setting has a default. Change them in a YAML file, with `--set`, or both; `--set` wins.

```yaml
# flowers.yaml
images: photos/{date}        # a relative path starts at this file's folder
model: {backbone: mobilenet_v2}
train:
  mode: fine_tune
```

```sh
photomill run --config flowers.yaml --set train.epochs=5 --set 'model.hidden=[64, 16]'
```

An unknown name or value is refused before any work, with the nearest valid one. `examples/` has whole configs.
"""
NOTES = {
    "augment": "Naming any of these, or `augment: {}`, replaces the mode's [default](training.md#augmentation).\n\n",
}


def descriptions() -> dict[typing.Any, str]:
    """Each field's docstring. Pydantic could read them itself, but every command would then start 0.1 s later."""
    found = {}
    for section in Settings.__subclasses__():
        for line, following in pairwise(ast.parse(inspect.getsource(section)).body[0].body):
            if isinstance(line, ast.AnnAssign) and isinstance(following, ast.Expr):
                found[section.model_fields[line.target.id]] = following.value.value
    return found


def row(name: str, field: typing.Any) -> str:
    default = (
        ""
        if field.default_factory or field.default in (None, (), "")
        else f"`{json.dumps(field.default).strip(chr(34))}`"
    )
    choices = typing.get_args(field.annotation) if typing.get_origin(field.annotation) is typing.Literal else ()
    others = ", ".join(f"`{choice}`" for choice in choices if choice != field.default)
    return f"| `{name}` | {default}{f' (or {others})' if others else ''} | {DESCRIPTIONS[field]} |\n"


DESCRIPTIONS = descriptions()
sections = [
    f"\n## {section or 'Locations'}\n\n{NOTES.get(section, '')}| Setting | Default | Meaning |\n|---|---|---|\n"
    + "".join(row(name, field) for name, field in fields)
    for section, fields in groupby(setting_fields().items(), lambda item: item[0].rpartition(".")[0])
]
PAGE = INTRODUCTION + "".join(sections)
if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(PAGE)
