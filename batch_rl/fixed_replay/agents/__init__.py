"""The agents, at the module paths that the original's gin files import."""

from batch_rl.fixed_replay.agents._base import FixedReplayAgent
from batch_rl.fixed_replay.agents.quantile_agent import FixedReplayQuantileAgent

# isort: split
# CQL's agent is registered before these, so that hints about a shared setting name it.
from batch_rl.fixed_replay.agents.bc_agent import FixedReplayBCAgent
from batch_rl.fixed_replay.agents.bcq_agent import FixedReplayBCQAgent
from batch_rl.fixed_replay.agents.custom_agent import FixedReplayCustomAgent
from batch_rl.fixed_replay.agents.dqn_agent import FixedReplayDQNAgent
from batch_rl.fixed_replay.agents.hl_gauss_agent import FixedReplayHLGaussAgent
from batch_rl.fixed_replay.agents.multi_head_dqn_agent import FixedReplayMultiHeadDQNAgent
from batch_rl.fixed_replay.agents.multi_network_dqn_agent import FixedReplayMultiNetworkDQNAgent
from batch_rl.fixed_replay.agents.rainbow_agent import FixedReplayRainbowAgent

_BY_NAME: dict[str, type[FixedReplayAgent]] = {  # As --agent_name takes them.
    "quantile": FixedReplayQuantileAgent,
    "dqn": FixedReplayDQNAgent,
    "c51": FixedReplayRainbowAgent,
    "multi_head_dqn": FixedReplayMultiHeadDQNAgent,
    "multi_network_dqn": FixedReplayMultiNetworkDQNAgent,
    "hl_gauss": FixedReplayHLGaussAgent,
    "bc": FixedReplayBCAgent,
    "bcq": FixedReplayBCQAgent,
    "custom": FixedReplayCustomAgent,
}
