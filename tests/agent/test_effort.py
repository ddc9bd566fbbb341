from boxseek.config.presets import build_config
from boxseek.methods.agent.effort import images_within


def test_only_the_papers_starts_cost_more_with_more_classes():
    default, paper = build_config(), build_config("paper")
    assert images_within(48, default, 2) == images_within(48, default, 80) > 1000
    assert [images_within(48, paper, classes) for classes in (1, 2, 80)] == [24, 12, 1]
