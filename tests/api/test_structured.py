"""The structured SVM through the same verbs as the agent."""

import pytest

import boxseek
from boxseek.actors import oracle
from boxseek.learner.svm_learner import SvmLearner
from boxseek.methods.structured import selection
from tests.support import logged

WORDS = {"structured.words": 60, "structured.descriptors": 4000, "structured.grid": 12}


@pytest.mark.parametrize("preset", ["structured", "structured-paper"])
def test_it_trains_scores_reports_and_predicts(shapes, tiny_settings, tmp_path, preset):
    run = tmp_path / "run"
    settings = tiny_settings | WORDS | {"neck.updates": 200, "structured.folds": 2}
    result = boxseek.train(shapes, run, preset=preset, settings=settings, quiet=True)
    assert result.map > 0.05 and "binary" in result.boxes
    assert logged(run, "svm")[-1]["duality_gap_ratio"] <= 0.05
    assert boxseek.evaluate(shapes, model=run, quiet=True).map == pytest.approx(
        result.map, abs=0.005
    )
    assert "Score by corner" in (run / "report.html").read_text()


def test_an_interrupted_run_keeps_its_solved_classes_and_equals_a_whole_one(
    shapes, tiny_settings, tmp_path, monkeypatch
):
    begin, begun = SvmLearner.begin, []

    def interrupt_the_second(self, *args):
        begun.append(self)
        if len(begun) == 2:
            raise KeyboardInterrupt
        begin(self, *args)

    def train(name):
        settings = tiny_settings | {"structured.baseline": False}
        boxseek.train(
            shapes, tmp_path / name, preset="structured", settings=settings, resume=True, quiet=True
        )
        return (tmp_path / name / "model/weights.safetensors").read_bytes()

    monkeypatch.setattr(SvmLearner, "begin", interrupt_the_second)
    with pytest.raises(KeyboardInterrupt):
        train("resumed")
    resumed = train("resumed")
    assert len(begun) == 4, "three classes, and only the second of them twice"
    assert resumed == train("whole")


def test_the_seed_reaches_the_folds_and_the_negatives(shapes, tiny_settings, tmp_path, monkeypatch):
    seeds = {}

    def spy(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *args: seeds.update({name: args[-1]}) or real(*args)
        )

    spy(selection, "cross_validate")
    spy(oracle, "train_binary")
    settings = tiny_settings | WORDS | {"seed": 7, "structured.folds": 2}
    settings["classes"] = boxseek.load_dataset(shapes).classes[:1]
    boxseek.train(
        shapes, tmp_path / "run", preset="structured-paper", settings=settings, quiet=True
    )
    assert seeds == {"cross_validate": 7, "train_binary": 7}
