"""The default agent's stages: the neck, Q-learning, and the final scores."""

from boxseek.methods.agent.builder import AgentBuilder
from boxseek.methods.agent.evaluation import Evaluators
from boxseek.methods.agent.q_learning import learn_q
from boxseek.training.inputs import Inputs
from boxseek.training.neck import make_maps
from boxseek.training.neck import read_backbone as read_backbone
from boxseek.training.results import Outcome, half_precision
from boxseek.training.session import Session


def train(session: Session, inputs: Inputs) -> Outcome:
    training, held_out, neck = make_maps(session, inputs)
    builder = AgentBuilder(session.config, len(training.dataset.classes), neck)
    evaluators = Evaluators(session, builder, held_out)
    state = learn_q(session, inputs, builder, training, evaluators, session.plan.worker)
    parts = {"neck": neck, "agent": half_precision(state.network)}
    return Outcome(parts, held_out.dataset, evaluators.detect_all(parts), state.updates)
