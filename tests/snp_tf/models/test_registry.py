"""Finding a model's config by name, and reading back what was stored."""

import dataclasses
import json

import pytest

from snp_tf.models import registry
from snp_tf.models.configs import Config, SceneConfig, VectorConfig
from snp_tf.models.regression.config import RegressionConfig
from snp_tf.saving.runs import Run
from snp_tf.support.errors import UserError
from snp_tf.support.settings import setting
from tests.helpers import CONFIGS, CONTROL_CONFIGS, TABLE_CONFIGS

LISTED = CONFIGS | TABLE_CONFIGS | CONTROL_CONFIGS


@dataclasses.dataclass(frozen=True)
class WithTuples(Config):
    model: str = setting("with_tuples", "", choices=["with_tuples"])
    periods: tuple = setting((), "")

    def build(self):
        return RegressionConfig(width=2).build()


def test_every_registered_model_is_in_the_tests_list():
    assert {type(config) for config in LISTED.values()} == set(registry.CONFIGS)


@pytest.mark.parametrize("config", LISTED.values(), ids=LISTED)
def test_a_config_comes_back_from_json(config):
    assert registry.from_stored(json.loads(json.dumps(dataclasses.asdict(config)))) == config


def test_one_registry_line_lets_a_model_with_tuples_be_saved_and_loaded(tmp_path):
    registry.CONFIGS.append(WithTuples)
    config, run = WithTuples(periods=(7.0, (24, "hour"))), Run(tmp_path)
    run.write_settings(config, {})
    run.save(1, config.build(), {})
    assert run.load_model()[0] == config
    assert WithTuples not in registry.offered(SceneConfig) + registry.offered(VectorConfig)


def test_an_old_config_keeps_its_meaning_and_loses_other_models_fields():
    stored = {"model": "np", "width": 9, "anchors": 33, "timed": False, "cycles": 0}
    assert registry.from_stored(stored) == RegressionConfig("np", width=9, standardise=False)
    with pytest.raises(UserError, match="no model has the setting 'widht'"):
        registry.from_stored(stored | {"widht": 9})


@pytest.mark.parametrize(
    ("values", "family", "cause"),
    [
        ({"model": "snp"}, SceneConfig, "model must be one of tgqn, gqn, not 'snp'"),
        ({"design": "maps"}, SceneConfig, "design must be one of paper, parts, map, objects"),
        ({"model": "gqn"}, VectorConfig, "model must be one of snp, np, kalman"),
    ],
)
def test_an_unknown_name_lists_the_known_ones(values, family, cause):
    with pytest.raises(UserError, match=cause):
        registry.choose(values, family)
