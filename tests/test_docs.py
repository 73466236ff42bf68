"""The manual's code is run, its output is compared, and its references are checked against the product."""

import gzip
import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest
import typer

import certune as ct
from certune import estimators
from certune._cli import _application

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    page.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/**/*.md", "examples/*.md")
    for page in ROOT.glob(pattern)
)
GUIDES = [page for page in PAGES if page.startswith("docs/guides/")]
FLIGHTS = "examples/flights.csv.gz"
COMMANDS = typer.main.get_command(_application()).commands
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?(?:e[+-]?\d+)?")


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def commands(script):
    """Each call of certune or Python. Other lines install or test, which test_packaging.py and CI do."""
    demo = re.search(r"^demo:.*\n((?:\t.*\n)+)", read("Makefile"), re.MULTILINE)[1]
    script = re.sub(r"(?m)^make demo\b.*", lambda _: demo, script)
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines())
    calls = ((Path(words[0]).name, words[1:]) for words in lines if words)
    return [call for call in calls if call[0] in ("certune", "python3")]


def copy_examples(text):
    """With only the flights that a page takes by `head`, or else a few. So a page that shows output takes a head."""
    shutil.copytree(ROOT / "examples", "examples")
    rows = max([3_000, *map(int, re.findall(r"\.head\(([\d_]+)\)", text))])
    with gzip.open(ROOT / FLIGHTS) as whole:
        Path(FLIGHTS).write_bytes(gzip.compress(b"".join(islice(whole, 1 + rows)), 1))


def is_printed(line, output):
    """The same words, and numbers within 2%, since a search may end a little differently on another machine."""
    words = re.escape("\0".join(NUMBER.split(" ".join(line.split())))).replace("\0", f"({NUMBER.pattern})")
    shown = [float(number.replace(",", "")) for number in NUMBER.findall(line)]
    return any(
        [float(number.replace(",", "")) for number in found.groups()] == pytest.approx(shown, rel=0.02)
        for found in re.finditer(words, " ".join(output.split()))
    )


def test_the_comparison_of_output_can_fail():
    assert is_printed("at most  1,224.6.", "It is\nat most 1,225.1. More")
    assert not is_printed("at most 224.6.", "at most 254.6.")
    assert not is_printed("at least 224.6.", "at most 224.6.")


@pytest.mark.parametrize("page", ["README.md", *GUIDES])
def test_a_pages_code_runs_and_prints_what_it_shows(page, run, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # for python3
    copy_examples(read(page))
    names, output, ran = {}, "", 0
    for language, code in BLOCK.findall(read(page)):
        if language == "toml" and (name := re.match(r"# (\S+\.toml)\n", code)):
            Path(name[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, page, "exec"), names)
            output, ran = output + capsys.readouterr().out, ran + 1
        elif language in ("sh", "bash"):
            for program, arguments in commands(code):
                if program == "python3":
                    subprocess.run([sys.executable, *arguments], check=True)
                    continue
                outcome = run(*arguments)
                assert outcome.status == 0, outcome.err
                output, ran = output + outcome.out, ran + 1
        elif language == "text":
            assert [
                line for line in code.splitlines() if "…" not in line and not is_printed(line, output)
            ] == []
    assert ran


@pytest.mark.parametrize("page", GUIDES)
def test_a_guide_opens_with_a_call_and_has_no_proof(page):
    text = read(page)
    first = BLOCK.search(text)
    assert first[1] in ("python", "sh")
    assert len(text[: first.start()].split()) < 60
    assert not re.search(r"∎|\*Proof", text)


def test_the_guides_are_short():
    assert sum(len(read(page).split()) for page in GUIDES) < 10_000


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES if page.startswith("docs/") and f"]({page}" not in read("README.md")] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", read(page)))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_command_reference_has_the_flags_that_exist():
    main = [each for name, each in COMMANDS.items() if name not in ("plan", "bounds", "shatter", "exact")]
    flags = {(each.secondary_opts or each.opts)[0] for command in main for each in command.params}
    flags = {flag for flag in flags if flag.startswith("--")}
    flags |= {"--help", "--version", "--install-completion", "--show-completion"}
    assert set(re.findall(r"(?<![-\w])--[a-z][a-z-]*", read("docs/reference/command.md"))) == flags
    assert [name for name in COMMANDS if f"certune {name}" not in read("docs/reference/command.md")] == []


def test_the_python_references_have_every_public_name():
    for page, module in (("docs/reference/python.md", ct), ("docs/reference/estimators.md", estimators)):
        assert set(module.__all__) - set(re.findall(r"\w+", read(page))) == set()


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_is_plain_when_piped(name, run):
    outcome = run(name, "--help")
    after_usage = " ".join(outcome.out.partition("\n")[2].split())
    assert f": certune {name} " in after_usage
    assert (outcome.status, "\x1b" in outcome.out) == (0, False)


def test_a_shell_can_complete_a_flag(run, monkeypatch):
    monkeypatch.setenv("_CERTUNE_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "certune tune --config none.toml --hold")
    monkeypatch.setenv("COMP_CWORD", "4")
    assert run().out.split() == ["--holdout"]
