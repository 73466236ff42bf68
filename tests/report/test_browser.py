"""The report as Chromium lays it out, from local files only."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from certune._report.html import page

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

# Frames give widths below the narrowest window that Chromium opens.
MEASURE = """<script>
addEventListener("load", () => {
  const found = {};
  for (const frame of document.querySelectorAll("iframe")) {
    const page = frame.contentDocument, root = page.documentElement;
    page.querySelectorAll("details").forEach(each => each.open = true);
    found[frame.name] = {
      overflow: root.scrollWidth - root.clientWidth,
      images: [...page.images].map(each => each.naturalWidth && each.getBoundingClientRect().width),
      tracks: [...page.querySelectorAll(".track")].map(each => each.getBoundingClientRect().width),
      planted: page.querySelectorAll("script, #planted").length,
      requests: frame.contentWindow.performance.getEntriesByType("resource").length,
      text: page.body.innerText,
      outside: [...page.querySelectorAll("body > :not(.certune-report), body > table td")].map(each => {
        const style = frame.contentWindow.getComputedStyle(each);
        return [style.font, style.color, style.padding, style.margin, style.textAlign, style.border].join();
      }),
    };
  }
  document.body.textContent = JSON.stringify(found);
});
</script>"""
NOTEBOOK = "<h1>Mine</h1><h2>Mine</h2><p class='note'>Mine</p><table><tr><td>1</td></tr></table>"


@pytest.fixture(scope="module")
def seen(ridge, awkward, tmp_path_factory):
    pages = {
        name: page(each.record, each.stored.losses) for name, each in {"ridge": ridge, **awkward}.items()
    }
    frames = {f"{name} {width}": (source, width) for name, source in pages.items() for width in (320, 1280)}
    frames |= {"bare": (NOTEBOOK, 900), "notebook": (NOTEBOOK + ridge._repr_html_(), 900)}
    folder = tmp_path_factory.mktemp("browser")
    body = "".join(
        f'<iframe name="{name}" width="{width}" height="800" srcdoc="{html.escape(source)}"></iframe>'
        for name, (source, width) in frames.items()
    )
    (folder / "frames.html").write_text(f"<meta charset=utf-8>{MEASURE}{body}", encoding="utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        f"--user-data-dir={folder / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),  # root cannot have one
    ]
    command = [CHROMIUM, *flags, "--dump-dom", (folder / "frames.html").as_uri()]
    dumped = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=180).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dumped, re.DOTALL)[1]))


@pytest.mark.parametrize("width", [320, 1280])
@pytest.mark.parametrize("name", ["ridge", "group-lasso", "svm"])
def test_the_page_fits_and_its_charts_show(name, width, seen, markup):
    found = seen[f"{name} {width}"]
    assert found["overflow"] == 0
    assert len(found["images"]) == 6
    assert min(found["images"]) > 250
    assert min(found["tracks"]) > 100
    assert (found["planted"], found["requests"]) == (0, 0)
    assert (markup in found["text"]) == (name != "ridge")


def test_a_notebook_keeps_its_own_look(seen):
    assert len(seen["bare"]["outside"]) == 5
    assert seen["notebook"]["outside"] == seen["bare"]["outside"]
    assert "The certificate, statement by statement" in seen["notebook"]["text"]
