"""The online agents, at the module paths that the original's gin files import."""

from batch_rl.baselines.agents._base import OnlineAgent
from batch_rl.baselines.agents.dqn_agent import LoggedDQNAgent
from batch_rl.baselines.agents.pqn_agent import PQNAgent, PQNLSTMAgent
from batch_rl.baselines.agents.quantile_agent import LoggedQuantileAgent
from batch_rl.baselines.agents.random_agent import RandomAgent

_BY_NAME: dict[str, type[OnlineAgent]] = {  # As --agent_name takes them.
    "dqn": LoggedDQNAgent,
    "quantile": LoggedQuantileAgent,
    "random": RandomAgent,
    "pqn": PQNAgent,
    "pqn_lstm": PQNLSTMAgent,
}
