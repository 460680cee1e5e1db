"""The behaviour policy that some of D4RL's files hold, under `metadata/policy`."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Self

import h5py
import numpy as np

from batch_rl.util.errors import BatchRLError

_LAYERS = ("fc0", "fc1", "last_fc", "last_fc_log_std")
_KINDS = {(b"relu", b"tanh_gaussian"), (b"tanh", b"gaussian")}  # The robots' SAC; Adroit's DAPG.
_LOG_STD_RANGE = (-20, 2)  # As in rlkit.


@dataclasses.dataclass(frozen=True)
class FilePolicy:
    layers: dict[str, tuple[np.ndarray, np.ndarray]]  # A weight [out, in], and a bias.
    # Adroit's experts played with this, and not with their `last_fc_log_std`.
    fixed_log_std: np.ndarray | None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with h5py.File(path, "r", locking=False) as file:
                policy = file["metadata/policy"]
                kind = policy["nonlinearity"][()], policy["output_distribution"][()]
                layers = {n: (policy[n]["weight"][()], policy[n]["bias"][()]) for n in _LAYERS}
                log_std = file["infos/action_log_std"][0] if kind[0] == b"tanh" else None
        except KeyError:
            raise BatchRLError(
                f"{path} holds no policy. D4RL's medium and expert files do, from v1 on."
            ) from None
        except OSError as error:
            raise BatchRLError(f"{path} cannot be read as HDF5: {error}") from error
        if kind not in _KINDS:
            raise BatchRLError(f"The policy in {path} is of an unknown kind, {kind}.")
        return cls(layers, log_std)

    @property
    def sizes(self) -> tuple[int, int]:
        """Of an observation, and of an action."""
        return self.layers["fc0"][0].shape[1], len(self.layers["last_fc"][1])

    @property
    def sha256(self) -> str:
        return hashlib.sha256(
            b"".join(a.tobytes() for n in _LAYERS for a in self.layers[n])
        ).hexdigest()

    def gaussian(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Observations [n, size] give the means and deviations, before any tanh or clip."""

        def dense(name: str, inputs: np.ndarray) -> np.ndarray:
            weight, bias = self.layers[name]
            return np.asarray(inputs @ weight.T + bias)

        # In float64, processors seldom round the float32 actions differently.
        hidden = observations.astype(float)
        for name in _LAYERS[:2]:
            hidden = dense(name, hidden)
            hidden = np.maximum(hidden, 0) if self.fixed_log_std is None else np.tanh(hidden)
        log_std = self.fixed_log_std
        if log_std is None:
            log_std = dense("last_fc_log_std", hidden).clip(*_LOG_STD_RANGE)
        return dense("last_fc", hidden), np.exp(log_std)

    def sample(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        drawn = rng.normal(*self.gaussian(observations))
        bounded = np.tanh(drawn) if self.fixed_log_std is None else drawn.clip(-1, 1)
        return np.asarray(bounded, np.float32)
