"""`labels.rename` and `source.skip_days`."""

from collections import Counter
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from photomill.components.core.runtime.errors import InputError
from photomill.components.core.sources import list_source
from photomill.components.core.sources.renaming import Renaming, classes_by_id
from photomill.pipeline.config import load_config
from tests.pictures import write_classes

NAMES = st.sampled_from("abcde")
RENAMES = st.dictionaries(NAMES, st.none() | NAMES)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = tmp_path_factory.mktemp("renaming")
    for seed, day in enumerate(["2026-03-01", "2026-03-02", "2026-03-03"]):
        write_classes(root / day, 1, seed=seed)
    (root / "2026-03-03/blue").rename(root / "2026-03-03/7")
    return f"{root}/{{date}}"


def listed(source, *settings, day=None):
    config = load_config(None, settings)
    return list_source(source, day, config.source, "", [], [], config.labels.rename)


def test_labels_are_merged_and_retired_however_they_are_typed(source):
    listing = listed(source, "labels.rename={7: Blue, ' RED': null, gren: green}")
    assert Counter(entry.status or entry.label for entry in listing.entries) == {"blue": 3, "green": 3, "retired": 3}
    assert "no photo has: 'gren'" in listing.notices[0]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("labels.rename={no: ok}", "put it in quotes"),
        ("labels.rename={red: ''}", "labels.rename.red cannot be"),
        ("labels.rename={red: a, Red: b}", "two spellings of 'Red'"),
        ("source.skip_days=02.03.2026", "written as YYYY-MM-DD"),
        ("source.skip_days=2026-02-30", "source.skip_days"),
        ("source.skip_days=[2026-03-01, 2026-03-02, 2026-03-03]", "leaves no day"),
    ],
)
def test_a_setting_without_one_sound_reading_is_refused(source, setting, message):
    with pytest.raises(InputError, match=message):
        listed(source, setting)


@pytest.mark.parametrize("days", ["2026-03-03", "[2026-03-03]", "20260303", "2026/3/3", "2026-03-03, 2025-01-01"])
def test_a_skipped_day_is_left_out_and_still_dates_the_run(source, days):
    listing = listed(source, f"source.skip_days={days}")
    assert ({entry.day for entry in listing.entries}, listing.last_day) == ({"2026-03-01", "2026-03-02"}, "2026-03-03")
    assert listed(source, f"source.skip_days={days}", day=date(2026, 3, 1)).last_day == "2026-03-01"


def test_a_source_without_days_has_none_to_skip(source):
    with pytest.raises(InputError, match=r"source\.skip_days needs a source with"):
        listed(source.replace("{date}", "2026-03-01"), "source.skip_days=2026-03-01")


@given(RENAMES)
def test_renames_that_a_model_was_made_under_do_not_rename_it_again(renames):
    renaming = Renaming(renames, False)
    classes = sorted(set(map(renaming.of, "abcde")) - {""})
    assert renaming.since(renames, classes) == {name: name for name in classes}


@given(RENAMES)
def test_every_class_keeps_an_id_of_its_own_and_a_new_name_takes_over_an_old_id(renames):
    names = Renaming(renames, False).since({}, "abcde")
    by_id = classes_by_id([*"abcde"], names)
    assert len(set(by_id)) == 5
    assert all(names["abcde"[by_id.index(new)]] == new for new in names.values() if new)
