import pytest

import boxseek
from boxseek.common.errors import ConfigError
from boxseek.config.limits import check_limits
from boxseek.config.presets import PRESETS, build_config, parse_assignments


@pytest.mark.parametrize(
    ("preset", "key", "value"),
    [
        ("default", "neck.width", 150),
        ("structured", "neck.width", 2),
        ("default", "neck.width", 160_000),
        ("default", "agent.hidden", 10**6),
        ("default", "replay.capacity", 10**12),
        ("default", "replay.samples_per_insert", 1e-9),
        ("default", "rollout.episodes", 10**7),
        ("default", "neck.epochs", 1e308),
        ("default", "learner.learning_rate", 1e39),
        ("default", "cluster.worker_gpus", 1.5),
        ("structured", "structured.c", [1, 1e300]),
        ("structured-paper", "structured.descriptors", 100),
    ],
)
def test_a_setting_that_cannot_work_is_refused_before_the_data_is_read(
    preset, key, value, tmp_path
):
    with pytest.raises(ConfigError, match=key):
        boxseek.train("nowhere", tmp_path / "run", preset=preset, settings={key: value})


def test_what_could_be_trained_and_stored_is_still_taken():
    for preset in PRESETS:
        check_limits(build_config(preset))
    assert build_config("paper", overrides={"neck.width": 150}).neck.width == 150  # it has no neck
    stored = build_config(overrides={"cluster.worker_gpus": 1.5})  # the inline engine ignores it
    check_limits(stored, earlier=stored)


@pytest.mark.parametrize("depth", [200, 3000, 100_000])
@pytest.mark.parametrize(
    "nest",
    [
        lambda depth: "classes = " + "[" * depth + "]" * depth,
        lambda depth: "neck = " + "{a = " * depth + "1" + "}" * depth,
        lambda depth: "neck.width" + ".a" * depth + " = 1",
    ],
)
def test_deep_nesting_gets_a_short_refusal(nest, depth, tmp_path):
    (tmp_path / "deep.toml").write_text(nest(depth))
    with pytest.raises(ConfigError) as from_file:
        build_config(file=tmp_path / "deep.toml")
    with pytest.raises(ConfigError) as from_flag:
        build_config(overrides=parse_assignments([nest(depth)]))
    assert len(str(from_file.value)) < 400 and len(str(from_flag.value)) < 400
