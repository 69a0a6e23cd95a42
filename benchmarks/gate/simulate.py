"""Prints how many good and bad days the gate holds back: `make bench-gate SETS='a b'`.

Each day fits the default head on real embeddings and calls the gate. A bad day's cost is the true accuracy of the last
good version less that of its own model, both on the set's test photos, which no day holds.
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from days import BAD_KINDS, GOOD_DAYS, GOOD_KINDS, Day, Story
from world import Model, World

from photomill.components.core.serving.versions import Version, best_recent
from photomill.components.core.settings import GateSettings
from photomill.components.publish.gate import judge
from photomill.components.publish.gate.case import Served, Yardstick

COSTLY = 0.03
FIRST, NOISE = "A first model", "A first model on shuffled labels"
Published = list[tuple[Version, Model]]


class Outcome(NamedTuple):
    name: str
    kind: str
    reasons: list[str]
    cost: float | None = None
    """None for a good day."""


def failures(world: World, model: Model, day: Day, published: Published) -> list[str]:
    def yardstick(number: int) -> Yardstick:
        theirs = published[number - 1][1]
        return Yardstick(number, theirs.case.accuracy, theirs.trained.classes, theirs.case.ours)

    case = model.case._replace(scope=day.scope)
    if published:
        served, best = yardstick(len(published)), best_recent([version for version, _ in published]).number
        answers = world.answers(published[-1][1], case.ours[~np.isin(case.ours.ids, served.ledger.ids)])
        others = Served(served, answers, has_other_settings=day.is_trial)
        case = case._replace(served=others, best=None if best == served.number else yardstick(best))
    return [finding.text for finding in judge(case, GateSettings()) if finding.passed is False]


def after(published: Published, model: Model, action: str = "published") -> Published:
    return [*published, (Version("", "", "", "", model.case.accuracy, {}, len(published) + 1, action), model)]


def outcomes(story: Story, bad_kinds: Iterator[str]) -> Iterator[Outcome]:
    """A good day that is held back is promoted. Each bad day branches off, and leaves the good ones as they are."""
    world, published, days = story.world, [], [story.good(number) for number in range(GOOD_DAYS + 1)]
    for number, day in enumerate(days):
        model = world.fit(day.photos)
        reasons = failures(world, model, day, published)
        yield Outcome(story.name, story.kind if number else FIRST, reasons)
        published = after(published, model, "forced" if reasons else "published")
        truth = world.true_accuracy(model, story.name)
        if not number:
            noise = world.fit(day.photos._replace(labels=story.random.permutation(day.photos.labels)))
            yield Outcome(
                story.name, NOISE, failures(world, noise, day, []), truth - world.true_accuracy(noise, story.name)
            )
        if number == GOOD_DAYS:
            return
        kind, branch = next(bad_kinds), published
        for bad in BAD_KINDS[kind](story, number + 1):
            # `split` refuses a source of one class.
            if len(set(bad.photos.labels[bad.photos.rows % 10 > 0])) < 2:
                break
            model = world.fit(bad.photos, bad.is_trial)
            reasons = failures(world, model, bad, branch)
            yield Outcome(story.name, kind, reasons, truth - world.true_accuracy(model, story.name))
            if reasons:
                break
            branch = after(branch, model)


def simulate(world: World, stories: int, seed: int, first_days: list[int]) -> list[Outcome]:
    names, good_kinds, bad_kinds = map(itertools.cycle, (np.unique(world.sets).tolist(), GOOD_KINDS, BAD_KINDS))
    found = []
    for number in range(stories):
        random = np.random.default_rng([seed, number])
        found += outcomes(Story(world, next(names), next(good_kinds), random.choice(first_days), random), bad_kinds)
    return found


def held(found: list[Outcome]) -> str:
    number = sum(bool(outcome.reasons) for outcome in found)
    return f"{number} of {len(found)}" + (f" ({number / len(found):.1%})" if len(found) >= 100 else "")


def print_tables(found: list[Outcome]) -> None:
    good, bad = [one for one in found if one.cost is None], [one for one in found if one.cost is not None]
    print("| Good days | Held back |\n|---|---|")
    for kind in (FIRST, *GOOD_KINDS, "All"):
        print(f"| {kind} | {held([one for one in good if kind in (one.kind, 'All')])} |")
    print("\n| Bad days | Held back, of those that cost 3 points or more | Of the others |\n|---|---|---|")
    for kind in (NOISE, *BAD_KINDS, "All"):
        days = [one for one in bad if kind in (one.kind, "All")]
        costly, cheap = ([one for one in days if (one.cost >= COSTLY) == wanted] for wanted in (True, False))
        print(f"| {kind} | {held(costly)} | {held(cheap)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", help="two or more sources")
    parser.add_argument("--stories", type=int, default=77, help="each has five good days, and five or more bad ones")
    parser.add_argument("--first-day", type=int, nargs="+", default=[300, 400, 500], help="its sizes, in photos")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for the embedding")
    parser.add_argument(
        "--keep", metavar="DIR", help="keep the work directories here, so that a later call reuses them"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        world = World(options.sets, options.keep or scratch, options.set)
    print_tables(simulate(world, options.stories, options.seed, options.first_day))
