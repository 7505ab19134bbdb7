"""What only a model in this process can do: score, show its insides, and move to another."""

import dataclasses
import doctest
import json
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import snp_tf
from data_pipelines import generate
from data_pipelines.episodes import reader
from data_pipelines.episodes.episode_set import open_set
from data_pipelines.episodes.regimes import SplitSettings
from snp_tf.inference import guards
from snp_tf.inference.local import LocalPredictor
from snp_tf.support.errors import UserError
from tests.export.examples import random_request
from tests.helpers import CONFIGS, assert_close, random_model
from trainers import evaluate, snp


@pytest.mark.slow
def test_log_likelihood_agrees_with_the_evaluation(tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    generate.main(["--world=gp", "--task=a", "--episodes=6", "--held_out=4", f"--output={data}"])
    snp.main(["--preset=smoke", f"--data={data}", f"--workdir={run}"])
    evaluate.main([f"--workdir={run}", f"--data={data}", "--samples=5"])
    scores = json.loads((run / "evaluation/metrics.json").read_text())["runs"]["run"]["metrics"]
    [((context, target, _), seed)] = reader.held_out_batches(
        open_set(data), SplitSettings("task_a"), batch_size=4
    )
    counts = {"context_count": context.count, "target_count": target.count}
    model = snp_tf.load(run)
    values = model.log_likelihood(*context[:2], *target[:2], **counts, seed=seed, samples=5)
    assert_close(-np.nanmean(values, 2).mean(0), scores["nll"]["by_step"]["mean"], 1e-5)


def test_log_likelihood_is_a_density_with_the_spread_of_the_rollouts():
    config = dataclasses.replace(CONFIGS["snp"], x_size=1, y_size=1)
    model = LocalPredictor(config, random_model(config))
    grid, context = np.linspace(-12, 12, 481), ([[[0.0], []]], [[[1.0], []]])
    targets = [[[0.0], np.full_like(grid, 2.0)]], [[[1.0], grid]]
    values = model.log_likelihood(*context, *targets, seed=0, samples=200)[0]
    assert np.isfinite(values[0]).tolist() == [True] + [False] * 480
    mass = 0.05 * np.exp(values[1])
    mean, stddev, _ = model.rollout(*context, [[[2.0], [2.0]]], seed=0, samples=200)
    assert mass.sum() == pytest.approx(1, abs=1e-3)
    assert mass @ grid**2 == pytest.approx(np.mean((mean**2 + stddev**2)[:, 0, 1]), rel=0.2)
    with pytest.raises(UserError, match="target_y holds NaN"):
        model.log_likelihood(*context, context[0], [[[np.nan], []]])


def test_an_exact_model_takes_masked_values_as_missing_and_scores_the_others():
    config = CONFIGS["kalman"]
    predictor = LocalPredictor(config, config.build())
    x, y = [[[[0.1, 0.2]]]], np.ma.masked_equal([[[[0.5, -999, 0.2]]]], -999)
    mean, stddev, _ = predictor.rollout(x, y, x, seed=0)
    assert np.array_equal(mean, predictor.rollout(x, y.filled(np.nan), x, seed=0).mean)
    expected = -0.5 * ((y.filled(np.nan) - mean) / stddev) ** 2 - np.log(
        stddev * (2 * np.pi) ** 0.5
    )
    assert_close(predictor.log_likelihood(x, y, x, y), np.nansum(expected, -1), 1e-2)


def test_latents_are_what_a_rollout_decodes():
    config, request = CONFIGS["snp"], random_request(CONFIGS["snp"])
    predictor = LocalPredictor(config, model := random_model(config))
    mean, query_x = predictor.rollout(**request, samples=2).mean, request.pop("query_x")
    h, z = predictor.latents(**request, samples=2)
    assert z.shape == (2, 2, 3, config.width)
    scene = (tf.constant(a[1, 0, 2:]) for a in (h, z))
    decoded = model.decoder.decode(*scene, tf.constant(query_x[0, 2]), tf.zeros([3], tf.int32))
    assert_close(decoded.mean(), mean[1, 0, 2])


def test_the_summary_counts_every_weight():
    model = random_model(CONFIGS["tgqn"])
    lines = LocalPredictor(CONFIGS["tgqn"], model).summary().splitlines()
    rows = {line.split()[0]: line.split()[1:] for line in lines}
    assert rows["total"] == [f"{sum(w.numpy().size for w in model.weights):,}"]
    assert rows["encoder"] == ["Tower", f"{sum(w.numpy().size for w in model.encoder.weights):,}"]
    assert "Takes: x [3], y [16, 16, 3], action [2]" in lines


@pytest.mark.slow
def test_a_model_and_its_stream_move_to_another_process():
    stream = snp_tf.load("gp_a").session(0)
    stream.step([0.0], [1.0])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there = pool.submit(stream.render, [0.0, 1.0]).result()
    assert_close(there[:2], stream.render([0.0, 1.0])[:2])


def test_threads_that_begin_together_trace_once(monkeypatch):
    predictor = LocalPredictor(CONFIGS["snp"], random_model(CONFIGS["snp"]))
    # The guards' Python code runs only while a function is traced.
    monkeypatch.setattr(guards, "checked", checked := mock.Mock(wraps=guards.checked))
    together = threading.Barrier(16)

    def start(seed):
        together.wait()
        return predictor.start(seed)[0, -8]

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(start, range(16))) == list(range(16))
    assert checked.call_count == 1


@pytest.mark.slow
def test_the_examples_in_the_packages_docstrings():
    assert doctest.testmod(snp_tf) == (0, 8)
