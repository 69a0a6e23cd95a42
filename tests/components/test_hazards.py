"""Days and files that must neither pass unnoticed nor end a run."""

import zipfile
from datetime import date, timedelta

import pytest

from photomill.components.core.runtime.errors import InputError
from tests.components.work import Work
from tests.pictures import encode, scene, scene_image, write_classes


@pytest.mark.parametrize("settings", [{}, {"window_days": 30}])
def test_a_future_day_is_left_out_and_named(work, tmp_path, settings):
    write_classes(tmp_path / "in/2026-12-01", 5)
    write_classes(tmp_path / "in/2962-12-02", 2, seed=1)
    assert work.convert(tmp_path / "in/{date}", **settings).images["accepted"] == 15
    assert f"lies in the future: {tmp_path}/in/2962-12-02" in work.listing.notices[0]


def test_today_counts_and_a_source_of_only_future_days_is_refused(work, tmp_path):
    write_classes(tmp_path / f"in/{date.today() + timedelta(3)}", 2)
    with pytest.raises(InputError, match="lies in the future"):
        work.convert(tmp_path / "in/{date}")
    write_classes(tmp_path / f"in/{date.today()}", 2, seed=1)
    work.convert(tmp_path / "in/{date}")
    assert {photo.day for photo in work.index("convert")} == {str(date.today())}


def write_empty(folder, files):
    (folder / "red").mkdir(parents=True, exist_ok=True)
    for number in range(files):
        (folder / f"red/empty-{number}.jpg").touch()


def test_a_day_of_empty_files_fails_however_long_the_history_is(work, tmp_path):
    source = tmp_path / "in/{date}"
    write_classes(tmp_path / "in/2026-03-01", 70)
    write_empty(tmp_path / "in/2026-03-02", 10)
    with pytest.raises(InputError, match="10 of 10 photos for 2026-03-02 were rejected"):
        work.convert(source)
    write_classes(tmp_path / "in/2026-03-03", 2, seed=1)
    assert "allows for 2026-03-02" in work.convert(source).notices[0]


def test_empty_files_that_are_added_to_a_plain_folder_fail_too(work, tmp_path):
    source = write_classes(tmp_path / "in", 70)
    work.convert(source)
    write_empty(source, 2)
    assert work.convert(source).images["rejected"] == 2
    write_empty(source, 10)
    with pytest.raises(InputError, match="8 of 8 photos added or changed since the last run"):
        work.convert(source)


@pytest.mark.parametrize(
    ("size", "status"), [((70_000, 64), "accepted"), ((64, 70_000), "accepted"), ((200_000, 2), "rejected")]
)
def test_a_very_long_photo_does_not_end_the_run(work, tmp_path, size, status):
    source = write_classes(tmp_path / "in")
    (source / "red/long.png").write_bytes(encode(scene_image(0).resize(size), "PNG", compress_level=1))
    (source / "list.csv").write_text(
        "path,label,split\n" + "".join(f"{file},{file.parent.name},train\n" for file in source.glob("*/*"))
    )
    work.convert(source / "list.csv")
    assert work.photo("long.png").status == status


@pytest.mark.parametrize(("name", "start"), [("red/dump.bin", b""), ("red/fake.jpg", b""), ("red/fake.bmp", b"BM")])
def test_what_is_no_photo_stays_in_its_archive(work, tmp_path, name, start):
    with zipfile.ZipFile(tmp_path / "in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, start + bytes(20 * 2**20))
        for number in range(40):
            archive.writestr(f"{['red', 'blue'][number % 2]}/{number}.jpg", scene(number))
    result = work.convert(tmp_path / "in.zip")
    assert (result.images["accepted"], work.photo(name).status != "accepted") == (40, True)
    assert sum(file.stat().st_size for file in (tmp_path / "work").rglob("*")) < 2**20


def test_a_link_to_itself_is_named(work, tmp_path):
    source = write_classes(tmp_path / "in", 10)
    (source / "red/loop.jpg").symlink_to("loop.jpg")
    work.convert(source)
    photo = work.photo("loop.jpg")
    assert (photo.status, photo.reason) == ("rejected", "it is a link that leads back to itself")


@pytest.mark.parametrize(("source", "workdir"), [("link", "in/work"), ("in", "link/work")])
def test_a_work_directory_in_the_source_is_not_read_through_a_link(tmp_path, source, workdir):
    write_classes(tmp_path / "in", 5)
    (tmp_path / "link").symlink_to("in")
    work = Work(tmp_path / workdir)
    assert [work.convert(tmp_path / source).images for _ in range(2)] == [{"accepted": 15, "rejected": 0}] * 2
