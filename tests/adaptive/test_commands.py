import io
import json
import subprocess
import sys

import pandas as pd
import pytest

import tva_bayes as tva
from tva_bayes.cli import main

OPTIONS = ["--frame=10", "--trials=12", "--seed=1"]


def line(**message):
    return json.dumps(message).encode() + b"\n"


@pytest.fixture
def talk(monkeypatch, capsys):
    def run(folder, lines, *more):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"".join(lines))))
        status = main(["adaptive", "--out", str(folder), *OPTIONS, *more])
        return status, [json.loads(text) for text in capsys.readouterr().out.splitlines()]

    return run


def test_each_bad_line_gets_one_error_and_loses_nothing(talk, tmp_path):
    bad = [b"hello\n", b"\xff\xfe\xfd\n", b"[1]\n", b"[" * 50_000 + b"\n", line(response=None)]
    bad += [line(trial=1, response="A"), line(response="A", exposure=0.02), line(command="dance")]
    bad += [line(response="A", exposre=20), line(command=[]), line(response="A", command="stop")]
    status, replies = talk(tmp_path, [line(response="AB"), *bad, b"\r\n", line(command="repeat")])
    assert [reply["type"] for reply in replies] == ["display"] * 2 + ["error"] * len(bad) + [
        "display"
    ]
    assert replies[-1] == replies[1]
    assert status == 130
    assert list(tva.read_trials(tmp_path / "trials.csv")["response"]) == ["AB"]


def test_a_killed_test_goes_on_and_ends_with_a_report(talk, tmp_path):
    words = [sys.executable, "-m", "tva_bayes", "adaptive", "--out", str(tmp_path), *OPTIONS]
    with subprocess.Popen(
        words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        shown = [json.loads(process.stdout.readline())]
        for number in range(6):
            said = shown[-1]["targets"].replace("0", "")[:2]
            process.stdin.write(line(command="skip") if number == 2 else line(response=said))
            shown.append(json.loads(process.stdout.readline()))
        assert talk(tmp_path, [])[1][0]["message"].startswith("Another run")
        process.kill()

    assert "changed: longest" in talk(tmp_path, [], "--longest=150")[1][0]["message"]
    status, replies = talk(tmp_path, [line(response="")] * 7)
    assert replies[0] == shown[-1]
    assert [reply["type"] for reply in replies] == ["display"] * 7 + ["done", "results"]
    assert replies[-1]["converged"] == (status == 0)
    trials = tva.read_trials(tmp_path / "trials.csv")
    assert list(trials["reported"].sum("location")) == [2] * 5 + [0] * 7
    assert list(pd.read_csv(tmp_path / "estimates.csv")["trials"]) == [12]
    assert "chosen from the earlier responses" in (tmp_path / "report.html").read_text("utf-8")

    before = (tmp_path / "trials.csv").read_bytes()
    assert [reply["type"] for reply in talk(tmp_path, [line(response="A")])[1]] == ["failed"]
    (tmp_path / "report.html").unlink()
    assert [reply["type"] for reply in talk(tmp_path, [])[1]] == ["done", "results"]
    assert (tmp_path / "trials.csv").read_bytes() == before


def test_someone_elses_trials_are_not_replaced(talk, tmp_path):
    (tmp_path / "trials.csv").write_text("mine")
    status, (reply,) = talk(tmp_path, [line(response="A")])
    assert (status, reply["type"], (tmp_path / "trials.csv").read_text()) == (2, "failed", "mine")


def test_a_design_suits_its_people_and_can_be_simulated(tmp_path):
    words = ["design", "--trials=150", "--refresh-rate=60", "--set=C=20,5", "--set=t0=50,10"]
    assert main([*words, "--out", str(tmp_path)]) == 0
    table = pd.read_csv(tmp_path / "design.csv")
    assert table["trials"].sum() == 150
    assert len(table) < 15
    # Brief displays would show nothing to people with such a threshold.
    assert table["exposure"].between(33, 200).all()
    simulate = ["simulate", str(tmp_path / "design.csv"), "--people=2"]
    assert main([*simulate, "--out", str(tmp_path / "simulated")]) == 0
    assert tva.read_trials(tmp_path / "simulated" / "trials.csv").sizes == {
        "trial": 300,
        "location": 6,
    }
