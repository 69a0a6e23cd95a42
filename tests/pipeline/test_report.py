import shutil
from pathlib import Path

from tests import chain
from tests.pictures import encode, scene, scene_image

HOSTILE = "<img src=x onerror=alert(1)> & Café 花"


def test_the_report_shows_each_fault_and_keeps_names_as_text(photos, tiny, tmp_path, page):
    source = shutil.copytree(photos, tmp_path / "in")
    shutil.copy(source / "red/0-0.jpg", source / "blue/two-labels.jpg")
    shutil.copy(source / "red/0-1.jpg", source / "red/exact-copy.jpg")
    (source / "red/<b>cut.jpg").write_bytes(scene(1)[:800])
    for seed in range(3):
        (source / f"blue/mislabelled{seed}.jpg").write_bytes(scene(seed, colour="red"))
    for name, size in (("large", (300, 200)), ("small", (150, 100))):
        (source / f"red/{name}.jpg").write_bytes(encode(scene_image(9, (300, 200), "red").resize(size)))
    (source / "green").rename(source / HOSTILE)
    result = chain.run(source, tmp_path / "work", *tiny, "beam.options=--job_name=hunter2")

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path(result["report"]).as_uri())
    assert page.inner_text("h1") == "Published as version 1"
    faults = page.locator("section", has_text="Faults in the data").inner_text()
    for text in (
        "two-labels.jpg",
        "exact-copy.jpg",
        "<b>cut.jpg",
        "the JPEG is truncated",
        "mislabelled",
        "large.jpg",
        "small.jpg",
    ):
        assert text in faults
    assert page.get_by_role("cell", name=HOSTILE).count() == 1
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    rows = chain.predictions(result)
    assert len(rows) == result["images"]["accepted"] and all(row["predicted"] for row in rows)
    wrong = [row for row in rows if "mislabelled" in row["source"]]
    assert {(row["predicted"], float(row["suspicion"]) > 0.5) for row in wrong} == {("red", True)}
    assert f"by cross-validation on {result['scored']} photos" in page.inner_text("header")
    assert "hunter2" not in page.content()
    assert HOSTILE.encode() in chain.serve(result["saved_model"], [scene(0, colour="green")])["label"]
