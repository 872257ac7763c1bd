"""Generate the synthetic question pairs in ../pairs. Needs only the standard library.

A question's meaning is an intent and one or two things. Duplicates word one meaning twice. The
other pairs differ in one thing, in the intent or in the order of two things, or are unrelated.
"""

import random
import re
from dataclasses import dataclass, replace
from pathlib import Path

SEED = 4
PAIRS = 6000
HELD_OUT = 900
# How often a pair keeps one template, so that neither a shared nor a changed one gives it away.
SAME_TEMPLATE = 0.3


@dataclass(frozen=True)
class Intent:
    """Ways to ask one question about things `a` and `b`."""

    templates: tuple[str, ...]
    # Whether exchanging the two things asks something else.
    ordered: bool = False


@dataclass(frozen=True)
class Topic:
    """Things, each with its synonyms set off by `/`, and what can be asked about them."""

    things: tuple[str, ...]
    intents: tuple[Intent, ...]


@dataclass(frozen=True)
class Meaning:
    """What a question asks, whatever its words."""

    topic: Topic
    intent: Intent
    a: str
    b: str


def intent(*templates: str, ordered: bool = False) -> Intent:
    return Intent(templates, ordered)


def topic(things: str, *intents: Intent) -> Topic:
    return Topic(tuple(things.split(", ")), intents)


TOPICS = (
    topic(
        "maths/mathematics, coding/programming, drawing/sketching, Chinese/Mandarin, chess, "
        "statistics/stats, Spanish, physics",
        intent(
            "How do I learn {a}?",
            "What's the best way to study {a}?",
            "How can a beginner pick up {a}?",
            "Where should I start with {a}?",
        ),
        intent(
            "How do I teach {a}?",
            "What's the best way to explain {a}?",
            "How can I give lessons in {a}?",
        ),
        intent("Why should I learn {a}?", "Is {a} worth studying?", "What's the point of {a}?"),
        intent(
            "Should I learn {a} before {b}?",
            "Is it best to study {a} and then {b}?",
            "Should {b} come after {a}?",
            ordered=True,
        ),
    ),
    topic(
        "New York/NYC, Los Angeles/LA, Mumbai/Bombay, the UK/Britain, the Netherlands/Holland, "
        "Tokyo, Lagos, Peru",
        intent(
            "When should I visit {a}?",
            "What's the best season to see {a}?",
            "Which month is good for a trip to {a}?",
        ),
        intent("Is it safe to visit {a}?", "How dangerous is {a}?", "Is a trip to {a} risky?"),
        intent(
            "Is it expensive to live in {a}?",
            "What's the cost of living in {a}?",
            "How much money do I need in {a}?",
        ),
        intent(
            "How do I get from {a} to {b}?",
            "What's the best route from {a} to {b}?",
            "How can I reach {b} from {a}?",
            ordered=True,
        ),
    ),
    topic(
        "phone/mobile, laptop/notebook, TV/television, tablet, camera, watch/smartwatch, "
        "console, desktop/PC",
        intent(
            "How do I reset my {a}?",
            "How can I wipe my {a}?",
            "What's the way to erase my {a}?",
        ),
        intent(
            "Why is my {a} so slow?",
            "What makes my {a} lag?",
            "Why does my {a} take ages to respond?",
        ),
        intent(
            "Where can I sell my {a}?",
            "Who would buy my old {a}?",
            "How do I get cash for my {a}?",
        ),
        intent(
            "How do I copy photos from my {a} to my {b}?",
            "Can my {a} send pictures to my {b}?",
            "How can my {b} get photos from my {a}?",
            ordered=True,
        ),
    ),
    topic(
        "aubergine/eggplant, courgette/zucchini, prawns/shrimp, maize/corn, rice, tofu, "
        "chickpeas/garbanzos, salmon",
        intent(
            "How do I cook {a}?",
            "What's a good recipe for {a}?",
            "What's the best way to prepare {a}?",
        ),
        intent(
            "How do I store {a}?",
            "What's the best way to keep {a} fresh?",
            "How can I stop {a} going bad?",
        ),
        intent(
            "Is it healthy to eat {a}?",
            "Is eating {a} good for me?",
            "Would my diet be better with {a}?",
        ),
        intent(
            "Can I use {a} instead of {b}?",
            "Will {a} do in place of {b}?",
            "Can I replace {b} with {a}?",
            ordered=True,
        ),
    ),
    topic(
        "doctor/physician, lawyer/solicitor, programmer/developer, writer/author, chef/cook, "
        "teacher, pilot, nurse",
        intent(
            "How do I become a {a}?",
            "What training does a {a} need?",
            "How can I qualify as a {a}?",
        ),
        intent(
            "How much does a {a} earn?",
            "What's the salary of a {a}?",
            "How well is a {a} paid?",
        ),
        intent(
            "Is it stressful to be a {a}?",
            "How hard is life as a {a}?",
            "Does a {a} work under much pressure?",
        ),
        intent(
            "How does a {a} differ from a {b}?",
            "What's the difference between a {a} and a {b}?",
            "How do a {a} and a {b} compare?",
        ),
    ),
)


def draw_meaning(rng: random.Random) -> Meaning:
    chosen = rng.choice(TOPICS)
    a, b = rng.sample(chosen.things, 2)
    return Meaning(chosen, rng.choice(chosen.intents), a, b)


def draw_other(meaning: Meaning, rng: random.Random) -> Meaning:
    """A different meaning, which is usually close to the one given."""
    chance = rng.random()
    if chance < 0.15:
        while (other := draw_meaning(rng)).topic == meaning.topic:
            pass
        return other
    if chance < 0.55 and meaning.intent.ordered:
        return replace(meaning, a=meaning.b, b=meaning.a)
    if chance < 0.6:
        unused = [thing for thing in meaning.topic.things if thing not in (meaning.a, meaning.b)]
        return replace(meaning, a=rng.choice(unused))
    intents = [other for other in meaning.topic.intents if other != meaning.intent]
    return replace(meaning, intent=rng.choice(intents))


def word(meaning: Meaning, template: str, rng: random.Random) -> str:
    things = [rng.choice(thing.split("/")) for thing in (meaning.a, meaning.b)]
    if "{b}" in template and not meaning.intent.ordered:
        rng.shuffle(things)
    text = re.sub(r"\ba (?=[aeiou])", "an ", template.format(a=things[0], b=things[1]))
    return text.replace("What's", rng.choice(["What's", "What is"]))


def draw_pair(duplicate: bool, rng: random.Random) -> tuple[str, str]:
    left = draw_meaning(rng)
    right = left if duplicate else draw_other(left, rng)
    first, second = rng.sample(left.intent.templates, 2)
    if right.intent != left.intent:
        second = rng.choice(right.intent.templates)
    elif rng.random() < SAME_TEMPLATE:
        second = first
    return word(left, first, rng), word(right, second, rng)


def main() -> None:
    rng = random.Random(SEED)
    seen: set[frozenset[str]] = set()
    rows: list[tuple[str, str, bool]] = []
    while len(rows) < PAIRS:
        duplicate = len(rows) % 2 == 0
        left, right = draw_pair(duplicate, rng)
        if left != right and (key := frozenset((left, right))) not in seen:
            seen.add(key)
            rows.append((left, right, duplicate))
    rng.shuffle(rows)
    lines = ["id\tsplit\tis_duplicate\tquestion1\tquestion2"]
    for index, (left, right, duplicate) in enumerate(rows):
        split = "train" if index < PAIRS - HELD_OUT else "held-out"
        lines.append(f"{index}\t{split}\t{duplicate:d}\t{left}\t{right}")
    path = Path(__file__).parent.parent / "pairs" / "pairs.tsv"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())


if __name__ == "__main__":
    main()
