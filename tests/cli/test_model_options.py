import dataclasses
import math

import tva_bayes as tva
from tva_bayes.cli import build_parser
from tva_bayes.cli.options import model_from_options, sampler_from_options


def parse(*options):
    return build_parser().parse_args(["fit", "trials.csv", *map(str, options)])


def test_every_field_of_a_model_has_an_option():
    flags = (
        "--capacity traditional --threshold constant --weights region --speed region "
        "--selectivity location --region left=1-3 --region right=4,5,6 --lapses --max-k 5 "
        "--guessing --alphabet 20 --prior C=lognormal(40,0.5) --fix alpha=0.5 --bound t0=0, "
        "--formula C~font --reference font=plain --method ml --name mine"
    )
    model = model_from_options(parse(*flags.split()))
    assert model == tva.Model(
        capacity="traditional",
        threshold="constant",
        weights="region",
        speed="region",
        selectivity="location",
        regions={"left": [1, 2, 3], "right": [4, 5, 6]},
        lapses=True,
        max_k=5,
        guessing=True,
        alphabet=20,
        priors={"C": "lognormal(40, 0.5)"},
        fixed={"alpha": 0.5},
        bounds={"t0": (0, math.inf)},
        formulas=["C~font"],
        reference={"font": "plain"},
        method="ml",
        name="mine",
    )
    others = [
        "--variation C",
        "--task change_detection --test whole --timed",
        "--task order --tau --window --simultaneous",
    ]
    models = [model, *(model_from_options(parse(*own.split())) for own in others)]
    for field in dataclasses.fields(model):
        usual = getattr(tva.Model(), field.name)
        assert any(getattr(each, field.name) != usual for each in models), field.name


def test_options_change_a_model_file_and_keep_the_rest(tmp_path):
    path = tmp_path / "model.toml"
    path.write_text('method = "ml"\nlapses = true\nmax_k = 4\n[fixed]\nt0 = 5\nalpha = 1\n')
    model = model_from_options(parse("--model", path, "--no-lapses", "--fix", "t0=0"))
    assert model == tva.Model(method="ml", lapses=False, max_k=4, fixed={"t0": 0, "alpha": 1})


def test_sampler_options_change_the_given_default():
    sampler = sampler_from_options(parse("--draws", 50, "--retries", 0), tva.Sampler(tune=77))
    assert sampler == tva.Sampler(draws=50, retries=0, tune=77)
