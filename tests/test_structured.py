"""Priors over groups, trees and chains; and priors on the atoms."""

import itertools

import numpy as np
import pytest
import xarray as xr
import zarr
from click.testing import CliRunner

from benchmarks import planted, scores, structured
from daskamp import ConvergenceWarning, DictionaryLearning, InputError, load, operators, recover
from daskamp.arrays import normal
from daskamp.cli import main
from daskamp.priors import Chain, Gaussian, Groups, NonNegative, Tree

PARENTS = np.array([3, 3, -1, 2, 2, 0, -1])
LABELS = np.array([5, 9, 5, 5, 0, 9, 7])


def coin(on, rate):
    return np.where(on, rate, 1 - rate).prod()


def by_groups(on):
    groups = [on[label == LABELS] for label in set(LABELS)]
    return all(len(set(group)) == 1 for group in groups) * coin([g[0] for g in groups], 0.3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
@pytest.mark.parametrize(
    ("prior", "probability"),
    [
        (Groups(LABELS, 0.3, 2), by_groups),
        (
            Tree(PARENTS, 0.6, 0.05, 0.8, 2),
            lambda on: coin(on, np.where(PARENTS < 0, 0.8, np.where(on[PARENTS], 0.6, 0.05))),
        ),
        (Chain(0.2, 0.6, 2), lambda on: coin(on, np.r_[0.2, np.where(on[:-1], 0.6, 0.1)])),
    ],
)
def test_the_posterior_is_the_sum_over_all_supports(prior, probability, dtype, rng):
    r, noise, half = normal(rng, (7, 20), dtype), 0.4, 1 if dtype == np.complex64 else 0.5
    supports = np.array(list(itertools.product([False, True], repeat=7)))
    spread = (noise + 2.0 * supports)[:, :, None]
    mass = np.exp(-half * (abs(r) ** 2 / spread + np.log(spread)).sum(1))
    mass *= np.array(list(map(probability, supports)))[:, None]
    on, gain = supports.T @ mass / mass.sum(0), 2 / (2 + noise)
    mean, var = prior.posterior(r, noise)
    np.testing.assert_allclose(mean, on * gain * r, atol=2e-3)
    np.testing.assert_allclose(var, on * gain * (noise + (1 - on) * gain * abs(r) ** 2), atol=2e-3)
    sharp = prior.posterior(1e3 * r * (rng.random(r.shape) < 0.5), 1e-6)
    assert np.isfinite(sharp).all()


def linked_problem(kind, rng, length, dtype=np.float32):
    """48 atoms of 36 features, in a structure that is scattered over their numbers."""
    on, place = np.ones((length, 48), bool), rng.permutation(48)
    if kind == "groups":
        labels = np.repeat(np.arange(14), [2, 3, 4, 5] * 3 + [3, 3])[place]
        prior, on = Groups(labels), (rng.random((length, 14)) < 0.14)[:, labels]
    elif kind == "tree":
        prior = Tree(3)
        for atom in range(1, 48):
            on[:, atom] = on[:, (atom - 1) // 3] & (rng.random(length) < 0.4)
    else:
        prior, on[:, 0] = Chain(), rng.random(length) < 0.125
        for atom in range(1, 48):
            on[:, atom] = rng.random(length) < np.where(on[:, atom - 1], 0.72, 0.04)
    sizes = normal(rng, on.shape, dtype) * rng.exponential(size=on.shape) ** 0.5
    return prior, structured._observe(
        rng, on * sizes, planted.unit_rows(normal(rng, (48, 36), dtype))
    )


@pytest.mark.parametrize(
    ("kind", "dtype"), [("groups", float), ("groups", complex), ("tree", float), ("chain", float)]
)
def test_a_structured_dictionary_is_learned(kind, dtype, rng):
    prior, problem = linked_problem(kind, rng, 9000, dtype)
    model = DictionaryLearning(48, prior=prior).fit(problem.data[:8000])
    assert model.stop_reason_ == "converged"
    assert planted.atom_error(model.components_, problem.components)[0] < -19
    assert scores.denoising_gap(model, problem, slice(8000, None)) < 2
    assert 0.8 < scores.coverage(model, problem) < 0.96


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [("groups", "rate", 0.14), ("tree", "rate", 0.4), ("chain", "persistence", 0.72)],
)
def test_recovery_gains_from_the_structure_and_learns_it(kind, name, value, rng):
    prior, problem = linked_problem(kind, rng, 600)
    data, phi = problem.data[:, :24], problem.components[:, :24].T
    with pytest.warns(ConvergenceWarning):  # some have nearly as many non-zeros as measurements
        told, plain = recover(data, phi, prior=prior), recover(data, phi)
    assert np.count_nonzero(problem.codes[told.failed], 1).min() > 10
    errors = [np.sum((found.mean - problem.codes) ** 2) for found in (told, plain)]
    assert errors[0] < 0.6 * errors[1]
    assert getattr(told.prior, name) == pytest.approx(value, rel=0.15)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Groups(5), "whole groups of 5"),
        (lambda: Groups(0), "size of a group"),
        (lambda: Groups([1, 2]), r"labels has shape \(2,\)"),
        (lambda: Groups(4, rate=2), "rate"),
        (lambda: Tree(np.roll(np.arange(56), 1)), "loop"),
        (lambda: Tree(np.full(56, 56)), "parent of atom 0 is 56"),
        (lambda: Chain(persistence=[0.1, 0.2]), "persistence"),
    ],
)
def test_an_impossible_structure_is_named(make, cause, problem):
    with pytest.raises(InputError, match=cause):
        DictionaryLearning(56, prior=make()).fit(problem.data)


@pytest.fixture(scope="module")
def double_sparse():
    """Each of 40 atoms mixes five of 48 cosines."""
    rng, base = np.random.default_rng(8), operators.DCT(48).H @ np.eye(48)
    chosen = rng.permuted(np.tile(np.arange(48) < 5, (40, 1)), axis=1)
    atoms = planted.unit_rows(chosen * rng.standard_normal(chosen.shape) @ base.T)
    return structured._observe(rng, structured._sparse(rng, (3000, 40), 3, float), atoms), base


@pytest.mark.parametrize(
    "form",
    [
        lambda base: base * np.linspace(1, 2, 48),
        lambda base: operators.DCT(48).H,
        lambda base: np.hstack([base, np.eye(48)]),
    ],
)
def test_a_base_beats_the_bound_that_ignores_it(form, double_sparse):
    problem, base = double_sparse[0], form(double_sparse[1])
    model = DictionaryLearning(40, base=base).fit(problem.data)
    assert scores.gap(model, problem) < -5
    np.testing.assert_allclose((base @ model.coefficients_.T).T, model.components_, atol=1e-9)
    assert 4 < np.sum(model.coefficients_**2 > 9 * model.coefficients_var_) / 40 < 5.5


@pytest.mark.parametrize("seed", [7, 14])
def test_atoms_that_all_but_repeat_are_told_apart(seed):
    problem, base = structured.double_sparse(seed=seed)
    assert abs(np.triu(problem.components @ problem.components.T, 1)).max() > 0.7
    assert scores.gap(DictionaryLearning(128, base=base).fit(problem.data), problem) < -5


def test_a_base_that_does_not_suit_the_atoms_does_no_harm(problem, model):
    misled = DictionaryLearning(56, base=operators.DCT(40).H).fit(problem.data)
    assert scores.gap(misled, problem) < scores.gap(model, problem) + 0.3
    with pytest.raises(InputError, match=r"40 features, but the base has shape \(30, 40\)"):
        DictionaryLearning(56, base=np.ones((30, 40))).fit(problem.data)


@pytest.mark.parametrize(
    ("codes", "method"),
    [
        (None, "auto"),
        (NonNegative(), "auto"),
        (NonNegative(), "effects"),
        (NonNegative(), "stateful"),
    ],
)
def test_non_negative_atoms(codes, method):
    problem = structured.non_negative()
    model = DictionaryLearning(48, prior=codes, atom_prior=NonNegative(), method=method)
    model.fit(problem.data[:7000] if method == "stateful" else problem.data)
    assert scores.gap(model, problem) < 3
    assert model.components_.min() >= 0
    assert codes is None or model.transform(problem.data[:500]).min() >= 0


def test_the_command_on_a_cluster_stores_the_structure(
    double_sparse, client, tmp_path, monkeypatch
):
    (problem, base), address = double_sparse, client.scheduler.address
    monkeypatch.chdir(tmp_path)
    zarr.create_array("data.zarr", data=problem.data, chunks=(500, 48))
    np.save("base.npy", base)
    command = f"learn data.zarr -n 40 --base base.npy --groups 1 -o m.zarr --scheduler {address}"
    assert CliRunner().invoke(main, command.split()).exit_code == 0
    model, stored = load("m.zarr"), xr.open_zarr("m.zarr")
    assert scores.gap(model, problem) < -5
    assert stored.coefficients.dims == ("atom", "base_atom")
    np.testing.assert_array_equal(
        stored.coefficients_var.compute(scheduler="sync"), model.coefficients_var_
    )
    assert model.prior_.rate == pytest.approx(3 / 40, rel=0.1)
    with pytest.raises(InputError, match="Set `base`"):
        model.partial_fit(problem.data)


def test_an_atom_prior_is_stored_and_keeps_holding(tmp_path):
    data = structured.non_negative().data
    DictionaryLearning(48, atom_prior=NonNegative(rate=0.5)).fit_to_store(
        data[:4000], tmp_path / "m"
    )
    model = load(tmp_path / "m")
    assert (type(model.atom_prior), model.atom_prior.rate) == (NonNegative, 0.5)
    assert model.partial_fit(data[4000:]).components_.min() >= 0
    with pytest.raises(InputError, match="atom_prior"):
        model.set_params(atom_prior=Gaussian).fit(data)
