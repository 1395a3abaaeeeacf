"""The docs' examples run, their links resolve, and their reference tables match the code.

A page's `python` and `sh` blocks run in order, in one folder. A comment on the line before a block
changes that: `<!-- not run -->` skips it, `<!-- file: NAME -->` saves it as a file, and
`<!-- output -->` holds lines that the block before must print. Commands in other blocks stand for
the reader's own files, and are only parsed.
"""

import ast
import dataclasses
import re
import shlex
import shutil
from pathlib import Path

import pytest

import tva_bayes as tva
from tva_bayes.cli import COMMANDS, build_parser, main
from tva_bayes.families.capacities import CAPACITIES
from tva_bayes.families.thresholds import THRESHOLDS
from tva_bayes.model.bound import bound_model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
QUICK_PAGES = ("README", "clinic", "models", "power", "prediction", "files", "planning")
"""The others compile models of their own, or take long."""
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

NUMBER = re.compile(r"(?<![\w.])[−-]?\d+(?:\.\d+)?")


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose_of(page):
    return BLOCK.sub("", text_of(page))


def steps_of(page):
    return [
        block
        for block in BLOCK.finditer(text_of(page))
        if block[1] != "not run" and (block[1] or block[2] in ("python", "sh"))
    ]


def words_of(command):
    return shlex.split(command, comments=True)


def table_rows(name):
    lines = prose_of(ROOT / "docs" / name).splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line[:1] == "|"]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=() if page.stem in QUICK_PAGES else pytest.mark.slow)
        for page in filter(steps_of, PAGES)
    ],
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in steps_of(page):
        mark, language, code = block.groups()
        printed = capsys.readouterr().out
        if mark == "output":
            assert_was_printed(code, printed)
        elif mark:
            assert mark.startswith("file: "), f"Unknown mark: {mark}"
            Path(mark.removeprefix("file: ")).write_text(code, encoding="utf-8")
        elif language == "python":
            # So that a traceback shows the page's own lines.
            padding = "\n" * block.string.count("\n", 0, block.start(3))
            exec(compile(padding + code, str(page), "exec"), namespace)
        else:
            for words in filter(None, map(words_of, code.replace("\\\n", "").splitlines())):
                assert words[0] == "tva-bayes"
                assert main(words[1:]) == 0, shlex.join(words)
    if page.stem == "tutorial":
        assert_the_tutorial_concludes_as_it_says()


def assert_was_printed(shown, printed):
    """The words must be the same. Other processors draw other samples, so numbers may differ by a
    tenth of the largest in their line."""

    def parts(line):
        numbers = [float(text.replace("−", "-")) for text in NUMBER.findall(line)]
        return " ".join(NUMBER.sub("#", line).split()), numbers

    found = [parts(line) for line in printed.splitlines()]
    for line in filter(None, shown.splitlines()):
        words, numbers = parts(line)
        leeway = max(map(abs, numbers), default=0) / 10
        assert (words, pytest.approx(numbers, abs=leeway)) in found, f"{line}\nis not in\n{printed}"


def assert_the_tutorial_concludes_as_it_says():
    contrasts = tva.contrasts(tva.load_fit("together/group.nc"))
    found = contrasts[contrasts["kind"] == "difference"].set_index("parameter")
    assert found["lower"]["C"] < -29 < found["upper"]["C"] < 0
    for name in ("K", "t0"):
        assert found["lower"][name] < 0 < found["upper"][name]


def test_commands_and_options_exist(capsys):
    parser = build_parser()
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            parser.parse_args([command, "--help"])
    flags = {"--version", *re.findall(r"--[\w-]+", capsys.readouterr().out)}
    for page in PAGES:
        text = text_of(page).replace("\\\n", "")
        for line in re.findall(r"^ *(?:tva-bayes|\./run) (.*)", text, re.MULTILINE):
            if (words := words_of(line))[0] in COMMANDS:
                parser.parse_args(words)
        for span in re.findall(r"`((?:tva-bayes |--)[^`]*)`", prose_of(page)):
            assert set(re.findall(r"--[\w-]+", span)) <= flags, f"{page.name}: {span}"


@each(PAGES)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", text_of(PAGES[0]), re.MULTILINE)
    assert sorted(listed) == sorted(p.relative_to(ROOT / "docs").as_posix() for p in PAGES[1:])


def test_the_api_page_lists_every_public_name():
    stub = ast.parse(text_of(ROOT / "tva_bayes" / "__init__.pyi"))
    public = [alias.asname for line in stub.body for alias in line.names]
    listed = [match[1] for row in table_rows("api.md") if (match := re.match(r"`(\w+)", row[0]))]
    assert sorted(listed) == sorted(public)


def test_the_models_page_lists_every_option_and_family():
    listed = {name for row in table_rows("models.md") for name in re.findall(r"`(\w+)`", row[0])}
    options = [option.name for option in dataclasses.fields(tva.Model)]
    assert {*options, *CAPACITIES, *THRESHOLDS} <= listed


@pytest.fixture(scope="module")
def every_kind_of_trial():
    trials = tva.simulate("combitva", tva.draw_population(2, seed=1), seed=1)
    return trials.assign(masked=trials["exposure"] != 200)


@pytest.mark.parametrize(
    "family",
    [{"capacity": name} for name in CAPACITIES] + [{"threshold": name} for name in THRESHOLDS],
    ids=str,
)
def test_the_models_page_has_the_default_priors(family, every_kind_of_trial):
    model = tva.Model(**family, lapses=True, guessing=True, alphabet=20, formulas="K ~ masked")
    rows = [row for row in table_rows("models.md") if len(row) == 6]
    for name, parameter in bound_model(model, every_kind_of_trial).parameters.items():
        prior = "" if parameter.is_offset else f"`{parameter.prior}`"
        link = (
            ("", "")
            if parameter.is_histogram
            else (parameter.link_name, f"{parameter.effect_size:g}")
        )
        stated = [(r[3].partition(", with")[0], *r[4:]) for r in rows if f"`{name}`" in r[0]]
        assert (prior, *link) in stated, name


def test_the_models_page_has_the_priors_of_a_group(every_kind_of_trial):
    bound = bound_model(tva.Model(), every_kind_of_trial, group=True)
    stated = [(row[0], row[-1]) for row in table_rows("models.md")]
    total = bound.parameters["m"].prior.concentrations(bound.task.max_k).sum()
    assert ("`m`", f"`dirichlet({total:g})`") in stated
    for name in "K", "K_width":
        assert (f"`{name}.spread`", f"`{bound.spread_of(name).prior}`") in stated
