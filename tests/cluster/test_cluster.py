"""Runs on a real Ray of three nodes, with an outside Redis."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import boxseek
from boxseek.actors.rollout import RolloutActor
from boxseek.cluster.engine import Resources
from boxseek.config.presets import build_config
from boxseek.replay.messages import ChunkId, Weights
from boxseek.replay.redis_transport import RedisTransport
from tests.agent.worlds import small_world
from tests.support import TINY, logged, set_flags

REPOSITORY = Path(__file__).parents[2]


def on(cluster, redis_server):
    return "--address", cluster.address, "--redis", redis_server.url


def kill(run, cluster, role):
    [(_, process), *_] = run.wait_for(lambda: cluster.processes(role))
    process.kill()


def restarts(run):
    return [row["role"] for row in logged(run.out, "restart")]


def test_new_weights_change_every_actors_output(cluster, redis_server):
    from boxseek.cluster.ray_engine import RayEngine, joined_cluster

    builder, maps, objects = small_world(build_config(overrides=TINY))
    transport = RedisTransport(redis_server.url, "weights", backlog=2)
    with joined_cluster(cluster.address):
        engine = RayEngine(transport)
        arguments = [(builder, maps, objects, transport, ChunkId(i, 0, 0)) for i in range(2)]
        actors = [engine.start(RolloutActor, each, Resources(0.5)) for each in arguments]

        def actions(version, favourite):
            network = builder.make_network()
            network.shared_head.bias.data[favourite] = 100
            transport.publish(Weights(version, 0.0, network.state_dict()))
            assert all(actor.call(RolloutActor.refresh).result() for actor in actors)
            chunks = [actor.call(RolloutActor.collect, 0).result() for actor in actors]
            return [torch.unique(chunk.action).tolist() for chunk in chunks]

        assert actions(1, favourite=3) == [[3], [3]]
        assert actions(2, favourite=8) == [[8], [8]]


def test_a_request_past_the_clusters_size_fails_with_the_shortfall(cluster, start_run):
    run = start_run("--address", cluster.address, settings={"cluster.actors": 20})
    assert run.process.wait(60) == 1
    assert "needs 11.5 CPUs and the cluster has 4 free, 7.5 too few" in run.output
    assert not run.out.exists()


def test_a_submitted_job_trains_and_keeps_its_password(
    cluster, redis_server, shapes, tiny_settings, tmp_path
):
    out = tmp_path / "run"
    train = [
        "python",
        "-m",
        "boxseek",
        "train",
        shapes,
        "--out",
        out,
        "--redis",
        redis_server.url.replace(f":{redis_server.password}@", ""),
    ]
    secret = json.dumps({"env_vars": {"BOXSEEK_REDIS_PASSWORD": redis_server.password}})
    ray = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", cluster.dashboard]
    command = [*ray, "--runtime-env-json", secret, "--working-dir", ".", "--", *train]
    done = subprocess.run(
        [*command, *set_flags(tiny_settings)], cwd=REPOSITORY, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Engine: ray, because a cluster" in done.stdout
    assert json.loads((out / "run.json").read_text())["status"] == "finished"
    assert redis_server.password not in done.stdout + done.stderr
    files = [path for path in out.rglob("*") if path.is_file()]
    assert not [path for path in files if redis_server.password.encode() in path.read_bytes()]
    assert redis_server.client.keys() == []


def test_every_role_is_replaced_when_killed(cluster, redis_server, start_run, good_enough):
    run = start_run(*on(cluster, redis_server), settings={"cluster.actors": 2})
    kill(run, cluster, "Encoder")
    run.wait_for_updates("neck", 1)
    kill(run, cluster, "NeckLearner")
    run.wait_for_updates("agent", 50)
    kill(run, cluster, "RolloutActor")
    kill(run, cluster, "Evaluator")
    run.wait_for_updates("agent", 500)
    kill(run, cluster, "QLearner")

    assert run.finish() > good_enough
    assert sorted(restarts(run)) == ["actor", "encoder", "evaluator", "learner", "learner"]
    rounds = logged(run.out, "agent")
    assert rounds[-1]["updates"] == 1200
    assert len(rounds) < 2 * 1200 / 20, (
        "the learner went on from its checkpoint, not from the start"
    )
    assert rounds[-1]["replay_samples_per_insert"] == pytest.approx(2, abs=0.1)
    assert {row["actor"] for row in logged(run.out, "rollout")} == {0, 1}
    assert [row for row in logged(run.out, "evaluation") if row["updates"] < 1200]


@pytest.mark.long
def test_a_run_outlives_a_redis_that_restarts_empty_and_one_that_is_full(
    cluster, redis_server, start_run, good_enough
):
    run = start_run(*on(cluster, redis_server))
    run.wait_for_updates("agent", 100)
    redis_server.close()
    run.wait_for(lambda: "Waiting: Redis" in run.output)
    redis_server.start()
    run.wait_for_updates("agent", 500)
    redis_server.client.config_set("maxmemory", 1)
    run.wait_for(lambda: "is full" in run.output)
    redis_server.client.config_set("maxmemory", 0)

    assert run.finish() > good_enough
    assert redis_server.password not in run.output
    assert redis_server.client.keys() == []


@pytest.mark.long
def test_a_run_stops_with_a_checkpoint_when_redis_stays_away(
    cluster, redis_server, start_run, good_enough
):
    run = start_run(*on(cluster, redis_server), settings={"cluster.patience_seconds": 30})
    run.wait_for_updates("agent", 100)
    redis_server.close()
    assert run.process.wait(120) == 1
    assert "stopped with a checkpoint for --resume. Redis at 127.0.0.1" in run.output
    assert "Traceback" not in run.output

    redis_server.start()
    assert start_run(*on(cluster, redis_server), "--resume").finish() > good_enough


@pytest.mark.long
def test_a_run_outlives_the_learners_node(cluster, redis_server, start_run, good_enough):
    run = start_run(*on(cluster, redis_server))
    for stage, role in (("neck", "NeckLearner"), ("agent", "QLearner")):
        run.wait_for_updates(stage, 1)
        [(node, _)] = cluster.processes(role)
        cluster.remove_node(node)
        cluster.add_node()
    assert run.finish() > good_enough
    # Until Ray notices the loss, it may place a replacement on the same node.
    assert restarts(run).count("learner") >= 2


@pytest.mark.long
def test_the_structured_svm_outlives_an_oracle_and_its_learner(
    cluster, redis_server, start_run, many_shapes, learning_settings, tmp_path
):
    settings = {"method": "structured", "neck.updates": 150, "structured.baseline": False}
    run = start_run(*on(cluster, redis_server), settings=settings | {"cluster.encoders": 2})
    kill(run, cluster, "Oracle")
    kill(run, cluster, "SvmLearner")
    disturbed = run.finish()
    assert sorted(restarts(run)) == ["actor", "learner"]
    whole = boxseek.train(
        many_shapes, tmp_path / "whole", settings=learning_settings | settings, quiet=True
    )
    assert disturbed == pytest.approx(whole.map, abs=0.02)
