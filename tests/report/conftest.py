from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

import certune as ct

MARKUP = "<script>document.title='x'</script><b id=planted>&amp;\"'{{ 7*7 }}$x^$"


class Page(HTMLParser):
    """What a reader sees of some HTML, and its elements."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.pieces, self._open = [], {"": [], "style": [], "pre": []}, ""
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces[""]).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._open = tag if tag in self.pieces else ""

    def handle_endtag(self, tag):
        self._open = ""

    def handle_data(self, data):
        self.pieces[self._open].append(data)


@pytest.fixture(scope="session")
def parse():
    return Page


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture(scope="session")
def make_shops():
    def make(count, first=0):
        rng, rows = np.random.default_rng(first), count * 20
        shop = np.arange(rows) // 20
        a, b, c = rng.normal(size=(3, rows))
        y = a * rng.normal(1, 2, count)[shop] + rng.normal(size=rows)
        source = rng.choice(["lab", "crowd"], rows)
        part = np.where(np.arange(rows) % 20 < 12, "train", "validation")
        names = [f"shop {first + each}" for each in shop]
        columns = {"shop": names, "town": (first + shop) // 2, "a": a, "b": b, "c": c}
        return pl.DataFrame({**columns, "y": y, "source": source, "part": part})

    return make


@pytest.fixture(scope="session")
def shops(make_shops):
    return make_shops(240)


@pytest.fixture(scope="session")
def ridge(shops):
    data = ct.Instances.from_frame(shops, instance="shop", target="y", split="part")
    return ct.tune(ct.Ridge({"signal": "a", "noise": ["b", "c"]}, scale=False), data)


@pytest.fixture(scope="session")
def awkward(make_shops):
    """Results in which every name that a user chooses is markup, and very long."""
    frame = make_shops(60).with_columns(pl.col("shop", "source") + MARKUP + "W" * 80)
    frame = frame.with_columns(label=pl.when(pl.col("y") > 0).then(pl.lit(MARKUP)).otherwise(pl.lit("no")))
    frame = frame.rename({"shop": f"shop{MARKUP}", "a": f"a{MARKUP}"})
    roles = {"instance": f"shop{MARKUP}", "target": "y"}
    lasso = ct.GroupLasso({MARKUP + "W" * 80: f"a{MARKUP}", "back\u202ewards": "b"})
    svm = ct.CostSensitiveSVM(features=[f"a{MARKUP}"])
    classes = {**roles, "target": "label", "cost_group": "source"}
    return {
        "group-lasso": ct.tune(lasso, ct.Instances.from_frame(frame, **roles)),
        "svm": ct.tune(svm, ct.Instances.from_frame(frame, **classes), bounds=(1, 10)),
    }
