import subprocess
import sys
from pathlib import Path

import pytest

from tva_bayes.cli import COMMANDS

LAB_FILES = Path(__file__).parents[1] / "data" / "lab_files"


def modules_loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "tva_bayes", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_loads_no_heavy_library():
    loaded = modules_loaded_by("--help")
    assert "argparse" in loaded
    assert not loaded & {"numpy", "pandas", "xarray", "matplotlib", "numba", "pymc"}


def test_check_loads_no_compiler_or_plotting():
    loaded = modules_loaded_by("check", LAB_FILES / "clean.dat")
    assert "pandas" in loaded
    assert not loaded & {"matplotlib", "numba", "pymc"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    status, out, _ = cli(command, "--help")
    assert status == 0
    assert f"tva-bayes {command}" in out


def test_check_prints_the_design(cli, two_people):
    status, out, _ = cli("check", two_people, "--where", "subject == s1")
    assert status == 0
    assert "2T4D" in out
    assert "324" in out


def test_names_cannot_steer_the_terminal(cli, tmp_path):
    path = tmp_path / "odd.csv"
    path.write_text("subject,exposure,targets,response\na\x1b[2Jb,50,ABC,A\n")
    _, out, err = cli("check", path)
    assert "[2Jb" in out + err
    assert "\x1b" not in out + err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["missing.csv"], "missing.csv"),
        (["--column", "exposure=Nope"], "Nope"),
        (["--by", "nope"], "nope"),
        (["--capacity", "fre"], "Did you mean 'free'"),
        (["--model", "missing.toml"], "missing.toml"),
        (["--formula", "C ~ nope"], "nope"),
        (["--formula", "C ~ 1 + (1 | subject)"], "group fit"),
        (["--fix", "t0"], "should look like --fix t0=0"),
        (["--fix", "t0=1", "--fix", "t0=2"], "twice"),
        (["--bound", "t0=5"], "should look like"),
        (["--bound", "t0=5,1"], "bounds of t0"),
        (["--prior", "C=cauchy(0, 1)"], "cauchy"),
        (["--region", "left=a"], "should look like"),
        (["--region", "left=1-9"], "from 1 to 6"),
        (["--alphabet", "2"], "alphabet"),
        (["--alphabet", "20", "--no-guessing"], "only used with guessing"),
        (["--seed", "-1"], "seed"),
        (["--cores", "0"], "cores"),
        (["--chains", "1"], "chains"),
        (["--target-accept", "nan"], "target_accept"),
        (["--method", "ml", "--draws", "100"], "no use for --draws"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(cli, two_people, tmp_path, options, message):
    status, _, err = cli("fit", two_people, *options, "--out", tmp_path / "out")
    assert status == 2
    assert message in err
    assert not (tmp_path / "out").exists()
