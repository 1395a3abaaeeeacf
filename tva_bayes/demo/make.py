"""How the demo's study was simulated: python -m tva_bayes.demo.make writes it again."""

from pathlib import Path

import tva_bayes as tva
from tva_bayes.data import write_table

if __name__ == "__main__":
    people = tva.draw_population(4, seed=1).drop(columns="persistence")
    write_table(people.round(4), Path(__file__).with_name("truth.csv"))
    tva.write_csv(
        tva.simulate("combitva", people, seed=2),
        Path(__file__).with_name("trials.csv"),
        overwrite=True,
    )
