"""The kinds of good and bad days."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from world import Labelled, World

from photomill.components.publish.gate.case import Scope

GOOD_DAYS, WINDOW_DAYS, GRADUAL_DAYS, GRADUAL_SHARE = 4, 3, 6, 0.09
GOOD_KINDS = (
    "More of the same",
    "Slow drift",
    "A new class",
    "source.window_days",
    "Old days deleted",
    "Corrected labels",
    "A steady 5% of wrong labels",
)


class Day(NamedTuple):
    photos: Labelled
    scope: Scope = Scope()
    is_trial: bool = False


def day_name(number: int) -> str:
    return f"2026-03-{number + 1:02}"


class Story:
    """One set's photos, arriving over some days. Photos of one subject arrive together."""

    def __init__(self, world: World, name: str, kind: str, first: int, random: np.random.Generator) -> None:
        self.world, self.name, self.kind, self.random = world, name, kind, random
        rows = np.flatnonzero((world.sets == name) & ~world.is_held)
        self.classes, subjects = np.unique(world.labels[rows]), np.unique(world.subjects[rows], return_inverse=True)[1]
        place = random.normal(size=subjects.max() + 1)
        if kind == "Slow drift":
            place += np.bincount(subjects, self._main_variation(rows)) / np.bincount(subjects)
        rows = rows[np.argsort(place[subjects], kind="stable")]
        # No day is to be empty, however small the set.
        self.first, self.size = first, min(random.choice([40, 60, 90, 120]), (len(rows) - first) // GOOD_DAYS)
        numbers = np.maximum(0, (np.arange(len(rows)) - first) // self.size + 1)
        self.arriving = Labelled(rows, world.labels[rows], np.array([*map(day_name, numbers)]))
        if kind == "A new class":
            is_late = (self.arriving.labels == random.choice(self.classes)) & (numbers < random.integers(1, 4))
            self.arriving = self.arriving.only(~is_late)
        share = {"Corrected labels": 0.15, "A steady 5% of wrong labels": 0.05}.get(kind, 0)
        is_wrong = random.random(len(self.arriving.rows)) < share
        if kind == "Corrected labels":
            is_wrong &= self.arriving.days == day_name(0)
        self.arriving = self.spoilt(self.arriving, is_wrong)

    def _main_variation(self, rows: np.ndarray) -> np.ndarray:
        """Where each photo lies along the direction in which the photos of a class differ most."""
        sketches, labels = self.world.sketches[rows], self.world.labels[rows]
        for label in self.classes:
            sketches[labels == label] -= sketches[labels == label].mean(0)
        along = np.linalg.svd(sketches, full_matrices=False)[0][:, 0]
        return along / along.std() * self.random.choice([-1, 1])

    def good(self, number: int) -> Day:
        photos = self.arriving.only(self.arriving.days <= day_name(number))
        if self.kind == "Corrected labels":
            is_mended = photos.rows % GOOD_DAYS < number
            photos = photos._replace(labels=np.where(is_mended, self.world.labels[photos.rows], photos.labels))
        first_day = day_name(max(0, number - WINDOW_DAYS + 1))
        if self.kind == "source.window_days":
            return Day(photos.only(photos.days >= first_day), Scope(first_day))
        if self.kind == "Old days deleted":
            # As a job does that keeps a folder at one size.
            return Day(photos.only(np.arange(len(photos.rows))[-self.first :]))
        return Day(photos)

    def spoilt(self, photos: Labelled, chosen: np.ndarray) -> Labelled:
        """With another label, at random, for the chosen photos."""
        ids = np.searchsorted(self.classes, photos.labels) + self.random.integers(1, len(self.classes), len(chosen))
        return photos._replace(labels=np.where(chosen, self.classes[ids % len(self.classes)], photos.labels))

    def some_classes(self, photos: Labelled, number: int) -> np.ndarray:
        """Larger classes are likelier."""
        names, sizes = np.unique(photos.labels, return_counts=True)
        return self.random.choice(names, number, replace=False, p=sizes / sizes.sum())

    def with_batch(self, number: int, change: Callable[[Labelled], Labelled]) -> Day:
        """A day of one to three times the usual size, after `change`."""
        day, last = self.good(number), day_name(number + self.random.integers(3))
        batch = self.arriving.only((self.arriving.days >= day_name(number)) & (self.arriving.days <= last))
        batch = change(batch._replace(days=np.full(len(batch.rows), day_name(number))))
        return day._replace(photos=day.photos.only(day.photos.days < day_name(number)).plus(batch))

    def foreign(self, size: int, number: int) -> Labelled:
        """Another set's photos, under this one's class names."""
        world = self.world
        rows = np.flatnonzero(world.sets == self.random.choice(np.setdiff1d(world.sets, [self.name])))
        ids = np.unique(world.labels[rows], return_inverse=True)[1] % len(self.classes)
        chosen = self.random.choice(len(rows), size, replace=False)
        return Labelled(
            rows[chosen], self.random.permutation(self.classes)[ids[chosen]], np.full(size, day_name(number))
        )


def swapped(story: Story, number: int) -> Iterator[Day]:
    one, other = story.some_classes(story.good(number).photos, 2)

    def swap(batch: Labelled) -> Labelled:
        return batch._replace(
            labels=np.where(batch.labels == one, other, np.where(batch.labels == other, one, batch.labels))
        )

    yield story.with_batch(number, swap)


def scrambled(story: Story, number: int) -> Iterator[Day]:
    yield story.with_batch(number, lambda batch: batch._replace(labels=story.random.permutation(batch.labels)))


def all_wrong(story: Story, number: int) -> Iterator[Day]:
    yield story.with_batch(number, lambda batch: story.spoilt(batch, np.ones(len(batch.rows), bool)))


def partly_wrong(story: Story, number: int) -> Iterator[Day]:
    yield story.with_batch(number, lambda batch: story.spoilt(batch, story.random.random(len(batch.rows)) < 0.4))


def renamed(story: Story, number: int) -> Iterator[Day]:
    (old,) = story.some_classes(story.good(number).photos, 1)
    yield story.with_batch(
        number, lambda batch: batch._replace(labels=np.where(batch.labels == old, "twin", batch.labels))
    )


def unsorted(story: Story, number: int) -> Iterator[Day]:
    yield story.with_batch(number, lambda batch: batch._replace(labels=np.full(len(batch.rows), "unsorted")))


def one_class_misfiled(story: Story, number: int) -> Iterator[Day]:
    one, other = story.some_classes(story.good(number).photos, 2)
    yield story.with_batch(
        number, lambda batch: batch._replace(labels=np.where(batch.labels == one, other, batch.labels))
    )


def lost_photos(story: Story, number: int) -> Iterator[Day]:
    day = story.good(number)
    is_kept = story.random.random(len(day.photos.rows)) < story.random.uniform(0.1, 0.5)
    yield day._replace(photos=day.photos.only(is_kept))


def old_labels_decay(story: Story, number: int) -> Iterator[Day]:
    day = story.good(number - 1)
    spoilt, turn = (
        story.spoilt(day.photos, np.ones(len(day.photos.rows), bool)),
        story.random.random(len(day.photos.rows)),
    )
    for passed in range(1, GRADUAL_DAYS + 1):
        labels = np.where(turn < passed * GRADUAL_SHARE, spoilt.labels, day.photos.labels)
        yield day._replace(photos=day.photos._replace(labels=labels))


def new_labels_decay(story: Story, number: int) -> Iterator[Day]:
    day = story.good(number - 1)
    for passed in range(GRADUAL_DAYS):
        batch = story.arriving.only(story.arriving.days == day_name(number + passed))
        if not len(batch.rows):
            return
        batch = story.spoilt(batch, story.random.random(len(batch.rows)) < (passed + 1) * GRADUAL_SHARE)
        day = day._replace(photos=day.photos.plus(batch))
        yield day


def other_project(story: Story, number: int) -> Iterator[Day]:
    yield Day(story.foreign(300, number))


def foreign_day(story: Story, number: int) -> Iterator[Day]:
    yield story.with_batch(number, lambda batch: story.foreign(len(batch.rows), number))


def trial(story: Story, number: int) -> Iterator[Day]:
    yield story.good(number - 1)._replace(is_trial=True)


# Each gives the days from `number` on. A gradual one goes on until a day is held back.
BAD_KINDS = {
    "Two classes swapped": swapped,
    "One class filed under another": one_class_misfiled,
    "Labels shuffled": scrambled,
    "Every label wrong": all_wrong,
    "40% of a day's labels wrong": partly_wrong,
    "A class under a new name": renamed,
    "Unsorted photos as a class": unsorted,
    "50 to 90% of the photos lost": lost_photos,
    "Another 9% of old labels go bad": old_labels_decay,
    "New labels get 9% worse each day": new_labels_decay,
    "Another project": other_project,
    "A day of foreign photos": foreign_day,
    "A trial at a small size": trial,
}
