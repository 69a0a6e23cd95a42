"""Release 0.2.0 kept one history at the top of the local Airflow's home."""

import yaml

from photomill.pipeline.airflow.local_home import occupied
from photomill.pipeline.config import load_config


def test_the_old_history_stays_with_the_project_that_made_it(tmp_path):
    home, (old, new) = (
        tmp_path / "home",
        (load_config(images=tmp_path / name, workdir=tmp_path / "work") for name in "ab"),
    )
    files = {
        "passwords.json": '{"admin": "secret"}',
        "airflow.db": "runs",
        "logs/task.log": "lines",
        "dags/photomill.photomill.yaml": yaml.safe_dump({"images": old.images, "workdir": old.workdir}),
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    with occupied(home, new) as other:
        assert list(other.history.iterdir()) == []
    with occupied(home, old) as ours:
        assert [(ours.history / name).read_text() for name in ("airflow.db", "logs/task.log")] == ["runs", "lines"]
