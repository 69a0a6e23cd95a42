"""Bad days are held back under default settings, and each way out that the hold names works."""

import random
import shlex
import shutil
from pathlib import Path

import pytest

from photomill.components.core.runtime.errors import InputError
from photomill.pipeline.config import load_config
from photomill.pipeline.runs.cleaning import clean
from photomill.pipeline.wiring.publishing import promote
from tests import chain
from tests.pictures import DIGITS, scene, write_digits

pytestmark = pytest.mark.usefixtures("one_core")
BAD_DAY = "2026-03-07"


@pytest.fixture(scope="module")
def good_days(tiny, tmp_path_factory):
    """Six days of 70 photos in seven classes. The fifth and the sixth are published."""
    root = tmp_path_factory.mktemp("good-days")
    for day in range(6):
        write_digits(root / f"in/2026-03-0{day + 1}", 70 * day, 70 * day + 70)
    results = [chain.run(f"{root}/in/{{date}}", root / "work", *tiny, day=day) for day in ("2026-03-05", None)]
    assert [result["version"] for result in results] == [1, 2]
    return root


@pytest.fixture
def root(good_days, tmp_path):
    return shutil.copytree(good_days, tmp_path / "copy")


@pytest.fixture
def run(root, tiny):
    return lambda *settings, **options: chain.run(f"{root}/in/{{date}}", root / "work", *tiny, *settings, **options)


def hold(result):
    assert result["outcome"] == "held_back"
    return " ".join(result["reasons"])


def remedy(result, purpose):
    """The setting of a way out, as a shell would pass it on."""
    (line,) = [line for line in result["remedies"] if line.startswith(purpose)]
    option, setting = shlex.split(line.partition(": ")[2])
    assert option == "--set"
    return setting


def extra(root, result, name):
    return (root / f"work/serving/{result['version']}/assets.extra/{name}").read_text()


def trading(one, other):
    return lambda name: {one: other, other: one}.get(name, name)


def test_a_check_that_could_not_be_made_is_not_shown_as_passed(good_days):
    card = (good_days / "work/serving/1/assets.extra/model_card.md").read_text()
    assert "- Not checked: There is no earlier model" in card
    assert "- Passed: It is clearly better than guessing" in card
    (report,) = good_days.glob("work/runs/2026-03-05-*/report.html")
    assert '<li class="unmade">Not checked: There is no earlier model' in report.read_text()


def test_swapped_folders_that_outnumber_the_good_ones(tiny, tmp_path):
    pair, arguments = ("three", "eight"), (f"{tmp_path}/in/{{date}}", tmp_path / "work", *tiny)
    write_digits(tmp_path / "in/2026-03-01", 0, 120, pair)
    assert chain.run(*arguments)["published"]
    write_digits(tmp_path / "in/2026-03-02", 120, 340, pair, trading(*pair))
    result = chain.run(*arguments)
    assert "The labels of 2026-03-02 seem to swap eight and three" in hold(result)
    assert "It is worse than the served model" in hold(result)

    # Someone serves it anyway. Skipping the day afterwards is not an older run, but photos have not vanished either.
    promote(load_config(workdir=tmp_path / "work"), result["run"], "by mistake")
    card = extra(tmp_path, {"version": 2}, "model_card.md")
    assert "The gate was overruled." in card
    assert "- Failed: The labels of 2026-03-02 seem to swap" in card
    assert chain.run(*arguments, remedy(result, "To skip that day"))["version"] == 3


def test_two_of_seven_classes_swapped_and_the_day_skipped(root, run):
    write_digits(root / "in" / BAD_DAY, 420, 580, label=trading("two", "five"))
    # A good day after it does not hide it.
    write_digits(root / "in/2026-03-08", 580, 800)
    result = run()
    assert hold(result).startswith(f"The labels of {BAD_DAY} seem to swap five and two")
    assert "2026-03-08" not in hold(result)
    assert remedy(result, "To skip that day") == f"source.skip_days=[{BAD_DAY}]"
    assert f"source.skip_days=[{BAD_DAY}]" in Path(result["report"]).read_text()
    skipped = run(remedy(result, "To skip that day"))
    assert (skipped["version"], skipped["images"]["new"], skipped["previous_model"]["photos"]) == (3, 0, 220)


def test_a_day_with_every_label_wrong_and_the_command_that_promotes_it(root, tiny, run):
    write_digits(root / "in" / BAD_DAY, 420, 480, label=lambda name: DIGITS[(DIGITS.index(name) + 1) % 7])
    printed = chain.cli("run", *chain.arguments(f"{root}/in/{{date}}", root / "work", *tiny)).stdout
    assert f"The labels of {BAD_DAY} go against the served model" in printed
    chain.cli(*shlex.split(printed.partition("To serve it anyway: photomill")[2].splitlines()[0]))
    assert chain.versions(root / "work") == [1, 2, 3]


def test_a_mount_that_loses_most_photos(root, run):
    for file in sorted(root.glob("in/*/*/*"), key=lambda file: file.read_bytes()[-40:])[42:]:
        file.unlink()
    assert "of version 2 are gone" in hold(run("split.test=20", "split.eval=20"))


def test_labels_that_go_bad_where_they_lie(root, run):
    chance = random.Random(0)
    for file in chance.sample(sorted(root.glob("in/*/*/*")), 38):
        other = chance.choice([name for name in DIGITS[:7] if name != file.parent.name])
        file.rename(file.parent.with_name(other) / file.name)
    result = run()
    assert "labels changed since version 2" in hold(result)

    # Once they have been served, putting them right passes.
    promote(load_config(workdir=root / "work"), result["run"], "")
    for file in sorted(root.glob("in/*/*/*")):
        file.rename(file.parent.with_name(file.name.partition("-")[0]) / file.name)
    assert run()["version"] == 4


def test_another_project_with_the_same_class_names(root, tiny):
    shifted = dict(zip(DIGITS[7:], DIGITS, strict=False))
    other = write_digits(root / "other", 0, 150, DIGITS[7:], shifted.get)
    result = chain.run(other, root / "work", *tiny)
    assert "next to nothing in common" in hold(result)
    assert any("--workdir and a serving_dir of its own" in line for line in result["remedies"])


def test_a_first_model_on_random_labels(tiny, tmp_path):
    chance = random.Random(0)
    source = write_digits(tmp_path / "in", 0, 1000, DIGITS, lambda _: "defect" if chance.random() < 0.05 else "ok")
    assert "hardly better than guessing" in hold(chain.run(source, tmp_path / "work", *tiny))
    assert chain.versions(tmp_path / "work") == []


def test_a_first_model_on_a_handful_of_photos(tiny, tmp_path):
    result = chain.run(write_digits(tmp_path / "in", 0, 24, ("zero", "one")), tmp_path / "work", *tiny)
    assert "24 photos cannot show that it is better than guessing" in hold(result)


def test_a_trial_that_scores_lower(run):
    result = run("image.canvas=56")
    assert "It is worse than the served model" in hold(result)
    assert any("--until evaluate" in line for line in result["remedies"])


def test_a_class_under_a_new_name(root, run):
    write_digits(root / "in" / BAD_DAY, 420, 540, label=lambda name: "it's 4" if name == "four" else name)
    result, before = run(), extra(root, {"version": 2}, "labels.txt")
    assert f"The class it's 4, which begins on {BAD_DAY}, looks like four under a new name" in hold(result)
    renamed = run(remedy(result, "To call them both"))
    assert (renamed["version"], renamed["embedded"]) == (3, 0)
    assert extra(root, renamed, "labels.txt") == before.replace("four", "it's 4")


def test_a_half_copied_manifest_and_the_repaired_one(root, tiny):
    def run(text):
        (root / "list.csv").write_text(text)
        return chain.run(root / "list.csv", root / "work", *tiny)

    write_digits(root / "in" / BAD_DAY, 420, 450)
    rows = [f"{file},{file.parent.name}" for file in sorted(root.glob("in/*/*/*"))]
    cut = run("\n".join(rows)[:-2])
    assert "The class ze has one photo, and its name looks like zero cut short" in hold(cut)
    promote(load_config(workdir=root / "work"), cut["run"], "")
    repaired = run("\n".join(rows))
    assert (repaired["version"], len(repaired["classes"])) == (4, 7)


def test_a_retired_class_is_not_offered_and_a_new_one_passes(root, run):
    for folder in root.glob("in/*/five"):
        shutil.rmtree(folder)
    write_digits(root / "in" / BAD_DAY, 0, 40, ["seven"])
    result = run()
    assert hold(result) == "The served model knows classes that this one does not: five."
    retired = run(remedy(result, "To retire five"))
    assert extra(root, retired, "labels.txt").splitlines() == [
        "(unused id 0)",
        *sorted(set(DIGITS[:7]) - {"five"}),
        "seven",
    ]
    card = extra(root, retired, "model_card.md")
    assert ("| five |" in card, "since their classes are gone: 0." in card) == (False, True)
    assert chain.serve(retired["saved_model"], [scene(0)])["probabilities"][0, 0] == 0


def test_a_sliding_window_passes_and_the_gate_outlasts_a_clean(root, run):
    clean(load_config(workdir=root / "work"), 1, 1)
    write_digits(root / "in" / BAD_DAY, 420, 560)
    # An empty folder moves the window on too.
    (root / "in/2026-03-08").mkdir()
    result = run("source.window_days=6")
    assert result["version"] == 3
    assert "No photo of version 2 has vanished" in extra(root, result, "model_card.md")


def test_trusted_images_are_never_trained_on_and_show_a_first_day_that_is_swapped(tiny, tmp_path):
    pair = ("three", "eight")
    source = write_digits(tmp_path / "in", 0, 120, pair, trading(*pair))
    trusted = write_digits(tmp_path / "trusted", 100, 160, pair, str.upper)
    arguments = (source, tmp_path / "work", *tiny, f"gate.trusted_images={trusted}")
    result = chain.run(*arguments)
    assert "on the 60 photos of gate.trusted_images" in hold(result)
    assert (result["images"]["trusted"], sum(result["splits"].values()) <= 100) == (20, True)

    # They also show that turning every label round is a repair.
    promote(load_config(workdir=tmp_path / "work"), result["run"], "")
    shutil.rmtree(source)
    write_digits(source, 0, 120, pair)
    assert chain.run(*arguments)["version"] == 2
    embedded = chain.embedded_ids(tmp_path / "work")
    assert len(embedded) == len(set(embedded))
    with pytest.raises(InputError, match=r"gate\.trusted_images: .*absent does not exist"):
        chain.run(*arguments, f"gate.trusted_images={tmp_path}/absent")
