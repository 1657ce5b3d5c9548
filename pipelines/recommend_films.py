"""Recommend films: score held-out ratings, then advise a known user and a new one.

    python recommend_films.py FOLDER -o films.png

FOLDER holds ratings.csv of the MovieLens data (GroupLens; Harper and Konstan, 2015). Titles are
shown if it holds movies.csv too.
"""

import argparse
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd
from figures import chart, save

import daskamp

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path)
parser.add_argument("-o", "--output", type=Path, default=Path("films.png"))
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()
if not (path := options.folder / "ratings.csv").exists():
    parser.error(f"{path} does not exist")

ratings = pd.read_csv(path)
train, test = ratings[ratings.index % 10 != 9], ratings[ratings.index % 10 == 9]
model = daskamp.MatrixCompletion(random_state=options.seed).fit(train)
mean, var = model.posterior(test.userId, test.movieId)
errors = abs(mean - test.rating.to_numpy())
levels = np.arange(1, 10) / 10
held = [np.mean(errors < NormalDist().inv_cdf(0.5 + level / 2) * var**0.5) for level in levels]
print(f"Rank {model.rank_}, learned from {len(train):,} ratings")
print(f"Held out: RMSE {np.mean(errors**2) ** 0.5:.4f}, and 90% intervals hold {held[-1]:.1%}")


def advise(user, who):
    best = model.recommend(user, n=5).rename(columns={"column": "movieId"})
    if (titles := options.folder / "movies.csv").exists():
        best = best.merge(pd.read_csv(titles, usecols=["movieId", "title"]), how="left")
    print(f"\nFor {who}:\n{best.round(2).to_string(index=False)}")


advise(user := train.userId.iloc[0], f"user {user}")
popular, newcomer = train.movieId.value_counts().index[:5], ratings.userId.max() + 1
model.fold_in(pd.DataFrame({"userId": newcomer, "movieId": popular, "rating": [2, 4, 5, 5, 1]}))
advise(newcomer, "a new user who has rated five films")

axes = chart("Error bars on held-out MovieLens ratings", "interval", "share of ratings within it")
axes.plot(levels, held, "o", label="measured")
axes.plot([0, 1], [0, 1], label="ideal")
save(axes, options.output)
